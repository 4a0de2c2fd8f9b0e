//! Finds plugin files. It opens none of them, and reads only the records of installed plugins.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::FileStamp;

use crate::Limits;
use crate::installed::{Installed, Location, Record, VERSIONS_FOLDER, Version};
use crate::server::{Declaration, FILE_SUFFIX};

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
    /// For an installed plugin, `path` is the file of its current version.
    pub installed: Option<Arc<Installed>>,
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

    /// The entries that are neither a plugin nor a tool set, each with the reason.
    pub fn passed_over(&self) -> Vec<(PathBuf, String)> {
        let files = self.plugin_files();
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.sort();
        let with_cause = |path: PathBuf| Some((path.clone(), self.why_not_served(&path, &files)?));
        paths.into_iter().filter_map(with_cause).collect()
    }

    fn why_not_served(&self, path: &Path, files: &[PluginFile]) -> Option<String> {
        if let Some(file) = files.iter().find(|it| it.slot_path() == path) {
            let record = file.installed.as_ref()?.location.record();
            let cause = format!(
                "{} has its name, and is served in its place",
                record.display()
            );
            return (record != path).then_some(cause);
        }
        if path.ends_with(VERSIONS_FOLDER) || files.iter().any(|it| it.is_named_by(path)) {
            return None;
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let cause = match (path.file_name()?.to_str(), path.metadata()) {
            (None, _) => "its name is not UTF-8",
            (Some(name), _) if name.starts_with('.') => "its name begins with a dot",
            (_, Err(error)) if path.is_symlink() => {
                return Some(format!("it is a broken link: {error}"));
            }
            (_, Err(error)) => return Some(format!("it cannot be read: {error}")),
            (_, Ok(it)) if it.is_dir() && self.set.is_none() => return None,
            (_, Ok(it)) if it.is_dir() => "it is a folder in a set's folder, and sets do not nest",
            (_, Ok(it)) if !it.is_file() => "it is not a regular file",
            _ if extension == "bxpack" || extension == "mcpb" => {
                "it is yet to be installed; run `bx-mcp plugin install` on it"
            }
            _ if extension.to_str().is_some_and(bx_os::is_library_extension) => {
                "its plugin's name would begin with a dot"
            }
            _ => {
                let library = bx_os::LIBRARY_EXTENSION;
                return Some(format!(
                    "its name does not end in .{library}, .py or {FILE_SUFFIX}"
                ));
            }
        };
        Some(cause.to_owned())
    }
}

/// The plugin files that are directly in `folder`, in the order of their names.
pub fn plugin_files(folder: &Path, set: Option<&str>) -> Vec<PluginFile> {
    let paths = entries(folder).into_values().map(|entry| entry.path());
    let mut files = Vec::from_iter(paths.filter_map(|path| PluginFile::new(path, set)));
    let modules: Arc<[_]> = files.iter().filter(|it| it.is_module()).cloned().collect();
    for file in files.iter_mut().filter(|file| file.is_module()) {
        file.siblings = modules.clone();
    }
    if files.iter().any(|it| it.installed.is_some()) {
        hide_namesakes(&mut files);
    }
    files
}

/// What a file's name says of its plugin. It is `None` for a name that no plugin file has.
pub fn name_and_kind(path: &Path) -> Option<(&str, FileKind)> {
    let stem = path.file_stem()?.to_str()?;
    let (name, kind) = match path.extension()?.to_ascii_lowercase().to_str()? {
        extension if bx_os::is_library_extension(extension) => {
            let name = stem.strip_prefix("lib").filter(|rest| !rest.is_empty());
            (name.unwrap_or(stem), FileKind::Library)
        }
        "py" => (stem, FileKind::Python),
        "json" => (Declaration::name_of(path)?, FileKind::Servers),
        _ => return None,
    };
    // The name becomes that of the plugin's data folder, so `..` will not do.
    (!name.starts_with('.')).then_some((name, kind))
}

