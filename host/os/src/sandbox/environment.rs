//! Changes the environment of this process, and leaves no trace of the old values.
#![allow(unsafe_code, reason = "the environment is the C library's")]

use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

/// Call it on the main thread, while no other thread uses the environment.
pub fn change(variables: &[(OsString, Option<OsString>)]) -> io::Result<()> {
    // A plugin must use the host's back end, whichever variables it is given.
    for (name, value) in (variables.iter()).filter(|(name, _)| name != crate::PORTABLE_SWITCH) {
        let name = CString::new(name.as_bytes())?;
        let value = value.as_ref().map(|it| CString::new(it.as_bytes()));
        let value = value.transpose()?;
        // `/proc` shows the strings that the process started with, whatever has been removed since.
        // They lie at the top of the main thread's stack, above every local variable.
        let stack = (&raw const name).addr();
        // SAFETY: both strings end in a zero, and no other thread uses the environment. The stack is
        // writable, and the old value is overwritten only up to its end.
        unsafe {
            let old = libc::getenv(name.as_ptr());
            if cfg!(target_os = "linux") && old.addr() > stack {
                old.write_bytes(0, libc::strlen(old));
            }
            match &value {
                Some(value) if libc::setenv(name.as_ptr(), value.as_ptr(), 1) != 0 => {
                    return Err(io::Error::last_os_error());
                }
                Some(_) => {}
                None => _ = libc::unsetenv(name.as_ptr()),
            }
        }
    }
    Ok(())
}
