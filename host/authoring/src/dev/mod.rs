//! `plugin dev`: builds a plugin, and puts it where a running server swaps it in.

mod build;
mod destination;
mod project;
mod sources;

use std::io::{Write, stderr, stdout};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bx_supervisor::Settings;
use bx_supervisor::discover::PluginFile;

use self::build::Build;
pub use self::destination::Destination;
pub use self::project::Project;
use self::sources::SourceFiles;
use crate::{compatibility, namesakes};

/// Builds and places the plugin now, after each save, and whenever `next_settings` gives new
/// settings. A failed build does not end it.
pub async fn watch<Never>(
    project: &Project,
    destination: &mut Destination,
    mut settings: Arc<Settings>,
    mut next_settings: impl AsyncFnMut() -> Arc<Settings>,
) -> Result<Never> {
    let shown = project.folder.display();
    // The files are read before each build, so that a save during the build starts another.
    let mut sources = SourceFiles::read(&project.folder)?;
    loop {
        if let Err(error) = build_and_place(project, destination, &settings).await {
            writeln!(stderr(), "{error:#}")?;
            writeln!(stderr(), "The last good version, if any, stays in place.")?;
        }
        writeln!(stdout(), "Watching {shown} for changes; Ctrl-C stops.")?;
        sources = tokio::select! {
            changed = sources.wait_for_change(&project.folder) => changed?,
            next = next_settings() => {
                settings = next;
                SourceFiles::read(&project.folder)?
            }
        };
    }
}

/// Places nothing unless every file loads, so that a server that starts later gets a good version too.
pub async fn build_and_place(
    project: &Project,
    destination: &mut Destination,
    settings: &Settings,
) -> Result<()> {
    let mut builds = Vec::new();
    for path in project.build().await? {
        builds.extend(Build::of(&path, project, destination.folder(), settings).await?);
    }
    ensure!(
        !builds.is_empty(),
        "no Python file in {} has a TOOL_DEFINITION",
        project.folder.display()
    );
    let mut current = Vec::new();
    for Build {
        name,
        manifest,
        files,
    } in builds
    {
        let placed = destination.place(files)?;
        let offers = Vec::from_iter(manifest.items.iter().map(|it| it.key.as_str()));
        let offers = offers.join(", ");
        writeln!(stdout(), "Placed {}: {offers}", placed.display())?;
        for finding in compatibility::findings(&manifest) {
            writeln!(stderr(), "{finding}")?;
        }
        // A run with another `--type` may have left a copy in another folder.
        let namesakes = namesakes(&name, &settings.plugin_dirs);
        for other in namesakes
            .iter()
            .map(PluginFile::entry_path)
            .filter(|it| *it != placed)
        {
            let warning = "has the same name, and may be served instead; remove one";
            writeln!(stderr(), "warning: {} {warning}", other.display())?;
        }
        current.push(placed);
    }
    for removed in destination.remove_all_but(&current)? {
        writeln!(stdout(), "Removed {}", removed.display())?;
    }
    Ok(())
}
