//! Puts a result into the form that the client's revision prescribes.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bx_core::{Kind, Output, PlainText};
use rmcp::model::{
    CallToolResult, CompletionInfo, GetPromptResult, InputRequiredResult, Prompt,
    ReadResourceResult, Resource, ResourceTemplate, Tool,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::call::Exchange;
use crate::handshake::server_info;
use crate::outgoing::result_lost;
use crate::{Outgoing, RequestId, Revision, RpcError};

const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";

#[derive(Serialize)]
struct Response<'a, T> {
    jsonrpc: &'static str,
    id: &'a RequestId,
    result: T,
}

#[derive(Serialize)]
struct PlainResult {
    #[serde(flatten)]
    text: PlainText,
    #[serde(flatten)]
    added: Option<&'static Value>,
}

#[derive(Serialize)]
struct ListResult {
    /// Each definition is text already, which takes far less memory than its parsed form.
    #[serde(flatten)]
    list: BTreeMap<&'static str, Vec<Box<RawValue>>>,
    #[serde(flatten)]
    added: Value,
}

impl Exchange {
    pub fn reply(&self, result: Result<Value, RpcError>) -> Outgoing {
        match result {
            Ok(result) => self.encode(self.with_common_fields(result)),
            Err(error) => {
                let id = Some(self.id.clone());
                error.with_id(id).encode(Some(&self.revision))
            }
        }
    }

    pub fn reply_with_output(
        &self,
        output: Output,
        request: &bx_core::Request,
    ) -> Result<Outgoing, RpcError> {
        if let Output::Plain(text) = output {
            static COMMON_FIELDS: OnceLock<Value> = OnceLock::new();
            let added = (!self.revision.has_initialize())
                .then(|| COMMON_FIELDS.get_or_init(|| self.with_common_fields(json!({}))));
            return Ok(self.encode(PlainResult { text, added }));
        }
        Ok(self.reply(Ok(self.result_of(output, request)?)))
    }

    pub fn result_of(&self, output: Output, request: &bx_core::Request) -> Result<Value, RpcError> {
        let is_question = output.is_input_required();
        let is_relayed = matches!(output, Output::Relayed(_));
        let result = output.into_value();
        let result = match request.kind {
            _ if is_relayed && is_question => Ok(without_elicitation_ids(result)),
            Kind::Resource if is_relayed => Ok(with_cache_hints(result)),
            Kind::Tool if is_relayed => Ok(with_content(result)),
            _ if is_relayed => Ok(result),
            _ if request.completion.is_some() => Ok(completion(&result)),
            _ if is_question => {
                normalize::<InputRequiredResult>(&result).map(without_elicitation_ids)
            }
            Kind::Tool => normalize::<CallToolResult>(&result),
            Kind::Prompt => normalize::<GetPromptResult>(&result),
            _ => normalize::<ReadResourceResult>(&result).map(with_cache_hints),
        };
        let malformed = |it| RpcError::internal(format!("The plugin's result is malformed: {it}."));
        let mut result = result.map_err(malformed)?;
        downgrade(&mut result, &self.revision);
        Ok(result)
    }

    pub fn reply_with_list(&self, kind: Kind) -> Outgoing {
        let key = match kind {
            Kind::Tool => "tools",
            Kind::Prompt => "prompts",
            Kind::Resource => "resources",
            Kind::ResourceTemplate => "resourceTemplates",
        };
        // The catalog holds only definitions that have passed `check_definition`.
        let mut items = self.shared.session.list(kind);
        if kind == Kind::Tool && self.shared.session.settings().late_tools_only {
            items.retain(|item| item.is_late_tool());
        }
        let definitions = items.iter().flat_map(|item| match item.is_relayed {
            true => to_text(&item.definition),
            false => normalize_definition(kind, &item.definition),
        });
        self.encode(ListResult {
            list: [(key, definitions.collect())].into(),
            added: self.with_common_fields(with_cache_hints(json!({}))),
        })
    }

    /// Adds the fields that every result has from 2026-07-28 on, or removes them for an older client.
    pub fn with_common_fields(&self, mut result: Value) -> Value {
        if let Value::Object(fields) = &mut result {
            if self.revision.has_initialize() {
                fields.retain(|key, _| !matches!(&**key, "resultType" | "ttlMs" | "cacheScope"));
            } else {
                fields.entry("resultType").or_insert("complete".into());
                let meta = &mut result["_meta"];
                if !meta.is_object() {
                    *meta = json!({});
                }
                meta[SERVER_INFO_KEY] = server_info();
            }
        }
        result
    }

