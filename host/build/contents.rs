//! Lists what comes with bx-mcp. The build script and the binary both include this file.

use std::io;
use std::path::Path;

/// Each bundled plugin has the name of its set.
pub const SETS: [&str; 5] = ["terminal", "codex", "git", "old", "todo"];

/// The files and folders under `plugin-api` that `plugin new` copies into a starter.
fn sdk_roots() -> Vec<String> {
    let packages = ["", "abi/", "kit/", "macros/", "process/", "schema/"].into_iter();
    let sources =
        packages.flat_map(|package| ["Cargo.toml", "src"].map(|part| format!("{package}{part}")));
    sources
        .chain(["abi/include".into(), "template/src".into()])
        .collect()
}

/// The paths of the source files among those, sorted.
pub fn sdk_files(sdk: &Path) -> io::Result<Vec<String>> {
    let (mut pending, mut files) = (sdk_roots(), Vec::new());
    while let Some(relative) = pending.pop() {
        let path = sdk.join(&relative);
        if path.is_dir() {
            for entry in path.read_dir()? {
                pending.push(format!("{relative}/{}", entry?.file_name().display()));
            }
        } else if path.is_file()
            && [".rs", ".toml", ".h"]
                .iter()
                .any(|end| relative.ends_with(end))
        {
            files.push(relative);
        }
    }
    files.sort();
    Ok(files)
}
