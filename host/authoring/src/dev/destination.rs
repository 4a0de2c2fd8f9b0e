//! The folder from which servers load the plugin.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bx_core::Sets;
use bx_supervisor::discover::PluginFile;

pub struct Destination {
    folder: PathBuf,
    /// The files that this run has written, and so may remove.
    placed: BTreeSet<PathBuf>,
}

impl Destination {
    /// Chooses among the plugin dirs `dirs`. `set` need not be one of `known_sets`.
    pub fn choose(
        dirs: &[PathBuf],
        set: Option<&str>,
        known_sets: &BTreeSet<String>,
    ) -> Result<Self> {
        // The folder beside the executable belongs to the package, and an upgrade replaces it.
        let packaged = env::current_exe()?.with_file_name("plugins");
        let dir = dirs.iter().find(|dir| **dir != packaged).or(dirs.first());
        let dir = dir.context("no plugin dir is set; pass --plugin-dir")?;
        let mut folder = dir.clone();
        if let Some(set) = set {
            folder.push(set_folder(set.trim(), known_sets)?);
        }
        let placed = BTreeSet::new();
        Ok(Self { folder, placed })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Replaces the file atomically, so that a server never sees a part of it.
    pub(crate) fn place(&mut self, file: &PluginFile) -> Result<PathBuf> {
        let source = &file.path;
        let target = self.folder.join(source.file_name().unwrap_or_default());
        let copy = || {
            fs::create_dir_all(&self.folder)?;
            // Its name begins with a dot, so servers ignore it.
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?;
            fs::copy(source, &partial)?;
            ensure!(file.is_unchanged(), "it has changed since it was checked");
            anyhow::Ok(partial.persist(&target)?)
        };
        // The plugin dir may be the project's own folder, or hold a link to its file.
        let [from, to] = [source, &target].map(|path| path.canonicalize().ok());
        if to.is_none() || to != from {
            copy().with_context(|| format!("cannot place {}", target.display()))?;
            self.placed.insert(target.clone());
        }
        Ok(target)
    }

    /// Removes what an earlier build placed under a name that the project no longer has, and returns those paths.
    pub(crate) fn remove_all_but(&mut self, current: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let stale = self.placed.extract_if(.., |path| !current.contains(path));
        let stale: Vec<_> = stale.filter(|path| path.exists()).collect();
        for path in &stale {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(stale)
    }
}

/// Returns the set's folder name, in the letter case of the set if that exists.
fn set_folder(set: &str, known_sets: &BTreeSet<String>) -> Result<String> {
    ensure!(
        !set.eq_ignore_ascii_case("all") && !set.contains([',', '，']),
        "a plugin goes into one set, and `{set}` is several; leave out --type to have every type serve it"
    );
    ensure!(
        !set.is_empty() && !set.starts_with('.') && !set.contains('/'),
        "`{set}` cannot name a set: give a plain folder name, such as `codex` or `mine`"
    );
    Ok(Sets::parse(set, known_sets).map_or_else(|_| set.to_owned(), |known| known.to_string()))
}
