//! Parses and checks a plugin's manifest: the tools, prompts and resources that it offers.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bx_schema::Alias;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::Item;

/// Checks that the protocol can carry the definition of an item. The protocol's crate supplies it.
pub type DefinitionCheck = fn(Kind, &Value) -> Result<(), String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Tool,
    Prompt,
    Resource,
    ResourceTemplate,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::ResourceTemplate => "resource template",
        })
    }
}

pub struct Manifest {
    /// The whole manifest as JSON. Parsed, it would take as much memory again as the items do.
    pub text: String,
    /// A number that is unique to this manifest within the process.
    pub serial: u64,
    pub version: Option<String>,
    pub instructions: Option<String>,
    pub completions: bool,
    /// Whether each caller gets a process of their own.
    pub per_caller: bool,
    pub refresh_interval: Option<Duration>,
    /// Whether the plugin may be listed from a cached manifest, and started at its first call.
    pub lazy: bool,
    /// Whether the plugin is another MCP server, which was not written for this host. Its
    /// definitions and results reach clients unchanged, and a name that is taken gets a prefix.
    pub relayed: bool,
    pub items: Vec<Arc<Item>>,
    /// Stands for the resources that the plugin serves without listing them, if it may have any.
    pub(crate) unlisted: Option<Arc<Item>>,
}

#[derive(Deserialize)]
struct ManifestFields {
    version: Option<String>,
    instructions: Option<String>,
    #[serde(default)]
    completions: bool,
    refresh_seconds: Option<u32>,
    #[serde(default)]
    lazy: bool,
    #[serde(default)]
    relayed: bool,
    #[serde(default)]
    unlisted_resources: bool,
    #[serde(default)]
    argument_aliases: Vec<Arc<Alias>>,
    /// Only the type of each list is checked here. Its definitions are then moved out.
    tools: Vec<IgnoredAny>,
    #[serde(default)]
    prompts: Vec<IgnoredAny>,
    #[serde(default)]
    resources: Vec<IgnoredAny>,
    #[serde(default, rename = "resourceTemplates")]
    resource_templates: Vec<IgnoredAny>,
}

impl Manifest {
    /// Parses a manifest, checks each definition and compiles each schema.
    pub fn compile(json: Value, check: DefinitionCheck) -> Result<Self, String> {
        let manifest = Self::parse(json)?;
        for item in &manifest.items {
            let checked = check(item.kind, &item.definition).and_then(|()| item.compile_schemas());
            checked.map_err(|cause| item.invalid(&cause))?;
        }
        Ok(manifest)
    }

    /// Parses a manifest that has passed [`Manifest::compile`] before, and leaves each schema to be
    /// compiled when it is first used.
    pub fn parse(mut json: Value) -> Result<Self, String> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let text = json.to_string();
        let declared: ManifestFields = serde_path_to_error::deserialize(&json)
            .map_err(|error| format!("its manifest is invalid: {error}"))?;
        let lists = [
            &declared.tools,
            &declared.prompts,
            &declared.resources,
            &declared.resource_templates,
        ];
        let mut items = Vec::with_capacity(lists.map(Vec::len).iter().sum());
        let mut seen = HashSet::new();
        for (kind, list) in [
            (Kind::Tool, "tools"),
            (Kind::Prompt, "prompts"),
            (Kind::Resource, "resources"),
            (Kind::ResourceTemplate, "resourceTemplates"),
        ] {
            let definitions = json.get_mut(list).and_then(Value::as_array_mut);
            for definition in definitions.into_iter().flatten() {
                let item = Item::read(
                    kind,
                    definition.take(),
                    &declared.argument_aliases,
                    declared.relayed,
                )?;
                // A request to the plugin identifies a resource or a template only by its name, so
                // the two kinds share one set of names. Another server is given the URI instead.
                let namespace = match kind {
                    Kind::ResourceTemplate if !declared.relayed => Kind::Resource,
                    kind => kind,
                };
                let name = if declared.relayed {
                    &item.key
                } else {
                    item.name()
                };
                if !seen.insert((namespace, name.to_owned())) {
                    return Err(format!("its manifest has the {kind} `{name}` twice"));
                }
                items.push(Arc::new(item));
            }
        }
        let refresh_seconds = declared.refresh_seconds.map(|it| u64::from(it.max(1)));
        let unlisted = (declared.relayed && declared.unlisted_resources)
            .then(|| Item::read(Kind::Resource, json!({"uri": "resources/read"}), &[], true));
        Ok(Self {
            relayed: declared.relayed,
            unlisted: unlisted.transpose()?.map(Arc::new),
            text,
            per_caller: json["per_caller"] == true,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            version: declared.version,
            instructions: declared.instructions,
            completions: declared.completions,
            lazy: declared.lazy && refresh_seconds.is_none(),
            refresh_interval: refresh_seconds.map(Duration::from_secs),
            items,
        })
    }

    pub fn to_json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The order of keys does not count, since some languages give a new one each time.
    pub fn is_same_as(&self, json: &Value) -> bool {
        serde_json::to_string(json).is_ok_and(|it| it == self.text) || self.to_json() == *json
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(name: &str) -> Value {
        json!({"name": name, "inputSchema": {"type": "object", "properties": {"a": {}, "b": {}}}})
    }

    #[test]
    fn a_tools_own_aliases_come_first_and_are_not_listed() {
        let mut first = tool("first");
        first["argument_aliases"] = json!([{"names": ["x"], "to": "a"}]);
        let manifest = Manifest::parse(json!({
            "tools": [first, tool("second")],
            "argument_aliases": [
                {"names": ["x"], "to": "b"},
                {"names": ["y"], "to": "a", "tools": ["second"]},
            ],
        }))
        .unwrap();
        assert_eq!(manifest.items[0].definition, tool("first"));
        let sent = json!({"x": 1, "y": 2});
        let prepared = |index: usize| manifest.items[index].prepare_arguments(&sent).ok();
        assert_eq!(prepared(0).as_deref(), Some(&json!({"a": 1, "y": 2})));
        assert_eq!(prepared(1).as_deref(), Some(&json!({"b": 1, "a": 2})));
    }

    #[test]
    fn a_manifest_is_the_same_in_any_order_of_keys() {
        let manifest = Manifest::parse(json!({"tools": [tool("a")], "version": "1"})).unwrap();
        assert!(manifest.is_same_as(&json!({"tools": [tool("a")], "version": "1"})));
        assert!(manifest.is_same_as(&json!({"version": "1", "tools": [tool("a")]})));
        assert!(!manifest.is_same_as(&json!({"version": "1", "tools": [tool("b")]})));
    }

    #[test]
    fn an_invalid_alias_refuses_the_manifest_and_is_located() {
        let aliases = json!([{"names": ["x"], "to": "a"}, {"names": ["y"]}]);
        let mut with_own = tool("first");
        with_own["argument_aliases"] = aliases.clone();
        for manifest in [
            json!({"tools": [], "argument_aliases": aliases}),
            json!({"tools": [with_own]}),
        ] {
            let error = Manifest::parse(manifest).err().unwrap();
            for part in ["argument_aliases", "[1]", "exactly one of"] {
                assert!(error.contains(part), "{error}");
            }
        }
    }
}
