//! `plugin dev`: builds a plugin, and puts it where a running server swaps it in.

mod destination;
mod project;
mod sources;

use std::io::{Write, stderr, stdout};

use anyhow::{Context, Result, ensure};
use bx_os::FileStamp;

pub use self::destination::Destination;
pub use self::project::Project;
use self::sources::SourceFiles;
use crate::{PluginLoader, compatibility};

/// Builds and places the plugin now and after each save. A failed build does not end it.
pub async fn watch(
    project: &Project,
    destination: &mut Destination,
    loader: &impl PluginLoader,
) -> Result<()> {
    let shown = project.folder.display();
    // The files are read before each build, so that a save during the build starts another.
    let mut sources = SourceFiles::read(&project.folder)?;
    loop {
        if let Err(error) = build_and_place(project, destination, loader).await {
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
    loader: &impl PluginLoader,
) -> Result<()> {
    let mut files = Vec::new();
    for path in project.build().await? {
        let metadata = path.metadata();
        let metadata = metadata.with_context(|| format!("cannot read {}", path.display()))?;
        files.push((loader.load(&path).await?, FileStamp::of(&metadata), path));
    }
    ensure!(
        files.iter().any(|(plugin, ..)| plugin.is_some()),
        "no Python file in {} has a TOOL_DEFINITION",
        project.folder.display()
    );
    for (_, stamp, path) in &files {
        destination::ensure_unchanged(path, *stamp)?;
    }
    // Helper modules go first, so that a tool finds them when it loads.
    files.sort_by_key(|(plugin, ..)| plugin.is_some());
    let mut current = Vec::new();
    for (plugin, stamp, path) in files {
        let placed = destination.place(&path, stamp)?;
        current.push(placed.clone());
        let Some(plugin) = plugin else { continue };
        let offers = Vec::from_iter(plugin.manifest.items.iter().map(|it| it.key.as_str()));
        writeln!(
            stdout(),
            "Placed {}: {}",
            placed.display(),
            offers.join(", ")
        )?;
        for finding in compatibility::findings(&plugin.manifest) {
            writeln!(stderr(), "{finding}")?;
        }
        // A run with another `--type` may have left a copy in another folder.
        for other in loader.installed_files() {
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
