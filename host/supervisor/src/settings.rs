//! What the supervisor is told by the program that it runs in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bx_core::{DefinitionCheck, ToolFilter};
use serde_json::{Map, Value};

use crate::discover::{self, Folder};
use crate::{Limits, Source};

#[derive(Clone)]
pub struct Settings {
    /// The work dir in which plugins are asked for their manifests. A call may name another.
    pub work_dir: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
    pub data_dir: PathBuf,
    /// Holds unpacked libraries and cached manifests. Without it, starts are only slower.
    pub cache_dir: Option<PathBuf>,
    /// Where a write could change what bx-mcp runs, or whom it lets in.
    pub protected_paths: Vec<PathBuf>,
    pub load_timeout: Duration,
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
    pub(crate) fn data_dir_of(&self, plugin: &str) -> PathBuf {
        self.data_dir.join("data").join(plugin)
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

/// The header of a plugin's table in `bx-mcp.toml`, such as `[limits.git]` or `[limits."My Notes"]`.
pub fn table_header(table: &str, plugin: &str) -> String {
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    match plugin.bytes().all(is_bare) {
        true => format!("[{table}.{plugin}]"),
        false => format!("[{table}.{plugin:?}]"),
    }
}
