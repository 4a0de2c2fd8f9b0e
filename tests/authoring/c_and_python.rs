//! The starters in C and Python.

use std::fs;

use serde_json::json;

use super::{Dev, edit};
use crate::support::{Finished, Sandbox, assert_contains, eventually};

#[test]
fn the_c_starter_goes_to_the_users_plugin_dir() {
    if !bx_test_support::has_program("make") {
        return;
    }
    let sandbox = Sandbox::new();
    let run =
        |arguments: &[&str]| Finished::of(sandbox.command(arguments).env_remove("MCP_PLUGIN_DIR"));
    run(&["plugin", "new", "clock", "--lang", "c"]).success();
    let built = run(&["plugin", "dev", "clock", "--once"]);
    assert_eq!(built.stderr, "");
    assert_contains(
        &built.success(),
        "home/.local/share/bx-mcp/plugins/libclock.so: unix_time",
    );
    assert!(
        run(&["call", "unix_time"])
            .success()
            .trim()
            .parse::<u64>()
            .unwrap()
            > 1_700_000_000
    );

    let moved = run(&["plugin", "dev", "clock", "--once", "--type", "mine"]);
    assert_contains(&moved.stderr, "plugins/libclock.so has the same name");
    assert_contains(
        &run(&["plugin", "dev", "clock", "--type", "all"]).failure(),
        "leave out --type",
    );
    assert_contains(
        &run(&["plugin", "dev", "clock", "--type", "../x"]).failure(),
        "cannot name a set",
    );
    assert_contains(&run(&["plugin", "dev"]).failure(), "has no Cargo.toml");
}

#[test]
fn a_build_that_would_not_load_leaves_the_placed_file_alone() {
    if !bx_test_support::has_program("make") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox
        .run(&["plugin", "new", "clock", "--lang", "c"])
        .success();
    sandbox.run(&["plugin", "dev", "clock", "--once"]).success();
    edit(&sandbox, "work/clock/plugin.c", "unix_time", "unix time");
    fs::remove_file(sandbox.path("work/clock/libclock.so")).unwrap();
    assert_contains(
        &sandbox.run(&["plugin", "dev", "clock", "--once"]).failure(),
        "`unix time` is invalid",
    );
    sandbox.run(&["call", "unix_time"]).success();
}

#[test]
fn the_python_starter_follows_its_helpers_and_leaves_its_tests_behind() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["plugin", "new", "words", "--lang", "python"])
        .success();
    let report = sandbox
        .run(&["plugin", "check", "words/words.py"])
        .success();
    assert!(!report.contains("warning"), "{report}");
    sandbox.write(
        "work/words/test_words.py",
        "from words import TOOL_DEFINITION\n",
    );
    sandbox.write("work/words/bonus.py", "EXTRA = 0\n");
    assert_contains(
        &sandbox
            .run(&["plugin", "check", "words/bonus.py"])
            .failure(),
        "is not a tool",
    );
    edit(
        &sandbox,
        "work/words/words.py",
        "count = ",
        "import bonus; count = bonus.EXTRA + ",
    );

    let mut client = sandbox.serve(&["--type", "test"]);
    let dev = Dev::start(&mut sandbox.command(["plugin", "dev", "words"]));
    client.await_tools(&["count_words"]);
    let mut count = || {
        client
            .call("count_words", json!({"text": "a b"}))
            .text()
            .to_owned()
    };
    assert_eq!(count(), "2");
    let placed = |name: &str| {
        let mut versions = fs::read_dir(sandbox.path("plugins/.versions/words")).unwrap();
        versions.any(|it| it.unwrap().path().join(name).exists())
    };
    assert!(placed("bonus.py") && !placed("test_words.py"));
    edit(&sandbox, "work/words/bonus.py", "0", "10");
    eventually("the new helper serves", || count() == "12");

    edit(&sandbox, "work/words/words.py", "def handle", "fed handle");
    dev.errors.wait_for("The last good version");
    assert_eq!(count(), "12");

    edit(&sandbox, "work/words/words.py", "fed handle", "def handle");
    fs::rename(
        sandbox.path("work/words/words.py"),
        sandbox.path("work/words/tally.py"),
    )
    .unwrap();
    sandbox.wait_for_file("plugins/tally.plugin.json");
    eventually("the old name is gone", || {
        !sandbox.path("plugins/words.plugin.json").exists()
    });
}
