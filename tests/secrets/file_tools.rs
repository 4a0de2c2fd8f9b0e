//! No file tool reads the secret store or the key file, even with the home folder as its work dir.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::{STORE, assert_lacks, set};
use crate::support::{Client, Finished, Sandbox, assert_contains};

const FOLDER: &str = ".local/share/bx-mcp";
const SECRETS: &str = ".local/share/bx-mcp/secrets.json";
const KEYS: &str = ".local/share/bx-mcp/keys.json";
/// The first is the stored secret, and the second is in every key file.
const PRIVATE_TEXTS: [&str; 2] = ["hunter22", "sha256"];

fn sandbox_with_private_files() -> Sandbox {
    let sandbox = Sandbox::new();
    set(&sandbox, "one", "hunter22");
    sandbox.run(&["key", "add", "alice"]).success();
    sandbox
}

fn serve_home(sandbox: &Sandbox, sets: &str) -> Client {
    let home = sandbox.path("home");
    sandbox.serve(&["--type", sets, "--work-dir", home.to_str().unwrap()])
}

/// The whole result, which must show nothing private.
#[track_caller]
fn call(client: &mut Client, tool: &str, arguments: Value) -> String {
    let result = client.call(tool, arguments).0.to_string();
    PRIVATE_TEXTS
        .iter()
        .for_each(|it| assert_lacks(&result, it));
    result
}

#[track_caller]
fn assert_refused(client: &mut Client, tool: &str, arguments: Value) {
    assert_contains(&call(client, tool, arguments), "is private");
}

#[test]
fn a_private_file_is_refused_under_every_name() {
    let sandbox = sandbox_with_private_files();
    let store = sandbox.path(STORE);
    symlink(&store, sandbox.path("home/link.json")).unwrap();
    symlink(FOLDER, sandbox.path("home/folder")).unwrap();
    fs::hard_link(&store, sandbox.path("home/hard.json")).unwrap();
    fs::copy(&store, sandbox.path(format!("{STORE}.new"))).unwrap();
    let mut client = serve_home(&sandbox, "codex,old");
    for path in [
        SECRETS,
        KEYS,
        store.to_str().unwrap(),
        ".local/share/../share/bx-mcp/./secrets.json",
        ".local/share/bx-mcp/secrets.json.new",
        "link.json",
        "folder/keys.json",
        "hard.json",
    ] {
        let dry_edit =
            json!({"path": path, "old_string": "version", "new_string": "v", "dry_run": true});
        for (tool, arguments) in [
            ("read_file", json!({"path": path})),
            ("read_file", json!({"path": path, "tail": 20})),
            ("read_multiple_files", json!({"paths": [path]})),
            ("grep_search", json!({"query": "e", "path": path})),
            ("lint_code", json!({"path": path})),
        ] {
            assert_refused(&mut client, tool, arguments);
        }
        assert_contains(
            &call(&mut client, "edit_file", dry_edit),
            r#""isError":true"#,
        );
    }
    for path in [SECRETS, KEYS, "hard.json"] {
        let pack = json!({"action": "create", "path": "a.tar", "files": [path]});
        assert_refused(&mut client, "archive", pack);
        let copy = json!({"source": path, "destination": "copy"});
        assert_refused(&mut client, "copy_file", copy);
    }
}

