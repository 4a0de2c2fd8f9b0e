//! `plugin dev`: builds a plugin, and puts it where a running server swaps it in.

mod destination;
mod project;
mod sources;

use std::io::{Write, stderr, stdout};

use anyhow::{Result, ensure};
use bx_supervisor::Settings;
use bx_supervisor::discover::{self, Folder};

pub use self::destination::Destination;
pub use self::project::Project;
use self::sources::SourceFiles;
use crate::{compatibility, load};

/// Builds and places the plugin now and after each save. A failed build does not end it.
pub async fn watch(
    project: &Project,
    destination: &mut Destination,
    settings: &Settings,
) -> Result<()> {
    let shown = project.folder.display();
    // The files are read before each build, so that a save during the build starts another.
    let mut sources = SourceFiles::read(&project.folder)?;
    loop {
        if let Err(error) = build_and_place(project, destination, settings).await {
            writeln!(stderr(), "{error:#}")?;
            writeln!(stderr(), "The last good version, if any, stays in place.")?;
        }
        writeln!(stdout(), "Watching {shown} for changes; Ctrl-C stops.")?;
        sources = sources.wait_for_change(&project.folder).await?;
    }
}

/// Places nothing unless every file loads, so that a server that starts later gets a good version too.
pub async fn build_and_place(
    project: &Project,
    destination: &mut Destination,
    settings: &Settings,
) -> Result<()> {
    let mut files = Vec::new();
    for path in project.build().await? {
        let (file, loaded) = load(&path, settings).await?;
        files.push((loaded.map(|it| it.plugin.manifest.clone()), file));
    }
    ensure!(
        files.iter().any(|(manifest, _)| manifest.is_some()),
        "no Python file in {} has a TOOL_DEFINITION",
        project.folder.display()
    );
    // Helper modules go first, so that a tool finds them when it loads.
    files.sort_by_key(|(manifest, _)| manifest.is_some());
    let mut current = Vec::new();
    for (manifest, file) in files {
        let placed = destination.place(&file)?;
        current.push(placed.clone());
        let Some(manifest) = manifest else { continue };
        let offers = Vec::from_iter(manifest.items.iter().map(|it| it.key.as_str()));
        let offers = offers.join(", ");
        writeln!(stdout(), "Placed {}: {offers}", placed.display())?;
        for finding in compatibility::findings(&manifest) {
            writeln!(stderr(), "{finding}")?;
        }
        // A run with another `--type` may have left a copy in another folder.
        let folders = discover::folders(&settings.plugin_dirs);
        let installed = folders.iter().flat_map(Folder::plugin_files);
        for other in installed.map(|file| file.path) {
            if other != placed && other.file_name() == placed.file_name() {
                let warning = "has the same name, and may be served instead; remove one";
                writeln!(stderr(), "warning: {} {warning}", other.display())?;
            }
        }
    }
    for removed in destination.remove_all_but(&current)? {
        writeln!(stdout(), "Removed {}", removed.display())?;
    }
    Ok(())
}
