//! Collects a plugin's tools, prompts and resources, writes its manifest, and dispatches requests.

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::context::Request;
use crate::error::ErrorKind;
use crate::state::State;
use crate::{Alias, Completion, Context, Error, Needs, Prompt, Resource, Result, Tool, schema};

pub(crate) const SETTINGS_SCHEMA: &str = "settings_schema";

/// Everything that a plugin offers. The `setup` function named in [`export!`](crate::export) fills it in.
///
/// ```
/// use bx_plugin::{Context, NoArguments, Plugin, Result, Tool, json};
///
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     motto: String,
/// }
///
/// fn setup(plugin: &mut Plugin) -> Result<()> {
///     let Settings { motto } = plugin.settings()?;
///     let tell = move |_: NoArguments, _: &Context| Ok(motto.clone());
///     plugin.add_tool(Tool::new("motto", "Tells the motto.", tell).read_only());
///     plugin.instructions("Begin each task by reading the motto.");
///     Ok(())
/// }
///
/// bx_plugin::export!(; setup);
///
/// fn main() {
///     let plugin = bx_plugin::test_plugin!().settings(json!({"motto": "Test first."}));
///     assert_eq!(plugin.call("motto", json!({})).text(), "Test first.");
///
///     let plugin = plugin.settings(json!({"motto": "", "moto": ""}));
///     assert_eq!(plugin.manifest().unwrap_err(), "unknown setting `moto`");
/// }
/// ```
pub struct Plugin {
    work_dir: PathBuf,
    settings: Map<String, Value>,
    takes_settings: bool,
    /// The manifest's fields, apart from the lists below.
    metadata: Map<String, Value>,
    aliases: Vec<Alias>,
    tools: Vec<Tool>,
    prompts: Vec<Prompt>,
    resources: Vec<Resource>,
    pub(crate) states: Vec<State>,
    #[cfg(feature = "async")]
    pub(crate) runtime: std::sync::Arc<crate::state::Lazy<crate::runtime::Runtime>>,
}

impl Plugin {
    /// The absolute path of the folder that the user works in.
    pub fn work_dir(&self) -> &Path {
        &self.work_dir
    }

    /// Reads the plugin's table in `bx-mcp.toml`, and puts the schema of `T` in the manifest. The host
    /// then names every fault of the table at once, and `bx-mcp plugin check` lists the settings with
    /// their doc comments.
    ///
    /// ```
    /// use bx_plugin::{Plugin, Result, json};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Settings {
    ///     /// An API token.
    ///     token: String,
    /// }
    ///
    /// fn setup(plugin: &mut Plugin) -> Result<()> {
    ///     plugin.declare_settings::<Settings>()?;
    ///     Ok(())
    /// }
    ///
    /// bx_plugin::export!(; setup);
    ///
    /// fn main() {
    ///     let manifest = bx_plugin::test_plugin!().settings(json!({"token": "a"})).manifest();
    ///     assert_eq!(manifest.unwrap()["settings_schema"]["required"], json!(["token"]));
    /// }
    /// ```
    pub fn declare_settings<T: DeserializeOwned + JsonSchema>(&mut self) -> Result<T> {
        self.set_metadata(SETTINGS_SCHEMA, schema::for_input::<T>());
        self.settings()
    }

