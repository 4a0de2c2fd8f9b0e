//! Adds the likely next step to an error about a path, or to an empty result.

use bx_plugin_kit::{Error, ErrorKind, RootPath};

/// Names less alike than this, from 0 to 1, are no help.
const MIN_LIKENESS: f64 = 0.6;

pub fn explain(error: Error, path: &RootPath) -> bx_plugin::Error {
    match error.kind() {
        ErrorKind::NotFound => match nearest_sibling(path) {
            Some(sibling) => format!("{error}; did you mean {sibling}?"),
            None => format!("{error}; look for it with file_glob_search"),
        },
        ErrorKind::IsFolder => format!("{error}, or use list_directory"),
        _ => error.to_string(),
    }
    .into()
}

/// For a result that is empty because of ignore rules, if it may be.
pub fn ignored(count: usize) -> Option<String> {
    (count > 0).then(|| "[ignored files are left out; `include_ignored` shows them]".into())
}

fn nearest_sibling(path: &RootPath) -> Option<String> {
    let wanted = path
        .relative()
        .file_name()?
        .to_string_lossy()
        .to_lowercase();
    let listing = path
        .join("..")
        .ok()?
        .walk()
        .max_depth(1)
        .all_kinds(true)
        .include_ignored(true);
    let siblings = listing.run(
        || (),
        |(), entry| {
            let name = entry.name().to_string_lossy().to_lowercase();
            let likeness = strsim::normalized_damerau_levenshtein(&name, &wanted);
            Ok((likeness >= MIN_LIKENESS).then_some(likeness))
        },
    );
    let (sibling, _) = siblings
        .ok()?
        .found
        .into_iter()
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(sibling.display().to_string())
}
