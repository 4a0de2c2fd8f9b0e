use std::process::Command;

use serde_json::{Value, json};

use super::Project;

fn writes(path: &str) -> [(&'static str, Value); 5] {
    [
        ("write_file", json!({"path": path, "content": "x"})),
        (
            "edit_file",
            json!({"path": path, "old_string": "old", "new_string": "x"}),
        ),
        ("move_file", json!({"source": path, "destination": "moved"})),
        (
            "move_file",
            json!({"source": "f", "destination": path, "overwrite": true}),
        ),
        ("delete_file", json!({"path": path})),
    ]
}

#[test]
fn no_tool_reaches_outside() {
    let project = Project::new()
        .with("f", "")
        .with("../work-2/f", "old")
        .with_link("out", "../work-2")
        .with_link("dangling", "../new");
    let sibling = project.path("").with_file_name("work-2/f");
    for path in [sibling.to_str().unwrap(), "../new", "out/f"] {
        let reads = [
            ("read_file", json!({"path": path})),
            ("read_multiple_files", json!({"paths": [path]})),
            ("grep_search", json!({"path": path, "query": "old"})),
            ("file_glob_search", json!({"path": path, "pattern": "*"})),
            ("list_directory", json!({"path": path})),
        ];
        for (tool, arguments) in reads.into_iter().chain(writes(path)) {
            project.refuses(tool, arguments, "outside the work dir");
        }
    }
    project.refuses(
        "write_file",
        json!({"path": "dangling", "content": "x"}),
        "outside the work dir",
    );
    assert_eq!(
        project.ok("grep_search", json!({"query": "old"})),
        "No matches."
    );
    assert_eq!(project.text("../work-2/f"), "old");
    assert!(!project.path("../new").exists());
}

#[test]
fn no_tool_changes_git_or_the_servers_own_files() {
    let project = Project::new()
        .with("f", "")
        .with(".git/config", "old")
        .with("plugins/a.so", "old")
        .with_link("g", ".git");
    let plugin = project.plugin().protected_paths([project.path("plugins")]);
    for path in [".git/config", "g/config", "plugins/a.so"] {
        for (tool, arguments) in writes(path) {
            let reply = plugin.call(tool, arguments);
            assert!(
                reply.text().contains("is protected"),
                "{tool} {path}: {}",
                reply.text()
            );
        }
        assert_eq!(project.text(path), "old");
    }
}

#[test]
fn both_spellings_of_a_linked_work_dir_work() {
    let project = Project::new()
        .with("f", "here")
        .with_link("../alias", "work");
    let [real, alias] = ["work", "alias"].map(|name| project.path("").with_file_name(name));
    for (work_dir, folder) in [(&alias, &real), (&alias, &alias), (&real, &alias)] {
        let reply = project
            .plugin()
            .work_dir(work_dir)
            .call("read_file", json!({"path": folder.join("f")}));
        assert!(reply.text().starts_with("1\there\n"), "{}", reply.text());
    }
}

#[test]
fn a_decomposed_name_is_found_when_asked_for_composed() {
    let project = Project::new().with("cafe\u{301}.txt", "old");
    project.ok(
        "write_file",
        json!({"path": "caf\u{e9}.txt", "content": "new"}),
    );
    assert_eq!(project.text("cafe\u{301}.txt"), "new");
}

#[test]
fn a_fifo_is_refused_without_waiting() {
    let project = Project::new();
    assert!(
        Command::new("mkfifo")
            .arg(project.path("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let reads = [
        ("read_file", json!({"path": "pipe"})),
        ("grep_search", json!({"path": "pipe", "query": "x"})),
    ];
    for (tool, arguments) in reads.into_iter().chain(writes("pipe").into_iter().take(2)) {
        project.refuses(tool, arguments, "not a regular file");
    }
    assert_eq!(
        project.ok("grep_search", json!({"query": "x"})),
        "No matches."
    );
}
