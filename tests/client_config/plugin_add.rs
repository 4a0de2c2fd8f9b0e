//! `plugin add`.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{SECRET, read_json, run};
use crate::support::http::{Server, closed_port};
use crate::support::plugins::BINARY;
use crate::support::{Finished, Sandbox, assert_contains, eventually};

/// A sandbox whose work dir holds `server.py`.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work/server.py", include_str!("server.py"));
    sandbox
}

/// Calls the fixture's tool from another folder. It gives its token backwards, so that it is not hidden.
pub fn call(sandbox: &Sandbox, tool: &str) -> Value {
    let home = sandbox.path("home");
    let mut client = sandbox.serve(&["--type", "test", "--work-dir", home.to_str().unwrap()]);
    eventually("the tool is listed", || {
        client.tool_names().iter().any(|it| it == tool)
    });
    serde_json::from_str(client.call(tool, json!({})).text()).unwrap()
}

/// A URL that refuses connections for as long as the socket is kept.
pub fn dead_url() -> (TcpSocket, String) {
    let socket = closed_port(Ipv4Addr::LOCALHOST, 0);
    let url = format!("http://{}/mcp", socket.local_addr().unwrap());
    (socket, url)
}

fn add(sandbox: &Sandbox, args: &str) -> Finished {
    run(
        sandbox,
        &Vec::from_iter(["plugin", "add"].into_iter().chain(args.split(' '))),
    )
}

#[test]
fn a_command_is_tried_and_then_served_in_any_folder() {
    let sandbox = sandbox();
    let args = "notes --prefix n_ -e API_TOKEN=a=b -- python3 server.py seen . $HOME;x --force";
    assert_contains(&add(&sandbox, args).success(), "1 tool: n_seen");
    assert_eq!(
        call(&sandbox, "n_seen"),
        json!({"args": [".", "$HOME;x", "--force"], "token": "b=a"})
    );
    assert_contains(&add(&sandbox, args).success(), "already");

    assert_contains(
        &add(&sandbox, "notes -- python3 server.py other").failure(),
        "--force",
    );
    assert_contains(
        &add(&sandbox, "notes --force -- python3 gone.py").failure(),
        "gone.py",
    );
    assert_eq!(
        read_json(&sandbox, "plugins/notes.mcp.json")["prefix"],
        "n_"
    );
    assert_contains(
        &add(&sandbox, "notes --force -- python3 server.py other").success(),
        "1 tool: other",
    );
}

#[test]
fn a_url_is_tried_with_its_headers() {
    let (remote, sandbox) = (Sandbox::new(), Sandbox::new());
    let key = remote.add_key(&["ann"]);
    let mut command = remote.command(["start", "--type", "todo", "--port", "0"]);
    let server = Server::start(command.env("MCP_REQUIRE_AUTH", "1"));
    let args = format!("far --type mine --url http://{}/mcp", server.address);
    add(&sandbox, &args).failure();
    let header = format!("Authorization: Bearer {key}");
    let words = ["plugin", "add", "-H", &header]
        .into_iter()
        .chain(args.split(' '));
    let added = run(&sandbox, &Vec::from_iter(words));
    assert_contains(&added.stderr, "secret in plain text");
    assert_contains(&added.success(), "list_todos");
    assert!(sandbox.path("plugins/mine/far.mcp.json").exists());
}

#[test]
fn nothing_is_written_for_a_server_that_cannot_work() {
    let sandbox = sandbox();
    sandbox.write("plugins/test/taken.py", "");
    let (_port, url) = dead_url();
    for (args, cause) in [
        (
            "a -- no-such-program".to_owned(),
            "was not added: its server",
        ),
        (format!("a --url {url}"), "was not added"),
        (
            format!("a -e {SECRET} -- python3 server.py t"),
            "NAME=VALUE",
        ),
        ("../a -- python3 server.py t".to_owned(), "name"),
        ("git -- python3 server.py t".to_owned(), "bundled"),
        ("taken -- python3 server.py t".to_owned(), "taken.py"),
        (format!("a --no-probe -- {BINARY} start --stdio"), "itself"),
    ] {
        assert_contains(&add(&sandbox, &args).failure(), cause);
    }
    assert_eq!(
        std::fs::read_dir(sandbox.path("plugins")).unwrap().count(),
        1
    );
    add(&sandbox, "a --no-probe -- no-such-program").success();
    assert_eq!(
        read_json(&sandbox, "plugins/a.mcp.json"),
        json!({"command": "no-such-program"})
    );
}

#[test]
fn a_tool_is_printed_under_the_name_that_it_is_served_by() {
    let sandbox = sandbox();
    let added = add(&sandbox, "fs -- python3 server.py read_file").success();
    assert_contains(&added, "1 tool: fs_read_file\n");
    run(&sandbox, &["call", "fs_read_file"]).success();
}

#[test]
fn a_folder_keeps_its_tilde_and_its_placeholders() {
    let sandbox = sandbox();
    sandbox.write("home/x/mine.py", include_str!("server.py"));
    add(&sandbox, "a --cwd ~/x -- python3 mine.py t").success();
    let work = sandbox.path("work").canonicalize().unwrap();
    for (typed, written) in [
        ("~/x", "~/x".into()),
        ("/srv/${USER}", "/srv/${USER}".into()),
        ("a/${USER}", work.join("a/${USER}")),
        ("./~", work.join("~")),
    ] {
        add(
            &sandbox,
            &format!("a --force --no-probe --cwd {typed} -- x"),
        )
        .success();
        assert_eq!(
            read_json(&sandbox, "plugins/a.mcp.json")["cwd"],
            json!(written)
        );
    }
}
