//! The child's side of a plugin: a keeper process, and below it the loader that runs plugin code.
//!
//! The host starts `bx-mcp worker NAME` with its socket as stdin, the plugin's snapshot as stdout,
//! and its log as stderr. For a Python file, the interpreter follows `NAME`.

pub mod confine;
pub mod frame;
mod keeper;
mod library;
mod python;
mod serve;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::{Result, ensure};

pub const COMMAND: &str = "worker";

pub fn main() -> Result<ExitCode> {
    // The copies are close-on-exec, so no program that a plugin starts can hold the socket open.
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    ensure!(
        socket.metadata()?.file_type().is_socket(),
        "only bx-mcp itself starts a worker"
    );
    let socket = UnixStream::from(std::os::fd::OwnedFd::from(socket));
    let snapshot = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    keeper::keep(&socket, || {
        // The first request holds the user's limits, which apply before any plugin code runs.
        let (header, request) = frame::read(&mut &socket)?;
        serve::confine(&socket, header.id, &request)?;
        let exports = match std::env::args_os().nth(3) {
            Some(interpreter) => Err(python::become_worker(&interpreter, &socket, snapshot)),
            None => library::load(&snapshot),
        };
        serve::run(socket.try_clone()?, exports)
    })
}
