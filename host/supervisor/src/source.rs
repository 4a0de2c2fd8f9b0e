//! Where a plugin's code comes from, and taking a snapshot of it there.

use std::fmt;
use std::path::Path;

use bx_os::FileStamp;

use crate::cache::CacheEntry;
use crate::discover::{FileKind, PluginFile};
use crate::installed::Installed;
use crate::server::{Declaration, ServerFiles};
use crate::snapshot::Snapshot;
use crate::{BundledLibrary, PluginError, Settings, library, python, secrets};

/// A library inside this program, and its manifest from the build.
type Embedded = (&'static [u8], Option<&'static str>);

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Bundled(&'static str),
    File(PluginFile),
    /// One of the servers in a `NAME.mcp.json`.
    Server(Declaration),
}

impl Source {
    /// The plugins in a file. Only a `NAME.mcp.json` is read for that, and can hold more than one.
    pub fn all_in(file: PluginFile) -> Vec<Self> {
        if file.kind != FileKind::Servers {
            return vec![Self::File(file)];
        }
        let declarations = ServerFiles::default().declarations(&file, false);
        declarations.into_iter().map(Self::Server).collect()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Bundled(set) => set,
            Self::File(file) => &file.name,
            Self::Server(server) => &server.name,
        }
    }

    pub fn set(&self) -> Option<&str> {
        match self {
            Self::Bundled(set) => Some(set),
            Self::File(file) => file.set.as_deref(),
            Self::Server(server) => server.set.as_deref(),
        }
    }

    pub(crate) fn file(&self) -> Option<&PluginFile> {
        match self {
            Self::Bundled(_) | Self::Server(_) => None,
            Self::File(file) => Some(file),
        }
    }

    pub(crate) fn installed(&self) -> Option<&Installed> {
        self.file()?.installed.as_deref()
    }

    pub(crate) fn server(&self) -> Option<&Declaration> {
        match self {
            Self::Server(server) => Some(server),
            Self::Bundled(_) | Self::File(_) => None,
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        let of_server = || Some(&*self.server()?.path);
        self.file().map(|file| &*file.path).or_else(of_server)
    }

    /// What is odd in the plugin's file, but does not keep it from being served.
    pub fn warnings(&self) -> &[String] {
        self.server().map_or(&[], Declaration::warnings)
    }

    /// The embedded library of this plugin's name.
    pub(crate) fn embedded(&self, settings: &Settings) -> Option<Embedded> {
        match settings.bundled_library(self.name())? {
            &BundledLibrary::Embedded { bytes, manifest } => Some((bytes, manifest)),
            BundledLibrary::Built(_) => None,
        }
    }

    /// The library that a debug build made, if that is the source.
    fn built<'a>(&self, settings: &'a Settings) -> Option<&'a Path> {
        match (self, settings.bundled_library(self.name())?) {
            (Self::Bundled(_), BundledLibrary::Built(path)) => Some(path),
            _ => None,
        }
    }

    /// The key covers all that the manifest of a lazy plugin may depend on.
    pub(crate) fn cache_entry(&self, settings: &Settings) -> Option<CacheEntry> {
        let name = self.name();
        let own_settings = settings.plugin_settings.get(name);
        if own_settings.is_some_and(|it| it.values().any(secrets::is_quoted_in)) {
            return None;
        }
        let file = self.file().map(|file| {
            let siblings = Vec::from_iter(file.siblings.iter().map(|it| it.stamp));
            (&file.path, file.stamp, siblings)
        });
        let code = (file, self.built(settings).map(FileStamp::of_path));
        let config = (own_settings, settings.limits_of(name));
        // Under the setting `lazy`, no plugin has promised to list the same things in every work dir.
        let work_dir = settings.lazy.then_some(&settings.work_dir);
        CacheEntry::new(settings, name, (code, config, &settings.python, work_dir))
    }

    /// Returns `None` if the file changed meanwhile.
    pub(crate) fn snapshot(&self, settings: &Settings) -> Result<Option<Snapshot>, PluginError> {
        let embedded = self.embedded(settings).map(|(bytes, _)| bytes);
        if let Some(installed) = self.installed() {
            installed.needs()?;
        }
        let snapshot = match (self.file(), self.built(settings)) {
            (Some(file), _) if file.is_python() => return python::snapshot(file),
            (Some(file), _) => library::snapshot(&file.path, file.stamp, embedded),
            (None, Some(path)) => {
                let shown = path.display();
                let stamp = FileStamp::of_path(path).ok_or(format!(
                    "a debug build loads it from {shown}, which is not built; run `cargo build`"
                ))?;
                library::snapshot(path, stamp, None)
            }
            (None, None) => Ok(embedded.map(Snapshot::Embedded)),
        };
        snapshot.map_err(PluginError::unreadable)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled(set) => write!(formatter, "bundled {}", bx_os::library_file_name(set)),
            Self::File(file) => file.entry_path().display().fmt(formatter),
            Self::Server(server) => fmt::Display::fmt(server, formatter),
        }
    }
}