/// An installed plugin takes the place of a library or Python file of its name.
fn hide_namesakes(files: &mut Vec<PluginFile>) {
    let mut installed = Vec::from_iter(files.extract_if(.., |it| it.installed.is_some()));
    for file in &mut installed {
        let is_namesake = |it: &PluginFile| it.name == file.name && it.kind != FileKind::Servers;
        if let (Some(at), Some(own)) = (files.iter().position(is_namesake), &mut file.installed) {
            Arc::make_mut(own).slot_path = files.remove(at).path;
        }
    }
    files.append(&mut installed);
    files.sort_by(|first, second| first.slot_path().cmp(second.slot_path()));
}

impl PluginFile {
    /// `None` for another kind of file.
    fn new(path: PathBuf, set: Option<&str>) -> Option<Self> {
        let Some(location) = Location::of_record(&path) else {
            return Self::plain(path, set);
        };
        let stamp = FileStamp::of(&path.metadata().ok().filter(Metadata::is_file)?);
        let current = match Record::read(&location) {
            Ok(record) => Self::of_version(&location, record.versions.first()?, set),
            Err(cause) => Err(cause),
        };
        // The fault is reported when the plugin is loaded, so that its last good version stays.
        Some(current.unwrap_or_else(|cause| Self {
            name: location.name.clone(),
            set: set.map(String::from),
            kind: FileKind::Library,
            stamp,
            siblings: Arc::default(),
            installed: Some(Arc::new(Installed {
                slot_path: path.clone(),
                location,
                version: Err(cause),
            })),
            path,
        }))
    }

    /// One version of an installed plugin, which its record need not list yet.
    pub fn of_version(
        location: &Location,
        version: &Version,
        set: Option<&str>,
    ) -> Result<Self, String> {
        let path = location.file_of(version);
        let missing = format!("{} is missing, or is not a plugin file", path.display());
        Ok(Self {
            name: location.name.clone(),
            installed: Some(Arc::new(Installed {
                slot_path: location.record(),
                location: location.clone(),
                version: Ok(version.clone()),
            })),
            ..Self::plain(path, set).ok_or(missing)?
        })
    }

    /// A file that has no record. It is `None` if the file is not a plugin.
    pub fn plain(path: PathBuf, set: Option<&str>) -> Option<Self> {
        let (name, kind) = name_and_kind(&path)?;
        let name = name.to_owned();
        Some(Self {
            stamp: FileStamp::of(&path.metadata().ok().filter(Metadata::is_file)?),
            path,
            name,
            set: set.map(String::from),
            kind,
            siblings: Arc::default(),
            installed: None,
        })
    }

    /// The path that stays the same through all versions of the plugin.
    pub fn slot_path(&self) -> &Path {
        self.installed
            .as_ref()
            .map_or(&self.path, |it| &it.slot_path)
    }

    /// The entry of the plugin dir that makes this a plugin: its record, or the file itself.
    pub fn entry_path(&self) -> PathBuf {
        let record = self.installed.as_ref().map(|it| it.location.record());
        record.unwrap_or_else(|| self.path.clone())
    }

    /// Whether `path` is the plugin's file or its record.
    pub(crate) fn is_named_by(&self, path: &Path) -> bool {
        self.path == path || self.entry_path() == path
    }

    /// Fails if the plugin is installed, and `declared` go beyond the needs that the user agreed to.
    pub(crate) fn check_needs(&self, declared: &Limits) -> Result<(), String> {
        let Some(installed) = &self.installed else {
            return Ok(());
        };
        match declared.excess_over(&installed.needs()?).join("; ") {
            excess if excess.is_empty() => Ok(()),
            excess => Err(format!(
                "it wants more than the needs that it was installed with: {excess}"
            )),
        }
    }

    /// Whether the other Python files of its folder can import it.
    fn is_module(&self) -> bool {
        self.is_python() && self.installed.is_none()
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
