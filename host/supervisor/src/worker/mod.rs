//! The child's side of a plugin: a keeper process, and below it the loader that runs plugin code.
//!
//! The host starts `bx-mcp worker NAME` with a socket for requests as stdin, a pipe for replies as
//! stdout, its log as stderr, and a private folder as `TMPDIR`. For a Python file, the interpreter
//! follows `NAME`. The plugin's snapshot is waiting in the socket, ahead of all frames.
//!
//! For another MCP server, `--server` follows `NAME`, and the loader becomes that program. What waits
//! in the socket is then the server's stdin, stdout is the server's own, and replies use the socket.

pub mod debugging;
mod serve;
mod server;
mod trim;
mod unsent;

use std::env;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use bx_os::keeper::{self, Shutdown};
use bx_os::memory::path_of;

use crate::{frame, library, python};
use debugging::Debugging;
pub(crate) use server::SERVER_FLAG;

/// The first argument that makes this program a worker.
pub const COMMAND: &str = "worker";

/// Runs a worker. It forks, so call it before any thread starts.
pub fn main() -> io::Result<ExitCode> {
    let snapshot = bx_os::descriptors::receive(io::stdin()).map_err(|error| {
        io::Error::other(format!("only bx-mcp itself starts a worker: {error}"))
    })?;
    // The copies are close-on-exec, so no program that a plugin starts can hold them open.
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (temp_dir, kind) = (env::temp_dir(), env::args_os().nth(3));
    if kind.as_ref().is_some_and(|it| it == SERVER_FLAG) {
        let loader = |_| server::exec(&socket, snapshot);
        return keeper::run(&socket, &temp_dir, Shutdown::Terminate, loader);
    }
    let replies = PipeWriter::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    let debugging = Debugging::requested().filter(|_| kind.is_none());
    keeper::run(&socket, &temp_dir, Shutdown::CriticalSections, |sections| {
        // The user's limits, and any needs that are known beforehand, apply before any plugin code runs.
        loop {
            let (header, request) = frame::read(&mut &socket)?;
            serve::confine(&replies, header.id, &request, &[path_of(&snapshot)])?;
            if header.kind != frame::Kind::Preconfine {
                break;
            }
        }
        if let Some(debugging) = debugging {
            debugging.before_load(&replies)?;
        }
        let exports = match kind {
            Some(interpreter) => Err(python::exec(&interpreter, &socket, &replies, &snapshot)),
            None => library::load(&snapshot),
        };
        serve::run(socket.try_clone()?, replies, exports, sections, debugging)
    })
}
