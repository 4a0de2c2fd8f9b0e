//! Which files are served, and what is said of those that are not.

use std::fs;

use serde_json::json;

use crate::support::plugins::{answering, built, c_string, compile_c, scripted};
use crate::support::{Sandbox, assert_contains};

#[test]
fn a_plugin_written_for_abi_version_1_still_loads() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plugins/test/libgreeter.so",
        compile_c("abi_v1/greeter.c", &[]),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    client.meta = json!({"progressToken": "p"});
    assert_eq!(client.call("greet", json!({})).text(), "Hello from C");
    assert_eq!(
        client.message("notifications/progress")["params"]["message"],
        "halfway"
    );
    assert_eq!(
        client.message("notifications/message")["params"]["data"],
        "greeting"
    );
    assert_contains(
        &sandbox.run(&["plugin", "list"]).success(),
        "greeter 1.2.3 (set test)",
    );
}

#[test]
fn a_rust_plugin_keeps_its_memory_from_call_to_call() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let calls =
        [(); 3].map(|()| client.call("whereabouts", json!({})).structured()["calls"].clone());
    assert_eq!(calls, [1, 2, 3]);
}

#[test]
fn folders_decide_which_type_serves_a_plugin() {
    let sandbox = Sandbox::new();
    for (path, tool) in [
        ("libeverywhere.so", "everywhere"),
        ("test/liba.so", "in_test"),
        ("中文/b.so", "in_chinese"),
        ("test/deeper/libc.so", "too_deep"),
        ("test/libd.so.bak", "other_kind"),
        ("test/.libe.so", "hidden"),
    ] {
        sandbox.write(format!("plugins/{path}"), answering(tool, ""));
    }
    sandbox.write("work/plugins/libstranger.so", answering("stranger", ""));
    sandbox.write("work/bx-mcp.toml", "not even TOML");
    assert_eq!(
        sandbox.serve(&["--type", "test"]).tool_names(),
        ["everywhere", "in_test"]
    );
    assert_eq!(
        sandbox.serve(&["--type", "中文, TODO"]).tool_names(),
        ["everywhere", "in_chinese", "list_todos", "todo_stats"]
    );
}

