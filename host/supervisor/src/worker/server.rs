//! Turns a loader into another MCP server, once it is confined.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::serve;
use crate::frame;

/// The argument that makes a worker run another program.
pub const SERVER_FLAG: &str = "--server";

/// Reads a policy and then a command from `host`. It returns only if the command cannot be run.
pub fn exec(mut host: &UnixStream, stdin: File) -> io::Result<()> {
    let (header, policy) = frame::read(&mut host)?;
    serve::confine(host, header.id, &policy, &[])?;
    let (_, command) = frame::read(&mut host)?;
    let (program, args): (OsString, Vec<String>) = serde_json::from_slice(&command)?;
    let error = Command::new(&program).args(args).stdin(stdin).exec();
    let cause = format!("cannot run {}: {error}", program.display());
    Err(io::Error::other(cause))
}
