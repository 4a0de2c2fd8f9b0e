//! Plugins that are folders: those that `plugin install` and `plugin dev` put in a plugin dir.
//!
//! ```text
//! NAME.plugin.json       the record, which lists the versions, the current one first
//! .versions/NAME/ID/     the files of one version, which never change
//! ```
//!
//! Replacing the record is the one step that switches versions. Discovery follows it to the current
//! version's file, which then loads like any other. A version that the record no longer lists is
//! deleted once no process has a [`VersionHold`] on it.

mod hold;
mod record;

use std::path::{Path, PathBuf};

pub use hold::{VersionHold, remove_unused_versions};
pub(crate) use hold::{lock_shared, remove_unless_locked};
pub use record::{RECORD_SUFFIX, Record, Version};

use crate::Limits;

/// The name is hidden, so the folder is not a tool set.
pub const VERSIONS_FOLDER: &str = ".versions";

/// Where a plugin of some name is, or would be, installed.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// A plugin dir, or a set's folder in one.
    pub folder: PathBuf,
    pub name: String,
}

/// What discovery knows of a plugin that has a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Installed {
    pub location: Location,
    /// The path that all its versions are known by. It is the record's, or that of the plain file
    /// which the record hides, so that the two replace each other as versions do.
    pub(crate) slot_path: PathBuf,
    /// The current version, or why there is none.
    pub version: Result<Version, String>,
}

impl Location {
    /// `None` unless `path` is named like a record.
    pub fn of_record(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(RECORD_SUFFIX)?;
        Some(Self {
            folder: path.parent()?.to_owned(),
            name: Some(name).filter(|it| !it.is_empty())?.to_owned(),
        })
    }

    /// `None` unless `folder` is that of a version.
    fn of_version(folder: &Path) -> Option<Self> {
        let own = folder.parent()?;
        let all = own.parent().filter(|it| it.ends_with(VERSIONS_FOLDER))?;
        Some(Self {
            folder: all.parent()?.to_owned(),
            name: own.file_name()?.to_str()?.to_owned(),
        })
    }

    pub fn record(&self) -> PathBuf {
        self.folder.join(format!("{}{RECORD_SUFFIX}", self.name))
    }

    /// The folder that holds a folder for each version.
    pub fn versions(&self) -> PathBuf {
        self.folder.join(VERSIONS_FOLDER).join(&self.name)
    }

    /// The library, Python file or server's entry that is loaded for `version`.
    pub fn file_of(&self, version: &Version) -> PathBuf {
        self.versions().join(&version.folder).join(&version.file)
    }
}

/// The record of the plugin, if `file` is at the top of one of its versions.
pub(crate) fn record_of(file: &Path) -> Option<PathBuf> {
    Some(Location::of_version(file.parent()?)?.record())
}

impl Installed {
    /// The needs to which the user agreed. A plugin that sets itself no limit has the default.
    pub(crate) fn needs(&self) -> Result<Limits, String> {
        Limits::from_needs(&self.version.as_ref().map_err(String::clone)?.needs)
    }
}
