//! The calls of the host that differ between operating systems.
//!
//! Each job has a portable way, on POSIX alone, and many have a better one on Linux. The portable way
//! is taken on macOS, under `BX_PORTABLE=1`, and where Linux lacks or forbids a call.
//!
//! No other part of the host depends on `/proc`, `.so`, `epoll` or `prctl`. This crate must not know
//! about MCP, manifests or any async runtime. Process trees are in `bx-process`, which plugins share.

pub mod background;
pub mod descriptors;
pub mod faults;
mod file_stamp;
pub mod isolation;
pub mod keeper;
pub mod launchd;
pub mod library;
mod library_format;
pub mod memory;
pub mod memory_use;
mod private_file;
mod program;
pub mod sandbox;
mod shared_reader;
pub mod socket_folder;
pub mod terminal;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

pub use bx_process::platform::{SWITCH as PORTABLE_SWITCH, is_portable};
pub use descriptors::{descriptor_limit, raise_descriptor_limit};
pub use file_stamp::FileStamp;
pub use library::{LIBRARY_EXTENSION, is_library_extension, library_file_name};
pub use memory::release_free_memory;
pub use private_file::PrivateFile;
pub use program::{installed_program, own_executable};
pub use shared_reader::SharedReader;

/// The program that shows a URL in the user's browser.
pub const URL_OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// Has the kernel close a TCP connection whose peer accepts no data for `timeout`. Only Linux can.
pub fn set_tcp_user_timeout(socket: impl AsFd, timeout: Duration) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if !is_portable() {
        let milliseconds = timeout.as_millis().min(i32::MAX as u128) as u32;
        return Ok(rustix::net::sockopt::set_tcp_user_timeout(
            socket,
            milliseconds,
        )?);
    }
    let _ = (socket, timeout);
    Err(io::ErrorKind::Unsupported.into())
}