    /// Reads that table without declaring a schema, so only its first fault is named. A setting that is
    /// not a field of `T` is a fault. If `setup` never reads the table, any setting at all is one.
    pub fn settings<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.takes_settings = true;
        let mut unknown = Vec::new();
        // serde_ignored writes `?` in a path for each `Option`, which means nothing to the user.
        let mut note = |path: serde_ignored::Path| unknown.push(path.to_string().replace(".?", ""));
        let settings = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
            &self.settings,
            &mut note,
        ));
        match (unknown.first(), settings) {
            (Some(name), _) => Err(self.settings_error(format!("unknown setting `{name}`"))),
            (None, Err(error)) => Err(self.settings_error(format!("bad setting: {error}"))),
            (None, Ok(settings)) => Ok(settings),
        }
    }

    /// Tells the model when and how to use the plugin.
    pub fn instructions(&mut self, text: impl Into<String>) -> &mut Self {
        self.set_metadata("instructions", text.into().into())
    }

    /// Declares the plugin's permissions, which the kernel then enforces.
    pub fn needs(&mut self, needs: Needs) -> &mut Self {
        self.set_metadata("needs", needs.to_json())
    }

    /// Asks the host to run `setup` again at this interval, at most once a second, and to tell
    /// clients what changed. Use it if the plugin's tools, prompts or resources come from files.
    pub fn refresh_every(&mut self, interval: Duration) -> &mut Self {
        self.set_metadata("refresh_seconds", interval.as_secs().max(1).into())
    }

    /// Lets the host list the plugin from a cached manifest, and start it only at its first call.
    ///
    /// Use it only if what `setup` declares depends on nothing but the plugin's code and settings.
    /// It has no effect together with [`Plugin::refresh_every`].
    pub fn lazy(&mut self) -> &mut Self {
        self.set_metadata("lazy", true.into())
    }

    /// Gives each authenticated caller a process of their own. It ends, with all that it started,
    /// when their key is revoked or expires. It stops when idle, unless a child process is running.
    pub fn per_caller(&mut self) -> &mut Self {
        self.set_metadata("per_caller", true.into())
    }

    /// Adds other names for arguments, in every tool of the plugin. [`Alias`] has an example.
    pub fn aliases(&mut self, aliases: impl IntoIterator<Item = Alias>) -> &mut Self {
        self.aliases.extend(aliases);
        self
    }

    /// Offers a tool.
    pub fn add_tool(&mut self, tool: Tool) -> &mut Self {
        self.tools.push(tool);
        self
    }

    /// Offers a prompt.
    pub fn add_prompt(&mut self, prompt: Prompt) -> &mut Self {
        self.prompts.push(prompt);
        self
    }

    /// Offers a resource or a resource template.
    pub fn add_resource(&mut self, resource: Resource) -> &mut Self {
        self.resources.push(resource);
        self
    }

    fn settings_error(&self, message: String) -> Error {
        let schema = self.metadata.get(SETTINGS_SCHEMA).cloned();
        Error(ErrorKind::Settings(message, schema.map(Box::new)))
    }

    fn set_metadata(&mut self, key: &str, value: Value) -> &mut Self {
        self.metadata.insert(key.into(), value);
        self
    }

    pub(crate) fn build(
        request: &Request,
        version: &str,
        setup: fn(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let mut plugin = Self {
            work_dir: request.work_dir.clone(),
            settings: request.settings.clone(),
            takes_settings: false,
            metadata: Map::from_iter([("version".into(), version.into())]),
            aliases: Vec::new(),
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Vec::new(),
            states: Vec::new(),
            #[cfg(feature = "async")]
            runtime: Default::default(),
        };
        setup(&mut plugin)?;
        match plugin.settings.keys().next() {
            Some(name) if !plugin.takes_settings => Err(plugin.settings_error(format!(
                "unknown setting `{name}`: this plugin has no settings"
            ))),
            _ => Ok(plugin),
        }
    }

    pub(crate) fn was_built_for(&self, request: &Request) -> bool {
        self.work_dir == request.work_dir && self.settings == request.settings
    }

    pub(crate) fn manifest(&self) -> Value {
        let resources_with = |key| {
            let definitions = self.resources.iter().map(|it| &it.definition);
            definitions
                .filter(|it| it.get(key).is_some())
                .cloned()
                .collect::<Value>()
        };
        let mut manifest = Value::Object(self.metadata.clone());
        manifest["tools"] = self.tools.iter().map(|it| it.definition.clone()).collect();
        manifest["prompts"] = self
            .prompts
            .iter()
            .map(|it| it.definition.clone())
            .collect();
        manifest["resources"] = resources_with("uri");
        manifest["resourceTemplates"] = resources_with("uriTemplate");
        manifest["completions"] = (self.prompts.iter().any(|it| it.completer.is_some())
            || self.resources.iter().any(|it| it.completer.is_some()))
        .into();
        // A tool's own aliases go here too, because bx-mcp 1.0 would show them to clients if they
        // were in the tool's definition.
        let of_tools = self.tools.iter().flat_map(|tool| &tool.aliases);
        let aliases: Vec<_> = of_tools
            .chain(&self.aliases)
            .map(|it| it.0.clone())
            .collect();
        if !aliases.is_empty() {
            manifest["argument_aliases"] = aliases.into();
        }
        manifest
    }

    pub(crate) fn dispatch(
        &self,
        arguments: Map<String, Value>,
        context: &Context,
    ) -> Result<Value> {
        let Request { method, name, .. } = &context.request;
        let is_named = |definition: &Value| definition["name"] == **name;
        let tool = || self.tools.iter().find(|it| is_named(&it.definition));
        let prompt = || self.prompts.iter().find(|it| is_named(&it.definition));
        let resource = || self.resources.iter().find(|it| is_named(&it.definition));
        let missing = || format!("This plugin has nothing named `{name}` for {method}.");
        match method.as_str() {
            "tools/call" => (tool().ok_or_else(missing)?.handler)(arguments.into(), context),
            "prompts/get" => (prompt().ok_or_else(missing)?.handler)(arguments.into(), context),
            "resources/read" => resource()
                .ok_or_else(missing)?
                .read(arguments.into(), context),
            "completion/complete" => {
                let completer = if context.request.reference["type"] == "ref/prompt" {
                    &prompt().ok_or_else(missing)?.completer
                } else {
                    &resource().ok_or_else(missing)?.completer
                };
                let typed = serde_json::from_value(context.request.argument.clone())?;
                let typed = Completion { arguments, ..typed };
                let values = completer.as_ref().map(|complete| complete(&typed, context));
                Ok(json!({"completion": {"values": values.transpose()?.unwrap_or_default()}}))
            }
            _ => Err(format!("This plugin does not know the method {method}.").into()),
        }
    }
}
