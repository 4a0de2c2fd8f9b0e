//! Recognizes the entries that run bx-mcp itself.

use std::env;
use std::path::{Path, PathBuf};

use regex::regex;

use crate::document::Node;
use crate::editor::Editor;
use crate::expand::Environment;
use crate::server::{Server, Target};

pub const PROGRAM: &str = "bx-mcp";

/// How an entry starts bx-mcp, with its placeholders expanded.
pub struct Invocation<'a> {
    /// What follows the program.
    pub args: Vec<&'a str>,
    pub env: &'a Environment,
    pub cwd: &'a PathBuf,
    /// Whether every placeholder in the arguments got a value.
    pub is_complete: bool,
}

/// Whether `entry` runs bx-mcp, directly or through a launcher, a container or a shell.
pub fn is_run_by(entry: &Node, editor: &Editor) -> bool {
    let nodes = [Some(editor.command_key), editor.args_key]
        .into_iter()
        .flatten();
    let nodes = nodes.filter_map(|key| entry.get(key));
    let words = nodes.flat_map(|node| node.items().iter().chain([node]));
    let words = Vec::from_iter(words.filter_map(Node::text));
    // A folder that is called bx-mcp, as the argument of another server, is not followed by `start`.
    let starts_it = regex!(r#"(^|[ /\\"'])bx[-_]mcp([@:=][^ ]*)?["']? +(-- +)?start( |$)"#);
    words.first().is_some_and(|it| is_program(it)) || starts_it.is_match(&words.join(" "))
}

/// Returns `None` unless `server` runs bx-mcp on this machine, with arguments that can be read.
pub fn invocation(server: &Server) -> Option<Invocation<'_>> {
    let Target::Local(local) = &server.target else {
        return None;
    };
    let words = Vec::from_iter(local.words.iter().map(|word| word.value.as_str()));
    let launchers = ["env", "pipx", "uv", "uvx"];
    let skipped = match words.first()? {
        first if is_program(first) => 0,
        first if launchers.iter().any(|it| Path::new(first).ends_with(it)) => words
            .windows(2)
            .position(|it| is_program(it[0]) && it[1] == "start")?,
        _ => return None,
    };
    Some(Invocation {
        args: words[skipped + 1..].to_vec(),
        env: &local.env,
        cwd: &local.cwd,
        is_complete: local.words.iter().all(|word| word.is_complete),
    })
}

/// A link to the running program counts, whatever it is called.
fn is_program(word: &str) -> bool {
    let path = Path::new(word);
    let is_running = || {
        path.canonicalize().is_ok_and(|path| {
            env::current_exe()
                .and_then(std::fs::canonicalize)
                .is_ok_and(|own| own == path)
        })
    };
    path.ends_with(PROGRAM) || path.is_absolute() && is_running()
}
