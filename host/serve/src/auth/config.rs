//! The settings that say whom the HTTP server lets in.

use std::time::Duration;

use url::Url;

pub enum AuthConfig {
    Keys(KeyRule),
    Forgejo(ForgejoConfig),
}

/// Who needs a key: the values 0, 1 and 2 of `MCP_REQUIRE_AUTH`.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyRule {
    UnlessLocal,
    Always,
    AlwaysAndBySet,
}

#[derive(Clone)]
pub struct ForgejoConfig {
    pub server: Url,
    /// `None` lets every account in.
    pub allow: Option<Vec<Allowed>>,
    pub timeout: Duration,
    pub recheck: Duration,
}

/// One entry of `MCP_FORGEJO_ALLOW`.
#[derive(Clone)]
pub enum Allowed {
    Login(String),
    Members {
        organization: String,
        team: Option<String>,
    },
}
