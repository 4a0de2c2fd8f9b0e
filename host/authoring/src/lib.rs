//! A plugin author's commands: start a plugin ([`new`]), rebuild it on each save ([`dev`]), and
//! [`check`] a built one.
//!
//! This crate must not know how a call is served, or how the command line is parsed. It loads a
//! plugin only through a [`PluginLoader`], and is given the SDK's sources as data.

mod compatibility;
pub mod dev;
pub mod new;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bx_core::Manifest;

use crate::compatibility::Severity;

/// Finds and loads plugin files as a server would.
pub trait PluginLoader {
    /// Returns `None` for a Python module that defines no tool.
    fn load(&self, file: &Path) -> impl Future<Output = Result<Option<LoadedPlugin>>>;

    /// Every plugin file in the plugin dirs.
    fn installed_files(&self) -> Vec<PathBuf>;
}

pub struct LoadedPlugin {
    pub name: String,
    pub manifest: Arc<Manifest>,
    /// What the plugin is confined to, for people to read.
    pub confinement: String,
}

/// Prints what the plugin in `file` offers, and returns whether every client would accept it.
pub async fn check(file: &Path, loader: &impl PluginLoader) -> Result<bool> {
    let shown = file.display();
    let plugin = loader.load(file).await?;
    let plugin =
        plugin.with_context(|| format!("{shown} is no tool: it has no TOOL_DEFINITION"))?;
    let version = plugin.manifest.version.as_deref().unwrap_or("(no version)");
    writeln!(stdout(), "{} {version} loads from {shown}", plugin.name)?;
    for item in &plugin.manifest.items {
        writeln!(stdout(), "  {} {}", item.kind, item.key)?;
    }
    writeln!(stdout(), "  confinement: {}", plugin.confinement)?;
    let findings = compatibility::findings(&plugin.manifest);
    for finding in &findings {
        writeln!(stdout(), "{finding}")?;
    }
    Ok(findings.iter().all(|it| it.severity != Severity::Error))
}
