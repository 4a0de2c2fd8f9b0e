//! Builds the plugins that tests load.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::{env, fs};

use super::Finished;

pub const BINARY: &str = env!("CARGO_BIN_EXE_bx-mcp");

/// The workspace's packages that are plugins.
const LIBRARIES: [&str; 9] = [
    "codex",
    "git",
    "old",
    "terminal",
    "todo",
    "template",
    "conformance-plugin",
    "probe-fixture",
    "wrong-layout-fixture",
];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A cargo that does not take the test runner's variables for a reason to rebuild.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo.env_remove("OUT_DIR");
    cargo
}

fn succeed(command: &mut Command) {
    Finished::of(command).success();
}

/// The command that builds the plugins. `cargo test` builds no cdylib.
pub fn build_command() -> Command {
    let mut cargo = cargo();
    cargo.arg("build").current_dir(repository());
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    cargo.args(LIBRARIES.map(|name| format!("--package=bx-{name}")));
    cargo
}

pub fn build_all() {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| succeed(&mut build_command()));
}

/// The workspace's library of that name.
pub fn built(name: &str) -> PathBuf {
    build_all();
    Path::new(BINARY).with_file_name(bx_os::library_file_name(name))
}

/// Compiles a file under `tests/fixtures` with these macros, each `NAME=VALUE`.
pub fn compile_c(source: &str, macros: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("plugin.so");
    succeed(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-fvisibility=hidden", "-o"])
            .arg(&library)
            .arg("-I")
            .arg(repository().join("plugin-api/abi/include"))
            .args(macros.iter().map(|definition| format!("-D{definition}")))
            .arg(repository().join("tests/fixtures").join(source)),
    );
    fs::read(library).unwrap()
}

pub fn scripted(macros: &[&str]) -> Vec<u8> {
    compile_c("scripted.c", macros)
}

/// A plugin with one tool that gives one answer.
pub fn answering(tool: &str, answer: &str) -> Vec<u8> {
    scripted(&[&c_string("TOOL", tool), &c_string("ANSWER", answer)])
}

/// A macro whose value is a string literal.
pub fn c_string(name: &str, text: impl ToString) -> String {
    format!("{name}={}", serde_json::Value::from(text.to_string()))
}

pub fn edition_name(number: usize) -> String {
    format!("EDITION-{number:04}")
}

/// Another version of the probe or the scripted plugin, which answers with [`edition_name`].
pub fn edition(library: &[u8], number: usize) -> Vec<u8> {
    let (mut copy, name) = (library.to_vec(), edition_name(number));
    for at in memchr::memmem::find_iter(library, &edition_name(0)) {
        copy[at..at + name.len()].copy_from_slice(name.as_bytes());
    }
    copy
}
