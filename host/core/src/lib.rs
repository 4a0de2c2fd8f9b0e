//! The catalog of what plugins offer, and the life of a call: authorize, admit, validate, run,
//! check, record.
//!
//! A client's [`Session`] takes a [`Request`] to the [`Backend`] of the plugin that offers it.
//! While it waits or runs, the request is a [`Call`] in the [`Registry`], whose [`Event`]s say
//! what became of it.
//!
//! This crate must not know protocol revisions, transports, processes or files. Its tests run on a
//! fake backend.

mod absent;
mod admission;
mod advice;
mod backend;
mod call;
mod caller;
mod catalog;
mod event;
mod health;
mod item;
pub mod json;
mod late_tools;
mod log_level;
mod manifest;
pub mod metrics;
mod names;
mod notice;
mod output;
pub mod random;
mod rate_limit;
pub mod report;
mod request;
mod session;
mod sets;
mod task;
#[cfg(test)]
mod tests;
mod tool_search;
mod trace;
mod uri_template;
mod watch;

use bx_schema as schema;

pub use absent::{AbsentServer, OfferedNames};
pub use admission::Permit;
pub use backend::{Backend, Invocation, PluginRequest, Updates};
pub use bx_schema::{SettingsFaults, SettingsSchema};
pub use call::{Call, Registry};
pub use caller::{Caller, Identity};
pub use catalog::{Catalog, Clash, Entry, Plugin, PluginId, ToolFilter};
pub use event::{CatchUp, EndedCall, Event, Observer, Outcome, Subscription};
pub use health::Health;
pub use item::Item;
pub use log_level::{LOG_LEVELS, parse_log_level};
pub use manifest::{DefinitionCheck, Kind, Manifest};
pub use names::{ORIGINAL_NAME, rename, valid_tool_name};
pub use notice::{ClientHandle, ErrorObject, Listener, Log, Notice, Progress, Question};
pub use output::{Output, PlainText, tool_error};
pub use rate_limit::RateLimit;
pub use request::{CallError, Completion, Conversation, Request};
pub use session::{Dispatcher, Session, Settings};
pub use sets::Sets;
pub use task::TaskMark;
pub use trace::{Span, TraceContext};
pub use watch::Watch;

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
