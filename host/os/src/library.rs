//! The names of shared libraries, and loading one.
#![allow(unsafe_code, reason = "loading a library runs its code")]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr;

pub use libloading::Library;
use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

/// What the name of a shared library ends in, without the dot.
pub const LIBRARY_EXTENSION: &str = "so";

/// The file name that a linker gives to the library `name`.
pub fn library_file_name(name: &str) -> String {
    format!("lib{name}.{LIBRARY_EXTENSION}")
}

/// Loads `file` for the rest of the process's life.
///
/// # Safety
/// This runs the library's initialisers, which can do anything.
pub unsafe fn load(file: &File) -> Result<&'static Library, String> {
    check_complete(file)?;
    let path = crate::memory::path_of(file);
    // SAFETY: the caller trusts the library.
    match unsafe { unix::Library::open(Some(path.as_os_str()), RTLD_NOW | RTLD_LOCAL) } {
        Ok(library) => Ok(Box::leak(Box::new(library.into()))),
        Err(error) => {
            let reason = error
                .to_string()
                .replace(&format!("{}: ", path.display()), "");
            Err(format!("it cannot be loaded: {reason}"))
        }
    }
}

/// Whether code may run from `file`. A `noexec` mount or a security module can forbid that.
pub fn may_execute(file: &File) -> bool {
    let (access, descriptor) = (libc::PROT_READ | libc::PROT_EXEC, file.as_raw_fd());
    // SAFETY: the kernel picks an unused address, and the mapping is removed without being touched.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), 1, access, libc::MAP_PRIVATE, descriptor, 0);
        page != libc::MAP_FAILED && libc::munmap(page, 1) == 0
    }
}

/// Given a truncated library, `dlopen` dies of SIGBUS or loads it with zeros in place of its end.
fn check_complete(file: &File) -> Result<(), String> {
    const ELF_64: &[u8] = b"\x7fELF\x02";
    let size = file.metadata().map_err(|error| error.to_string())?.len();
    let mut header = [0; 64];
    if size == 0 {
        return Err("the file is empty".into());
    }
    if file.read_at(&mut header, 0).is_err() || !header.starts_with(ELF_64) {
        return Err("it is not a shared library for this machine (64-bit ELF)".into());
    }
    let field = |at: usize, width: usize| {
        header[at..at + width]
            .iter()
            .rev()
            .fold(0_u64, |value, &byte| value << 8 | u64::from(byte))
    };
    // Linkers write the table of sections last: `e_shoff + e_shentsize * e_shnum`.
    let end = field(0x28, 8)
        .saturating_add(field(0x3a, 2) * field(0x3c, 2))
        .max(header.len() as u64);
    if size < end {
        return Err(format!(
            "the file is truncated: it has {size} of {end} bytes"
        ));
    }
    Ok(())
}
