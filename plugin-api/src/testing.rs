//! Calls a plugin through its real exports, with no server. Start from [`test_plugin!`](crate::test_plugin).

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use bx_plugin_abi::{BxCall, BxToolDefinition, Entry, kind};
use serde_json::{Map, Value, json};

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
        )
    };
}

/// A stand-in for the host in unit tests. Unlike the host, it does not validate or repair arguments,
/// apply aliases, or confine the plugin.
#[derive(Clone)]
#[must_use]
pub struct TestPlugin {
    definition: &'static BxToolDefinition,
    handle: Entry,
    /// The fields that are sent with every request.
    common_fields: Map<String, Value>,
    answers: Map<String, Value>,
}

impl TestPlugin {
    #[doc(hidden)]
    pub fn new(definition: &'static BxToolDefinition, handle: Entry) -> Self {
        let data_dir = std::env::temp_dir().join(format!("bx-plugin-test-{}", std::process::id()));
        Self {
            definition,
            handle,
            common_fields: Map::new(),
            answers: Map::new(),
        }
        .work_dir(std::env::current_dir().unwrap_or_default())
        .data_dir(data_dir)
        .settings(json!({}))
    }

    /// Sets the work dir, by default the current folder.
    pub fn work_dir(self, path: impl AsRef<Path>) -> Self {
        self.with("work_dir", path.as_ref().to_string_lossy().into())
    }

    /// Sets the plugin's data folder, by default one under the system's temp folder.
    pub fn data_dir(self, path: impl AsRef<Path>) -> Self {
        self.with("data_dir", path.as_ref().to_string_lossy().into())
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
        self.with("settings", settings)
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
        let reply = self.enter(self.handle, &request, &|| false);
        serde_json::from_value(reply.result["completion"]["values"].clone()).unwrap_or_default()
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.common_fields.insert(key.into(), value);
        self
    }

    /// Repeats the request for as long as the plugin asks new questions that the test has answers to.
    fn call_with_answers(
        &self,
        mut request: Value,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Reply {
        loop {
            let reply = self.enter(self.handle, &request, is_cancelled);
            let questions = reply.result["inputRequests"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys);
            let answers: Option<Map<_, _>> = questions
                .map(|key| Some((key.clone(), self.answers.get(key)?.clone())))
                .collect();
            match answers
                .filter(|it| !it.is_empty() && Some(it) != request["inputResponses"].as_object())
            {
                Some(answers) => request["inputResponses"] = answers.into(),
                None => return reply,
            }
            request["requestState"] = reply.result["requestState"].clone();
        }
    }

    fn enter(
        &self,
        entry: Entry,
        request: &Value,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Reply {
        let mut whole = self.common_fields.clone();
        whole.extend(request.as_object().cloned().unwrap_or_default());
        let reply = Mutex::new(Reply::default());
        BxCall::enter(entry, &Value::from(whole).to_string(), &|kind, json| {
            match kind {
                kind::IS_CANCELLED => return is_cancelled().into(),
                kind::ENTER_CRITICAL if is_cancelled() => return 1,
                _ => {}
            }
            let json = serde_json::from_slice(json).unwrap_or_default();
            let mut reply = reply.lock().unwrap_or_else(PoisonError::into_inner);
            match kind {
                kind::RESULT => reply.result = json,
                kind::PROGRESS => reply.progress.push(json),
                kind::LOG => reply.logs.push(json),
                kind::ENTER_CRITICAL => reply.critical_sections += 1,
                kind::LEAVE_CRITICAL => {}
                _ => return kind::UNKNOWN,
            }
            0
        });
        reply.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Everything that a plugin sent during one call.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    result: Value,
    progress: Vec<Value>,
    logs: Vec<Value>,
    critical_sections: usize,
}

impl Reply {
    /// The first text of a result, a prompt or a resource, or the message of an error.
    pub fn text(&self) -> &str {
        let blocks = self.result["content"].as_array().into_iter().flatten();
        let others = [
            "/messages/0/content/text",
            "/contents/0/text",
            "/error/message",
        ];
        let others = others
            .iter()
            .filter_map(|pointer| self.result.pointer(pointer));
        blocks
            .map(|block| &block["text"])
            .chain(others)
            .find_map(Value::as_str)
            .unwrap_or_default()
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.result["isError"] == true || self.result.get("error").is_some()
    }

    /// The structured result, or null.
    pub fn structured(&self) -> &Value {
        &self.result["structuredContent"]
    }

    /// The whole result.
    pub fn json(&self) -> &Value {
        &self.result
    }

    /// The progress reports, in order.
    pub fn progress(&self) -> &[Value] {
        &self.progress
    }

    /// The log messages, in order.
    pub fn logs(&self) -> &[Value] {
        &self.logs
    }

    /// How many critical sections the call began.
    pub fn critical_sections(&self) -> usize {
        self.critical_sections
    }
}
