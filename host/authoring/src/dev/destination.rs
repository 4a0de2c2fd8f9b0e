//! The folder from which servers load the plugin.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bx_core::Sets;
use bx_supervisor::discover::PluginFile;
use bx_supervisor::installed::{Location, Version};

use super::build::Files;
use crate::store;

pub struct Destination {
    folder: PathBuf,
    names_set: bool,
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
        let packaged = bx_os::installed_program()?.with_file_name("plugins");
        let dir = dirs.iter().find(|dir| **dir != packaged).or(dirs.first());
        let dir = dir.context("no plugin dir is set; pass --plugin-dir")?;
        let mut folder = dir.clone();
        if let Some(set) = set {
            folder.push(set_folder(set.trim(), known_sets)?);
        }
        Ok(Self {
            folder,
            names_set: set.is_some(),
            placed: BTreeSet::new(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the user chose a set.
    pub(crate) fn names_set(&self) -> bool {
        self.names_set
    }

    /// Switches to the new files in one step, so that a server never sees a part of them. Returns
    /// the plugin's entry in the folder.
    pub(super) fn place(&mut self, files: Files) -> Result<PathBuf> {
        let placed = match files {
            Files::InPlace(path) => return Ok(path),
            Files::Single(file) => self.place_file(&file)?,
            Files::Folder(draft, version) => {
                let location = draft.location.clone();
                let versions = store::versions(&location)?;
                // The plugin keeps its state if none of its own files has changed.
                let is_same = |it: &Version| {
                    (&it.sha256, &it.origin) == (&version.sha256, &version.origin)
                        && location.file_of(it).exists()
                };
                if !versions.first().is_some_and(is_same) {
                    draft.commit(*version, versions.first())?;
                }
                location.record()
            }
        };
        self.placed.insert(placed.clone());
        Ok(placed)
    }

    fn place_file(&self, file: &PluginFile) -> Result<PathBuf> {
        let target = self.folder.join(file.path.file_name().unwrap_or_default());
        let copy = || {
            fs::create_dir_all(&self.folder)?;
            // Its name begins with a dot, so servers ignore it.
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?;
            fs::copy(&file.path, &partial)?;
            ensure!(file.is_unchanged(), "it has changed since it was checked");
            anyhow::Ok(partial.persist(&target)?)
        };
        copy().with_context(|| format!("cannot place {}", target.display()))?;
        Ok(target)
    }

    /// Removes what an earlier build placed under a name that the project no longer has, and returns those paths.
    pub(crate) fn remove_all_but(&mut self, current: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let stale = self.placed.extract_if(.., |path| !current.contains(path));
        let stale: Vec<_> = stale.filter(|path| path.exists()).collect();
        for path in &stale {
            let Some(location) = Location::of_record(path) else {
                fs::remove_file(path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
                continue;
            };
            // An installed version below it stays.
            if let Some(placed) = store::versions(&location)?.first().filter(|it| it.dev) {
                store::drop_current(&location, placed)?;
            }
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
