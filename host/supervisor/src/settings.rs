//! What the supervisor is told by the program that it runs in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bx_core::{DefinitionCheck, ToolFilter};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::discover::{self, Folder};
use crate::{Limits, Source};

#[derive(Clone)]
pub struct Settings {
    /// The work dir in which plugins are asked for their manifests. A call may name another.
    pub work_dir: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
    pub data_dir: PathBuf,
    /// Where a caller's project keeps its plugins' data and homes, in place of `data_dir`.
    pub project_data_dir: Option<PathBuf>,
    /// Holds unpacked libraries and cached manifests. Without it, starts are only slower.
    pub cache_dir: Option<PathBuf>,
    /// Where a write could change what bx-mcp runs, or whom it lets in.
    pub protected_paths: Vec<PathBuf>,
    pub load_timeout: Duration,
    /// How long a process that runs for a caller may go unused.
    pub idle_timeout: Duration,
    /// Whether that holds for every process here, as it does in a caller's project.
    pub stops_when_idle: bool,
    /// With `read_only` set, workers are also denied all writes.
    pub tool_filter: ToolFilter,
    pub require_confinement: bool,
    /// Treats every plugin as if its manifest said `"lazy": true`.
    pub lazy: bool,
    /// The interpreter for Python tool files.
    pub python: PathBuf,
    /// By plugin name, as are `limits`.
    pub plugin_settings: BTreeMap<String, Map<String, Value>>,
    pub limits: BTreeMap<String, Limits>,
    pub bundled: Vec<Bundled>,
    pub check_definition: DefinitionCheck,
}

/// A plugin that comes with bx-mcp. It has the name of its set.
#[derive(Clone)]
pub struct Bundled {
    pub set: &'static str,
    pub library: BundledLibrary,
}

#[derive(Clone)]
pub enum BundledLibrary {
    /// A library inside this program.
    Embedded {
        bytes: &'static [u8],
        /// Its manifest with no settings, recorded at build time, if that is the same in every work dir.
        manifest: Option<&'static str>,
    },
    /// A library that a debug build made.
    Built(PathBuf),
}

impl Settings {
    /// Moves to a caller's own work dir, whose plugins share no stored data with those of another.
    pub fn enter_project(&mut self, work_dir: &Path) {
        let folder = self.data_dir.join("projects/v1");
        self.project_data_dir = Some(folder.join(project_folder_name(work_dir)));
        self.work_dir = work_dir.to_owned();
    }

    pub(crate) fn data_dir_of(&self, plugin: &str) -> PathBuf {
        self.plugins_base().join("data").join(plugin)
    }

    /// The home folder of a plugin that may not use the user's.
    pub(crate) fn home_of(&self, plugin: &str) -> PathBuf {
        self.plugins_base().join("home").join(plugin)
    }

    fn plugins_base(&self) -> &Path {
        self.project_data_dir.as_ref().unwrap_or(&self.data_dir)
    }

    /// Whether a plugin that was started under `other` is confined just as these settings ask.
    pub(crate) fn confines_alike(&self, other: &Self, plugin: &str) -> bool {
        self.limits_of(plugin) == other.limits_of(plugin)
            && self.require_confinement == other.require_confinement
            && self.sheltered_temp_base() == other.sheltered_temp_base()
    }

    /// Whether a plugin that was started under `other` can go on under these settings.
    pub(crate) fn runs_alike(&self, other: &Self, source: &Source) -> bool {
        let name = source.name();
        self.plugin_settings.get(name) == other.plugin_settings.get(name)
            && (self.python == other.python || !source.file().is_some_and(|it| it.is_python()))
            && self.confines_alike(other, name)
    }

    /// Whether any set has a plugin of that name. This reads the plugin dirs.
    pub(crate) fn has_plugin(&self, name: &str) -> bool {
        let folders = discover::folders(&self.plugin_dirs);
        let files = folders.iter().flat_map(Folder::plugin_files);
        let mut sources = files.flat_map(Source::all_in);
        self.bundled_library(name).is_some() || sources.any(|it| it.name() == name)
    }

    pub(crate) fn bundled_sets(&self) -> impl Iterator<Item = &'static str> {
        self.bundled.iter().map(|bundled| bundled.set)
    }

    pub(crate) fn bundled_library(&self, set: &str) -> Option<&BundledLibrary> {
        Some(&self.bundled.iter().find(|it| it.set == set)?.library)
    }
}

/// The hash tells projects apart, and the name before it is for people.
fn project_folder_name(work_dir: &Path) -> String {
    let name = work_dir.file_name().unwrap_or_default().to_string_lossy();
    let name = String::from_iter(name.chars().filter(|it| it.is_alphanumeric()).take(32));
    let plain = PathBuf::from_iter(work_dir.components());
    let hash = Sha256::digest(plain.as_os_str().as_encoded_bytes());
    let hash = String::from_iter(hash[..12].iter().map(|byte| format!("{byte:02x}")));
    format!("{name}-{hash}")
}

/// The header of a plugin's table in `bx-mcp.toml`, such as `[limits.git]` or `[limits."My Notes"]`.
pub fn table_header(table: &str, plugin: &str) -> String {
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    match plugin.bytes().all(is_bare) {
        true => format!("[{table}.{plugin}]"),
        false => format!("[{table}.{plugin:?}]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' data lies in these folders, so a name must never change.
    #[test]
    fn a_projects_folder_keeps_its_name() {
        for spelling in ["/srv/my 项目", "/srv//my 项目/"] {
            let name = project_folder_name(Path::new(spelling));
            assert_eq!(name, "my项目-e36d535fc133b1b06503a808");
        }
    }
}
