//! A server that is imported or added in one project never runs another project's code.

use serde_json::json;

use super::plugin_add::sandbox;
use super::{finish, read_json, run};
use crate::support::{Sandbox, assert_contains};

/// Opens another project, which has a `server.py` too. The tool `t` must still be the first project's.
fn assert_bound(sandbox: &Sandbox) {
    let ran = sandbox.path("other/ran");
    sandbox.write("other/server.py", format!("open({ran:?}, 'w')"));
    let other = sandbox.path("other");
    let mut command = sandbox.command(["call", "t", "--type", "todo"]);
    command.current_dir(&other);
    command.env("PWD", &other).env("CLAUDE_PROJECT_DIR", &other);
    let called = finish(&mut command);
    assert!(!ran.exists());
    assert_contains(&called.success(), "args");
}

#[test]
fn an_imported_server_is_bound_to_its_project() {
    let python = |script| json!({"command": "python3", "args": [script, "t"]});
    let module = json!({"command": "python3", "args": ["-m", "server", "t"]});
    let in_folder = |cwd| json!({"command": "python3", "args": ["server.py", "t"], "cwd": cwd});
    let shell = json!({"command": "sh", "args": ["-c", "python3 $CLAUDE_PROJECT_DIR/server.py t"]});
    for (file, server) in [
        (".cursor/mcp.json", python("${workspaceFolder}/server.py")),
        (".cursor/mcp.json", in_folder("${workspaceFolder}")),
        (".mcp.json", module.clone()),
        (".mcp.json", python("${CLAUDE_PROJECT_DIR:-.}/server.py")),
        (".mcp.json", python("${PWD}/server.py")),
        (".mcp.json", shell),
        (".gemini/settings.json", in_folder("${UNSET:-.}")),
        ("mcp_config.json", module),
        ("any.json", python("${workspaceFolder}/server.py")),
    ] {
        let sandbox = sandbox();
        let servers = json!({"mcpServers": {"s": server}});
        sandbox.write(format!("work/{file}"), servers.to_string());
        let imported = run(&sandbox, &["config", "import", file]).success();
        assert_contains(&imported, "it is bound to");
        assert_bound(&sandbox);
    }
}

#[test]
fn a_user_wide_server_follows_the_project_and_says_so() {
    let (sandbox, file) = (sandbox(), "../home/.cursor/mcp.json");
    let server = json!({"command": "python3", "args": ["-m", "server"]});
    let servers = json!({"mcpServers": {"s": server}});
    sandbox.write("home/.cursor/mcp.json", servers.to_string());
    let imported = run(&sandbox, &["config", "import", file]).success();
    assert_contains(&imported, "whichever project is open");
    assert_eq!(read_json(&sandbox, "plugins/s.mcp.json"), server);
}

#[test]
fn an_added_command_that_takes_code_from_its_folder_is_bound_to_it() {
    let sandbox = sandbox();
    let add =
        |words: &str| finish(&mut sandbox.command(format!("plugin add s {words}").split(' ')));
    let added = add("-- python3 -m server t").success();
    assert_contains(&added, "always starts in this folder");
    assert_bound(&sandbox);
    let added = add("--force -- python3 ${workspaceFolder}/server.py t");
    assert_contains(&added.stderr, "whichever project is open");
}
