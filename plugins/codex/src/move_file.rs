use bx_plugin::{Context, Result, bail, tool};

use crate::change::Change;

/// Moves or renames a file or folder. `destination` is its full new path.
#[tool(destructive)]
pub fn move_file(
    source: String,
    destination: String,
    overwrite: Option<bool>,
    context: &Context,
) -> Result<String> {
    let root = crate::root(context)?;
    let from = root.resolve_nofollow(&source)?;
    let to = root.resolve_nofollow(&destination)?;
    let is_folder = from.metadata()?.is_dir();
    from.check_writable()?;
    if to.relative().starts_with(from.relative()) {
        bail!("{from} cannot be moved onto or into itself; choose another destination");
    }
    // Where letter case is ignored, the new name may already lead to what is moved.
    let is_taken = || to.exists() && !from.is_respelled_as(&to);
    let target = root.resolve(&destination).and_then(|path| path.metadata());
    if (is_taken() && target.is_ok_and(|target| target.is_dir()))
        || (destination.ends_with('/') && !is_folder)
    {
        let name = from.relative().file_name().unwrap_or_default();
        let example = to.relative().join(name);
        bail!(
            "{to} is a folder; give the full new path, such as {}",
            example.display()
        );
    }
    if root
        .resolve(&source)
        .is_ok_and(|target| target.relative() == to.relative())
    {
        bail!(
            "{from} is a link to {to}, whose content the move would destroy; delete the link instead"
        );
    }

    let mut change = Change::begin(context, &root, "move_file", [&from, &to])?;
    change.rename(&from, &to);
    match (is_taken(), overwrite) {
        (false, _) => change.commit(format!("Moved {from} to {to}.")),
        (true, Some(true)) => {
            change.commit(format!("Moved {from} to {to}, replacing what was there."))
        }
        (true, _) => bail!("{to} already exists; pass `overwrite`: true to replace it"),
    }
}
