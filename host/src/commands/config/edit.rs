//! `config add` and `config remove`.

use std::path::{self, Path, PathBuf};

use anyhow::Result;
use bx_editors::{Draft, Editor};

use super::{entry, say};

#[derive(clap::Args)]
pub struct Args {
    /// The file to change [default: the first of the editor's usual ones that exists]
    #[arg(long)]
    file: Option<PathBuf>,
    #[command(flatten)]
    print: entry::Args,
}

pub fn add(args: Args) -> Result<()> {
    let (client, name) = (args.print.client, &args.print.entry.name);
    let file = args.file.map_or_else(|| client.default_file(), Ok)?;
    let (endpoint, shown) = (args.print.endpoint(Some(&file))?, file.display());
    let mut draft = open(&file, client)?;
    let was_there = draft.add(name, &endpoint)?;
    if !draft.is_changed() {
        say(&format!("{shown} already has this entry for `{name}`."));
        return Ok(());
    }
    let verb = if was_there { "Updated" } else { "Added" };
    let what = entry::describe(&endpoint);
    save(draft, &format!("{verb} `{name}` in {shown}: {what}"))
}

pub fn remove(args: Args) -> Result<()> {
    let (client, name) = (args.print.client, &args.print.entry.name);
    let files = args
        .file
        .map_or_else(|| client.usual_files(), |file| Ok(vec![file]))?;
    for file in &files {
        let mut draft = open(file, client)?;
        if draft.remove(name)? {
            return save(draft, &format!("Removed `{name}` from {}.", file.display()));
        }
    }
    let files = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
    say(&format!(
        "There is no entry `{name}` in {}.",
        files.join(" or ")
    ));
    Ok(())
}

fn open(file: &Path, client: &'static Editor) -> Result<Draft> {
    Draft::open(file, Editor::for_file(&path::absolute(file)?, Some(client)))
}

/// Saves `draft`, and says what was `done` and where the backup is.
pub fn save(draft: Draft, done: &str) -> Result<()> {
    let backup = draft.save()?;
    say(done);
    if let Some(backup) = backup {
        say(&format!("The file as it was is in {}.", backup.display()));
    }
    Ok(())
}
