//! How the server introduces itself: `initialize`, and `server/discover` from 2026-07-28 on.

use serde_json::{Value, json};

use crate::connection::Shared;
use crate::{Revision, tasks};

pub fn server_info() -> Value {
    json!({"name": "bx-mcp", "version": env!("CARGO_PKG_VERSION")})
}

impl Shared {
    pub fn initialize(&self, revision: &Revision) -> Value {
        self.subscriptions.watch_lists(&self.session);
        self.describe(json!({"protocolVersion": revision, "serverInfo": server_info()}))
    }

    pub fn discover(&self) -> Value {
        let mut result = self.describe(json!({"supportedVersions": Revision::KNOWN_VERSIONS, "ttlMs": 0, "cacheScope": "private"}));
        if !self.session.settings().task_timeout.is_zero() {
            result["capabilities"]["extensions"] = json!({tasks::EXTENSION: {}});
        }
        result
    }

    /// Claims every capability, since a plugin that arrives later may need it.
    fn describe(&self, mut result: Value) -> Value {
        result["capabilities"] = json!({
            "logging": {},
            "completions": {},
            "prompts": {"listChanged": true},
            "resources": {"subscribe": true, "listChanged": true},
            "tools": {"listChanged": true},
        });
        if let Some(instructions) = self.session.instructions() {
            result["instructions"] = instructions.into();
        }
        result
    }
}
