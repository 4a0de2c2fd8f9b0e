//! Hands the loader process over to a Python interpreter, which runs `python_worker.py`.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::linux;

/// Returns only if the interpreter cannot be run, with the reason.
pub fn become_worker(
    interpreter: &OsStr,
    socket: &UnixStream,
    replies: &PipeWriter,
    snapshot: &File,
) -> String {
    let command = || -> io::Result<Command> {
        let script = env::temp_dir().join("bx_mcp_worker.py");
        fs::write(&script, include_str!("python_worker.py"))?;
        // A file, since a wrapper around the interpreter may close any further descriptor.
        fs::copy(linux::path_of(snapshot), script.with_extension("snapshot"))?;
        let mut command = Command::new(interpreter);
        // -B leaves no `__pycache__` in the plugin dir. The interpreter starts away from the work dir,
        // so that no file there can pick it (as `.python-version` would) or pass for a module.
        command.arg("-B").arg(script).current_dir(env::temp_dir());
        command
            .stdin(OwnedFd::from(socket.try_clone()?))
            .stdout(replies.try_clone()?);
        Ok(command)
    };
    let error = command().map_or_else(|error| error, |mut command| command.exec());
    format!(
        "it needs Python, and `{}` cannot be run: {error}; install it, or set `python` in bx-mcp.toml",
        interpreter.display()
    )
}
