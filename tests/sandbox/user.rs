//! Runs the binary as a user who is not root, since root's own rights would hide a missing rule.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::plugins::{BINARY, built};
use crate::support::{Client, Finished, Sandbox};

const NOBODY: u32 = 65534;

fn is_open_to_all(path: &Path) -> bool {
    let is_open = |it: &Path| it.metadata().is_ok_and(|it| it.mode() & 1 != 0);
    path.ancestors().all(is_open)
}

/// As [`Sandbox::command`]. Under root it gives the sandbox's files to `nobody`, and runs as that user.
pub fn command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    if !rustix::process::geteuid().is_root() {
        return command;
    }
    // A checkout in root's home is closed to others.
    if !is_open_to_all(BINARY.as_ref()) {
        let (original, copy) = (command, sandbox.path("bx-mcp"));
        if !copy.exists() {
            let libraries = ["git", "terminal"].map(built);
            Finished::of(
                Command::new("cp")
                    .arg(BINARY)
                    .args(libraries)
                    .arg(sandbox.path("")),
            )
            .success();
        }
        let variables = original
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        command = Command::new(copy);
        command
            .args(arguments)
            .current_dir(sandbox.path("work"))
            .stdin(Stdio::null());
        command.env_clear().envs(variables);
    }
    let owner = format!("{NOBODY}:{NOBODY}");
    Finished::of(
        Command::new("chown")
            .args(["-hR", &owner])
            .arg(sandbox.path("")),
    )
    .success();
    let path = env::var_os("PATH").unwrap();
    let usable = env::split_paths(&path).filter(|it| is_open_to_all(it));
    command.env("PATH", env::join_paths(usable).unwrap());
    switch_to(&mut command);
    command
}

/// Has another program run as the user of [`command`].
pub fn switch_to(program: &mut Command) {
    if rustix::process::geteuid().is_root() {
        program.uid(NOBODY).gid(NOBODY);
    }
}

pub fn serve(sandbox: &Sandbox, flags: &[&str]) -> Client {
    Client::connect(&mut command(
        sandbox,
        &[&["start", "--stdio"], flags].concat(),
    ))
}

/// Whether the user of [`command`] can run the first `program` in `PATH`.
pub fn can_run(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap();
    let mut found = env::split_paths(&path).filter_map(|it| it.join(program).canonicalize().ok());
    !rustix::process::geteuid().is_root() || found.next().is_some_and(|it| is_open_to_all(&it))
}
