//! The child's side of a plugin: a keeper process, and below it the loader that runs plugin code.
//!
//! The host starts `bx-mcp worker NAME` with a socket for requests as stdin, a pipe for replies as
//! stdout, and its log as stderr. For a Python file, the interpreter follows `NAME`.

pub mod confine;
pub mod frame;
pub mod handover;
mod keeper;
mod library;
mod python;
mod serve;
mod turnstile;

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::{Context, Result};

pub const COMMAND: &str = "worker";

pub fn main() -> Result<ExitCode> {
    let snapshot = handover::receive(io::stdin()).context("only bx-mcp itself starts a worker")?;
    // The copies are close-on-exec, so no program that a plugin starts can hold them open.
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let replies = PipeWriter::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    keeper::keep(&socket, || {
        // The first request holds the user's limits, which apply before any plugin code runs.
        let (header, request) = frame::read(&mut &socket)?;
        serve::confine(&replies, header.id, &request)?;
        let exports = match std::env::args_os().nth(3) {
            Some(interpreter) => Err(python::become_worker(
                &interpreter,
                &socket,
                &replies,
                &snapshot,
            )),
            None => library::load(&snapshot),
        };
        serve::run(socket.try_clone()?, replies, exports)
    })
}
