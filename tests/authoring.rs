//! `plugin new`, `plugin dev` and `plugin check`, as an author meets them.

mod c_and_python;
mod check;
mod debugging;
mod example;

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::support::{Finished, Log, Sandbox, assert_contains, eventually, plugins};

/// A running `plugin dev`.
struct Dev {
    process: Child,
    errors: Log,
}

impl Dev {
    fn start(command: &mut Command) -> Self {
        let mut process = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let errors = Log::follow(process.stderr.take().unwrap());
        Self { process, errors }
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }
}

/// Lets a sandboxed command use this machine's toolchain and downloaded crates. The target dir
/// lasts from run to run, so that the SDK's dependencies are compiled once.
fn with_rust(command: &mut Command) -> &mut Command {
    let home = std::env::home_dir().unwrap();
    for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        command.env(
            name,
            std::env::var_os(name).unwrap_or(home.join(default).into()),
        );
    }
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    command
        .env(
            "PATH",
            format!("{toolchain}:{}", std::env::var("PATH").unwrap()),
        )
        .env("CARGO_NET_OFFLINE", "true")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env(
            "CARGO_TARGET_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("authoring"),
        )
}

fn cargo(sandbox: &Sandbox, folder: &str, arguments: &[&str]) -> String {
    // As bare as the environment of `plugin dev`, or each would rebuild what the other built.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.env_clear().env("HOME", sandbox.path("home"));
    Finished::of(
        with_rust(&mut cargo)
            .args(arguments)
            .current_dir(sandbox.path(folder)),
    )
    .success()
}

#[track_caller]
fn edit(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(sandbox.path(file)).unwrap();
    assert_contains(&text, old);
    sandbox.write(file, text.replacen(old, new, 1));
}

fn read_toml(sandbox: &Sandbox, file: &str) -> toml::Table {
    fs::read_to_string(sandbox.path(file))
        .unwrap()
        .parse()
        .unwrap()
}

/// One test, because each crate that it builds takes seconds.
#[test]
fn a_new_rust_plugin_passes_its_tests_elsewhere_and_is_served_on_each_save() {
    let sandbox = Sandbox::new();
    assert_contains(
        &sandbox.run(&["plugin", "new", "my-tool"]).success(),
        "libmy_tool.so",
    );
    sandbox.write("work/other/Cargo.toml", "[workspace]\n");
    let folder = "work/other/插件 one";
    fs::rename(sandbox.path("work/my-tool"), sandbox.path(folder)).unwrap();
    // This feature takes most of a minute to build. The workspace tests the starter with it.
    let manifest = format!("{folder}/Cargo.toml");
    edit(&sandbox, &manifest, ", \"testing\"", "");
    // Offline, only the versions that this workspace uses are sure to be there.
    sandbox.write(
        format!("{folder}/Cargo.lock"),
        fs::read(plugins::repository().join("Cargo.lock")).unwrap(),
    );
    assert_contains(
        &cargo(&sandbox, folder, &["test"]),
        "hello_greets_by_name ... ok",
    );
    // However long the first build takes, the waits below are not for it.
    cargo(&sandbox, folder, &["build"]);

    let mut client = sandbox.serve(&["--type", "test"]);
    let dev = Dev::start(with_rust(
        sandbox
            .command(["plugin", "dev", "--type", "TEST"])
            .current_dir(sandbox.path(folder)),
    ));
    client.await_tools(&["find_primes", "hello"]);
    assert_eq!(
        client.call("find_primes", json!({"count": 2})).structured(),
        &json!({"primes": [2, 3]})
    );
    let report = sandbox
        .run(&["plugin", "check", "../plugins/test/libmy_tool.so"])
        .success();
    assert!(!report.contains("warning"), "{report}");

    let source = format!("{folder}/src/lib.rs");
    let mut greeting = || {
        client
            .call("hello", json!({"name": "Ann"}))
            .text()
            .to_owned()
    };
    edit(&sandbox, &source, "Hello, {name}", "Hello, {nmae}");
    dev.errors.wait_for("cannot find value `nmae`");
    dev.errors.wait_for("the build failed");
    assert_eq!(greeting(), "Hello, Ann!");
    edit(&sandbox, &source, "Hello, {nmae}", "你好, {name}");
    eventually("the mended version serves", || greeting() == "你好, Ann!");

    drop(dev);
    the_first_releases_starter_builds_with_the_sdk_in(folder, &sandbox);
}

