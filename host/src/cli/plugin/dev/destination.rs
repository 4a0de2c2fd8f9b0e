//! The folder from which servers load the plugin.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::config::{Config, Sets};
use crate::supervisor::discover::{self, Folder, PluginFile};

pub struct Destination {
    folder: PathBuf,
    /// The files that this run has written, and so may remove.
    placed: BTreeSet<PathBuf>,
}

impl Destination {
    pub fn choose(config: &Config, set: Option<&str>) -> Result<Self> {
        // The folder beside the executable belongs to the package, and an upgrade replaces it.
        let packaged = env::current_exe()?.with_file_name("plugins");
        let dirs = &config.plugin_dirs;
        let dir = dirs.iter().find(|dir| **dir != packaged).or(dirs.first());
        let mut folder = dir
            .context("no plugin dir is set; pass --plugin-dir")?
            .clone();
        if let Some(set) = set {
            folder.push(set_folder(set.trim(), dirs)?);
        }
        Ok(Self {
            folder,
            placed: BTreeSet::new(),
        })
    }

    /// A server sees the old file or the new one, and never a part.
    pub fn place(&mut self, source: &PluginFile) -> Result<PathBuf> {
        let target = self
            .folder
            .join(source.path.file_name().unwrap_or_default());
        let copy = || {
            fs::create_dir_all(&self.folder)?;
            // Its name begins with a dot, so discovery passes over it.
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?;
            fs::copy(&source.path, &partial)?;
            ensure!(source.is_unchanged(), "it has changed since it was checked");
            Ok(partial.persist(&target)?)
        };
        // The plugin dir may be the project's own folder, or hold a link to its file.
        let [from, to] = [&source.path, &target].map(|path| path.canonicalize().ok());
        if to.is_none() || to != from {
            copy().with_context(|| format!("cannot place {}", target.display()))?;
            self.placed.insert(target.clone());
        }
        Ok(target)
    }

    /// Removes what an earlier build placed under a name that has gone, and returns those paths.
    pub fn remove_all_but(&mut self, current: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let stale = self.placed.extract_if(.., |path| !current.contains(path));
        let stale: Vec<_> = stale.filter(|path| path.exists()).collect();
        for path in &stale {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(stale)
    }
}

/// Spells a set that exists as its folder does.
fn set_folder(set: &str, plugin_dirs: &[PathBuf]) -> Result<String> {
    ensure!(
        !set.eq_ignore_ascii_case("all") && !set.contains([',', '，']),
        "a plugin goes into one set, and `{set}` is several; leave out --type to have every type serve it"
    );
    ensure!(
        !set.is_empty() && !set.starts_with('.') && !set.contains('/'),
        "`{set}` cannot name a set: give a plain folder name, such as `codex` or `mine`"
    );
    Ok(Sets::parse(set, plugin_dirs).map_or_else(|_| set.to_owned(), |known| known.to_string()))
}

/// Other plugin files of the same name, such as one left by a run with another `--type`.
pub fn twins(placed: &Path, config: &Config) -> Vec<PathBuf> {
    let folders = discover::folders(&config.plugin_dirs);
    let paths = folders
        .iter()
        .flat_map(Folder::plugin_files)
        .map(|file| file.path);
    paths
        .filter(|path| path != placed && path.file_name() == placed.file_name())
        .collect()
}
