//! Parses and checks a plugin's manifest: the tools, prompts and resources that it offers.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::CallError;
use crate::schema::{Alias, Schema};
use crate::uri_template::UriTemplate;

const MAX_TOOL_NAME: usize = 128;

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
    pub json: Value,
    /// A number that is unique to this manifest within the process.
    pub serial: u64,
    pub version: Option<String>,
    pub instructions: Option<String>,
    pub completions: bool,
    pub refresh_interval: Option<Duration>,
    /// Whether the plugin may be listed from a cached manifest, and started at its first call.
    pub lazy: bool,
    pub items: Vec<Arc<Item>>,
}

/// One tool, prompt, resource or resource template.
pub struct Item {
    pub kind: Kind,
    /// The name, URI or URI template by which clients ask for it.
    pub key: String,
    /// The JSON that is listed to clients.
    pub definition: Value,
    input: Option<Schema>,
    pub(crate) output: Option<Schema>,
    pub(crate) template: Option<UriTemplate>,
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
    argument_aliases: Vec<Arc<Alias>>,
    tools: Vec<Value>,
    #[serde(default)]
    prompts: Vec<Value>,
    #[serde(default)]
    resources: Vec<Value>,
    #[serde(default, rename = "resourceTemplates")]
    resource_templates: Vec<Value>,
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
    pub fn parse(json: Value) -> Result<Self, String> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let declared: ManifestFields = serde_path_to_error::deserialize(&json)
            .map_err(|error| format!("its manifest is invalid: {error}"))?;
        let mut items = Vec::new();
        let mut seen = HashSet::new();
        for (kind, definitions) in [
            (Kind::Tool, declared.tools),
            (Kind::Prompt, declared.prompts),
            (Kind::Resource, declared.resources),
            (Kind::ResourceTemplate, declared.resource_templates),
        ] {
            for definition in definitions {
                let item = Item::with_aliases(kind, definition, &declared.argument_aliases)?;
                // A request to the plugin identifies a resource or a template only by its name, so
                // the two kinds share one set of names.
                let namespace = match kind {
                    Kind::ResourceTemplate => Kind::Resource,
                    kind => kind,
                };
                let name = item.name();
                if !seen.insert((namespace, name.to_owned())) {
                    return Err(format!("its manifest has the {kind} `{name}` twice"));
                }
                items.push(Arc::new(item));
            }
        }
        let refresh_seconds = declared.refresh_seconds.map(|it| u64::from(it.max(1)));
        Ok(Self {
            json,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            version: declared.version,
            instructions: declared.instructions,
            completions: declared.completions,
            lazy: declared.lazy && refresh_seconds.is_none(),
            refresh_interval: refresh_seconds.map(Duration::from_secs),
            items,
        })
    }
}

impl Item {
    pub fn parse(kind: Kind, definition: Value) -> Result<Self, String> {
        Self::with_aliases(kind, definition, &[])
    }

    fn with_aliases(kind: Kind, definition: Value, shared: &[Arc<Alias>]) -> Result<Self, String> {
        let field = match kind {
            Kind::Tool | Kind::Prompt => "name",
            Kind::Resource => "uri",
            Kind::ResourceTemplate => "uriTemplate",
        };
        let key = definition[field].as_str().filter(|key| !key.is_empty());
        let key = key.ok_or_else(|| format!("its manifest has a {kind} with no `{field}`"))?;
        let mut item = Self {
            kind,
            key: key.to_owned(),
            definition,
            input: None,
            output: None,
            template: None,
        };
        let parsed = item.parse_parts(shared);
        parsed.map_err(|cause| item.invalid(&cause)).map(|()| item)
    }

    fn invalid(&self, cause: &str) -> String {
        let (kind, key) = (self.kind, self.key.escape_debug());
        format!("its {kind} `{key}` is invalid: {cause}")
    }

    fn compile_schemas(&self) -> Result<(), String> {
        for (field, schema) in [("inputSchema", &self.input), ("outputSchema", &self.output)] {
            if let Some(Err(cause)) = schema.as_ref().map(Schema::compile) {
                return Err(format!("its {field} is no valid schema: {cause}"));
            }
        }
        Ok(())
    }

    fn parse_parts(&mut self, plugin_aliases: &[Arc<Alias>]) -> Result<(), String> {
        match self.kind {
            Kind::Tool => {
                let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
                if self.key.len() > MAX_TOOL_NAME || !self.key.chars().all(is_allowed) {
                    return Err(format!(
                        "a name has at most {MAX_TOOL_NAME} of A-Z, a-z, 0-9, `_`, `-` and `.`"
                    ));
                }
                let mut aliases = self.take_own_aliases()?;
                aliases.extend_from_slice(plugin_aliases);
                aliases.retain(|alias| alias.applies_to(&self.key));
                let input = self.object_schema("inputSchema")?;
                self.input = Some(input.ok_or("it has no inputSchema")?.with_aliases(aliases));
                self.output = self.object_schema("outputSchema")?;
            }
            Kind::Prompt => self.input = Some(Schema::new(prompt_schema(&self.definition))),
            Kind::Resource => {}
            Kind::ResourceTemplate => self.template = Some(UriTemplate::parse(&self.key)?),
        }
        Ok(())
    }

    /// Removes the aliases from a tool's definition, so that they are not listed to clients.
    fn take_own_aliases(&mut self) -> Result<Vec<Arc<Alias>>, String> {
        let fields = self.definition.as_object_mut();
        let Some(aliases) = fields.and_then(|it| it.shift_remove("argument_aliases")) else {
            return Ok(Vec::new());
        };
        serde_path_to_error::deserialize(aliases)
            .map_err(|error| format!("in argument_aliases, {error}"))
    }

    fn object_schema(&self, field: &str) -> Result<Option<Schema>, String> {
        match &self.definition[field] {
            Value::Null => Ok(None),
            schema if schema["type"] == "object" => Ok(Some(Schema::new(schema.clone()))),
            _ => Err(format!(
                r#"its {field} must have "type": "object" at the root"#
            )),
        }
    }

    pub(crate) fn is_compiled(&self) -> bool {
        self.input.as_ref().is_none_or(Schema::is_compiled)
    }

    /// Returns arguments that are valid under the item's schema. They are copied only if they may
    /// hold an alias, or need a repair.
    pub(crate) fn prepare_arguments<'a>(
        &self,
        arguments: &'a Value,
    ) -> Result<Cow<'a, Value>, CallError> {
        let needs_repair = |schema: &&Schema| !schema.accepts_unchanged(arguments);
        let Some(schema) = self.input.as_ref().filter(needs_repair) else {
            return Ok(Cow::Borrowed(arguments));
        };
        let mut repaired = arguments.clone();
        schema.repair(&mut repaired).map_err(|problems| {
            CallError::InvalidArguments(format!("Invalid arguments for {}:\n{problems}", self.key))
        })?;
        Ok(Cow::Owned(repaired))
    }

    pub fn name(&self) -> &str {
        self.definition["name"].as_str().unwrap_or_default()
    }

    pub fn is_read_only(&self) -> bool {
        self.definition["annotations"]["readOnlyHint"] == true
    }
}

/// Builds a schema from a prompt's list of arguments, so that they are validated like a tool's.
fn prompt_schema(prompt: &Value) -> Value {
    let mut schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    let mut required = Vec::new();
    for argument in prompt["arguments"].as_array().into_iter().flatten() {
        let name = argument["name"].as_str().unwrap_or_default();
        schema["properties"][name] = json!({"type": "string"});
        if argument["required"] == true {
            required.push(name);
        }
    }
    schema["required"] = required.into();
    schema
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
