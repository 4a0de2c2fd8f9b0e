//! OAuth on both sides, against a stand-in issuer. `interop/test_oauth.py` uses a real one.

mod issuer;
mod login;
mod scene;
mod setup;
mod tokens;
mod work_dirs;

use crate::support::Sandbox;
use crate::support::http::Server;
use issuer::{AUDIENCE, Issuer};

const METADATA: &str = "/.well-known/oauth-protected-resource";

fn configure(sandbox: &Sandbox, issuer: &Issuer, public_url: &str, more: &str) {
    sandbox.configure(&format!(
        "auth_method = 'oauth'\noauth_issuer = '{}'\npublic_url = '{public_url}'\n{more}",
        issuer.url
    ));
}

/// A server with the probe, which logs all that it can.
fn guarded(config: &str) -> (Sandbox, Issuer, Server) {
    let (sandbox, issuer) = (Sandbox::with_probe(), Issuer::start());
    configure(&sandbox, &issuer, AUDIENCE, config);
    let server = Server::start(sandbox.http_command().env("MCP_LOG_LEVEL", "NOTSET"));
    (sandbox, issuer, server)
}
