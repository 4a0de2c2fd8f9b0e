//! Sealed copies in memory, reading large constants, and giving memory back to the system.
#![allow(unsafe_code, reason = "the allocator's controls, which only libc has")]

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, SealFlags};

/// Copies `source` to a file in memory that nobody can change, and that goes when it is closed.
pub fn sealed_copy(name: &str, source: &mut impl Read) -> io::Result<File> {
    let name = &name[..name.floor_char_boundary(200)];
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut copy = File::from(rustix::fs::memfd_create(name, flags)?);
    io::copy(source, &mut copy)?;
    let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE;
    rustix::fs::fcntl_add_seals(&copy, seals)?;
    Ok(copy)
}

/// A path by which this process can open `file` again, even if the file has no name.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Reads `bytes` from this program's file, where they are a constant of it. Reading them from memory
/// would leave megabytes of pages counted against the process.
pub fn read_constant(bytes: &'static [u8]) -> Box<dyn Read> {
    let from_file = || {
        let mut file = File::open(crate::OWN_EXECUTABLE).ok()?;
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
    fn only_a_constant_is_read_from_the_executable() {
        let constant: &[u8] = include_bytes!("memory.rs");
        let executable = File::open(crate::OWN_EXECUTABLE).unwrap();
        for (bytes, is_constant) in [(constant, true), (constant.to_vec().leak(), false)] {
            assert_eq!(offset_in(&executable, bytes).is_some(), is_constant);
            let copy = sealed_copy("copy", &mut read_constant(bytes)).unwrap();
            assert_eq!(std::fs::read(path_of(&copy)).unwrap(), constant);
            assert!(std::fs::write(path_of(&copy), "changed").is_err());
        }
    }
}
