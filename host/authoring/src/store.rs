//! Changes which version of a plugin is installed. `bx_supervisor::installed` describes the files.
//!
//! A new version is made as a [`Draft`], where no server sees it, and is tried there. Only then is
//! the record replaced, so a failure at any earlier step changes nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bx_supervisor::discover::{self, Folder, PluginFile};
use bx_supervisor::installed::{Location, Record, Version, VersionHold, remove_unused_versions};
use bx_supervisor::{LoadedPlugin, PluginError, Settings, Source};

/// The current version, and three to go back to.
const KEPT_VERSIONS: usize = 4;

/// The folder of a version that no record lists yet. Dropping it deletes the folder.
pub struct Draft {
    pub location: Location,
    hold: VersionHold,
    is_committed: bool,
    /// A set's folder that was made for this draft must not outlast it, since it would be a set.
    has_made_folder: bool,
}

impl Draft {
    /// `label` begins the folder's name, which shows in logs and tracebacks.
    pub fn new(location: Location, label: &str) -> Result<Self> {
        let (has_made_folder, versions) = (!location.folder.exists(), location.versions());
        let create = || {
            fs::create_dir_all(&location.folder)?;
            // With this lock, no other command takes the folder for an unused one before it is held.
            let _lock = lock(&location)?;
            fs::create_dir_all(&versions)?;
            let prefix = format!("{}-", file_name_from(label));
            let folder = tempfile::Builder::new()
                .prefix(&prefix)
                .tempdir_in(&versions)?;
            VersionHold::of(&folder.keep()).context("its new folder is gone")
        };
        Ok(Self {
            hold: create().with_context(|| format!("cannot write in {}", versions.display()))?,
            location,
            is_committed: false,
            has_made_folder,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.hold.folder
    }

    /// Starts the description of this version, which is loaded from `file`.
    pub fn version(&self, file: &str) -> Version {
        let folder = self.folder().file_name().unwrap_or_default();
        Version {
            folder: folder.to_string_lossy().into_owned(),
            file: file.to_owned(),
            ..Version::default()
        }
    }

    /// Makes this the current version in place of `replaced`.
    pub fn commit(mut self, version: Version, replaced: Option<&Version>) -> Result<()> {
        update(&self.location, replaced, |versions| {
            // Each save makes a version, and those must not push out the installed ones.
            versions.retain(|it| !(it.dev && version.dev));
            versions.insert(0, version);
            versions.truncate(KEPT_VERSIONS);
        })?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_committed {
            let _lock = lock(&self.location);
            let _ = fs::remove_dir_all(self.folder());
            remove_unused_versions(&self.location.folder);
            if self.has_made_folder {
                let _ = fs::remove_dir(&self.location.folder);
            }
        }
    }
}

/// The versions that are installed, the current one first.
pub fn versions(location: &Location) -> Result<Vec<Version>> {
    Ok(read(location)?.versions)
}

/// Takes out the version `current`. With the last version, the record goes too.
pub fn drop_current(location: &Location, current: &Version) -> Result<()> {
    update(location, Some(current), |versions| drop(versions.remove(0)))
}

/// Deletes the record, even a damaged one, and the versions that no server is using.
pub fn remove(location: &Location) -> Result<()> {
    let (_lock, record) = (lock(location)?, location.record());
    fs::remove_file(&record).with_context(|| format!("cannot remove {}", record.display()))?;
    remove_unused_versions(&location.folder);
    Ok(())
}

/// Loads a version as a server would. A Python file that is not a tool gives no plugin.
pub async fn try_version(
    location: &Location,
    version: &Version,
    settings: &Settings,
) -> Result<Option<LoadedPlugin>, PluginError> {
    let file = PluginFile::of_version(location, version, None)?;
    match Source::all_in(file).into_iter().next() {
        Some(source) => bx_supervisor::load_source(source, settings).await,
        None => Ok(None),
    }
}

/// The files in any plugin dir that define a plugin called `name`.
pub fn namesakes(name: &str, plugin_dirs: &[PathBuf]) -> Vec<PluginFile> {
    files_defining(plugin_dirs, |it| it == name)
}

/// The same for any name that `is_wanted`.
pub fn files_defining(
    plugin_dirs: &[PathBuf],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<PluginFile> {
    let folders = discover::folders(plugin_dirs);
    let files = folders.iter().flat_map(Folder::plugin_files);
    let defines_it =
        |file: &PluginFile| (Source::all_in(file.clone()).iter()).any(|it| is_wanted(it.name()));
    files.filter(defines_it).collect()
}

/// Makes any text a short, plain part of a file's name.
pub fn file_name_from(text: &str) -> String {
    let plain = |it: char| match it.is_ascii_alphanumeric() || ".+_".contains(it) {
        true => it,
        false => '-',
    };
    text.trim_start_matches('.')
        .chars()
        .take(40)
        .map(plain)
        .collect()
}

fn read(location: &Location) -> Result<Record> {
    Record::read(location).map_err(|cause| anyhow!("{}: {cause}", location.record().display()))
}

/// Commands that change one plugin folder take turns.
fn lock(location: &Location) -> Result<File> {
    let folder = File::open(&location.folder);
    let locked = folder.and_then(|folder| folder.lock().map(|()| folder));
    locked.with_context(|| format!("cannot lock {}", location.folder.display()))
}

/// Fails unless the current version is still `current`, on which the caller based its decisions.
fn update(
    location: &Location,
    current: Option<&Version>,
    change: impl FnOnce(&mut Vec<Version>),
) -> Result<()> {
    let (_lock, path) = (lock(location)?, location.record());
    let mut record = read(location)?;
    ensure!(
        record.versions.first() == current,
        "another command has changed `{}` meanwhile; try again",
        location.name
    );
    change(&mut record.versions);
    let written = match record.versions.is_empty() {
        true => fs::remove_file(&path),
        false => record.write(location),
    };
    written.with_context(|| format!("cannot write {}", path.display()))?;
    remove_unused_versions(&location.folder);
    Ok(())
}
