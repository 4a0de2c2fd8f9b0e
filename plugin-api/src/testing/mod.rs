//! Calls a plugin through its real exports, with no server. Start from [`test_plugin!`](crate::test_plugin).

mod calls;
#[cfg(feature = "testing")]
mod checks;
#[cfg(all(feature = "testing", target_os = "linux"))]
mod confinement;
mod instance;
mod reply;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_plugin_abi::{BxToolDefinition, Entry};
use serde_json::{Map, Value, json};

use crate::export::Exports;
use instance::{Instance, ScratchFolder};
pub use reply::Reply;

/// Makes a [`TestPlugin`](crate::testing::TestPlugin) of what this crate gave to [`export!`](crate::export).
///
/// ```
/// use bx_plugin::json;
///
/// /// Halves an even number.
/// #[bx_plugin::tool(read_only)]
/// fn halve(number: u32) -> Result<u32, &'static str> {
///     if number % 2 == 0 { Ok(number / 2) } else { Err("That number is odd.") }
/// }
///
/// bx_plugin::export!(halve);
///
/// fn main() {
///     let plugin = bx_plugin::test_plugin!();
///     assert_eq!(plugin.call("halve", json!({"number": 4})).structured()["result"], 2);
///
///     let reply = plugin.call("halve", json!({"number": 3}));
///     assert!(reply.is_error());
///     assert_eq!(reply.text(), "That number is odd.");
/// }
/// ```
#[macro_export]
#[allow(
    clippy::crate_in_macro_def,
    reason = "the exports are in the calling crate"
)]
macro_rules! test_plugin {
    () => {
        $crate::testing::TestPlugin::new(
            &crate::__bx_symbols::TOOL_DEFINITION,
            crate::__bx_symbols::handle,
            &crate::__BX_EXPORTS,
        )
    };
}

/// Whether this system can apply a plugin's needs in a test. That takes Landlock in Linux 6.7 or later.
#[cfg(feature = "testing")]
pub fn can_confine() -> bool {
    cfg_select! {
        target_os = "linux" => confinement::is_supported(),
        _ => false,
    }
}

/// A stand-in for the host in unit tests. Each has its own [state](crate::Plugin::state) and data
/// dir, which its clones share.
///
/// With the feature `testing`, it runs the host's own code to check settings, apply aliases, and
/// repair and validate arguments. Without that feature, they reach the plugin as they are.
#[derive(Clone)]
#[must_use]
pub struct TestPlugin {
    definition: &'static BxToolDefinition,
    handle: Entry,
    /// The fields that are sent with every request.
    common_fields: Map<String, Value>,
    answers: Map<String, Value>,
    instance: Arc<Instance>,
    /// The data dir, unless the test has named one.
    scratch: Option<Arc<ScratchFolder>>,
    #[cfg_attr(not(feature = "testing"), allow(dead_code))]
    is_checked: bool,
    is_confined: bool,
}

impl TestPlugin {
    #[doc(hidden)]
    pub fn new(
        definition: &'static BxToolDefinition,
        handle: Entry,
        exports: &'static Exports,
    ) -> Self {
        Self {
            definition,
            handle,
            common_fields: Map::new(),
            answers: Map::new(),
            instance: Instance::new(exports),
            scratch: None,
            is_checked: true,
            is_confined: false,
        }
        .work_dir(env::current_dir().unwrap_or_default())
        .scratch_in(&env::temp_dir())
        .settings(json!({}))
    }

    /// Sets the work dir, by default the current folder.
    pub fn work_dir(self, path: impl AsRef<Path>) -> Self {
        self.restarted()
            .with("work_dir", path.as_ref().to_string_lossy().into())
    }

