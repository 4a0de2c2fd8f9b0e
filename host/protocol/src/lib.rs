//! JSON-RPC and the five revisions of MCP.
//!
//! A transport parses bytes into a [`Payload`], submits that to the client's [`Connection`], and
//! sends on each [`Outgoing`] message that it gets back. That is the only path, for every transport
//! and revision. rmcp supplies the model types, and nothing that runs.
//!
//! This crate must not know transports or plugins.
#![expect(
    deprecated,
    reason = "the revisions before 2026-07-28 have logging, roots and subscriptions"
)]

mod action;
mod batch;
mod call;
mod connection;
mod error;
mod handshake;
pub mod memory;
mod notices;
mod outgoing;
mod payload;
mod questions;
mod replay;
mod request;
mod request_state;
mod result;
mod roots;
mod share;
mod subscriptions;
mod suspension;
mod tasks;
mod truncated;

pub use connection::{Connection, EnterWorkDir, Options, Revoked};
pub use error::{BUSY, DENIED, RpcError};
pub use outgoing::{Inbox, Outbox, Outgoing};
pub use payload::{MAX_MESSAGE, Message, Payload};
pub use replay::Replay;
pub use request::Request;
pub use request_state::set_request_state_key;
pub use result::check_definition;
pub use rmcp::model::{ErrorCode, ProtocolVersion as Revision, RequestId};
pub use share::Account;
pub use tasks::tasks_ended;

/// The revision of that name, if this server speaks it.
pub fn known_revision(name: &str) -> Option<Revision> {
    let mut known = Revision::KNOWN_VERSIONS.iter();
    known.find(|revision| revision.as_str() == name).cloned()
}

/// Keeps an error short when it repeats text that a client sent.
fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
