//! Plugins that are listed from a cached manifest, and start at their first call.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::plugins::{answering, c_string, scripted};
use crate::support::processes::children;
use crate::support::{Client, Sandbox, eventually};

fn manifest(name: &str, tool: &str, more: Value) -> String {
    let mut manifest = more;
    manifest["tools"] = json!([{"name": tool, "inputSchema": {"type": "object"}}]);
    c_string(name, manifest)
}

/// Starts a server that lists `tools`, and returns how many workers it started for that.
fn serve(sandbox: &Sandbox, tools: &[&str]) -> (Client, usize) {
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("the tools are listed", || client.tool_names() == tools);
    let workers = children(client.pid()).len();
    (client, workers)
}

#[test]
fn only_a_lazy_plugin_with_a_fixed_manifest_waits_for_its_first_call() {
    for (config, keys, workers) in [
        ("", json!({}), 1),
        ("", json!({"lazy": true}), 0),
        ("lazy = true", json!({}), 0),
        ("lazy = true", json!({"refresh_seconds": 60}), 1),
    ] {
        let sandbox = Sandbox::new();
        sandbox.configure(config);
        let library = scripted(&[&manifest("MANIFEST", "a", keys)]);
        sandbox.write("plugins/test/liba.so", library);
        assert_eq!(serve(&sandbox, &["a"]).1, 1);
        let (mut client, started) = serve(&sandbox, &["a"]);
        assert_eq!(started, workers);
        assert_eq!(client.call("a", json!({})).text(), "EDITION-0000");
    }
}

#[test]
fn a_change_to_the_file_a_helper_or_the_limits_is_not_served_from_the_cache() {
    let sandbox = Sandbox::new();
    sandbox.configure("lazy = true");
    let tool = "from names import NAME
TOOL_DEFINITION = {'name': NAME, 'inputSchema': {'type': 'object'}}
def handle(req_id, arguments):
    return {'content': [{'type': 'text', 'text': NAME}]}";
    sandbox.write("plugins/test/names.py", "NAME = 'first'");
    for (path, content, name) in [
        ("plugins/test/a.py", tool, "first"),
        ("plugins/test/names.py", "NAME = 'second'", "second"),
        (
            "plugins/test/a.py",
            &tool.replace("import NAME", "import NAME\nNAME = 'third'"),
            "third",
        ),
        (
            "home/.config/bx-mcp/bx-mcp.toml",
            "lazy = true\nlimits.a.writes = []",
            "third",
        ),
    ] {
        sandbox.write(path, content);
        assert_eq!(serve(&sandbox, &[name]).1, 1);
        assert_eq!(
            serve(&sandbox, &[name]).0.call(name, json!({})).text(),
            name
        );
    }
}

#[test]
fn a_cached_manifest_that_proves_wrong_is_replaced_and_forgotten() {
    let sandbox = Sandbox::new();
    let library = scripted(&[
        &manifest("BEFORE", "old", json!({"lazy": true})),
        &manifest("AFTER", "new", json!({"lazy": true})),
        r#"MANIFEST=exists("changed") ? AFTER : BEFORE"#,
    ]);
    sandbox.write("plugins/test/liba.so", library);
    serve(&sandbox, &["old"]);
    sandbox.write("work/changed", "");
    let (mut client, _) = serve(&sandbox, &["old"]);
    client.call("old", json!({}));
    client.await_tools(&["new"]);
    assert_eq!(serve(&sandbox, &["new"]).1, 1);
}

#[test]
fn a_wrong_manifest_is_also_replaced_when_calls_run_in_the_clients_root() {
    let sandbox = Sandbox::new();
    sandbox.configure("work_dir_from_client = true");
    let library = scripted(&[
        &manifest("BEFORE", "old", json!({"lazy": true})),
        &manifest("AFTER", "new", json!({"lazy": true})),
        r#"MANIFEST=exists("changed") ? AFTER : BEFORE"#,
    ]);
    sandbox.write("plugins/test/liba.so", library);
    serve(&sandbox, &["old"]);
    sandbox.write("work/changed", "");
    sandbox.write("root/changed", "");

    let mut command = sandbox.stdio_command(&["--type", "test"]);
    let mut client = Client::connect_as(&mut command, "2025-11-25", json!({"roots": {}}));
    assert_eq!(client.tool_names(), ["old"]);
    let call = client.start_call("old", json!({}));
    let root = url::Url::from_file_path(sandbox.path("root")).unwrap();
    let id = client.message("roots/list")["id"].take();
    let roots = json!({"roots": [{"uri": root.as_str()}]});
    client.send_line(json!({"jsonrpc": "2.0", "id": id, "result": roots}).to_string());
    client.finish_call(call);
    client.await_tools(&["new"]);
}

