//! bx-mcp as an OAuth client of a remote server.
//!
//! `sign_in` runs the authorization code flow with rmcp, and takes the browser's answer by way of
//! `callback`. The result goes into the `store`. From there, each process's [`Credentials`] put the
//! access token into its requests, and renew it at the `token_endpoint`.

mod callback;
mod credentials;
mod sign_in;
mod store;
mod token_endpoint;

pub use credentials::{Credentials, HideTokens};
pub use sign_in::{SignIn, SignInOptions};
pub use store::Logins;

/// Why a remote server cannot be used for want of a sign-in. No text holds a token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginError {
    #[error("it asks for an OAuth sign-in (HTTP 401); run `{command}`")]
    Missing { command: String },
    #[error(
        "the server answered HTTP 401 Unauthorized; check its `headers`, or if it uses OAuth, run `{command}`"
    )]
    Unauthorized { command: String },
    #[error("its sign-in has expired or was revoked (HTTP 401); run `{command}`")]
    Expired { command: String },
    #[error("its sign-in lacks a scope (HTTP 403); run `{command}`")]
    Scope { command: String },
    #[error("its access token cannot be renewed: {0}")]
    Renewal(String),
    #[error("{0}")]
    Other(String),
}

/// Makes another server's words safe to print: one short line, with no control characters.
fn printable(text: &str) -> String {
    let spaced = text
        .chars()
        .map(|it| if it.is_control() { ' ' } else { it });
    spaced.take(500).collect()
}
