//! The plugins that come with bx-mcp. `build.rs` puts them into a release binary.

use std::{env, io};

use super::snapshot::Snapshot;

static LIBRARIES: [(&str, Option<&[u8]>); 5] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// Each bundled plugin is the one of its set, and has its set's name.
pub fn sets() -> impl Iterator<Item = &'static str> {
    LIBRARIES.iter().map(|(set, _)| *set)
}

pub fn file_name(set: &str) -> String {
    format!("lib{set}.so")
}

pub fn snapshot(set: &str) -> io::Result<Snapshot> {
    let name = file_name(set);
    if let Some((_, Some(library))) = LIBRARIES.iter().find(|(bundled, _)| *bundled == set) {
        return Snapshot::of_reader(&name, &mut &library[..]);
    }
    let path = env::current_exe()?.with_file_name(&name);
    let mut library = std::fs::File::open(&path).map_err(|_| {
        io::Error::other(format!(
            "a debug build loads it from {}, which is not built; run `cargo build`",
            path.display()
        ))
    })?;
    Snapshot::of_reader(&name, &mut library)
}
