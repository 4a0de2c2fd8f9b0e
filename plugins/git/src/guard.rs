//! Keeps reads from running programs that a repository's own config names.
//!
//! Most have a switch: those below, and `--no-ext-diff`, `--no-textconv`, `--no-show-signature`
//! and `--ignore-submodules=dirty` where a command takes them. Filters have none, so each one that
//! the repository defines is found and overridden by name.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bx_plugin::Result;

use crate::run::Git;

/// A config file larger than this is left to git to read.
const PLAIN_CONFIG_LIMIT: u64 = 1 << 20;

#[derive(Default)]
pub struct Guard {
    /// The repository's filter settings, each with the user's own value or else nothing.
    overrides: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Whether a filter that the user does not also have was turned off.
    pub skips_a_filter: bool,
}

impl Guard {
    /// Finds the filter settings that come from the repository or from files that it includes.
    pub fn for_repository(git: &Git<'_>, git_dir: &Path) -> Result<Self> {
        if has_plain_config(git_dir) {
            return Ok(Self::default());
        }
        // Git LFS is the user's filter, but runs the extensions that the repository names.
        let keys = r"^(filter|lfs\.extension)\.";
        let listing = git
            .read(["config", "-z", "--show-scope", "--get-regexp", keys])
            .answer()?;
        let listing = listing.unwrap_or_default();
        let mut fields = listing.split(|&byte| byte == 0);
        let mut users = HashMap::new();
        let mut theirs = Vec::new();
        while let (Some(scope), Some(entry)) = (fields.next(), fields.next()) {
            let mut parts = entry.splitn(2, |&byte| byte == b'\n');
            let (key, value) = (
                parts.next().unwrap_or_default(),
                parts.next().unwrap_or(b"true"),
            );
            match scope {
                b"system" | b"global" | b"command" => drop(users.insert(key, value)),
                _ => theirs.push(key),
            }
        }
        let users_value = |key| users.get(key).copied().unwrap_or_default().to_vec();
        Ok(Self {
            skips_a_filter: theirs.iter().any(|key| !users.contains_key(key)),
            overrides: theirs
                .iter()
                .map(|&key| (key.to_vec(), users_value(key)))
                .collect(),
        })
    }

    pub fn apply(&self, command: &mut Command) {
        command.args([
            "--no-optional-locks",
            "-c",
            "core.fsmonitor=",
            "-c",
            "core.hooksPath=/dev/null",
        ]);
        // A partial clone would fetch through a transport of the repository's choosing. Older
        // versions of git know only the second variable.
        command
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "");
        // Unlike `-c`, this form takes a filter name that holds `=`.
        for (number, (key, value)) in self.overrides.iter().enumerate() {
            let variable = format!("BX_GIT_VALUE_{number}");
            let mut option = OsString::from("--config-env=");
            option.extend([OsStr::from_bytes(key), "=".as_ref(), variable.as_ref()]);
            command.arg(option).env(variable, OsStr::from_bytes(value));
        }
    }
}

/// The root of the repository around `dir`, where it is certain without asking git that git will
/// choose it and that the default guard is enough. That spares most calls two processes.
pub fn plain_root(dir: &Path) -> Option<&Path> {
    let has = |folder: &Path, name| folder.join(name).symlink_metadata().is_ok();
    // Git passes over a broken `.git`, and takes a folder with a `HEAD` for a bare repository.
    let mut candidates = dir
        .ancestors()
        .filter(|folder| has(folder, ".git") || has(folder, "HEAD"));
    let root = candidates.next()?;
    let is_certain = candidates.next().is_none() && !has(root, "HEAD");
    (is_certain && has_plain_config(&root.join(".git"))).then_some(root)
}

/// Whether it is certain without asking git that all of a repository's config is in one file, and
/// that it names no filter.
fn has_plain_config(git_dir: &Path) -> bool {
    let path = git_dir.join("config");
    let is_small = |file: Metadata| file.is_file() && file.len() <= PLAIN_CONFIG_LIMIT;
    // The names of sections and keys can be neither escaped nor split across lines.
    let is_plain = |config: String| {
        let config = config.to_ascii_lowercase();
        !["filter", "lfs", "include", "worktree"]
            .iter()
            .any(|word| config.contains(word))
    };
    git_dir.join("commondir").symlink_metadata().is_err()
        && path.metadata().is_ok_and(is_small)
        && std::fs::read_to_string(path).is_ok_and(is_plain)
}
