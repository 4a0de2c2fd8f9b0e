//! Finds plugin files, runs each in a worker process, reloads them when they change, and publishes
//! the catalogs of what they offer.
//!
//! The [`Supervisor`] has a [`Slot`] for each plugin that `discover` finds. `load` takes a
//! `snapshot` of the file and gives it a `backend`, which starts a [`worker`] for each work dir and
//! talks to it in `frame`s. What differs between kinds of plugin is in `library` and `python`.
//! Another MCP server has no snapshot and no worker, and [`server`] is its backend. An
//! [`installed`] plugin is any of these, in a folder of its own.
//!
//! This crate must not know clients, protocol revisions or the command line.

mod backend;
mod cache;
mod confinement;
pub mod discover;
mod error;
mod frame;
pub mod installed;
mod last_good;
mod library;
mod limits;
mod load;
mod load_file;
mod needs;
mod python;
mod report;
mod sandbox;
pub mod secrets;
pub mod server;
mod settings;
mod slot;
mod snapshot;
mod source;
mod supervisor;
mod watch;
pub mod worker;

pub use backend::{
    ServerCommand, ServerProcess, end_workers_for, has_workers_for, wait_for_keepers,
};
pub use bx_process::orphans::adopt as adopt_orphans;
pub use confinement::Confinement;
pub use error::{ErrorKind, PluginError};
pub use last_good::LastGood;
pub use limits::{Limits, Place, VariablePattern};
pub use load::LoadedPlugin;
pub use load_file::{load_file, load_source, sources_in};
pub use python::{ScriptMetadata, python_modules, remove_unused_environments};
pub use sandbox::{LimitSupport, kernel_support};
pub use settings::{Bundled, BundledLibrary, Settings, table_header};
pub use slot::{START_PATIENCE, Slot};
pub use source::Source;
pub use supervisor::{Supervisor, try_settings};
pub use watch::Listings;
