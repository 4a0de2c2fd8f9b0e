use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tree::{Item, Links, Selection, Unpacker};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    source: String,
    /// The copy's own path, not the folder to put it in.
    destination: String,
    /// Replace files, and merge into a folder that exists.
    overwrite: Option<bool>,
}

/// Copies a file or a whole folder, creating missing parents. On an error nothing changes.
#[tool(destructive)]
pub fn copy_file(#[args] args: Args, context: &Context) -> Result<String> {
    let root = crate::root(context)?;
    let (source, destination) = (
        root.resolve(&args.source)?,
        root.resolve(&args.destination)?,
    );
    let overwrite = args.overwrite.unwrap_or(false);
    let into_folder =
        args.destination.ends_with('/') || destination.metadata().is_ok_and(|it| it.is_dir());
    if !source.metadata()?.is_dir() {
        source.open()?;
        if into_folder {
            let example = destination
                .relative()
                .join(source.relative().file_name().unwrap_or_default());
            bail!(
                "`destination` names a folder. Give the copy's own path, such as {}.",
                example.display()
            );
        }
    }
    if destination.relative().starts_with(source.relative()) {
        bail!("Cannot copy {source} onto or into itself. Choose a destination outside it.");
    }
    if destination.exists() && !overwrite {
        bail!("{destination} already exists. Pass overwrite=true, or choose another destination.");
    }

    let selection = Selection::gather(std::slice::from_ref(&source), None, context)?;
    let unpacker = Unpacker {
        root: &root,
        destination: &destination,
        overwrite,
        links: Links::Anywhere,
        max_bytes: u64::MAX,
        context,
    };
    let copied = unpacker.run(|visit| {
        selection.each(&mut |item, content| {
            let path = item.path.strip_prefix(source.relative())?.to_owned();
            if destination
                .relative()
                .join(&path)
                .starts_with(source.relative())
            {
                bail!("The copy would overwrite part of {source}. Choose another destination.");
            }
            // A copy is new, as with `cp`: an old time would hide it from build tools.
            visit(
                Item {
                    path,
                    modified: None,
                    ..item
                },
                content,
            )
        })
    })?;
    Ok(format!(
        "Copied {copied} to {destination}.{}",
        selection.note()
    ))
}
