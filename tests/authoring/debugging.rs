//! What `bx-mcp call` shows an author of a panic and a crash, and stopping in gdb.

use std::fs::File;

use crate::support::{Finished, Sandbox, assert_contains, plugins};

const PROBE: &str = include_str!("../fixtures/probe/src/lib.rs");

/// `FILE:LINE` of the probe's line that has `code`.
fn place_of(code: &str) -> String {
    let index = PROBE.lines().position(|line| line.contains(code)).unwrap();
    format!("probe/src/lib.rs:{}", index + 1)
}

/// Frames and their lines are read from the library's file, which must have debug info.
fn has_debug_info() -> bool {
    if bx_test_support::skip_if_portable("path by which a debugger finds a library") {
        return false;
    }
    if !cfg!(debug_assertions) {
        bx_test_support::skip("a release build has no debug info");
    }
    cfg!(debug_assertions)
}

#[test]
fn call_shows_where_a_tool_panicked_or_crashed() {
    if !has_debug_info() {
        return;
    }
    let sandbox = Sandbox::with_probe();
    for (how, code, cause) in [
        (
            "how=panic",
            "Misdeed::Panic =>",
            "panicked: on purpose (at ",
        ),
        ("how=segfault", "Misdeed::Segfault =>", "SIGSEGV"),
        ("how=abort", "Misdeed::Abort =>", "SIGABRT"),
    ] {
        let errors = sandbox
            .run(&["call", "misbehave", how, "--type", "test"])
            .failure();
        assert_contains(&errors, cause);
        let frames = Vec::from_iter(errors.lines().filter(|it| it.starts_with("    ")));
        // The tool is the outermost frame, with nothing of the SDK or the host around it.
        assert_contains(frames.last().unwrap(), "misbehave at ");
        assert_contains(frames.last().unwrap(), &place_of(code));
        assert!(!errors.contains("bx_"), "{errors}");
    }
}

#[test]
fn call_shows_the_frames_of_a_c_plugin_that_crashes_as_it_loads() {
    if !has_debug_info() {
        return;
    }
    let sandbox = Sandbox::new();
    let library = plugins::scripted(&["ON_LOAD=*(volatile int *)8 = 0"]);
    sandbox.write("plugins/test/libbad.so", library);
    let errors = sandbox
        .run(&["call", "scripted", "--type", "test"])
        .failure();
    assert_contains(&errors, "bad: it crashed in:\n    on_load");
}

/// This attaches as `gdb -p` does, so it also shows that gdb can read a worker's library.
#[test]
fn call_stops_at_a_breakpoint_and_never_runs_past_a_misspelt_one() {
    if !has_debug_info() || !bx_test_support::has_program("gdb") {
        return;
    }
    let sandbox = Sandbox::with_probe();
    let debug = |location: &str, typed: &str| {
        let mut call = sandbox.command(["call", "scribble", "path=made", "--type", "test"]);
        let typed = File::open(sandbox.write("typed", typed)).unwrap();
        Finished::of(call.args(["--break", location]).stdin(typed))
    };
    assert_contains(
        &debug("misspelt.rs:1", "").failure(),
        "gdb ended before the tool began",
    );
    assert!(!sandbox.path("work/made").exists());

    let place = place_of(r#"fs::write(path, "scribble")"#);
    let output = debug(&place, "shell test -e made || echo not yet\ncontinue\n").success();
    for part in ["hit Breakpoint 1", &place, "not yet", "Done."] {
        assert_contains(&output, part);
    }
    assert!(sandbox.path("work/made").exists());
}