#[test]
fn each_bad_file_gets_one_clear_message_and_all_else_serves() {
    let good = scripted(&[]);
    let with_tool = |tool| scripted(&[&c_string("MANIFEST", json!({"tools": [tool]}))]);
    let cases = [
        (
            "truncated",
            good[..good.len() / 2].to_vec(),
            "the file is truncated",
        ),
        ("empty", Vec::new(), "the file is empty"),
        ("text", b"INPUT(libc.so.6)".to_vec(), "not a shared library"),
        (
            "foreign",
            scripted(&["TOOL_DEFINITION=OTHER"]),
            "does not export the symbol `TOOL_DEFINITION`",
        ),
        (
            "handless",
            scripted(&["handle=other"]),
            "does not export the symbol `handle`",
        ),
        (
            "unlinked",
            scripted(&["ON_CALL=void absent(void); absent()"]),
            "undefined symbol: absent",
        ),
        ("magic", scripted(&["MAGIC=\"NOTMAGIC\""]), "magic"),
        ("version", scripted(&["MAJOR=2"]), "built for ABI version 2"),
        (
            "layout",
            fs::read(built("wrong_layout")).unwrap(),
            "type layout",
        ),
        (
            "schema",
            with_tool(json!({"name": "a", "inputSchema": {"type": "object", "required": "a"}})),
            "inputSchema is not a valid schema",
        ),
        (
            "rootless",
            with_tool(json!({"name": "a", "inputSchema": {"type": "array"}})),
            "\"type\": \"object\" at the root",
        ),
        (
            "misnamed",
            with_tool(json!({"name": "a b", "inputSchema": {"type": "object"}})),
            "tool `a b` is invalid",
        ),
        (
            "longnamed",
            with_tool(json!({"name": "a".repeat(129), "inputSchema": {"type": "object"}})),
            "at most 128",
        ),
        (
            "described",
            with_tool(json!({"name": "a", "description": 1, "inputSchema": {"type": "object"}})),
            "description",
        ),
        (
            "garbage",
            scripted(&[&c_string("MANIFEST", "{")]),
            "manifest is not JSON",
        ),
        (
            "crashing",
            scripted(&["ON_LOAD=*(volatile int *)8 = 0"]),
            "SIGSEGV",
        ),
        (
            "second",
            answering("scripted", "second"),
            "name clash: its tool `scripted` is already served by",
        ),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/libgood.so", &good);
    for (name, library, _) in &cases {
        sandbox.write(format!("plugins/test/lib{name}.so"), library);
    }

    let mut client = sandbox.serve(&["--type", "test"]);
    let listing = sandbox.run(&["plugin", "list", "--type", "test"]).success();
    for (name, _, message) in &cases {
        let file = format!("/lib{name}.so");
        client.log.wait_for(&file);
        let lines = client.log.lines_with(&file);
        assert_eq!(lines.len(), 1, "{name}: {lines:?}");
        assert_contains(&lines[0], message);
        assert_contains(
            listing
                .split(&format!("/lib{name}.so\n"))
                .nth(1)
                .unwrap()
                .lines()
                .next()
                .unwrap(),
            message,
        );
    }
    assert_eq!(client.tool_names(), ["scripted"]);
    assert_eq!(client.call("scripted", json!({})).text(), "EDITION-0000");
}

/// Apart from the other bad files, which so short a time could fail too.
#[test]
fn a_plugin_that_hangs_while_loading_is_given_up() {
    let sandbox = Sandbox::new();
    sandbox.configure("load_timeout = 0.5");
    let hanging = scripted(&["ON_LOAD=for (;;) pause()"]);
    sandbox.write("plugins/test/libhanging.so", hanging);
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_contains(&client.log.wait_for("libhanging.so"), "hung while loading");
    assert_eq!(client.tool_names(), [""; 0]);
}

#[test]
fn a_file_over_the_limit_is_not_served() {
    let sandbox = Sandbox::new();
    for (name, size) in [("libbig.so", 1 << 30), ("big.py", 16 << 20)] {
        let file = fs::File::create(sandbox.path("plugins/test").join(name)).unwrap();
        file.set_len(size + 1).unwrap();
    }
    let listing = sandbox.run(&["plugin", "list", "--type", "test"]).success();
    assert_contains(&listing, "it is over the limit of 1 GiB");
    assert_contains(&listing, "big.py is over the limit of 16 MiB");
}

#[test]
fn the_plugin_that_serves_a_name_keeps_it_until_it_goes() {
    let sandbox = Sandbox::new();
    let holder = sandbox.write("plugins/test/libz.so", answering("shared", "z"));
    let mut client = sandbox.serve(&["--type", "test"]);
    sandbox.write("plugins/test/liba.so", answering("shared", "a"));
    client.log.wait_for("name clash");
    assert_eq!(client.call("shared", json!({})).text(), "z");

    sandbox.write("plugins/test/libz.so", answering("shared", "z again"));
    client.await_tools(&["shared"]);
    assert_eq!(client.call("shared", json!({})).text(), "z again");

    fs::remove_file(holder).unwrap();
    client.await_tools(&["shared"]);
    assert_eq!(client.call("shared", json!({})).text(), "a");
}

#[test]
fn a_file_replaces_the_bundled_copy_for_as_long_as_it_is_there() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("plugins/todo/libtodo.so", "bad from the start");
    sandbox.write(
        "plugins/todo/liba.so",
        answering("todo_stats", "not the bundled one"),
    );
    let mut client = sandbox.serve(&["--type", "todo"]);
    assert_eq!(
        client.call("todo_stats", json!({})).structured(),
        &json!({})
    );

    fs::write(&file, answering("mine", "")).unwrap();
    client.await_tools(&["mine", "todo_stats"]);
    fs::remove_file(&file).unwrap();
    client.await_tools(&["list_todos", "todo_stats"]);
}
