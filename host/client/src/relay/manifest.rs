//! Turns what a server lists into a plugin's manifest. One faulty item does not cost the others.

use std::collections::HashSet;

use bx_core::{Item, Kind, rename, valid_tool_name};
use rmcp::model::{Prompt, ProtocolVersion, Resource, ResourceTemplate, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::channel::Channel;
use super::router::METHOD_NOT_FOUND;
use super::{Relay, RelayError};
use crate::transport::{Transport, set_default};

/// A longer list is cut here.
const MAX_ITEMS: usize = 10_000;
const MAX_PAGES: usize = 1000;

impl Relay {
    /// Asks the server for all that it offers. The result is for [`bx_core::Manifest::parse`].
    pub async fn manifest(&self) -> Result<Value, RelayError> {
        let (tools, prompts, resources, templates) = tokio::try_join!(
            self.definitions(Kind::Tool, "tools"),
            self.definitions(Kind::Prompt, "prompts"),
            self.definitions(Kind::Resource, "resources"),
            self.definitions(Kind::ResourceTemplate, "resources"),
        )?;
        if let Some(Some(channel)) = self.stateless.get() {
            channel.learn_tool_headers().await;
        }
        let predates_capability =
            self.info["protocolVersion"] == ProtocolVersion::V_2024_11_05.as_str();
        Ok(json!({
            "relayed": true,
            "version": self.info["serverInfo"]["version"].as_str().filter(|it| !it.is_empty()),
            "instructions": self.info["instructions"],
            "completions": self.capability("completions").is_object() || predates_capability,
            "unlisted_resources": self.capability("resources").is_object(),
            "tools": tools,
            "prompts": prompts,
            "resources": resources,
            "resourceTemplates": templates,
        }))
    }

    async fn definitions(&self, kind: Kind, capability: &str) -> Result<Vec<Value>, RelayError> {
        if !self.capability(capability).is_object() {
            return Ok(Vec::new());
        }
        let plugin = &self.main.router.plugin;
        let mut definitions = self.main.list(kind).await?;
        let mut keys = HashSet::new();
        definitions.retain_mut(|definition| {
            mend(kind, definition);
            let checked = check(kind, definition).and_then(|key| match keys.replace(key) {
                Some(key) => Err(format!("it lists `{key}` twice")),
                None => Ok(()),
            });
            if let Err(cause) = &checked {
                tracing::warn!("a {kind} of the plugin {plugin} is left out: {cause}");
            }
            checked.is_ok()
        });
        Ok(definitions)
    }
}

impl Channel {
    /// Returns the items of every page.
    async fn list(&self, kind: Kind) -> Result<Vec<Value>, RelayError> {
        let (method, key) = match kind {
            Kind::Tool => ("tools/list", "tools"),
            Kind::Prompt => ("prompts/list", "prompts"),
            Kind::Resource => ("resources/list", "resources"),
            Kind::ResourceTemplate => ("resources/templates/list", "resourceTemplates"),
        };
        let plugin = &self.router.plugin;
        let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        while items.len() < MAX_ITEMS && cursors.len() < MAX_PAGES {
            let mut page = match self.request(method, params).await? {
                Ok(page) => page,
                Err(error) if error.code == METHOD_NOT_FOUND => return Ok(items),
                Err(error) => {
                    let cause = format!("`{method}` got error {}: {}", error.code, error.message);
                    if kind == Kind::Tool {
                        return Err(RelayError::new(cause));
                    }
                    tracing::warn!("the plugin {plugin} may lack some {kind}s: {cause}");
                    return Ok(items);
                }
            };
            match page.get_mut(key).map(Value::take) {
                Some(Value::Array(more)) => items.extend(more),
                Some(Value::Null) => {}
                _ if kind != Kind::Tool => {}
                _ => {
                    return Err(RelayError::new(format!(
                        "its answer to `{method}` has no `{key}` list"
                    )));
                }
            }
            // A cursor that comes again would never end.
            match page["nextCursor"].as_str().filter(|it| !it.is_empty()) {
                Some(cursor) if cursors.insert(cursor.to_owned()) => {
                    params = json!({"cursor": cursor})
                }
                _ if items.len() <= MAX_ITEMS => return Ok(items),
                _ => break,
            }
        }
        items.truncate(MAX_ITEMS);
        tracing::warn!(
            "the plugin {plugin} lists over {MAX_ITEMS} {kind}s or {MAX_PAGES} pages; the rest are left out"
        );
        Ok(items)
    }

    /// rmcp's transport learns from the list of tools which arguments to repeat in headers.
    pub async fn learn_tool_headers(&self) {
        if let Transport::StreamableHttp(..) = self.transport {
            let _ = self.list(Kind::Tool).await;
        }
    }
}

/// Repairs what a strict client would refuse, since it would refuse every other plugin's items too.
fn mend(kind: Kind, definition: &mut Value) {
    let Some(fields) = definition.as_object_mut() else {
        return;
    };
    // The last two keys have a meaning in a manifest, which the server did not intend.
    fields.retain(|key, value| {
        let is_unusable = key == "outputSchema" && value["type"] != "object";
        !value.is_null() && !is_unusable && key != "argument_aliases" && key != "original_name"
    });
    match kind {
        Kind::Tool => {
            set_default(definition, "inputSchema", json!({}));
            let schema = &mut definition["inputSchema"];
            set_default(schema, "type", json!("object"));
            if let Some(keywords) = schema.as_object_mut() {
                keywords.retain(|key, value| {
                    !value.is_null() || !matches!(&**key, "properties" | "required")
                });
            }
            let name = definition["name"].as_str().unwrap_or_default();
            let valid = valid_tool_name(name);
            if valid != name {
                rename(definition, valid);
            }
        }
        Kind::Prompt => {}
        Kind::Resource | Kind::ResourceTemplate => {
            let uri = definition
                .get("uri")
                .or(definition.get("uriTemplate"))
                .cloned();
            set_default(definition, "name", uri.unwrap_or_default());
        }
    }
}

/// Returns the name or URI by which clients ask for the item.
fn check(kind: Kind, definition: &Value) -> Result<String, String> {
    let key = Item::parse_relayed(kind, definition.clone())?.key;
    let checked = match kind {
        Kind::Tool => Tool::deserialize(definition).map(drop),
        Kind::Prompt => Prompt::deserialize(definition).map(drop),
        Kind::Resource => Resource::deserialize(definition).map(drop),
        Kind::ResourceTemplate => ResourceTemplate::deserialize(definition).map(drop),
    };
    checked.map_err(|error| format!("`{key}` is invalid: {error}"))?;
    Ok(key)
}
