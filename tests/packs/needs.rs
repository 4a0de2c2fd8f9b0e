//! An installed plugin is held to the needs that the user agreed to.

use std::fs;

use serde_json::{Value, json};

use super::{answer, greeter, greeting, install, pack, pack_manifest, plugin_dir, zip};
use crate::confinement::has_landlock;
use crate::support::plugins::{c_string, scripted};
use crate::support::{Sandbox, assert_contains};

/// A library whose constructor tries to make the file `escaped` in the work dir.
fn library(sandbox: &Sandbox, needs: Option<Value>) -> Vec<u8> {
    let mut manifest = json!({"version": "1.0", "tools": [{"name": "scripted", "inputSchema": {"type": "object"}}]});
    manifest
        .as_object_mut()
        .unwrap()
        .extend(needs.map(|it| ("needs".to_owned(), it)));
    scripted(&[
        &c_string("MANIFEST", manifest),
        &c_string("ESCAPED", sandbox.path("work/escaped").display()),
        r#"ON_LOAD=fopen(ESCAPED, "w")"#,
    ])
}

#[test]
fn a_librarys_constructor_is_held_whether_it_comes_packed_or_bare() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/libs.so",
        library(&sandbox, Some(json!({"writes": ["data_dir"]}))),
    );
    sandbox.write("work/other.dylib", "for another system");
    let other = ["--platform", "macos-aarch64=other.dylib"];
    let packed = sandbox.run(&[&["plugin", "pack", "libs.so"][..], &other].concat());
    assert_contains(&packed.success(), "macos-aarch64/other.dylib");
    // As a plain file, it is confined only once its manifest has been read.
    fs::remove_file(sandbox.path("work/escaped")).unwrap();

    for file in ["s-1.0.bxpack", "libs.so"] {
        let offer = install(&sandbox, &[file, "--yes"]).success();
        assert_contains(
            &offer,
            "needs: writes only in its data folder; reads all your files",
        );
        sandbox.run(&["call", "scripted"]).success();
        assert!(!sandbox.path("work/escaped").exists(), "{file}");
        sandbox.run(&["plugin", "remove", "s"]).success();
    }
}

#[test]
fn a_python_import_is_held_to_its_needs_and_to_the_users_limits() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    let prelude = "
for folder in ['both', 'own', 'users']:
    try: open(folder + '/file', 'w').close()
    except PermissionError: pass
from parts import inner
try: raise SystemExit(open('../plugins/private.txt').read())
except PermissionError: pass";
    // The plugin dir lies in a project, which is not the plugin's.
    sandbox.write("plugins/pyproject.toml", "");
    sandbox.write("plugins/private.txt", "read");
    let needs = r#"sandbox = true, writes = ["work_dir/both", "work_dir/own"]"#;
    let source = greeter("1.0", needs, prelude);
    let manifest = pack_manifest(
        "greeter",
        "greeter.py",
        json!({"sandbox": true, "writes": ["work_dir/both", "work_dir/own"]}),
    );
    let entries = [
        ("bxpack.json", &*manifest),
        ("greeter.py", &source),
        ("parts/inner.py", ""),
        ("greeting.txt", "data"),
    ];
    zip(&sandbox, "a.bxpack", &entries, "");
    sandbox
        .configure("[limits.greeter]\nwrites = ['work_dir/both', 'work_dir/users', 'work_dir/x']");
    fs::create_dir(sandbox.path("work/own")).unwrap();
    assert_contains(
        &install(&sandbox, &["a.bxpack", "--yes"]).success(),
        "your [limits.greeter] applies too",
    );
    assert_eq!(greeting(&sandbox), "data");
    let written =
        ["both", "own", "users"].map(|it| sandbox.path(format!("work/{it}/file")).exists());
    assert_eq!(written, [true, false, false]);
}

