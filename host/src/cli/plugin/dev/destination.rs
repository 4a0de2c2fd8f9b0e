//! The folder from which servers load the plugin.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io, mem};

use anyhow::{Context, Result, ensure};

use crate::config::{Config, Sets};
use crate::supervisor::discover::{self, Folder};

pub struct Destination {
    folder: PathBuf,
    placed_now: BTreeSet<PathBuf>,
    placed_before: BTreeSet<PathBuf>,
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
            placed_now: BTreeSet::new(),
            placed_before: BTreeSet::new(),
        })
    }

    /// A server sees the old file or the new one, and never a part.
    pub fn place(&mut self, source: &Path) -> Result<PathBuf> {
        let target = self.folder.join(source.file_name().unwrap_or_default());
        let copy = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            // Its name begins with a dot, so discovery passes over it.
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?;
            fs::copy(source, &partial)?;
            partial.persist(&target)?;
            Ok(())
        };
        // The plugin dir may be the project's own folder, or hold a link to its file.
        if target.canonicalize().ok() != Some(source.canonicalize()?) {
            copy().with_context(|| format!("cannot write {}", target.display()))?;
            self.placed_now.insert(target.clone());
        }
        Ok(target)
    }

    /// Ends a round: removes what the last one placed and this one did not, as after a renaming.
    pub fn remove_the_rest(&mut self) -> Result<Vec<PathBuf>> {
        let before = mem::replace(&mut self.placed_before, mem::take(&mut self.placed_now));
        let stale = before
            .difference(&self.placed_before)
            .filter(|path| path.exists());
        let stale: Vec<_> = stale.cloned().collect();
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
