//! The secret store: its commands, its use in plugins' settings, and the tools that must not read it.

mod commands;
mod file_tools;
mod servers;
mod settings;

use std::fs::File;

use crate::support::{Finished, Sandbox};

pub const STORE: &str = "home/.local/share/bx-mcp/secrets.json";

/// Runs `secret set NAME` with `input` on stdin.
fn try_set(sandbox: &Sandbox, name: &str, input: impl AsRef<[u8]>) -> Finished {
    let input = File::open(sandbox.write("input", input)).unwrap();
    Finished::of(sandbox.command(["secret", "set", name]).stdin(input))
}

#[track_caller]
pub fn set(sandbox: &Sandbox, name: &str, value: &str) {
    try_set(sandbox, name, value).success();
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