    /// Sets the plugin's data folder, by default a new one that is removed with this value.
    pub fn data_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.scratch = None;
        self.restarted()
            .with("data_dir", path.as_ref().to_string_lossy().into())
    }

    /// The path of `relative` in the plugin's data folder.
    pub fn data_path(&self, relative: impl AsRef<Path>) -> PathBuf {
        Path::new(self.common_fields["data_dir"].as_str().unwrap_or_default()).join(relative)
    }

    /// Drops the plugin's state and keeps its data dir, as a reload does.
    pub fn restarted(mut self) -> Self {
        self.instance = Instance::new(self.instance.exports);
        self
    }

    /// Passes settings and arguments on as they are, to test the plugin's own checks.
    pub fn unchecked(mut self) -> Self {
        self.is_checked = false;
        self
    }

    /// Has the kernel hold each call to the [`Needs`](crate::Needs) that the plugin declares: its
    /// writes, its reads, and whether it may use TCP. Which hosts it reaches, its variables and its
    /// memory are not checked, since tests share a process.
    ///
    /// The temp folder stays writable, unless it holds the work dir or the data dir.
    ///
    /// # Panics
    ///
    /// If [`can_confine`] is false.
    #[cfg(feature = "testing")]
    pub fn confined(mut self) -> Self {
        assert!(
            can_confine(),
            "this system cannot confine a test; that takes Landlock in Linux 6.7"
        );
        self.is_confined = true;
        // In the temp folder, the data dir would be writable without the need for it.
        match (&self.scratch, env::current_exe()) {
            (Some(_), Ok(program)) => self.scratch_in(&program.with_file_name("")),
            _ => self.restarted(),
        }
    }

    /// Calls as a client that sent this `_meta`, such as a `traceparent`.
    pub fn meta(self, meta: Value) -> Self {
        self.with("_meta", meta)
    }

    /// Sets the paths that no tool should write to.
    pub fn protected_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let paths = paths
            .into_iter()
            .map(|path| Value::from(path.as_ref().to_string_lossy()));
        self.with("protected_paths", paths.collect())
    }

    /// Sets the plugin's settings, a JSON object.
    pub fn settings(self, settings: Value) -> Self {
        self.restarted().with("settings", settings)
    }

    /// Calls as an authenticated caller, whose id and name are both `name`.
    pub fn caller(self, name: &str) -> Self {
        self.with("caller", json!({"id": name, "name": name}))
    }

    /// Gives `answer` whenever the plugin asks the question `key`.
    pub fn answer(mut self, key: &str, answer: Value) -> Self {
        self.answers.insert(key.into(), answer);
        self.with(
            "client_capabilities",
            json!({"elicitation": {}, "sampling": {}, "roots": {}}),
        )
    }

    /// Returns the manifest, or the reason why the plugin would not load.
    pub fn manifest(&self) -> Result<Value, String> {
        let reply = self.enter(self.definition.check()?, &json!({}), &|| false);
        #[cfg(feature = "testing")]
        if self.is_checked {
            checks::settings(&reply.result, &self.common_fields["settings"])?;
        }
        if reply.is_error() {
            Err(reply.text().into())
        } else {
            Ok(reply.result)
        }
    }

    /// Calls a tool.
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.call_until(tool, arguments, || false)
    }

    /// Calls a tool, and runs `is_cancelled` each time that the tool checks for cancellation or
    /// begins a critical section.
    pub fn call_until(
        &self,
        tool: &str,
        arguments: Value,
        is_cancelled: impl Fn() -> bool + Sync,
    ) -> Reply {
        self.call_with_answers(
            json!({"method": "tools/call", "name": tool, "arguments": arguments}),
            &is_cancelled,
        )
    }

    /// Gets a prompt.
    pub fn prompt(&self, name: &str, arguments: Value) -> Reply {
        self.call_with_answers(
            json!({"method": "prompts/get", "name": name, "arguments": arguments}),
            &|| false,
        )
    }

    /// Reads the resource called `name`, with its template's variables.
    pub fn resource(&self, name: &str, variables: Value) -> Reply {
        self.call_with_answers(
            json!({"method": "resources/read", "name": name, "arguments": variables}),
            &|| false,
        )
    }

    /// Returns the completions for a prompt's `argument` whose text so far is `typed`.
    pub fn complete(&self, prompt: &str, argument: &str, typed: &str) -> Vec<String> {
        let request = json!({
            "method": "completion/complete",
            "name": prompt,
            "ref": {"type": "ref/prompt", "name": prompt},
            "argument": {"name": argument, "value": typed},
        });
        let reply = self.call_with_answers(request, &|| false);
        serde_json::from_value(reply.result["completion"]["values"].clone()).unwrap_or_default()
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.common_fields.insert(key.into(), value);
        self
    }

    fn scratch_in(self, parent: &Path) -> Self {
        let folder = ScratchFolder::new(parent);
        let mut plugin = self.data_dir(&folder.0);
        plugin.scratch = Some(Arc::new(folder));
        plugin
    }
}
