//! The settings that say whom the HTTP server lets in.

use std::time::Duration;

use url::Url;

use super::WorkDirTemplate;

#[derive(Clone, PartialEq)]
pub struct AuthConfig {
    pub method: AuthMethod,
    /// For the callers who have no work dir of their own.
    pub work_dir_template: Option<WorkDirTemplate>,
}

#[derive(Clone, PartialEq)]
pub enum AuthMethod {
    Keys(KeyRule),
    Forgejo(ForgejoConfig),
    OAuth(Box<OAuthConfig>),
}

impl AuthConfig {
    /// The specification lets an OAuth token come only in the header, and wants it in every request.
    pub fn implies_strict_auth(&self) -> bool {
        matches!(self.method, AuthMethod::OAuth(_))
    }
}

/// Who needs a key: the values 0, 1 and 2 of `MCP_REQUIRE_AUTH`.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyRule {
    UnlessLocal,
    Always,
    AlwaysAndBySet,
}

#[derive(Clone, PartialEq)]
pub struct ForgejoConfig {
    pub server: Url,
    /// `None` lets every account in.
    pub allow: Option<Vec<Allowed>>,
    pub timeout: Duration,
    pub recheck: Duration,
}

/// One entry of `MCP_FORGEJO_ALLOW`.
#[derive(Clone, PartialEq)]
pub enum Allowed {
    Login(String),
    Members {
        organization: String,
        team: Option<String>,
    },
}

#[derive(Clone, PartialEq)]
pub struct OAuthConfig {
    /// Exactly as tokens spell it.
    pub issuer: String,
    pub audience: String,
    /// What clients ask the issuer for a token for.
    pub resource: String,
    /// Where clients reach this server's routes.
    pub base_url: Url,
    /// A token needs all of them. None holds a space, a quote or a backslash.
    pub scopes: Vec<String>,
    /// `None` lets everybody in who has a token.
    pub allow: Option<Vec<OAuthAllowed>>,
    /// How often the issuer's keys are fetched.
    pub recheck: Duration,
    /// How long open streams and calls outlast their token, and the issuer's keys an outage.
    pub grace: Duration,
}

/// One entry of `oauth_allow`.
#[derive(Clone, PartialEq)]
pub enum OAuthAllowed {
    /// A subject, or a verified email address.
    Person(String),
    /// The domain of a verified email address.
    Domain(String),
    /// A group or a role.
    Group(String),
}
