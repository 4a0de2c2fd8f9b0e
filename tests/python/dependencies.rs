//! A Python file's `script` block: its dependencies, its interpreter and its needs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::json;

use super::tool_file;
use crate::confinement::has_landlock;
use crate::support::{Finished, Sandbox, assert_contains, eventually};

/// Makes wheels of `shapes` 1 and 2, and a source package `raw` whose build leaves the file `built`.
const MAKE_PACKAGES: &str = r#"
import os, zipfile
for version in "12":
    with zipfile.ZipFile(f"shapes-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shapes.py", f"VERSION = '{version}'")
        info = f"shapes-{version}.dist-info/"
        wheel.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: shapes\nVersion: {version}\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "RECORD", "")
with zipfile.ZipFile("raw-1.zip", "w") as source:
    source.writestr("raw-1/pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']")
    source.writestr("raw-1/backend.py", f"open({os.path.abspath('built')!r}, 'w')")
"#;

fn script(name: &str, block: &str, imports: &str, text: &str) -> String {
    let block = block.replace('\n', "\n# ");
    let prelude = format!("# /// script\n# {block}\n# ///\nimport {imports}");
    tool_file(name, &prelude, &format!("return reply(req_id, {text})"))
}

/// A `PATH` that has Python, and no uv.
fn path_without_uv(sandbox: &Sandbox) -> std::path::PathBuf {
    let python =
        Finished::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
    fs::create_dir(sandbox.path("tmp/bin")).unwrap();
    symlink(python.success().trim(), sandbox.path("tmp/bin/python3")).unwrap();
    sandbox.path("tmp/bin")
}

#[test]
fn each_file_gets_its_own_dependencies_once() {
    if !bx_test_support::has_program("uv") || !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    let packages = sandbox.path("work");
    Finished::of(
        Command::new("python3")
            .args(["-c", MAKE_PACKAGES])
            .current_dir(&packages),
    )
    .success();
    let settings = format!("offline = true\nno-index = true\nfind-links = [{packages:?}]");
    sandbox.write("home/.config/uv/uv.toml", settings);
    let sandboxed = "\n[tool.bx-mcp.needs]\nsandbox = true";
    for (name, block) in [
        (
            "older",
            "requires-python = '>=3.8'\ndependencies = ['shapes<2']".to_owned(),
        ),
        ("newer", format!("dependencies = ['shapes']{sandboxed}")),
    ] {
        sandbox.write(
            format!("plugins/test/{name}.py"),
            script(name, &block, "shapes", "shapes.VERSION"),
        );
    }
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("both are served", || client.tool_names().len() == 2);
    assert_eq!(client.call("older", json!({})).text(), "1");
    assert_eq!(client.call("newer", json!({})).text(), "2");

    let unsolvable = script("older", "dependencies = ['shapes>5']", "shapes", "'broken'");
    sandbox.write("plugins/test/older.py", unsolvable);
    client.log.wait_for("uv cannot install its dependencies");
    assert_eq!(client.call("older", json!({})).text(), "1");

    let mut later = sandbox.command(["call", "newer"]);
    assert_eq!(
        Finished::of(later.env("PATH", path_without_uv(&sandbox))).success(),
        "2\n"
    );

    sandbox.write(
        "work/plain.py",
        script("plain", "dependencies = []", "os", "''"),
    );
    sandbox.run(&["plugin", "check", "plain.py"]).success();
    let environments = sandbox.path("home/.local/share/bx-mcp/environments");
    assert!(environments.join("newer").exists() && !environments.join("plain").exists());

    // A build would run outside the sandbox.
    for (needs, is_built) in [(sandboxed, false), ("", true)] {
        sandbox.write(
            "work/raw.py",
            script("raw", &format!("dependencies = ['raw']{needs}"), "os", "''"),
        );
        sandbox.run(&["plugin", "check", "raw.py"]).failure();
        assert_eq!(packages.join("built").exists(), is_built);
    }
}

#[test]
fn without_uv_a_file_runs_on_what_is_installed_and_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let path = path_without_uv(&sandbox);
    let check = |imports| {
        sandbox.write(
            "work/a.py",
            script("a", "dependencies = ['shapes']", imports, "''"),
        );
        Finished::of(
            sandbox
                .command(["plugin", "check", "a.py"])
                .env("PATH", &path),
        )
    };
    check("json").success();
    assert_contains(
        &check("shapes").failure(),
        "not installed, since `uv` is not in PATH",
    );
}

#[test]
fn a_file_may_name_its_own_interpreter_in_its_project() {
    let sandbox = Sandbox::new();
    let wrapper = sandbox.write(
        "work/a/.venv/python",
        "#!/bin/sh\nOWN=yes exec python3 \"$@\"\n",
    );
    fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let block = "[tool.bx-mcp]\nversion = '1'\npython = '.venv/python'";
    sandbox.write("work/a/a.py", script("a", block, "os", "os.environ['OWN']"));
    sandbox.run(&["plugin", "dev", "a", "--once"]).success();
    assert_eq!(sandbox.run(&["call", "a"]).success(), "yes\n");
    assert_contains(
        &sandbox.run(&["plugin", "pack", "a"]).failure(),
        "only on this machine",
    );
}

#[test]
fn a_dropped_in_file_is_held_to_its_needs_from_its_first_line() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    let block = "[tool.bx-mcp.needs]\nwrites = ['data_dir']";
    sandbox.write(
        "work/a.py",
        script("a", block, "os; open('escaped', 'w')", "''"),
    );
    assert_contains(
        &sandbox.run(&["plugin", "check", "a.py"]).failure(),
        "PermissionError",
    );
    assert!(!sandbox.path("work/escaped").exists());
}
