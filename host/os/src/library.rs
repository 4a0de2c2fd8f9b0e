//! The names of shared libraries, and loading one.
#![allow(unsafe_code, reason = "loading a library runs its code")]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr;

pub use libloading::Library;
use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use crate::library_format::check_complete;

/// What the name of a shared library ends in, without the dot.
pub const LIBRARY_EXTENSION: &str = std::env::consts::DLL_EXTENSION;

/// Whether a file with this extension, in lower case, is a shared library. Many build tools name one
/// `.so` on macOS too.
pub fn is_library_extension(extension: &str) -> bool {
    extension == LIBRARY_EXTENSION || extension == "so"
}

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
    let open = |path: &std::path::Path| {
        // SAFETY: the caller trusts the library.
        let library = unsafe { unix::Library::open(Some(path.as_os_str()), RTLD_NOW | RTLD_LOCAL) };
        library.map_err(|error| (error.to_string()).replace(&format!("{}: ", path.display()), ""))
    };
    match crate::memory::with_path(file, open) {
        Ok(Ok(library)) => Ok(Box::leak(Box::new(library.into()))),
        Ok(Err(reason)) => Err(format!("it cannot be loaded: {reason}")),
        Err(error) => Err(format!(
            "it cannot be copied to the temp folder: {error}; make room there, or set TMPDIR"
        )),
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
