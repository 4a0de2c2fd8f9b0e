//! Records the names that each server last offered, so that they stay its own while it is not served.
//!
//! The record is in the data dir. The cache may be deleted at any time, and that must not send a
//! call to another server.

use std::fs;
use std::path::PathBuf;

use bx_core::OfferedNames;
use bx_os::PrivateFile;

use crate::Settings;

/// The folder for this version of the format.
const FOLDER: &str = "names/v1";

pub struct NameRecord(PathBuf);

impl NameRecord {
    /// The file is named after the `origin`, since two files may each have a server of one name.
    pub fn new(settings: &Settings, origin: &str) -> Self {
        let file_name = bx_core::valid_tool_name(origin) + ".json";
        Self(settings.data_dir.join(FOLDER).join(file_name))
    }

    /// It is `None` for a server that has never listed anything.
    pub fn read(&self) -> Option<OfferedNames> {
        let bytes = self.0.is_file().then(|| fs::read(&self.0))?.ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    pub fn write(&self, names: &OfferedNames) {
        let write = || PrivateFile::lock(&self.0)?.replace(&serde_json::to_vec(names)?);
        if self.read().as_ref() != Some(names)
            && let Err(error) = write()
        {
            let path = self.0.display();
            tracing::warn!("cannot record a server's tool names in {path}: {error}");
        }
    }
}
