//! Looks for a local server's program as the editor would, without starting it.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use regex::regex;

use crate::expand::Expander;
use crate::report::Report;
use crate::server::{Local, Server, Target};

/// Warns if the program or its working folder is not there.
pub fn check(server: &Server, expander: &Expander, report: &mut Report) {
    let Target::Local(Local { words, env, cwd }) = &server.target else {
        return;
    };
    let Some(command) = words.first().filter(|it| it.is_complete) else {
        return;
    };
    // These have a finding of their own already, or are meant for Windows.
    let is_explained = report.is_reported(command.line, "command holds arguments")
        || command.value.starts_with('~') && !expander.editor.expands_tilde
        || regex!(r"^[A-Za-z]:|\\").is_match(&command.value);
    if server.is_disabled || server.has_errors || is_explained {
        return;
    }
    if !cwd.is_dir() {
        if server.substitutions.editor_only.is_none() {
            let line = server.entry.get("cwd").map_or(server.line, |it| it.line);
            let fix = "create the folder, or correct `cwd`";
            report.warning(line, "its working folder does not exist", fix);
        }
        return;
    }
    let program = command.value.as_str();
    let search_path = env.get("PATH").or(expander.environment.get("PATH"));
    let (candidates, missing, fix) = if program.starts_with("~/") {
        (
            vec![expander.resolve_path(program)],
            "does not exist",
            "correct its path",
        )
    } else if program.contains('/') {
        (
            vec![cwd.join(program)],
            "does not exist",
            "correct its path",
        )
    } else {
        let folders = env::split_paths(search_path.map_or("/usr/bin:/bin", String::as_str));
        let files = folders.map(|folder| cwd.join(folder).join(program));
        (
            files.collect(),
            "is not on PATH",
            "install it, or give its absolute path",
        )
    };
    let (cause, fix) = match candidates.iter().any(|file| file.is_file()) {
        _ if candidates.iter().any(|file| is_executable(file)) => return,
        true => (
            "is not executable",
            "run `chmod +x` on it, or start it through its interpreter",
        ),
        false => (missing, fix),
    };
    report.warning(command.line, &format!("the command {cause}"), fix);
}

fn is_executable(file: &Path) -> bool {
    (file.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
