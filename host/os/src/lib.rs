//! The calls of the host that differ between operating systems. Today there is one: Linux.
//!
//! No other part of the host names `/proc`, `.so`, `epoll` or `prctl`. This crate must not know
//! about MCP, manifests or any async runtime. Process trees are in `bx-process`, which plugins share.

pub mod background;
pub mod descriptors;
pub mod faults;
mod file_stamp;
pub mod isolation;
pub mod keeper;
pub mod library;
pub mod memory;
pub mod memory_use;
mod private_file;
pub mod sandbox;
mod shared_reader;
pub mod socket_folder;
pub mod terminal;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

pub use descriptors::{descriptor_limit, raise_descriptor_limit};
pub use file_stamp::FileStamp;
pub use library::{LIBRARY_EXTENSION, library_file_name};
pub use memory::release_free_memory;
pub use private_file::PrivateFile;
pub use shared_reader::SharedReader;

/// The path of this program, which stays valid after an upgrade has replaced its file.
pub const OWN_EXECUTABLE: &str = "/proc/self/exe";

/// Has the kernel close a TCP connection whose peer accepts no data for `timeout`.
pub fn set_tcp_user_timeout(socket: impl AsFd, timeout: Duration) -> io::Result<()> {
    let milliseconds = timeout.as_millis().min(i32::MAX as u128) as u32;
    Ok(rustix::net::sockopt::set_tcp_user_timeout(
        socket,
        milliseconds,
    )?)
}
