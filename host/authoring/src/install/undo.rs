//! `plugin rollback` and `plugin remove`.

use std::fs;
use std::io::{Write, stdout};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bx_supervisor::discover::PluginFile;
use bx_supervisor::server::Logins;
use bx_supervisor::{Settings, Source};

use super::consent::{printable, title};
use super::offers;
use crate::needs::describe_needs;
use crate::store;

/// Goes back to the version before the current one, which is forgotten.
pub async fn rollback(name: &str, settings: &Settings) -> Result<()> {
    let file = find(name, settings)?;
    let Some(installed) = &file.installed else {
        bail!(
            "{} was not put there by `plugin install`, so it has no earlier version",
            file.path.display()
        );
    };
    let location = &installed.location;
    let versions = store::versions(location)?;
    let [current, previous, ..] = &versions[..] else {
        bail!("`{name}` has no earlier version; `bx-mcp plugin remove {name}` uninstalls it");
    };
    let (from, to) = (title(name, current), title(name, previous));
    let tried = store::try_version(location, previous, settings).await;
    let offers = offers(tried.with_context(|| format!("{from} stays, since {to} does not load"))?)?;
    store::drop_current(location, current)?;
    writeln!(stdout(), "Rolled back from {from} to {to}: {offers}")?;
    if previous.needs != current.needs && !previous.dev {
        let needs = describe_needs(name, &previous.needs, settings)?;
        writeln!(stdout(), "  needs: {}", printable(&needs))?;
    }
    Ok(())
}

/// Leaves the plugin's data folder, settings and secrets, which a later install takes up again.
pub fn remove(name: &str, settings: &Settings) -> Result<()> {
    let file = find(name, settings)?;
    let path = file.entry_path();
    let shown = path.display();
    if let Some(installed) = &file.installed {
        store::remove(&installed.location)?;
        bx_supervisor::remove_unused_environments(settings, name);
    } else {
        ensure!(
            !file.is_python(),
            "{shown} may be the only copy of its source; delete or move it yourself"
        );
        ensure!(
            Source::all_in(file.clone()).len() == 1,
            "{shown} names other servers too; take `{name}` out of it"
        );
        fs::remove_file(&path).with_context(|| format!("cannot remove {shown}"))?;
        // A sign-in is for one server, and must not be left for the next of that name.
        let forgotten = Logins::in_dir(&settings.data_dir).forget(name);
        forgotten
            .map_err(|error| anyhow!("{shown} is removed, but its sign-in is not: {error}"))?;
    }
    writeln!(
        stdout(),
        "Removed {shown}. The data folder, settings and secrets of `{name}` stay."
    )?;
    for other in store::namesakes(name, &settings.plugin_dirs) {
        writeln!(
            stdout(),
            "{} has the same name, and is served from now on.",
            other.entry_path().display()
        )?;
    }
    Ok(())
}

/// If several plugins have the name, this takes an installed one.
fn find(name: &str, settings: &Settings) -> Result<PluginFile> {
    let mut files = store::namesakes(name, &settings.plugin_dirs);
    files.sort_by_key(|it| it.installed.is_none());
    let is_bundled = settings.bundled.iter().any(|it| it.set == name);
    match files.into_iter().next() {
        Some(file) => Ok(file),
        None if is_bundled => bail!("`{name}` is a bundled plugin; leave it out with --type"),
        None => {
            let letters = |it: &str| {
                it.to_lowercase()
                    .replace(|it: char| !it.is_alphanumeric(), "")
            };
            let near =
                store::files_defining(&settings.plugin_dirs, |it| letters(it) == letters(name));
            match near.iter().find(|it| letters(&it.name) == letters(name)) {
                Some(meant) => bail!(
                    "no plugin is named {name:?}; did you mean `{}`?",
                    meant.name
                ),
                None => bail!("no plugin is named {name:?}; see `bx-mcp plugin list`"),
            }
        }
    }
}
