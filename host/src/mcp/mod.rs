//! The protocol: the only place that knows its types and revisions.
#![expect(
    deprecated,
    reason = "the revisions before 2026-07-28 have logging, roots and subscriptions"
)]

mod announce;
mod bridge;
mod call;
mod connection;
mod cut_off;
mod direct;
mod downgrade;
pub mod http;
mod input;
mod origin;
mod server;
mod stateless;
pub mod wire;

use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::catalog::Kind;
pub use bridge::Outbox;
pub use connection::Connection;
pub use server::Server;

/// Whether the protocol can carry a definition from a plugin's manifest.
pub fn check_definition(kind: Kind, definition: &Value) -> Result<(), String> {
    fn check<T: DeserializeOwned>(definition: &Value) -> Result<(), String> {
        serde_path_to_error::deserialize::<_, T>(definition)
            .map(drop)
            .map_err(|error| error.to_string())
    }
    match kind {
        Kind::Tool => check::<Tool>(definition),
        Kind::Prompt => check::<Prompt>(definition),
        Kind::Resource => check::<Resource>(definition),
        Kind::ResourceTemplate => check::<ResourceTemplate>(definition),
    }
}