#[test]
fn the_setting_does_not_list_in_one_work_dir_what_a_plugin_offered_in_another() {
    let sandbox = Sandbox::new();
    sandbox.configure("lazy = true");
    let library = scripted(&[
        &manifest("BEFORE", "old", json!({})),
        &manifest("AFTER", "new", json!({})),
        r#"MANIFEST=exists("changed") ? AFTER : BEFORE"#,
    ]);
    sandbox.write("plugins/test/liba.so", library);
    serve(&sandbox, &["old"]);
    sandbox.write("work/other/changed", "");
    let mut client = sandbox.serve(&["--type", "test", "--work-dir", "other"]);
    eventually("its own tools are listed", || {
        client.tool_names() == ["new"]
    });
    assert_eq!(serve(&sandbox, &["old"]).1, 0);
}

#[test]
fn a_link_or_a_fifo_in_the_cache_is_passed_over() {
    let sandbox = Sandbox::new();
    sandbox.configure("lazy = true");
    sandbox.write("plugins/test/liba.so", answering("a", "good"));
    serve(&sandbox, &["a"]);
    let folder = fs::read_dir(sandbox.path("home/.cache/bx-mcp/v1/a")).unwrap();
    let mut files = folder.map(|entry| entry.unwrap().path());
    let entry = files.find(|it| it.extension().unwrap() == "json").unwrap();

    fs::rename(&entry, sandbox.path("moved")).unwrap();
    symlink(sandbox.path("moved"), &entry).unwrap();
    assert_eq!(serve(&sandbox, &["a"]).1, 1);

    fs::remove_file(&entry).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &entry, 0o600.into()).unwrap();
    assert_eq!(serve(&sandbox, &["a"]).1, 1);
    assert_eq!(serve(&sandbox, &["a"]).1, 0);
}

#[test]
fn the_last_good_version_of_a_plugin_that_has_not_started_stays() {
    let sandbox = Sandbox::new();
    sandbox.configure("lazy = true");
    let file = sandbox.write("plugins/test/liba.so", answering("a", "good"));
    serve(&sandbox, &["a"]);
    let (mut client, workers) = serve(&sandbox, &["a"]);
    assert_eq!(workers, 0);
    fs::remove_dir_all(sandbox.path("home/.cache")).unwrap();
    fs::write(file, "no library").unwrap();
    client.log.wait_for("the last good version stays");
    assert_eq!(client.call("a", json!({})).text(), "good");
}

#[test]
fn a_damaged_cache_is_rebuilt_and_old_versions_do_not_pile_up() {
    let sandbox = Sandbox::new();
    sandbox.configure("lazy = true");
    let library = answering("a", "good");
    let files = || {
        let folder = fs::read_dir(sandbox.path("home/.cache/bx-mcp/v1/a")).unwrap();
        Vec::from_iter(folder.map(|entry| entry.unwrap().path()))
    };
    for _ in 0..5 {
        sandbox.write("plugins/test/liba.so", &library);
        serve(&sandbox, &["a"]);
    }
    assert_eq!(files().len(), 6);
    for damaged in ["json", "code"] {
        for file in files()
            .iter()
            .filter(|it| it.extension().unwrap() == damaged)
        {
            sandbox.write(file, "");
        }
        assert_eq!(serve(&sandbox, &["a"]).1, 1);
        let (mut client, workers) = serve(&sandbox, &["a"]);
        assert_eq!(workers, 0);
        assert_eq!(client.call("a", json!({})).text(), "good");
    }
}
