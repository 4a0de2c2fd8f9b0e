//! Checks what a plugin says of itself, and compiles its schemas.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::CallError;
use crate::schema::Schema;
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
    /// Differs between any two manifests that this process has compiled.
    pub serial: u64,
    pub version: Option<String>,
    pub instructions: Option<String>,
    pub completions: bool,
    pub refresh_interval: Option<Duration>,
    pub items: Vec<Arc<Item>>,
}

pub struct Item {
    pub kind: Kind,
    /// What clients know it by: a name, a URI or a URI template.
    pub key: String,
    /// As clients are to see it.
    pub definition: Value,
    input: Option<Schema>,
    pub(crate) output: Option<Schema>,
    pub(crate) template: Option<UriTemplate>,
}

#[derive(Deserialize)]
struct Declared {
    version: Option<String>,
    instructions: Option<String>,
    #[serde(default)]
    completions: bool,
    refresh_seconds: Option<u32>,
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
            check(item.kind, &item.definition).map_err(|cause| item.fault(&cause))?;
            item.compile_schemas().map_err(|cause| item.fault(&cause))?;
        }
        Ok(manifest)
    }

    /// For a manifest that has passed [`Manifest::compile`] before. Each schema is compiled when it
    /// is first used.
    pub fn parse(json: Value) -> Result<Self, String> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let declared: Declared = serde_path_to_error::deserialize(&json)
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
                let item = Item::parse(kind, definition)?;
                // A plugin tells its resources from its templates by name alone.
                let is_resource = matches!(kind, Kind::Resource | Kind::ResourceTemplate);
                if !seen.insert((
                    if is_resource { Kind::Resource } else { kind },
                    item.name().to_owned(),
                )) {
                    return Err(format!(
                        "its manifest has the {kind} `{}` twice",
                        item.name()
                    ));
                }
                items.push(Arc::new(item));
            }
        }
        Ok(Self {
            json,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            version: declared.version,
            instructions: declared.instructions,
            completions: declared.completions,
            refresh_interval: declared
                .refresh_seconds
                .map(|seconds| Duration::from_secs(seconds.max(1).into())),
            items,
        })
    }
}

impl Item {
    pub fn parse(kind: Kind, definition: Value) -> Result<Self, String> {
        let field = match kind {
            Kind::Tool | Kind::Prompt => "name",
            Kind::Resource => "uri",
            Kind::ResourceTemplate => "uriTemplate",
        };
        let key = definition[field].as_str().filter(|key| !key.is_empty());
        let key = key
            .ok_or_else(|| format!("its manifest has a {kind} with no `{field}`"))?
            .to_owned();
        let mut item = Self {
            kind,
            key,
            definition,
            input: None,
            output: None,
            template: None,
        };
        item.parse_parts().map_err(|cause| item.fault(&cause))?;
        Ok(item)
    }

    fn fault(&self, cause: &str) -> String {
        format!(
            "its {} `{}` is invalid: {cause}",
            self.kind,
            self.key.escape_debug()
        )
    }

    fn compile_schemas(&self) -> Result<(), String> {
        for (field, schema) in [("inputSchema", &self.input), ("outputSchema", &self.output)] {
            if let Some(Err(cause)) = schema.as_ref().map(Schema::compile) {
                return Err(format!("its {field} is no valid schema: {cause}"));
            }
        }
        Ok(())
    }

    fn parse_parts(&mut self) -> Result<(), String> {
        match self.kind {
            Kind::Tool => {
                let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
                if self.key.len() > MAX_TOOL_NAME || !self.key.chars().all(is_allowed) {
                    return Err(format!(
                        "a name has at most {MAX_TOOL_NAME} of A-Z, a-z, 0-9, `_`, `-` and `.`"
                    ));
                }
                self.input = Some(
                    self.object_schema("inputSchema")?
                        .ok_or("it has no inputSchema")?,
                );
                self.output = self.object_schema("outputSchema")?;
            }
            Kind::Prompt => self.input = Some(Schema::new(prompt_schema(&self.definition))),
            Kind::Resource => {}
            Kind::ResourceTemplate => self.template = Some(UriTemplate::parse(&self.key)?),
        }
        Ok(())
    }

    fn object_schema(&self, field: &str) -> Result<Option<Schema>, String> {
        let Some(schema) = self.definition.get(field).filter(|it| !it.is_null()) else {
            return Ok(None);
        };
        if schema["type"] != "object" {
            return Err(format!(
                "its {field} must have \"type\": \"object\" at the root"
            ));
        }
        Ok(Some(Schema::new(schema.clone())))
    }

    /// Returns arguments that are valid under the item's schema. They are copied only if they need
    /// a repair.
    pub(crate) fn prepare_arguments<'a>(
        &self,
        arguments: &'a Value,
    ) -> Result<Cow<'a, Value>, CallError> {
        let is_valid = |schema: &&Schema| schema.compile().is_ok_and(|it| it.is_valid(arguments));
        let Some(schema) = self.input.as_ref().filter(|schema| !is_valid(schema)) else {
            return Ok(Cow::Borrowed(arguments));
        };
        let mut repaired = arguments.clone();
        schema.repair(&mut repaired).map_err(|faults| {
            CallError::InvalidArguments(format!("Invalid arguments for {}:\n{faults}", self.key))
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

/// Lets a prompt's arguments be checked as a tool's are.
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
