//! `plugin pack`, `install`, `rollback` and `remove`.

mod bundles;
mod downloads;
mod formats;
mod needs;
mod refusals;
mod signatures;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox};

/// The tool `greet`, which answers with `greeting.txt`. Given `gate`, it first waits for that file.
/// `needs` is TOML, and `prelude` runs at its import.
fn greeter(version: &str, needs: &str, prelude: &str) -> String {
    format!(
        r#"# /// script
# [tool.bx-mcp]
# version = "{version}"
# needs = {{ {needs} }}
# ///
import os, pathlib, time
{prelude}
TOOL_DEFINITION = {{"name": "greet", "description": "Greets.", "inputSchema": {{"type": "object"}}}}

def handle(req_id, arguments):
    if gate := arguments.get("gate"):
        open("waiting", "w").close()
        while not os.path.exists(gate):
            time.sleep(0.005)
    file = pathlib.Path(__file__).with_name("greeting.txt")
    return {{"content": [{{"type": "text", "text": file.read_text() if file.exists() else "bare {version}"}}]}}
"#
    )
}

/// Packs a version of the plugin `greeter`, and returns the pack's name in the work dir.
fn pack(sandbox: &Sandbox, version: &str, needs: &str) -> String {
    sandbox.write("work/project/greeter.py", greeter(version, needs, ""));
    sandbox.write("work/project/greeting.txt", format!("你好 {version}"));
    sandbox.run(&["plugin", "pack", "project"]).success();
    format!("greeter-{version}.bxpack")
}

fn pack_manifest(name: &str, file: &str, needs: Value) -> String {
    json!({"format": 1, "name": name, "version": "9", "platforms": {"any": file}, "needs": needs})
        .to_string()
}

/// Writes a zip file in the work dir with Python's library, which takes any name for an entry.
/// `more` is Python that can add to `archive`.
fn zip(sandbox: &Sandbox, file: &str, entries: &[(&str, &str)], more: &str) {
    let script = format!(
        "import json, sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w', zipfile.ZIP_DEFLATED) as archive:
    for name, text in json.loads(sys.argv[2]): archive.writestr(name, text)
    {more}"
    );
    let mut python = Command::new("python3");
    python.args(["-c", &script, file, &json!(entries).to_string()]);
    Finished::of(python.current_dir(sandbox.path("work"))).success();
}

fn install(sandbox: &Sandbox, arguments: &[&str]) -> Finished {
    sandbox.run(&[&["plugin", "install"], arguments].concat())
}

/// Installs with `typed` on stdin.
fn answer(sandbox: &Sandbox, file: &str, typed: &str) -> Finished {
    let input = fs::File::open(sandbox.write("tmp/answer", typed)).unwrap();
    Finished::of(sandbox.command(["plugin", "install", file]).stdin(input))
}

fn greeting(sandbox: &Sandbox) -> String {
    sandbox.run(&["call", "greet"]).success().trim().to_owned()
}

/// Every path in the plugin dir, with each file's bytes.
fn plugin_dir(sandbox: &Sandbox) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    fn add(folder: &Path, found: &mut BTreeMap<PathBuf, Option<Vec<u8>>>) {
        for path in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
        {
            add(&path, found);
            found.insert(path.clone(), fs::read(path).ok());
        }
    }
    let mut found = BTreeMap::new();
    add(&sandbox.path("plugins"), &mut found);
    found
}