#[test]
fn work_on_a_whole_tree_leaves_the_private_files_out_and_keeps_their_namesakes() {
    let sandbox = sandbox_with_private_files();
    sandbox.write("home/.local/project/secrets.json", r#"{"version": "mine"}"#);
    fs::hard_link(sandbox.path(STORE), sandbox.path("home/.local/hard")).unwrap();
    let mut client = serve_home(&sandbox, "codex,old");
    let search = json!({"query": "version|value|sha", "path": ".local", "include_ignored": true});
    assert_contains(&call(&mut client, "grep_search", search), "mine");

    let pack = json!({"action": "create", "path": "all.tar", "files": [".local"]});
    assert_contains(&call(&mut client, "archive", pack), "keys.json (private)");
    let packed = fs::read(sandbox.path("home/all.tar")).unwrap();
    let packed = String::from_utf8_lossy(&packed);
    assert_contains(&packed, "mine");
    PRIVATE_TEXTS
        .iter()
        .for_each(|it| assert_lacks(&packed, it));

    let copy = json!({"source": ".local", "destination": "copy"});
    call(&mut client, "copy_file", copy);
    let is_copied = |path: &str| sandbox.path("home/copy").join(path).exists();
    assert!(is_copied("project/secrets.json"));
    assert!(!is_copied("share/bx-mcp/secrets.json") && !is_copied("hard"));

    let away = json!({"source": ".local/share", "destination": "moved"});
    assert_contains(&call(&mut client, "move_file", away), "is protected");

    client
        .call("checkpoint", json!({"action": "save", "name": "c"}))
        .text();
    fs::write(sandbox.path("home/.local/hard"), "hunter22, changed").unwrap();
    sandbox.write("home/.local/project/secrets.json", "changed too");
    let diff = json!({"action": "diff", "name": "c"});
    assert_contains(
        &call(&mut client, "checkpoint", diff),
        "project/secrets.json",
    );
}

#[test]
fn folders_that_are_opened_for_reading_do_not_open_the_store() {
    let sandbox = sandbox_with_private_files();
    sandbox.configure("[plugins.codex]\nread_only_dirs = ['~/.local']");
    let skill = "---\nname: notes\ndescription: Notes.\n---\nText.";
    sandbox.write("work/.claude/skills/notes/SKILL.md", skill);
    let linked = sandbox.path("work/.claude/skills/notes/more.md");
    fs::hard_link(sandbox.path(STORE), linked).unwrap();
    let mut client = sandbox.serve(&["--type", "codex,old"]);
    let path = sandbox.path(STORE);
    assert_refused(&mut client, "read_file", json!({"path": path}));
    let file = json!({"name": "notes", "file": "more.md"});
    assert_refused(&mut client, "read_skill", file);
}

#[test]
fn the_file_that_a_linked_store_leads_to_is_private_and_stays_in_place() {
    let sandbox = sandbox_with_private_files();
    sandbox.write("home/vault/bxnotes", "notes");
    fs::rename(sandbox.path(STORE), sandbox.path("home/vault/bx")).unwrap();
    symlink(sandbox.path("home/vault/bx"), sandbox.path(STORE)).unwrap();
    let mut client = serve_home(&sandbox, "codex");
    assert_refused(&mut client, "read_file", json!({"path": "vault/bx"}));
    let notes = client.call("read_file", json!({"path": "vault/bxnotes"}));
    assert_contains(notes.text(), "notes");
    let away = json!({"source": "vault", "destination": "moved"});
    assert_contains(&call(&mut client, "move_file", away), "is protected");
}

#[test]
fn the_variables_of_a_process_are_private() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.serve(&["--work-dir", "/proc"]);
    let path = format!("{}/environ", client.pid());
    assert_refused(&mut client, "read_file", json!({"path": path}));
}

#[test]
fn git_neither_shows_nor_stages_them_in_a_repository_of_the_home_folder() {
    let sandbox = sandbox_with_private_files();
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("HOME", sandbox.path("home"));
        git.env("PATH", std::env::var_os("PATH").unwrap());
        Finished::of(git.current_dir(sandbox.path("home")).args(arguments)).success()
    };
    sandbox.write("home/.gitconfig", "[user]\nname = A\nemail = a@example.com");
    sandbox.write("home/notes.txt", "first note\n");
    git(&["init"]);
    let mut client = serve_home(&sandbox, "git");
    assert_refused(&mut client, "git_add", json!({"files": ["."]}));
    assert_eq!(git(&["ls-files"]), "");

    // The user's own git is not bound.
    git(&["add", FOLDER, "notes.txt"]);
    git(&["commit", "-m", "Keep all"]);
    set(&sandbox, "two", "hunter22-too");
    sandbox.write("home/notes.txt", "second note\n");
    assert_contains(&call(&mut client, "git_show", json!({})), "first note");
    assert_contains(&call(&mut client, "git_diff", json!({})), "second note");
    let mut search = |text| call(&mut client, "git_log", json!({"search": text}));
    assert_contains(&search("first note"), "Keep all");
    assert_contains(&search("hunter"), "No commits match");
    for (tool, arguments) in [
        ("git_show", json!({"path": KEYS})),
        ("git_show", json!({"path": SECRETS, "blame": true})),
        ("git_show", json!({"revision": format!("HEAD:{SECRETS}")})),
        ("git_show", json!({"revision": format!(":0:{SECRETS}")})),
        ("git_diff", json!({"files": [SECRETS]})),
        ("git_commit", json!({"message": "All", "all": true})),
    ] {
        assert_refused(&mut client, tool, arguments);
    }
    let notes = json!({"message": "Notes", "files": ["notes.txt"]});
    assert_contains(client.call("git_commit", notes).text(), "notes.txt");
}
