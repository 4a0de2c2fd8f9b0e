//! Mounts `ledger.py` twice, as the server that is reloaded and the one that is killed.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bx_bench::Sandbox;
use serde_json::json;

use crate::host::{Format, Plugin};
use crate::ledger::Ledger;

pub fn install(sandbox: &Sandbox, ledger: &Ledger) -> Result<()> {
    for plugin in [
        Plugin::Reloaded(Format::Server),
        Plugin::Killed(Format::Server),
    ] {
        let (name, script) = (plugin.name(), write_script(sandbox, plugin, 0)?);
        // The ledger is not an argument, since a change to a file that is named there is a reload.
        let entry = json!({"command": "python3", "args": ["-S", script, name], "env": {"LEDGER": ledger.path}});
        fs::write(
            sandbox.path(&format!("plugins/{name}.mcp.json")),
            entry.to_string(),
        )?;
    }
    // This caches the servers' lists, so that each host has their tools from its start.
    let output = sandbox.bx_mcp_command(&["plugin", "list"]).output()?;
    ensure!(output.status.success(), "`plugin list` failed: {output:?}");
    Ok(())
}

/// Saves the server's script as an editor would, by renaming a new file over it.
pub fn write_script(sandbox: &Sandbox, plugin: Plugin, edition: u64) -> Result<PathBuf> {
    let source =
        include_str!("ledger.py").replace("EDITION-0000", &format!("EDITION-{edition:04}"));
    let (draft, script) = (
        sandbox.path("draft.py"),
        sandbox.path(&format!("{}.py", plugin.name())),
    );
    fs::write(&draft, source)?;
    fs::rename(draft, &script)?;
    Ok(script)
}
