//! A plugin author's commands: start a plugin ([`new`]), rebuild it on each save ([`dev`]),
//! [`check()`] a built one, and [`pack`] it for others to [`install`].
//!
//! This crate must not know how a call is served, or how the command line is parsed. It has the
//! supervisor load a plugin, and is given the SDK's sources as data.

mod check;
mod compatibility;
mod contents;
pub mod dev;
pub mod gdb;
pub mod install;
mod needs;
pub mod new;
pub mod pack;
mod store;

use std::path::Path;

use anyhow::{Context, Result};
use bx_supervisor::discover::PluginFile;
use bx_supervisor::{LoadedPlugin, Settings};

pub use self::check::check;
pub use self::store::namesakes;

/// Loads a file as a server would. A Python module that defines no tool gives no plugin.
async fn load(file: &Path, settings: &Settings) -> Result<(PluginFile, Option<LoadedPlugin>)> {
    let outcome = bx_supervisor::load_file(file, settings).await;
    outcome.with_context(|| format!("{} would not be served", file.display()))
}
