//! What `/status`, `status` and `plugin list` say is running.

use std::fs::{self, File};

use serde_json::json;

use crate::support::plugins::{BINARY, compile_c};
use crate::support::{Sandbox, assert_contains, eventually};

const GREETER: &str = "plugins/test/libgreeter.so";

fn with_greeter() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(GREETER, compile_c("abi_v1/greeter.c", &[]));
    sandbox
}

fn list(sandbox: &Sandbox) -> String {
    sandbox.run(&["plugin", "list", "--type", "test"]).success()
}

fn breaks_and_is_still_served_by(sandbox: &Sandbox, process: u32) {
    sandbox.write(GREETER, "not a library");
    let line = format!("(process {process}) still serves the last good version, greeter 1.2.3");
    eventually("the list names the server", || {
        list(sandbox).contains(&line)
    });
    assert_contains(&list(sandbox), "libgreeter.so\n  does not load: ");
    assert!(!list(sandbox).contains("not served"));
}

#[test]
fn an_http_server_tells_versions_and_its_last_good_one_until_it_is_killed() {
    let sandbox = with_greeter();
    let server = sandbox.serve_http();
    breaks_and_is_still_served_by(&sandbox, server.pid());
    let status = server.get("/status").send().json();
    assert_eq!(status["versions"], json!({"greeter": "1.2.3"}));
    assert_eq!(status["states"], json!({"greeter": "running"}));
    assert_eq!(status["outdated"], json!(["greeter"]));
    let status = sandbox.run(&["status", "--port", &server.address.port().to_string()]);
    assert_contains(
        &status.success(),
        "greeter 1.2.3; greeter is served in its last good",
    );

    drop(server);
    eventually("the list knows of no server", || {
        list(&sandbox).contains("libgreeter.so\n  not served: ")
    });
}

#[test]
fn a_stdio_server_tells_its_last_good_version_until_the_file_is_mended() {
    let sandbox = with_greeter();
    let good = fs::read(sandbox.path(GREETER)).unwrap();
    let client = sandbox.serve(&["--type", "test"]);
    breaks_and_is_still_served_by(&sandbox, client.pid());
    sandbox.write(GREETER, good);
    let markers = sandbox.path("home/.local/share/bx-mcp/last-good");
    eventually("the marker goes", || {
        markers.read_dir().unwrap().count() == 0
    });
}

#[test]
fn a_file_that_names_several_servers_and_breaks_is_listed_with_each() {
    let sandbox = Sandbox::new();
    let entry = |set| json!({"command": BINARY, "args": ["start", "--stdio", "--type", set]});
    let servers = json!({"mcpServers": {"one": entry("todo"), "two": entry("git")}});
    sandbox.write("plugins/test/both.mcp.json", servers.to_string());
    let server = sandbox.serve_http();
    eventually("both are served", || {
        server.get("/status").send().json()["plugins"] == json!(["one", "two"])
    });
    sandbox.write("plugins/test/both.mcp.json", "{");
    eventually("the list names both", || {
        let list = list(&sandbox);
        ["one", "two"]
            .iter()
            .all(|it| list.contains(&format!("last good version, {it}")))
    });
    assert!(!list(&sandbox).contains("not served"));
}

#[test]
fn a_marker_of_format_1_counts_while_it_is_locked() {
    let sandbox = Sandbox::new();
    let broken = sandbox.write("plugins/test/libscripted.so", "not a library");
    let broken = broken.canonicalize().unwrap();
    let said =
        include_str!("../fixtures/last_good_v1.json").replace("FILE", broken.to_str().unwrap());
    let path = sandbox.write("home/.local/share/bx-mcp/last-good/4321-0.json", said);
    let marker = File::open(&path).unwrap();
    marker.lock().unwrap();
    assert_contains(
        &list(&sandbox),
        "(process 4321) still serves the last good version, scripted 1.2.3",
    );
    marker.unlock().unwrap();
    assert_contains(&list(&sandbox), "not served");
    assert!(!path.exists());
}

#[test]
fn the_list_says_why_each_other_file_is_passed_over() {
    let sandbox = Sandbox::new();
    let files = [
        "notes.txt",
        "test/server.json",
        "test/.hidden.py",
        "test/libx.so.1",
    ];
    for file in files {
        sandbox.write(format!("plugins/{file}"), "");
    }
    sandbox.write("plugins/test/deep/tool.py", "");
    std::os::unix::fs::symlink("nowhere", sandbox.path("plugins/libgone.so")).unwrap();
    let list = list(&sandbox);
    for file in files.into_iter().chain(["test/deep", "libgone.so"]) {
        assert_contains(&list, &format!("plugins/{file}\n  passed over: it"));
    }
}
