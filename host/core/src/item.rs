//! One tool, prompt, resource or resource template of a manifest.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bx_schema::{Alias, Schema};
use serde_json::Value;

use crate::names::{MAX_TOOL_NAME, ORIGINAL_NAME, is_allowed_in_tool_name};
use crate::uri_template::UriTemplate;
use crate::{CallError, Kind};

#[derive(Clone)]
pub struct Item {
    pub kind: Kind,
    /// The name, URI or URI template by which clients ask for it.
    pub key: String,
    /// The JSON that is listed to clients.
    pub definition: Value,
    /// Whether it belongs to a [relayed](crate::Manifest::relayed) manifest.
    pub is_relayed: bool,
    original_name: Option<String>,
    aliases: Vec<Arc<Alias>>,
    /// It is made at its first use, since most tools of a list are never called.
    input: Arc<OnceLock<Schema>>,
    pub(crate) output: Option<Arc<Schema>>,
    pub(crate) template: Option<UriTemplate>,
}

impl Item {
    pub fn parse(kind: Kind, definition: Value) -> Result<Self, String> {
        Self::read(kind, definition, &[], false)
    }

    /// Parses a definition as a [relayed](crate::Manifest::relayed) manifest would.
    pub fn parse_relayed(kind: Kind, definition: Value) -> Result<Self, String> {
        Self::read(kind, definition, &[], true)
    }

    pub(crate) fn read(
        kind: Kind,
        mut definition: Value,
        shared: &[Arc<Alias>],
        is_relayed: bool,
    ) -> Result<Self, String> {
        let original_name = definition
            .as_object_mut()
            .and_then(|it| it.shift_remove(ORIGINAL_NAME));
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
            is_relayed,
            original_name: original_name.and_then(|it| Some(it.as_str()?.to_owned())),
            aliases: Vec::new(),
            input: Arc::default(),
            output: None,
            template: None,
        };
        let parsed = item.parse_parts(shared);
        parsed.map_err(|cause| item.invalid(&cause)).map(|()| item)
    }

    /// The same tool or prompt, served under another name.
    pub(crate) fn renamed(&self, key: String) -> Self {
        let mut item = self.clone();
        item.original_name = Some(self.name().to_owned());
        item.definition["name"] = key.as_str().into();
        Self { key, ..item }
    }

    pub(crate) fn invalid(&self, cause: &str) -> String {
        let (kind, key) = (self.kind, self.key.escape_debug());
        format!("its {kind} `{key}` is invalid: {cause}")
    }

    pub(crate) fn compile_schemas(&self) -> Result<(), String> {
        if self.is_relayed {
            return Ok(());
        }
        let (input, output) = (self.input(), self.output.as_deref());
        for (field, schema) in [("inputSchema", input), ("outputSchema", output)] {
            if let Some(Err(cause)) = schema.map(Schema::compile) {
                return Err(format!("its {field} is not a valid schema: {cause}"));
            }
        }
        Ok(())
    }

    fn parse_parts(&mut self, plugin_aliases: &[Arc<Alias>]) -> Result<(), String> {
        match self.kind {
            Kind::Tool => {
                if self.key.len() > MAX_TOOL_NAME || !self.key.chars().all(is_allowed_in_tool_name)
                {
                    return Err(format!(
                        "a name has at most {MAX_TOOL_NAME} of A-Z, a-z, 0-9, `_`, `-` and `.`"
                    ));
                }
                let mut aliases = self.take_own_aliases()?;
                aliases.extend_from_slice(plugin_aliases);
                aliases.retain(|alias| alias.applies_to(&self.key));
                self.aliases = aliases;
                (self.object_schema("inputSchema")?).ok_or("it has no inputSchema")?;
                // Real servers break their own outputSchema, and their clients live with it.
                if !self.is_relayed {
                    let output = self.object_schema("outputSchema")?;
                    self.output = output.map(|it| Schema::new(it.clone()).into());
                }
            }
            Kind::Prompt | Kind::Resource => {}
            Kind::ResourceTemplate if self.is_relayed => {
                self.template = Some(UriTemplate::parse_loosely(&self.key)?);
            }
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

    fn object_schema(&self, field: &str) -> Result<Option<&Value>, String> {
        match &self.definition[field] {
            Value::Null => Ok(None),
            schema if schema["type"] == "object" => Ok(Some(schema)),
            _ => Err(format!(
                r#"its {field} must have "type": "object" at the root"#
            )),
        }
    }

    /// The schema of a tool's or a prompt's arguments.
    fn input(&self) -> Option<&Schema> {
        let make = || {
            if self.kind == Kind::Prompt {
                return Schema::of_prompt(&self.definition, self.is_relayed);
            }
            let schema = Schema::new(self.definition["inputSchema"].clone());
            let schema = schema.with_aliases(self.aliases.clone());
            match self.is_relayed {
                true => schema.ignoring_formats(),
                false => schema,
            }
        };
        matches!(self.kind, Kind::Tool | Kind::Prompt).then(|| self.input.get_or_init(make))
    }

    pub(crate) fn is_compiled(&self) -> bool {
        self.input().is_none_or(Schema::is_compiled)
    }

    /// Returns arguments that are valid under the item's schema. They are copied only if they may
    /// hold an alias, or need a repair.
    pub(crate) fn prepare_arguments<'a>(
        &self,
        arguments: &'a Value,
    ) -> Result<Cow<'a, Value>, CallError> {
        // If another server's schema cannot be compiled, that server checks the arguments itself.
        let needs_repair = |schema: &&Schema| {
            !schema.accepts_unchanged(arguments) && (!self.is_relayed || schema.compile().is_ok())
        };
        let Some(schema) = self.input().filter(needs_repair) else {
            return Ok(Cow::Borrowed(arguments));
        };
        let repaired = schema.repaired(&self.key, arguments);
        repaired
            .map(Cow::Owned)
            .map_err(CallError::InvalidArguments)
    }

    /// The name by which its plugin knows it.
    pub fn name(&self) -> &str {
        let original = self.original_name.as_deref();
        original
            .or(self.definition["name"].as_str())
            .unwrap_or_default()
    }

    pub fn is_read_only(&self) -> bool {
        self.definition["annotations"]["readOnlyHint"] == true
    }
}
