//! `config add` and `config remove`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::print::CLIENTS;
use super::{read, read_json, run};
use crate::support::{Sandbox, assert_contains};

const CURSOR: &str = "work/.cursor/mcp.json";

fn mode(sandbox: &Sandbox, file: &str) -> u32 {
    sandbox.path(file).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn each_editors_file_is_made_updated_and_emptied() {
    for (client, _) in CLIENTS {
        let sandbox = Sandbox::new();
        let config = |args: &[&str]| run(&sandbox, &[&["config"], args].concat());
        assert_contains(&config(&["add", client]).success(), "Added `bx-mcp`");
        assert_contains(&config(&["add", client]).success(), "already has");
        assert_contains(
            &config(&["add", client, "--name", "two"]).success(),
            "Added `two`",
        );
        assert_contains(
            &config(&["add", client, "--type", "todo"]).success(),
            "Updated",
        );
        let checked = config(&["check", "--client", client]).success();
        assert_contains(&checked, "--type todo");
        assert_contains(&checked, "2 servers, 0 errors, 0 warnings");
        assert_contains(&config(&["remove", client]).success(), "Removed");
        assert_contains(&config(&["remove", client]).success(), "no entry");
        assert_contains(&config(&["check"]).success(), "\n  two: ");
    }
}

#[test]
fn the_file_keeps_its_bytes_its_mode_and_its_link_and_gets_a_backup() {
    let sandbox = Sandbox::new();
    let original = "\u{feff}// 我的\r\n{\r\n\t\"servers\": {\r\n\t\t\"a\": {\"command\": \"sh\"}, // keep\r\n\t},\r\n}";
    let real = sandbox.write("home/dotfiles/mcp.json", original);
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(sandbox.path("work/.vscode")).unwrap();
    symlink(&real, sandbox.path("work/.vscode/mcp.json")).unwrap();

    run(&sandbox, &["config", "add", "vscode"]).success();
    let with_entry = read(&sandbox, "home/dotfiles/mcp.json");
    assert_contains(
        &with_entry,
        "// keep\r\n\t\t\"bx-mcp\": {\r\n\t\t\t\"type\"",
    );
    assert!(sandbox.path("work/.vscode/mcp.json").is_symlink());
    assert_eq!(mode(&sandbox, "home/dotfiles/mcp.json"), 0o640);

    run(&sandbox, &["config", "remove", "vscode"]).success();
    assert_eq!(read(&sandbox, "home/dotfiles/mcp.json"), original);
    assert_eq!(read(&sandbox, "work/.vscode/mcp.json.bak"), original);
    assert_eq!(read(&sandbox, "work/.vscode/mcp.json.bak.2"), with_entry);
    assert_eq!(mode(&sandbox, "work/.vscode/mcp.json.bak"), 0o600);
    assert_eq!(
        fs::read_dir(sandbox.path("home/dotfiles")).unwrap().count(),
        1
    );
}

#[test]
fn a_file_that_cannot_be_edited_is_left_alone() {
    for (content, cause) in [
        (
            &b"{\"mcpServers\": {\n\"a\": "[..],
            "mcp.json:2: not valid JSON",
        ),
        (b"{\"mcpServers\": {},}", "trailing comma"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
        (b"[]", "no list of servers"),
        (b"{\"mcpServers\": []}", "`mcpServers` is a list"),
        (
            b"{\"mcpServers\": {\"mine\": {\"command\": \"sh\"}}}",
            "another server called `mine`",
        ),
    ] {
        let sandbox = Sandbox::new();
        let file = sandbox.write(CURSOR, content);
        assert_contains(
            &run(&sandbox, &["config", "add", "cursor", "--name", "mine"]).failure(),
            cause,
        );
        assert_eq!(fs::read(&file).unwrap(), content);
        assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
    }
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.write(CURSOR, "{}"), Permissions::from_mode(0o444)).unwrap();
    assert_contains(
        &run(&sandbox, &["config", "add", "cursor"]).failure(),
        "read-only",
    );
    sandbox.write("home/.config/goose/config.yaml", "a: 1\rb: 2\r");
    assert_contains(
        &run(&sandbox, &["config", "add", "goose"]).failure(),
        "CR alone",
    );
}

#[test]
fn an_update_keeps_what_the_user_added_to_the_entry() {
    let sandbox = Sandbox::new();
    let old = json!({"command": "/old/bx-mcp", "args": [], "env": {"A": "b"}, "disabled": true});
    sandbox.write(CURSOR, json!({"mcpServers": {"bx-mcp": old}}).to_string());
    run(&sandbox, &["config", "add", "cursor", "--shared"]).success();
    let entry = read_json(&sandbox, CURSOR)["mcpServers"]["bx-mcp"].take();
    assert_eq!(
        (&entry["env"], &entry["args"][2]),
        (&json!({"A": "b"}), &json!("--shared"))
    );
    assert!(entry.get("disabled").is_none());

    run(&sandbox, &["config", "add", "cursor", "--port", "8000"]).success();
    let entry = read_json(&sandbox, CURSOR)["mcpServers"]["bx-mcp"].take();
    assert_eq!(entry, json!({"url": "http://127.0.0.1:8000/mcp"}));
}

#[test]
fn the_work_dir_is_the_files_project_or_the_open_one() {
    let sandbox = Sandbox::new();
    sandbox.write("work/app/.keep", "");
    let real = |folder| json!(sandbox.path(folder).canonicalize().unwrap());
    for (client, file, flags, work_dir) in [
        (
            "claude-code",
            "work/app/.mcp.json",
            &[][..],
            real("work/app"),
        ),
        ("claude-code", "home/.claude.json", &[], json!(null)),
        (
            "claude-code",
            "home/.claude.json",
            &["--work-dir", "app"],
            real("work/app"),
        ),
        (
            "cursor",
            "home/.cursor/mcp.json",
            &[],
            json!("${workspaceFolder}"),
        ),
        (
            "claude-desktop",
            "home/.config/Claude/claude_desktop_config.json",
            &[],
            real("work"),
        ),
    ] {
        let path = sandbox.path(file);
        run(
            &sandbox,
            &[
                &["config", "add", client, "--file", path.to_str().unwrap()],
                flags,
            ]
            .concat(),
        )
        .success();
        let args = read_json(&sandbox, file)["mcpServers"]["bx-mcp"]["args"].take();
        let mut rest = args
            .as_array()
            .unwrap()
            .iter()
            .skip_while(|it| *it != "--work-dir");
        assert_eq!(json!(rest.nth(1)), work_dir);
    }
}

#[test]
fn comments_alone_and_unusual_strings_are_kept() {
    for (client, text) in [
        ("zed", "// only\r\n/* comments */\r\n"),
        ("vscode", "// no line end"),
        ("claude-code", r#"{"history": "cut \ud83d""#),
        (
            "goose",
            "extensions:\n  a:\n    enabled: true\n    type: builtin\n    description: |\n      text\n      # more\n",
        ),
    ] {
        let sandbox = Sandbox::new();
        let close = if text.starts_with('{') { "}" } else { "" };
        sandbox.write("work/file", format!("{text}{close}"));
        run(&sandbox, &["config", "add", client, "--file", "file"]).success();
        assert!(read(&sandbox, "work/file").starts_with(text), "{client}");
        let checked = run(&sandbox, &["config", "check", "file", "--client", client]);
        assert_contains(&checked.success(), "bx-mcp");
    }
}
