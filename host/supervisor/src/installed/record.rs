//! `NAME.plugin.json`, the stored list of a plugin's versions.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Location;

pub const RECORD_SUFFIX: &str = ".plugin.json";
const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize, Serialize)]
pub struct Record {
    format: u32,
    /// The current version, and then those to which it can be rolled back.
    pub versions: Vec<Version>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Version {
    /// The name of its folder.
    pub folder: String,
    /// The file in that folder to load.
    pub file: String,
    pub version: Option<String>,
    /// As in a manifest. The plugin is held to these before any of its code runs.
    pub needs: Map<String, Value>,
    /// The file or URL that it was installed from, or the project that `plugin dev` copied.
    pub origin: String,
    pub sha256: String,
    /// The minisign public key with which it was verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether `plugin dev` placed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dev: bool,
    /// What the user chose for a bundle's `user_config`. A secret is there only by its placeholder.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub user_config: Map<String, Value>,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            format: FORMAT,
            versions: Vec::new(),
        }
    }
}

impl Record {
    /// A record that does not exist has no versions.
    pub fn read(location: &Location) -> Result<Self, String> {
        let (path, mut json) = (location.record(), Vec::new());
        let read = File::open(&path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut json));
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(format!("its record cannot be read: {error}")),
            Ok(_) => Self::parse(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&json)),
        }
    }

    fn parse(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |cause: &dyn std::fmt::Display| {
            format!("its record is damaged ({cause}); remove the plugin, and install it again")
        };
        let Header { format } = serde_json::from_slice(json).map_err(|it| damaged(&it))?;
        if format != FORMAT {
            return Err(format!(
                "its record is of format {format}, and this bx-mcp reads format {FORMAT}; upgrade bx-mcp"
            ));
        }
        let record: Self = serde_json::from_slice(json).map_err(|it| damaged(&it))?;
        let is_inside = |path: &str| {
            let mut parts = Path::new(path).components();
            !path.is_empty() && parts.all(|it| matches!(it, Component::Normal(_)))
        };
        let is_valid =
            |it: &Version| is_inside(&it.file) && is_inside(&it.folder) && !it.folder.contains('/');
        if record.versions.is_empty() {
            return Err(damaged(&"it lists no version"));
        } else if !record.versions.iter().all(is_valid) {
            return Err(damaged(&"a path in it leaves the plugin's folder"));
        }
        Ok(record)
    }

    /// Replaces the stored record in one step.
    pub fn write(&self, location: &Location) -> io::Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        if json.len() as u64 > MAX_BYTES {
            return Err(io::Error::other("it would be over the limit of 1 MiB"));
        }
        // The draft's name begins with a dot, so servers ignore it.
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(&location.folder)?;
        draft.write_all(json.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(location.record())?;
        File::open(&location.folder)?.sync_all()
    }
}
