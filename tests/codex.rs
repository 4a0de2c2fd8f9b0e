//! What the codex tools promise across processes.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Client, Sandbox, assert_contains, eventually, processes};

fn serve(sandbox: &Sandbox) -> Client {
    sandbox.serve(&["--type", "codex"])
}

/// The process that runs the plugin: the one that has no children.
fn worker(client: &Client) -> u32 {
    let mut leaves = processes::descendants(client.pid());
    leaves.retain(|&pid| processes::children(pid).is_empty() && processes::is_running(pid));
    assert_eq!(leaves.len(), 1, "{leaves:?}");
    leaves[0]
}

#[test]
fn a_worker_killed_during_writes_leaves_each_file_whole() {
    const SIZE: usize = 200_000;
    let sandbox = Sandbox::new();
    let paths: Vec<_> = (0..8)
        .map(|number| format!("{}/{number}", number % 4))
        .collect();
    let mut interruptions = 0;
    // A kill can come too late to interrupt anything, so go on until enough of them have not.
    eventually("three kills have interrupted writes", || {
        for path in &paths {
            sandbox.write(format!("work/{path}"), "a".repeat(SIZE));
        }
        let mut client = serve(&sandbox);
        client.call("list_directory", json!({})).text();
        let worker = worker(&client);
        let calls: Vec<_> = (paths.iter())
            .map(|path| {
                let edit = json!({"path": path, "old_string": "a", "new_string": "bb", "replace_all": true});
                client.start_call("edit_file", edit)
            })
            .collect();
        let first = client.receive(|message| message.get("result").is_some());
        client.unclaimed.push(first);
        processes::signal(worker, Signal::KILL);

        let results: Vec<_> = calls
            .into_iter()
            .map(|call| client.finish_call(call))
            .collect();
        for (path, result) in paths.iter().zip(&results) {
            let content = fs::read_to_string(sandbox.path("work").join(path)).unwrap();
            let is_old = result.is_error() && content == "a".repeat(SIZE);
            assert!(
                is_old || content == "bb".repeat(SIZE),
                "{path} has {} bytes",
                content.len()
            );
        }
        // Only an error shows that the server knows of the death, and will start a new worker.
        if results.iter().any(|result| result.is_error()) {
            interruptions += 1;
            // The dead worker's locks died with it.
            for path in &paths {
                client
                    .call("write_file", json!({"path": path, "content": ""}))
                    .text();
            }
        }
        interruptions == 3
    });
}

#[test]
fn two_servers_lose_no_edit() {
    let sandbox = Sandbox::new();
    let lines = |word| {
        (0..60)
            .map(|line| format!("{word} {line};\r\n"))
            .collect::<String>()
    };
    let file = sandbox.write("work/src/f", lines("old"));
    let mut servers = [serve(&sandbox), serve(&sandbox)];
    let calls: Vec<_> = (0..60)
        .map(|line| {
            let edit = json!({"path": "src/f", "old_string": format!("old {line};"), "new_string": format!("new {line};")});
            servers[line % 2].start_call("edit_file", edit)
        })
        .collect();
    for (line, call) in calls.into_iter().enumerate() {
        servers[line % 2].finish_call(call).text();
    }
    assert_eq!(fs::read_to_string(file).unwrap(), lines("new"));
    assert_eq!(
        servers[0]
            .call("list_directory", json!({"depth": 9}))
            .text(),
        "src/\n  f"
    );
}

#[test]
fn a_misspelt_dry_run_writes_nothing() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("work/f", "old");
    let edit = json!({"path": "f", "old_string": "old", "new_string": "new", "dry_rum": true});
    assert_contains(serve(&sandbox).call("edit_file", edit).error(), "dry_run");
    assert_eq!(fs::read_to_string(file).unwrap(), "old");
}

#[test]
fn the_confined_worker_can_create_move_and_delete() {
    let sandbox = Sandbox::new();
    let mut client = serve(&sandbox);
    client
        .call("write_file", json!({"path": "a/b/f", "content": "x"}))
        .text();
    client
        .call("move_file", json!({"source": "a/b", "destination": "c/d"}))
        .text();
    client.call("delete_file", json!({"path": "a"})).text();
    assert_eq!(
        client.call("list_directory", json!({"depth": 9})).text(),
        "c/\n  d/\n    f"
    );
}

#[test]
fn the_servers_own_files_are_protected_inside_the_work_dir() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.serve(&["--type", "codex", "--work-dir", ".."]);
    for path in [
        "plugins/codex/libevil.so",
        "home/.config/bx-mcp/bx-mcp.toml",
        "home/.local/share/bx-mcp/plugins/libevil.so",
    ] {
        let result = client.call("write_file", json!({"path": path, "content": ""}));
        assert_contains(result.error(), "is protected");
    }
    client
        .call("write_file", json!({"path": "home/notes", "content": ""}))
        .text();
}
