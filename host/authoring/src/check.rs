//! `plugin check`: loads a file as a server would, and reports what it offers.

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bx_core::SettingsSchema;
use bx_supervisor::secrets::redact;
use bx_supervisor::{ErrorKind, LoadedPlugin, Settings};

use crate::compatibility::{self, Finding};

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
            Ok(None) => bail!("{shown} is not a tool: it has no TOOL_DEFINITION"),
            Err(error) if has_several => {
                writeln!(stdout(), "{shown} would not be served: {error}")?;
                is_accepted &= error.kind == ErrorKind::Disabled;
            }
            Err(error) => bail!("{shown} would not be served: {error}"),
        }
    }
    Ok(is_accepted)
}

pub(crate) fn report(loaded: &LoadedPlugin, shown: &str) -> Result<bool> {
    let (name, manifest) = (&loaded.plugin.name, &loaded.plugin.manifest);
    let version = manifest.version.as_deref().unwrap_or("(no version)");
    let version = redact(version);
    writeln!(stdout(), "{name} {version} loads from {shown}")?;
    for item in &manifest.items {
        writeln!(stdout(), "  {} {}", item.kind, redact(&item.key))?;
    }
    if let Some(schema) = SettingsSchema::of(&manifest.to_json()).map_err(anyhow::Error::msg)? {
        for line in schema.to_string().lines() {
            writeln!(stdout(), "  setting {}", redact(line))?;
        }
    }
    writeln!(stdout(), "  confinement: {}", loaded.confinement)?;
    let findings = compatibility::findings(manifest);
    for finding in &findings {
        writeln!(stdout(), "{finding}")?;
    }
    Ok(!findings.iter().any(|it| matches!(it, Finding::Error(_))))
}
