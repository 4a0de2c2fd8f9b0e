//! Finds plugin files. It opens none of them.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::FileStamp;

use crate::server::Declaration;

/// A plugin dir, or one of its sub-folders.
pub struct Folder {
    pub path: PathBuf,
    /// The index of its plugin dir in the settings.
    pub plugin_dir: usize,
    pub set: Option<String>,
    pub stamp: FileStamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PluginFile {
    pub path: PathBuf,
    pub name: String,
    pub set: Option<String>,
    pub kind: FileKind,
    pub stamp: FileStamp,
    /// For a Python file, the Python files in its folder, which it may import.
    pub siblings: Arc<[PluginFile]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Library,
    Python,
    /// A `NAME.mcp.json`, which names one or more other MCP servers.
    Servers,
}

/// Each plugin dir that exists, followed by its sub-folders, which are tool sets.
pub fn folders(plugin_dirs: &[PathBuf]) -> Vec<Folder> {
    let mut folders = Vec::new();
    for (plugin_dir, dir) in plugin_dirs.iter().enumerate() {
        // The listing tells which entries are plain files, which spares a system call for each.
        let mut sets = entries(dir);
        sets.retain(|_, entry| !entry.file_type().is_ok_and(|it| it.is_file()));
        let sets = sets.into_iter().map(|(name, it)| (Some(name), it.path()));
        for (set, path) in [(None, dir.clone())].into_iter().chain(sets) {
            let metadata = path.metadata().ok().filter(Metadata::is_dir);
            folders.extend(metadata.map(|metadata| Folder {
                path,
                plugin_dir,
                set,
                stamp: FileStamp::of(&metadata),
            }));
        }
    }
    folders
}

impl Folder {
    pub fn plugin_files(&self) -> Vec<PluginFile> {
        plugin_files(&self.path, self.set.as_deref())
    }
}

/// The plugin files that are directly in `folder`, in the order of their names.
pub fn plugin_files(folder: &Path, set: Option<&str>) -> Vec<PluginFile> {
    let paths = entries(folder).into_values().map(|entry| entry.path());
    let mut files = Vec::from_iter(paths.filter_map(|path| PluginFile::new(path, set)));
    let modules: Arc<[_]> = files.iter().filter(|it| it.is_python()).cloned().collect();
    for file in files.iter_mut().filter(|file| file.is_python()) {
        file.siblings = modules.clone();
    }
    files
}

impl PluginFile {
    /// `None` for another kind of file.
    fn new(path: PathBuf, set: Option<&str>) -> Option<Self> {
        let stem = path.file_stem()?.to_str()?;
        let (name, kind) = match path.extension()?.to_ascii_lowercase().to_str()? {
            bx_os::LIBRARY_EXTENSION => {
                let name = stem.strip_prefix("lib").filter(|rest| !rest.is_empty());
                (name.unwrap_or(stem), FileKind::Library)
            }
            "py" => (stem, FileKind::Python),
            "json" => (Declaration::name_of(&path)?, FileKind::Servers),
            _ => return None,
        };
        // The name becomes that of the plugin's data folder, so `..` will not do.
        let name = Some(name.to_owned()).filter(|name| !name.starts_with('.'))?;
        Some(Self {
            stamp: FileStamp::of(&path.metadata().ok().filter(Metadata::is_file)?),
            path,
            name,
            set: set.map(String::from),
            kind,
            siblings: Arc::default(),
        })
    }

    pub fn is_python(&self) -> bool {
        self.kind == FileKind::Python
    }

    pub fn is_unchanged(&self) -> bool {
        FileStamp::of_path(&self.path) == Some(self.stamp)
            && self.siblings.iter().all(Self::is_unchanged)
    }
}

/// Hidden names are left out, since copying tools write their partial files under them.
fn entries(folder: &Path) -> BTreeMap<String, DirEntry> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)));
    named.filter(|(name, _)| !name.starts_with('.')).collect()
}
