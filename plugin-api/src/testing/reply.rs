//! What a test reads of a call.

use serde_json::Value;

/// Everything that a plugin sent during one call.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) result: Value,
    pub(super) progress: Vec<Value>,
    pub(super) logs: Vec<Value>,
    pub(super) critical_sections: usize,
}

impl Reply {
    /// The reply to a call that did not reach the plugin.
    pub(super) fn refusal(cause: String) -> Self {
        Self {
            result: crate::Output::text(cause).failed().into_json(),
            ..Self::default()
        }
    }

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
