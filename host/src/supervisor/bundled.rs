//! The plugins that come with bx-mcp. `build.rs` puts them into a release binary.

use std::{env, io};

use super::snapshot::Snapshot;

struct Embedded {
    library: &'static [u8],
    /// What it said of itself when it was built, if it says the same in every work dir.
    manifest: Option<&'static str>,
}

static LIBRARIES: [(&str, Option<Embedded>); 5] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

fn embedded(set: &str) -> Option<&'static Embedded> {
    LIBRARIES
        .iter()
        .find(|(bundled, _)| *bundled == set)?
        .1
        .as_ref()
}

/// Each bundled plugin is the one of its set, and has its set's name.
pub fn sets() -> impl Iterator<Item = &'static str> {
    LIBRARIES.iter().map(|(set, _)| *set)
}

pub fn file_name(set: &str) -> String {
    format!("lib{set}.so")
}

/// The manifest that the plugin gives when it has no settings.
pub fn known_manifest(set: &str) -> Option<&'static str> {
    embedded(set)?.manifest
}

/// The library that this binary carries for `set`. A debug build has none.
pub fn library(set: &str) -> Option<&'static [u8]> {
    Some(embedded(set)?.library)
}

pub fn snapshot(set: &str) -> io::Result<Snapshot> {
    if let Some(library) = library(set) {
        return Ok(Snapshot::embedded(library));
    }
    let name = file_name(set);
    let path = env::current_exe()?.with_file_name(&name);
    let mut library = std::fs::File::open(&path).map_err(|_| {
        io::Error::other(format!(
            "a debug build loads it from {}, which is not built; run `cargo build`",
            path.display()
        ))
    })?;
    Snapshot::of_reader(&name, &mut library)
}
