//! How the server introduces itself: `initialize`, and `server/discover` from 2026-07-28 on.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::connection::Shared;
use crate::{Revision, known_revision};

pub fn server_info() -> Value {
    json!({"name": "bx-mcp", "version": env!("CARGO_PKG_VERSION")})
}

impl Shared {
    /// A client that asks for an unknown revision is offered the newest one that has a handshake.
    pub fn initialize(&self, wanted: &str, capabilities: Map<String, Value>) -> Value {
        let revision = known_revision(wanted).filter(Revision::has_initialize);
        let revision = revision.unwrap_or(Revision::LATEST_WITH_INITIALIZE);
        let mut client = self.client.lock();
        client.revision = Some(revision.clone());
        client.capabilities = Some(Arc::new(capabilities.into()));
        self.subscriptions.watch_lists(&self.session);
        self.describe(json!({"protocolVersion": revision, "serverInfo": server_info()}))
    }

    pub fn discover(&self) -> Value {
        self.describe(json!({"supportedVersions": Revision::KNOWN_VERSIONS, "ttlMs": 0, "cacheScope": "private"}))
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
