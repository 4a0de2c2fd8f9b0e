//! Plugins that are shared libraries: the host copies one, and its worker loads the copy.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use bx_os::FileStamp;
use bx_os::memory::sealed_copy;
use bx_plugin_abi::{BxToolDefinition, Entry};
use rustix::fs::{Mode, OFlags};

use crate::snapshot::Snapshot;

/// The limit is this low because a snapshot is held in memory.
const MAX_SIZE: u64 = 1 << 30;

/// Returns `None` if the file is not, or did not stay, as `stamp` saw it, since the copy could be
/// torn. A file with the same bytes as the `embedded` library is not copied.
pub fn snapshot(
    path: &Path,
    stamp: FileStamp,
    embedded: Option<&'static [u8]>,
) -> io::Result<Option<Snapshot>> {
    // If the file has just become a FIFO, a blocking open would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if FileStamp::of(&file.metadata()?) != stamp {
        return Ok(None);
    }
    if stamp.size > MAX_SIZE {
        let cause = format!("it is over the limit of {} GiB", MAX_SIZE >> 30);
        return Err(io::Error::other(cause));
    }
    let embedded = embedded.filter(|bytes| bytes.len() as u64 == stamp.size);
    let snapshot = match embedded.map(Snapshot::Embedded) {
        Some(embedded) if embedded.is_start_of(&file)? => embedded,
        _ => {
            file.rewind()?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            Snapshot::Sealed(sealed_copy(&name, &mut file)?)
        }
    };
    Ok((FileStamp::of(&file.metadata()?) == stamp).then_some(snapshot))
}

/// The two entry points of a library.
#[derive(Clone, Copy)]
pub struct Exports {
    pub describe: Entry,
    pub handle: Entry,
}

/// Loads a library into this process, which must be a worker.
#[allow(unsafe_code, reason = "loading a library runs its code")]
pub fn load(snapshot: &File) -> Result<Exports, String> {
    bx_os::faults::make_fatal();
    // SAFETY: a plugin is trusted code, and a fault in its initialisers ends only this process.
    let library = unsafe { bx_os::library::load(snapshot) }?;
    let missing =
        |symbol| format!("it is not a bx-mcp plugin: it does not export the symbol `{symbol}`");
    // SAFETY: the ABI gives the symbol this type, and `check` reads the magic before it follows a pointer.
    let definition = unsafe {
        let symbol = library.get::<*const BxToolDefinition>(b"TOOL_DEFINITION");
        symbol.ok().and_then(|pointer| pointer.as_ref())
    };
    let describe = (definition.ok_or_else(|| missing("TOOL_DEFINITION"))?).check()?;
    // SAFETY: the check passed, so `handle` has the signature of this ABI version.
    let handle = *unsafe { library.get::<Entry>(b"handle") }.map_err(|_| missing("handle"))?;
    Ok(Exports { describe, handle })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_same_bytes_pass_for_an_embedded_library() {
        static EMBEDDED: [u8; 100_000] = [7; _];
        let altered = [&EMBEDDED[1..], b"?"].concat();
        let longer = [&EMBEDDED[..], b"?"].concat();
        for content in [&EMBEDDED[..], &altered, &longer, &EMBEDDED[..64 << 10]] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, content).unwrap();
            let stamp = FileStamp::of_path(file.path()).unwrap();
            let snapshot = snapshot(file.path(), stamp, Some(&EMBEDDED));
            let snapshot = snapshot.unwrap().unwrap();
            let is_embedded = matches!(snapshot, Snapshot::Embedded(_));
            assert_eq!(is_embedded, content == EMBEDDED);
            assert_eq!(snapshot.size().unwrap(), content.len() as u64);
            assert!(snapshot.is_start_of(content).unwrap());
        }
    }
}
