//! Sealed copies in memory, reading large constants, and giving memory back to the system.
#![allow(unsafe_code, reason = "the allocator's controls, which only libc has")]

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bx_process::platform::has_proc;
use tempfile::NamedTempFile;

/// Copies `source` to a file that has no name, that nobody can change, and that goes when it is closed.
///
/// On Linux it is in memory, and sealed. Elsewhere it is in the temp folder, and is open only for reading.
pub fn sealed_copy(name: &str, source: &mut impl Read) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if !crate::is_portable() {
        use rustix::fs::{MemfdFlags, SealFlags};

        let name = &name[..name.floor_char_boundary(200)];
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        if let Ok(mut copy) = rustix::fs::memfd_create(name, flags).map(File::from) {
            io::copy(source, &mut copy)?;
            let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE;
            rustix::fs::fcntl_add_seals(&copy, seals)?;
            return Ok(copy);
        }
    }
    let _ = name;
    File::open(temporary_copy(source)?.path())
}

/// Copies `source` to a new file in the temp folder or, if that takes no file, in `/tmp`.
fn temporary_copy(source: &mut impl Read) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let builder = builder.prefix("bx-mcp-copy-");
    let mut copy = builder
        .tempfile()
        .or_else(|_| builder.tempfile_in("/tmp"))?;
    io::copy(source, copy.as_file_mut())?;
    Ok(copy)
}

/// Reads `file` from its start, at a position that no other holder of the file shares.
pub fn reader(file: &File) -> io::Result<impl Read + use<>> {
    let file = file.try_clone()?;
    Ok(PositionedReader { file, position: 0 })
}

struct PositionedReader {
    file: File,
    position: u64,
}

impl Read for PositionedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

/// The name of `file` in `/proc`, even if it has no other. The portable back end cannot open it, so
/// to read the file use [`reader`].
pub fn path_of(file: &File) -> PathBuf {
    let folder = if has_proc() { "/proc/self" } else { "/dev" };
    format!("{folder}/fd/{}", file.as_raw_fd()).into()
}

/// Calls `open` with a path at which the content of `file` is until `open` returns.
pub(crate) fn with_path<T>(file: &File, open: impl FnOnce(&Path) -> T) -> io::Result<T> {
    if !has_proc() {
        return Ok(open(&temporary_copy(&mut reader(file)?)?.into_temp_path()));
    }
    // A debugger opens a library by the name that it was loaded under. In `/proc/self` it would find a
    // descriptor of its own, and may wait on that for ever, so the folder's links are resolved.
    let path = path_of(file);
    let resolved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(open(&resolved().unwrap_or(path)))
}

/// Reads `bytes` from this program's file, where they are a constant of it. Reading them from memory
/// would leave megabytes of pages counted against the process.
pub fn read_constant(bytes: &'static [u8]) -> Box<dyn Read> {
    let from_file = || {
        let mut file = has_proc().then(|| File::open("/proc/self/exe").ok())??;
        let offset = offset_in(&file, bytes)?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        Some(Box::new(file.take(bytes.len() as u64)) as Box<dyn Read>)
    };
    from_file().unwrap_or_else(|| Box::new(bytes))
}

/// Where `bytes` lie in `file`, if they are within a read-only mapping of it.
fn offset_in(file: &File, bytes: &[u8]) -> Option<u64> {
    let inode = file.metadata().ok()?.ino();
    let address = bytes.as_ptr().addr() as u64;
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        // A line reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
        let fields: Vec<_> = line.split([' ', '-']).filter(|it| !it.is_empty()).collect();
        let [start, end, "r", "p" | "xp", offset, _, mapped, ..] = fields[..] else {
            return None;
        };
        let [start, end, offset] = [start, end, offset].map(|it| u64::from_str_radix(it, 16).ok());
        let is_within = start? <= address && address + bytes.len() as u64 <= end?;
        (is_within && mapped.parse() == Ok(inode)).then_some(offset? + address.checked_sub(start?)?)
    })
}

/// Returns the heap's free pages to the system. By itself, glibc returns only those at the heap's end.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Bounds the free memory at the end of each thread's heap, which [`release_free_memory`] cannot reach.
/// Left alone, glibc raises that bound to 64 MiB for each thread.
pub fn limit_heap_slack() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these calls only set parameters of the allocator.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_cannot_be_written_and_each_reader_starts_at_its_beginning() {
        let check = || {
            let copy = sealed_copy("copy", &mut &b"content"[..]).unwrap();
            assert!(copy.write_at(b"changed", 0).is_err());
            assert_eq!(copy.metadata().unwrap().nlink(), 0);
            for reader in [(); 2].map(|()| reader(&copy).unwrap()) {
                assert_eq!(io::read_to_string(reader).unwrap(), "content");
            }
            let (path, read) = with_path(&copy, |it| (it.to_owned(), std::fs::read(it))).unwrap();
            assert_eq!(read.unwrap(), b"content");
            assert_eq!(path.exists(), has_proc());
        };
        check();
        #[cfg(target_os = "linux")]
        std::thread::spawn(move || {
            bx_test_support::deny_calls(&[libc::SYS_memfd_create], libc::EPERM);
            check();
        })
        .join()
        .unwrap();
    }

    #[test]
    fn only_a_constant_is_read_from_the_executable() {
        if bx_test_support::skip_if_portable("map of a process's memory") {
            return;
        }
        let constant: &[u8] = include_bytes!("memory.rs");
        let executable = File::open(crate::own_executable().unwrap()).unwrap();
        for (bytes, is_constant) in [(constant, true), (constant.to_vec().leak(), false)] {
            assert_eq!(offset_in(&executable, bytes).is_some(), is_constant);
            let copy = sealed_copy("copy", &mut read_constant(bytes)).unwrap();
            assert_eq!(std::fs::read(path_of(&copy)).unwrap(), constant);
            assert!(std::fs::write(path_of(&copy), "changed").is_err());
        }
    }
}
