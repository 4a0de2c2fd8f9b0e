//! Finds plugin files. It opens none of them.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A plugin dir, or one of its sub-folders.
pub struct Folder {
    pub path: PathBuf,
    /// Its plugin dir's place among the plugin dirs.
    pub plugin_dir: usize,
    pub set: Option<String>,
    pub stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PluginFile {
    pub path: PathBuf,
    pub name: String,
    pub set: Option<String>,
    pub stamp: Stamp,
    /// For a Python file, those in its folder, which it may import.
    pub siblings: Arc<[PluginFile]>,
}

/// Differs whenever a file has been replaced or written to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    identity: (u64, u64),
    pub size: u64,
    /// The time of the last change, which unlike the modification time cannot be set back.
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            identity: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

pub fn folders(plugin_dirs: &[PathBuf]) -> Vec<Folder> {
    let mut folders = Vec::new();
    for (plugin_dir, dir) in plugin_dirs.iter().enumerate() {
        let Ok(metadata) = dir.metadata() else {
            continue;
        };
        folders.push(Folder {
            path: dir.clone(),
            plugin_dir,
            set: None,
            stamp: Stamp::of(&metadata),
        });
        for (name, path, metadata) in entries(dir).filter(|(_, _, metadata)| metadata.is_dir()) {
            folders.push(Folder {
                path,
                plugin_dir,
                set: Some(name),
                stamp: Stamp::of(&metadata),
            });
        }
    }
    folders
}

impl Folder {
    pub fn plugin_files(&self) -> Vec<PluginFile> {
        let files = entries(&self.path)
            .filter_map(|(_, path, metadata)| PluginFile::new(path, self.set.clone(), &metadata));
        let mut files: Vec<_> = files.collect();
        let modules: Arc<[_]> = files
            .iter()
            .filter(|file| file.is_python())
            .cloned()
            .collect();
        for file in files.iter_mut().filter(|file| file.is_python()) {
            file.siblings = modules.clone();
        }
        files
    }
}

impl PluginFile {
    /// `None` for another kind of file.
    fn new(path: PathBuf, set: Option<String>, metadata: &Metadata) -> Option<Self> {
        let stem = path.file_stem()?.to_str().filter(|_| metadata.is_file())?;
        let name = match path.extension()?.to_ascii_lowercase().to_str()? {
            "so" => stem
                .strip_prefix("lib")
                .filter(|rest| !rest.is_empty())
                .unwrap_or(stem),
            "py" => stem,
            _ => return None,
        };
        // The name becomes that of the plugin's data folder, so `..` will not do.
        let name = Some(name.to_owned()).filter(|name| !name.starts_with('.'))?;
        Some(Self {
            path,
            name,
            set,
            stamp: Stamp::of(metadata),
            siblings: Arc::default(),
        })
    }

    pub fn is_python(&self) -> bool {
        self.path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("py"))
    }

    pub fn is_unchanged(&self) -> bool {
        self.path
            .metadata()
            .is_ok_and(|metadata| Stamp::of(&metadata) == self.stamp)
            && self.siblings.iter().all(Self::is_unchanged)
    }
}

/// Follows symlinks. Hidden names are left out: copying tools write their partial files under them.
fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf, Metadata)> + use<> {
    let mut entries: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.into_iter().filter_map(|entry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| !name.starts_with('.'))?;
        Some((name, entry.path(), entry.path().metadata().ok()?))
    })
}
