//! Replacing plugins under a running server.

mod settings;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::support::plugins::{answering, built, edition, edition_name, scripted};
use crate::support::processes::{descendants, is_running};
use crate::support::{Finished, Sandbox, eventually};

#[test]
fn no_call_fails_while_a_plugin_is_replaced_100_times() {
    let (sandbox, library) = (Sandbox::new(), scripted(&[]));
    let served = sandbox.write("plugins/test/libscripted.so", &library);
    let mut client = sandbox.serve(&["--type", "test"]);
    let ways = [
        r#"cp "$0" "$1""#,
        r#"mv "$0" "$1""#,
        r#"install "$0" "$1""#,
        r#"rm "$1" && cat "$0" > "$1""#,
    ];
    for (number, way) in (1..=100).zip(ways.iter().cycle()) {
        let next = sandbox.write("next.so", edition(&library, number));
        let mut replacement = Command::new("sh")
            .args(["-c", way])
            .args([&next, &served])
            .spawn()
            .unwrap();
        eventually("the new code answers", || {
            let calls = [(); 8].map(|()| client.start_call("scripted", json!({})));
            let answers = calls.map(|id| client.finish_call(id).text().to_owned());
            assert!(
                answers
                    .iter()
                    .all(|it| [number - 1, number].map(edition_name).contains(it)),
                "{answers:?}"
            );
            answers.iter().all(|it| *it == edition_name(number))
        });
        assert!(replacement.wait().unwrap().success());
    }
    eventually("only one keeper and its loader are left", || {
        descendants(client.pid()).len() == 2
    });
    eventually("only one temp folder is left", || {
        fs::read_dir(sandbox.path("tmp")).unwrap().count() == 1
    });
}

#[test]
fn a_slow_call_finishes_on_the_old_code() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let old_worker = client.call("whereabouts", json!({})).structured()["pid"]
        .as_u64()
        .unwrap() as u32;
    let slow = client.start_call("hold", json!({"name": "slow"}));
    sandbox.wait_for_file("work/slow.started");

    sandbox.write(
        "plugins/test/libprobe.so",
        edition(&fs::read(built("probe")).unwrap(), 1),
    );
    client.message("notifications/tools/list_changed");
    assert_eq!(client.call("edition", json!({})).text(), edition_name(1));

    sandbox.write("work/slow.go", "");
    assert_eq!(client.finish_call(slow).text(), edition_name(0));
    eventually("the old worker ends", || !is_running(old_worker));
}

#[test]
fn a_bad_file_leaves_the_last_good_version_serving() {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/liba.so", answering("a", "good"));
    let mut client = sandbox.serve(&["--type", "test"]);
    sandbox.write("plugins/test/liba.so", "no library");
    client.log.wait_for("the last good version stays");
    assert_eq!(client.call("a", json!({})).text(), "good");

    sandbox.write("plugins/test/liba.so", answering("a", "better"));
    client.await_tools(&["a"]);
    assert_eq!(client.call("a", json!({})).text(), "better");
    assert_eq!(client.log.lines_with("is not served").len(), 1);
}

#[test]
fn the_same_content_again_keeps_the_worker() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    client.call("whereabouts", json!({}));
    sandbox.install("probe", "test");
    // Its arrival shows that the scan has passed the probe.
    sandbox.write("plugins/test/libz.so", answering("z", ""));
    client.message("notifications/tools/list_changed");
    assert_eq!(
        client.call("whereabouts", json!({})).structured()["calls"],
        2
    );
}

#[test]
fn a_plugin_dir_is_followed_through_creation_deletion_and_recreation() {
    let sandbox = Sandbox::new();
    let dir = sandbox.path("later/plugins");
    let mut client = sandbox.serve(&[
        "--type",
        "todo",
        "--disable",
        "list_todos,todo_stats",
        "--plugin-dir",
        dir.to_str().unwrap(),
    ]);
    for tool in ["first", "second"] {
        sandbox.write("later/plugins/todo/liba.so", answering(tool, ""));
        client.await_tools(&[tool]);
        fs::remove_dir_all(sandbox.path("later")).unwrap();
        client.await_tools(&[]);
    }
}

#[test]
fn a_change_behind_a_symlink_is_found() {
    let sandbox = Sandbox::new();
    let target = sandbox.write("build/liba.so", answering("before", ""));
    symlink(&target, sandbox.path("plugins/test/liba.so")).unwrap();
    Finished::of(Command::new("mkfifo").arg(sandbox.path("plugins/test/libfifo.so"))).success();
    let mut client = sandbox.serve(&["--type", "test"]);
    fs::write(target, answering("after", "")).unwrap();
    client.await_tools(&["after"]);
}
