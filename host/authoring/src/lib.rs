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

use anyhow::{Context, Result, bail};
use bx_supervisor::discover::PluginFile;
use bx_supervisor::secrets::redact;
use bx_supervisor::{ErrorKind, LoadedPlugin, Settings};

use crate::compatibility::Finding;

/// Prints what each plugin in `file` offers, and returns whether every client would accept them.
pub async fn check(file: &Path, settings: &Settings) -> Result<bool> {
    let sources = bx_supervisor::sources_in(file);
    let sources = sources.with_context(|| format!("{} would not be served", file.display()))?;
    let (mut is_accepted, has_several) = (true, sources.len() > 1);
    for source in sources {
        let mut shown = file.display().to_string();
        shown.extend(has_several.then(|| format!("#{}", source.name())));
        for warning in source.warnings() {
            writeln!(stdout(), "warning: {warning}")?;
        }
        match bx_supervisor::load_source(source, settings).await {
            Ok(Some(loaded)) => is_accepted &= report(&loaded, &shown)?,
            Ok(None) => bail!("{shown} is no tool: it has no TOOL_DEFINITION"),
            Err(error) if has_several => {
                writeln!(stdout(), "{shown} would not be served: {error}")?;
                is_accepted &= error.kind == ErrorKind::Disabled;
            }
            Err(error) => bail!("{shown} would not be served: {error}"),
        }
    }
    Ok(is_accepted)
}

fn report(loaded: &LoadedPlugin, shown: &str) -> Result<bool> {
    let (name, manifest) = (&loaded.plugin.name, &loaded.plugin.manifest);
    let version = manifest.version.as_deref().unwrap_or("(no version)");
    let version = redact(version);
    writeln!(stdout(), "{name} {version} loads from {shown}")?;
    for item in &manifest.items {
        writeln!(stdout(), "  {} {}", item.kind, redact(&item.key))?;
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