/// The fixture is what `plugin new released` of bx-mcp 1.0 wrote, without its copy of the SDK.
fn the_first_releases_starter_builds_with_the_sdk_in(folder: &str, sandbox: &Sandbox) {
    let fixture = plugins::repository().join("tests/fixtures/starter_1_0");
    let read = |file: &str| fs::read_to_string(fixture.join(file)).unwrap();
    for file in ["Cargo.toml", "src/find_primes.rs"] {
        sandbox.write(format!("{folder}/{file}"), read(file));
    }
    // That release let `?` take any type that can be displayed.
    let addition = "pub fn fail() -> Result<()> { Err(5)? }";
    sandbox.write(
        format!("{folder}/src/lib.rs"),
        read("src/lib.rs") + addition,
    );
    let mut build = sandbox.command(["plugin", "dev", "--once", "--type", "older"]);
    Finished::of(with_rust(build.current_dir(sandbox.path(folder)))).success();
    let primes = sandbox.run(&["call", "find_primes", "count=2", "--type", "older"]);
    assert_eq!(primes.success(), "{\"primes\":[2,3]}\n");
}

#[test]
fn the_copied_kit_and_the_sdks_features_resolve_in_the_copy() {
    let sandbox = Sandbox::new();
    sandbox.run(&["plugin", "new", "files"]).success();
    edit(
        &sandbox,
        "work/files/Cargo.toml",
        "[dependencies]\n",
        "[dependencies]\nbx-plugin-kit = { path = \"sdk/kit\" }\n",
    );
    edit(&sandbox, "work/files/Cargo.toml", "error-causes", "async");
    sandbox.write(
        "work/files/Cargo.lock",
        fs::read(plugins::repository().join("Cargo.lock")).unwrap(),
    );
    let tree = cargo(&sandbox, "work/files", &["tree", "--prefix", "none"]);
    let local: Vec<_> = tree
        .lines()
        .filter(|line| line.starts_with("bx-plugin"))
        .collect();
    // The SDK is listed for the crate and again for its tests.
    assert_eq!(local.len(), 5, "{tree}");
    for part in [
        "/work/files/sdk/process",
        "/work/files/sdk/schema",
        "\ntokio v",
    ] {
        assert_contains(&tree, part);
    }
    assert!(
        local.iter().all(|line| line.contains("/work/files/sdk")),
        "{tree}"
    );
}

#[test]
fn the_sdk_can_be_referred_to_and_not_copied() {
    let sandbox = Sandbox::new();
    sandbox.run(&["plugin", "new", "first"]).success();
    let checkout = plugins::repository().to_str().unwrap();
    for (name, place, key, value) in [
        ("a", checkout, "path", format!("{checkout}/plugin-api")),
        ("b", "first/sdk", "path", "../first/sdk".into()),
        ("c", "file:///a \"b\"", "git", "file:///a \"b\"".into()),
    ] {
        sandbox
            .run(&["plugin", "new", name, "--sdk", place])
            .success();
        let manifest = read_toml(&sandbox, &format!("work/{name}/Cargo.toml"));
        for (table, feature) in [
            ("dependencies", "error-causes"),
            ("dev-dependencies", "testing"),
        ] {
            let sdk = manifest[table]["bx-plugin"].as_table().unwrap();
            assert_eq!((sdk[key].as_str(), sdk.len()), (Some(&*value), 2));
            assert_contains(&sdk["features"].to_string(), feature);
        }
        assert!(!sandbox.path(format!("work/{name}/sdk")).exists());
    }
    assert_contains(
        &sandbox
            .run(&["plugin", "new", "d", "--sdk", "first/src"])
            .failure(),
        "does not hold the package",
    );
    assert!(!sandbox.path("work/d").exists());
}

#[test]
fn a_name_that_cannot_work_is_refused_and_nothing_is_overwritten() {
    let sandbox = Sandbox::new();
    let precious = sandbox.write("work/taken/Cargo.toml", "mine");
    for (name, cause) in [
        ("taken", "exists already"),
        ("test", "comes with Rust"),
        ("todo", "bundled plugin"),
        ("工具", "a-z"),
        ("MyTool", "a-z"),
        ("9lives", "begin with"),
        ("", "a-z"),
        (&"a".repeat(65), "up to 64"),
        ("../up", "is a path"),
    ] {
        assert_contains(&sandbox.run(&["plugin", "new", name]).failure(), cause);
    }
    assert_eq!(fs::read_to_string(precious).unwrap(), "mine");
    assert_eq!(sandbox.path("work").read_dir().unwrap().count(), 1);
}
