//! The git tools. They run the user's own `git`, so hooks, signing and identity apply.
//!
//! It uses only what an outside author can, and must not know the host or another plugin's code.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bx_plugin::{Plugin, Result};
use serde::Deserialize;

mod aliases;
mod changes;
mod date;
mod guard;
mod index;
mod markers;
mod operation;
mod page;
mod private;
mod records;
mod repo;
mod revision;
mod run;
mod stash;
#[cfg(test)]
mod tests;
mod tools {
    pub mod add;
    pub mod branch;
    pub mod commit;
    pub mod diff;
    pub mod log;
    pub mod reset;
    pub mod show;
    pub mod status;
}
mod version;

/// `[plugins.git]` in `bx-mcp.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    program: Option<PathBuf>,
    env: BTreeMap<String, String>,
    author_domain: Option<String>,
}

bx_plugin::export!(
    tools::status::git_status,
    tools::diff::git_diff,
    tools::log::git_log,
    tools::show::git_show,
    tools::add::git_add,
    tools::reset::git_reset,
    tools::commit::git_commit,
    tools::branch::git_branch;
    setup
);

fn setup(plugin: &mut Plugin) -> Result<()> {
    aliases::declare(plugin);
    plugin.settings::<Settings>()?;
    plugin.instructions(
        "git tools: `repo_path` is a folder in the work dir (default: the work dir). \
         `files` are literal paths relative to it, not globs.",
    );
    Ok(())
}
