use bx_plugin::{Context, Result, bail, tool};

use crate::change::Change;

/// Deletes a file, a link (not its target) or a folder. A folder that is not empty needs `recursive`.
#[tool(destructive, idempotent)]
pub fn delete_file(path: String, recursive: Option<bool>, context: &Context) -> Result<String> {
    let root = crate::root(context)?;
    let path = root.resolve_nofollow(path)?;
    let metadata = path.metadata()?;
    let mut change = Change::begin(context, &root, "delete_file", [&path])?;
    if metadata.is_dir() && recursive != Some(true) {
        let listing = path
            .walk()
            .max_depth(1)
            .all_kinds(true)
            .include_ignored(true);
        if !listing.run(|| (), |(), _| Ok(Some(())))?.found.is_empty() {
            bail!(
                "{path} is a folder that is not empty; pass `recursive`: true to delete all of it"
            );
        }
    }
    change.remove(&path);
    change.commit(if metadata.is_symlink() {
        format!("Deleted the link {path}; its target is untouched.")
    } else {
        format!("Deleted {path}.")
    })
}