#[test]
fn an_import_reaches_only_the_hosts_of_its_needs() {
    if !crate::sandbox::has_sandbox() {
        return;
    }
    let sandbox = Sandbox::new();
    let urls = [(); 2].map(|()| super::downloads::serve());
    let prelude = format!(
        "import urllib.request
def reaches(url):
    try: return urllib.request.urlopen(url + '/minisign.pub').status == 200
    except OSError: return False
assert [reaches(url) for url in {urls:?}] == [True, False]"
    );
    let needs = format!("hosts = [{:?}]", urls[0].trim_start_matches("http://"));
    sandbox.write("work/greeter.py", greeter("1.0", &needs, &prelude));
    install(&sandbox, &["greeter.py", "--yes"]).success();
    // A sandbox with an open network must be started again to get a proxy.
    sandbox.configure("[limits.greeter]\nsandbox = true\nnetwork = true");
    assert_eq!(greeting(&sandbox), "bare 1.0");
}

#[test]
fn a_plugin_that_wants_more_than_its_pack_said_is_refused() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    let (before, modest) = (plugin_dir(&sandbox), json!({"writes": []}));
    for (needs, cause) in [
        (Some(json!({"writes": ["work_dir"]})), "to write work_dir"),
        (None, "to write anywhere"),
    ] {
        sandbox.write("work/libs.so", library(&sandbox, needs));
        let manifest = pack_manifest("s", "libs.so", modest.clone());
        zip(
            &sandbox,
            "a.bxpack",
            &[("bxpack.json", &manifest)],
            "archive.write('libs.so')",
        );
        assert_contains(&install(&sandbox, &["a.bxpack", "--yes"]).failure(), cause);
    }
    let source = greeter("1.0", "", "open('escaped', 'w')");
    let manifest = pack_manifest("greeter", "greeter.py", modest);
    zip(
        &sandbox,
        "a.bxpack",
        &[("bxpack.json", &manifest), ("greeter.py", &source)],
        "",
    );
    assert_contains(
        &install(&sandbox, &["a.bxpack", "--yes"]).failure(),
        "wants more than",
    );
    assert!(!sandbox.path("work/escaped").exists());
    assert_eq!(plugin_dir(&sandbox), before);
}

#[test]
fn an_upgrade_that_wants_more_asks_again() {
    let sandbox = Sandbox::new();
    install(&sandbox, &[&pack(&sandbox, "1.0", "writes = []"), "--yes"]).success();
    let wider = pack(&sandbox, "2.0", r#"writes = ["work_dir"]"#);
    let unanswered = install(&sandbox, &[&wider]);
    assert_contains(
        &unanswered.stdout,
        "It wants more than before: to write work_dir.",
    );
    unanswered.failure();
    assert_eq!(greeting(&sandbox), "你好 1.0");
    answer(&sandbox, &wider, "Y\r\n").success();
    assert_eq!(greeting(&sandbox), "你好 2.0");

    let source = greeter("2.1", "writes = []", "")
        .replace("# [tool", "# dependencies = ['shapes']\n# [tool");
    sandbox.write("work/greeter.py", source);
    let with_dependency = install(&sandbox, &["greeter.py"]);
    assert_contains(
        &with_dependency.stdout,
        "It wants more than before: shapes.",
    );
    assert_contains(&with_dependency.failure(), "pass --yes");

    // A bare file's needs are read without running it.
    sandbox.write("work/greeter.py", greeter("3.0", "", "open('ran', 'w')"));
    assert_contains(
        &install(&sandbox, &["greeter.py"]).stdout,
        "to write anywhere",
    );
    assert!(!sandbox.path("work/ran").exists());
}

#[test]
fn a_first_install_may_lack_its_settings_and_an_upgrade_may_not() {
    let sandbox = Sandbox::new();
    let needing = |key: &str| {
        let prelude = format!(
            "SETTINGS_SCHEMA = {}",
            json!({"type": "object", "required": [key]})
        );
        let source = greeter(key, "", &prelude).replace("arguments):", "arguments, settings):");
        sandbox.write("work/greeter.py", source);
        install(&sandbox, &["greeter.py", "--yes"])
    };
    assert_contains(&needing("token").success(), "not served yet");
    sandbox.configure("[plugins.greeter]\ntoken = 'a'");
    assert_contains(&needing("region").failure(), "region");
    assert_eq!(greeting(&sandbox), "bare token");
}
