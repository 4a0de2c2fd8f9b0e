//! One plugin of a project, which has been built and tried, and is ready to be placed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bx_core::Manifest;
use bx_supervisor::discover::PluginFile;
use bx_supervisor::installed::{Location, Version};
use bx_supervisor::{LoadedPlugin, Settings};

use super::project::{Project, python_files};
use crate::contents::{Contents, file_name};
use crate::load;
use crate::store::{self, Draft};

pub struct Build {
    pub name: String,
    pub manifest: Arc<Manifest>,
    pub files: Files,
}

pub enum Files {
    /// The plugin dir is the project's own folder, or holds a link to its file.
    InPlace(PathBuf),
    /// A library is whole in one file.
    Single(PluginFile),
    /// A Python plugin is a folder of its own, and so is a library that follows an installed one.
    Folder(Draft, Box<Version>),
}

impl Build {
    /// Tries the file at `path`, which is to go in `folder`. It gives `None` for a helper module.
    pub async fn of(
        path: &Path,
        project: &Project,
        folder: &Path,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let file = PluginFile::plain(path.to_owned(), None);
        let file =
            file.with_context(|| format!("{} is gone, or is not a plugin file", path.display()))?;
        let (name, target) = (file.name.clone(), folder.join(file_name(path)?));
        let location = Location {
            folder: folder.to_owned(),
            name: name.clone(),
        };
        let is_in_place = target
            .canonicalize()
            .is_ok_and(|it| path.canonicalize().is_ok_and(|own| own == it));
        let is_python = file.is_python();
        let (loaded, files) = if is_in_place {
            (load(path, settings).await?.1, Files::InPlace(target))
        } else if !is_python && !location.record().exists() {
            let (file, loaded) = load(path, settings).await?;
            (loaded, Files::Single(file))
        } else if is_python && !may_be_tool(path) {
            return Ok(None);
        } else {
            let draft = Draft::new(location, "dev")?;
            let mut version = Version {
                sha256: contents(&file, project, settings)?.copy_into(draft.folder())?,
                origin: project.folder.to_string_lossy().into_owned(),
                dev: true,
                ..draft.version(file_name(path)?)
            };
            let tried = store::try_version(&draft.location, &version, settings).await;
            let loaded =
                tried.with_context(|| format!("{} would not be served", path.display()))?;
            version.version = loaded
                .as_ref()
                .and_then(|it| it.plugin.manifest.version.clone());
            (loaded, Files::Folder(draft, Box::new(version)))
        };
        let manifest = loaded.map(|it: LoadedPlugin| it.plugin.manifest.clone());
        let manifest = manifest.filter(|it| !is_python || !it.items.is_empty());
        Ok(manifest.map(|manifest| Self {
            name,
            manifest,
            files,
        }))
    }
}

/// This spares a copy of the project for each helper module.
fn may_be_tool(script: &Path) -> bool {
    std::fs::read(script).map_or(true, |it| {
        // A file in UTF-16 is tried too, so that its fault is named.
        it.contains(&0) || String::from_utf8_lossy(&it).contains("TOOL_DEFINITION")
    })
}

fn contents(file: &PluginFile, project: &Project, settings: &Settings) -> Result<Contents> {
    if !file.is_python() {
        return Contents::of_file(&file.path);
    }
    let mut contents = Contents::of_python_project(&project.folder, &settings.plugin_dirs, false)?;
    // A module with the author's local values is often ignored by git, and is needed on this machine.
    for module in python_files(&project.folder) {
        contents.0.extend(Contents::of_file(&module)?.0);
    }
    Ok(contents)
}
