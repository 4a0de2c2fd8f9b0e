//! Finds plugin files. It opens none of them.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::FileStamp;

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
}

/// Each plugin dir that exists, followed by its sub-folders, which are tool sets.
pub fn folders(plugin_dirs: &[PathBuf]) -> Vec<Folder> {
    let mut folders = Vec::new();
    for (plugin_dir, dir) in plugin_dirs.iter().enumerate() {
        let root = FileStamp::of_path(dir).map(|stamp| (None, dir.clone(), stamp));
        let sets = entries(dir, true).filter(|(.., metadata)| metadata.is_dir());
        let sets = sets.map(|(name, path, metadata)| (Some(name), path, FileStamp::of(&metadata)));
        folders.extend(
            root.into_iter()
                .chain(sets)
                .map(|(set, path, stamp)| Folder {
                    path,
                    plugin_dir,
                    set,
                    stamp,
                }),
        );
    }
    folders
}

impl Folder {
    pub fn plugin_files(&self) -> Vec<PluginFile> {
        plugin_files(&self.path, self.set.as_deref())
    }
}

pub(crate) fn plugin_files(folder: &Path, set: Option<&str>) -> Vec<PluginFile> {
    let new = |(_, path, metadata)| PluginFile::new(path, set.map(String::from), &metadata);
    let mut files: Vec<_> = entries(folder, false).filter_map(new).collect();
    let modules: Arc<[_]> = files.iter().filter(|it| it.is_python()).cloned().collect();
    for file in files.iter_mut().filter(|file| file.is_python()) {
        file.siblings = modules.clone();
    }
    files
}

impl PluginFile {
    /// `None` for another kind of file.
    fn new(path: PathBuf, set: Option<String>, metadata: &Metadata) -> Option<Self> {
        let stem = path.file_stem()?.to_str().filter(|_| metadata.is_file())?;
        let (name, kind) = match path.extension()?.to_ascii_lowercase().to_str()? {
            bx_os::LIBRARY_EXTENSION => {
                let name = stem.strip_prefix("lib").filter(|rest| !rest.is_empty());
                (name.unwrap_or(stem), FileKind::Library)
            }
            "py" => (stem, FileKind::Python),
            _ => return None,
        };
        // The name becomes that of the plugin's data folder, so `..` will not do.
        let name = Some(name.to_owned()).filter(|name| !name.starts_with('.'))?;
        Some(Self {
            path,
            name,
            set,
            kind,
            stamp: FileStamp::of(metadata),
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

/// Follows symlinks. Hidden names are left out: copying tools write their partial files under them.
fn entries(
    folder: &Path,
    skip_files: bool,
) -> impl Iterator<Item = (String, PathBuf, Metadata)> + use<> {
    let mut entries: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    entries.retain(|entry| !(skip_files && entry.file_type().is_ok_and(|it| it.is_file())));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    entries.into_iter().filter_map(|entry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| !name.starts_with('.'))?;
        Some((name, entry.path(), entry.path().metadata().ok()?))
    })
}
