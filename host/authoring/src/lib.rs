//! A plugin author's commands: start a plugin ([`new`]), rebuild it on each save ([`dev`]), and
//! [`check`] a built one.
//!
//! This crate must not know how a call is served, or how the command line is parsed. It has the
//! supervisor load a plugin, and is given the SDK's sources as data.

mod compatibility;
pub mod dev;
pub mod new;

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::{Context, Result};
use bx_supervisor::discover::PluginFile;
use bx_supervisor::{LoadedPlugin, Settings};

use crate::compatibility::Finding;

/// Prints what the plugin in `file` offers, and returns whether every client would accept it.
pub async fn check(file: &Path, settings: &Settings) -> Result<bool> {
    let shown = file.display();
    let (_, loaded) = load(file, settings).await?;
    let loaded =
        loaded.with_context(|| format!("{shown} is no tool: it has no TOOL_DEFINITION"))?;
    let (name, manifest) = (&loaded.plugin.name, &loaded.plugin.manifest);
    let version = manifest.version.as_deref().unwrap_or("(no version)");
    writeln!(stdout(), "{name} {version} loads from {shown}")?;
    for item in &manifest.items {
        writeln!(stdout(), "  {} {}", item.kind, item.key)?;
    }
    writeln!(stdout(), "  confinement: {}", loaded.confinement)?;
    let findings = compatibility::findings(manifest);
    for finding in &findings {
        writeln!(stdout(), "{finding}")?;
    }
    Ok(!findings.iter().any(|it| matches!(it, Finding::Error(_))))
}

/// Loads a file as a server would. A Python module that defines no tool gives no plugin.
async fn load(file: &Path, settings: &Settings) -> Result<(PluginFile, Option<LoadedPlugin>)> {
    let outcome = bx_supervisor::load_file(file, settings).await;
    outcome.with_context(|| format!("{} would not be served", file.display()))
}