    fn encode(&self, result: impl Serialize) -> Outgoing {
        let json = serde_json::to_vec(&Response {
            jsonrpc: "2.0",
            id: &self.id,
            result,
        });
        let reply = json.map_err(Into::into).and_then(Outgoing::reply);
        reply.unwrap_or_else(|error| self.reply(Err(result_lost(error))))
    }
}

/// Checks that the protocol can carry a definition from a plugin's manifest.
pub fn check_definition(kind: Kind, definition: &Value) -> Result<(), String> {
    normalize_definition(kind, definition).map(drop)
}

fn normalize_definition(kind: Kind, definition: &Value) -> Result<Box<RawValue>, String> {
    match kind {
        Kind::Tool => to_text(&read::<Tool>(definition)?),
        Kind::Prompt => to_text(&read::<Prompt>(definition)?),
        Kind::Resource => to_text(&read::<Resource>(definition)?),
        Kind::ResourceTemplate => to_text(&read::<ResourceTemplate>(definition)?),
    }
}

/// Checks `json` against one of the protocol's types, and drops the keys that the type lacks.
fn normalize<T: DeserializeOwned + Serialize>(json: &Value) -> Result<Value, String> {
    serde_json::to_value(read::<T>(json)?).map_err(|error| error.to_string())
}

fn read<T: DeserializeOwned>(json: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
}

fn to_text(value: &impl Serialize) -> Result<Box<RawValue>, String> {
    to_raw_value(value).map_err(|error| error.to_string())
}

/// Plugins come and go at any time, so by default nothing may be cached.
fn with_cache_hints(mut result: Value) -> Value {
    if let Value::Object(fields) = &mut result {
        fields.entry("ttlMs").or_insert(0.into());
        fields.entry("cacheScope").or_insert("private".into());
    }
    result
}

/// Some servers leave `content` out of a tool's result, and some clients then refuse all of it.
fn with_content(mut result: Value) -> Value {
    if result["content"].is_null() {
        let structured = result.get("structuredContent");
        let text = structured.map(|it| json!({"type": "text", "text": it.to_string()}));
        result["content"] = Value::from_iter(text);
    }
    result
}

/// 2026-07-28 has removed the id of a URL elicitation, which rmcp and older servers give it.
fn without_elicitation_ids(mut result: Value) -> Value {
    let questions = result.get_mut("inputRequests");
    let questions = questions.and_then(Value::as_object_mut);
    for (_, question) in questions.into_iter().flatten() {
        if let Some(Value::Object(params)) = question.get_mut("params") {
            params.remove("elicitationId");
        }
    }
    result
}

fn completion(result: &Value) -> Value {
    let values = Vec::<String>::deserialize(&result["completion"]["values"]).unwrap_or_default();
    let sent = &values[..values.len().min(CompletionInfo::MAX_VALUES)];
    json!({"completion": {"values": sent, "total": values.len(), "hasMore": sent.len() < values.len()}})
}

/// Turns the content of a tool's or a prompt's result into what `revision` can carry.
fn downgrade(result: &mut Value, revision: &Revision) {
    let Some(fields) = result.as_object_mut().filter(|_| revision.has_initialize()) else {
        return;
    };
    // Before 2026-07-28, structured content must be an object. Any other value is sent as text.
    let structured = fields.get("structuredContent");
    if structured.is_some_and(|it| !it.is_object())
        && let Some(value) = fields.remove("structuredContent")
        && let Some(Value::Array(blocks)) = fields.get_mut("content")
    {
        let parse = |block: &Value| serde_json::from_str(block["text"].as_str()?).ok();
        let first = blocks.first().and_then(parse);
        if first.as_ref() != Some(&value) {
            blocks.insert(0, json!({"type": "text", "text": value.to_string()}));
        }
    }
    for (key, list) in fields {
        for entry in list.as_array_mut().into_iter().flatten() {
            match key.as_str() {
                "content" => downgrade_block(entry, revision),
                "messages" if entry.is_object() => downgrade_block(&mut entry["content"], revision),
                _ => break,
            }
        }
    }
}

fn downgrade_block(block: &mut Value, revision: &Revision) {
    let text_of = |key: &str| block[key].as_str().unwrap_or_default();
    *block = match text_of("type") {
        "resource_link" if *revision < Revision::V_2025_06_18 => {
            json!({"type": "text", "text": format!("[{}]({})", text_of("name"), text_of("uri"))})
        }
        "audio" if *revision < Revision::V_2025_03_26 => json!({
            "type": "resource",
            "resource": {"uri": "bx-mcp://audio", "mimeType": block["mimeType"], "blob": block["data"]},
        }),
        _ => return,
    };
}
