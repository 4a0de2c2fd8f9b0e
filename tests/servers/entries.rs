//! The forms of the file, its keys and its placeholders.

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::http::Server;

#[test]
fn every_form_that_a_readme_gives_is_served() {
    let sandbox = sandbox();
    let with = |tool: &str| entry(&sandbox, json!({"env": {"TOOLS": tool}}));
    write(&sandbox, "a", &with("a"));
    write(
        &sandbox,
        "many",
        &json!({"mcpServers": {"b": with("b"), "服务 c": with("c")}}),
    );
    write(
        &sandbox,
        "code",
        &json!({"servers": {"d": with("d")}, "inputs": []}),
    );
    write(
        &sandbox,
        "nested",
        &json!({"mcp": {"servers": {"e": with("e")}}}),
    );
    write(&sandbox, "bare", &json!({"f": with("f")}));
    let commented = format!(
        "\u{feff}{{ // 注释\r\n\"MCPServers\": {{\"g\": {},}}, /* end */\r\n}}",
        with("g")
    );
    sandbox.write("plugins/test/Odd.MCP.JSON", commented);
    sandbox.write("plugins/test/package.json", "{}");
    serve(&sandbox, &["a", "b", "c", "d", "e", "f", "g"]);
    let list = plugin_list(&sandbox);
    assert_contains(&list, "服务 c v1 (set test): ");
    assert_contains(&list, "many.mcp.json#b\n  tools: b\n");
    assert!(!list.contains("not served"));
}

#[test]
fn placeholders_are_filled_in_and_values_stay_text() {
    let sandbox = sandbox();
    sandbox.write("work/sub/.keep", "");
    sandbox.write(
        "work/.env",
        "# note\r\nexport FROM_FILE=\"a b\"\r\nPORT=1\r\n",
    );
    let args = json!([
        sandbox.path(SCRIPT),
        "${workspaceFolder}/x",
        "${userHome}",
        "~/x",
        "${COLOUR}",
        "${env:COLOUR}",
        "${UNSET:-plain}",
        "$${COLOUR}",
        "${1}",
        "a b; $(echo 'c') 中文",
    ]);
    let more = json!({"args": args, "cwd": "sub", "envFile": ".env", "env": {"PORT": 8080, "C": "<${COLOUR}>"}});
    mount(&sandbox, "a", more);
    let mut client = Client::connect(
        sandbox
            .stdio_command(&["--type", "test"])
            .env("COLOUR", "red"),
    );
    wait_for_tools(&mut client, &["run"]);
    let facts = facts(&mut client, "run");
    let expected = json!([
        sandbox.path("work/x"),
        sandbox.path("home"),
        sandbox.path("home/x"),
        "red",
        "red",
        "plain",
        "${COLOUR}",
        "${1}",
        "a b; $(echo 'c') 中文",
    ]);
    assert_eq!(facts["args"], expected);
    assert_eq!(facts["cwd"], json!(sandbox.path("work/sub")));
    for (name, value) in [("PORT", "8080"), ("C", "<red>"), ("FROM_FILE", "a b")] {
        assert_eq!(facts["env"][name], value);
    }
}

#[test]
fn a_script_beside_the_entry_is_found_and_runs_in_the_work_dir() {
    let sandbox = sandbox();
    sandbox.write("plugins/test/server.py", MOCK);
    sandbox.write(
        "work/server.py",
        "raise SystemExit('this is the project, not the server')",
    );
    mount(&sandbox, "a", json!({"args": ["server.py"]}));
    let mut client = serve(&sandbox, &["run"]);
    assert_eq!(
        facts(&mut client, "run")["cwd"],
        json!(sandbox.path("work"))
    );
}

#[test]
fn globs_choose_the_tools_and_the_prefix_renames_them() {
    let sandbox = sandbox();
    let more = json!({
        "env": {"TOOLS": "read_a read_b read_c write_a list"},
        "prefix": "fs_", "tools": ["read_*", "fs_list"], "disabledTools": ["*_b"],
    });
    mount(&sandbox, "a", more);
    let mut client = serve(&sandbox, &["fs_list", "fs_read_a", "fs_read_c"]);
    assert_eq!(facts(&mut client, "fs_read_a")["tool"], "read_a");
    for hidden in ["write_a", "fs_write_a", "fs_read_b"] {
        let reply = client.request("tools/call", json!({"name": hidden}));
        assert_contains(reply["error"]["message"].as_str().unwrap(), "Unknown tool");
    }
    let prompt = client.request("prompts/get", json!({"name": "fs_greet"}));
    assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "greet");
}

#[test]
fn a_name_that_is_taken_is_served_after_the_name_of_the_server() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({"env": {"WHO": "a"}}));
    mount(&sandbox, "b", json!({"env": {"WHO": "b"}}));
    assert_contains(&plugin_list(&sandbox), "so it is served as `b_run`");
    let mut client = serve(&sandbox, &["b_run", "run"]);
    assert_eq!(facts(&mut client, "run")["env"]["WHO"], "a");
    let renamed = facts(&mut client, "b_run");
    assert_eq!(
        (&renamed["env"]["WHO"], &renamed["tool"]),
        (&json!("b"), &json!("run"))
    );
}

#[test]
fn types_and_filters_apply_as_for_a_library() {
    let sandbox = sandbox();
    mount(
        &sandbox,
        "a",
        json!({"env": {"TOOLS": "read_a read_b write_a"}}),
    );
    let other = entry(
        &sandbox,
        json!({"env": {"TOOLS": "elsewhere", "FAIL": "must not start"}}),
    );
    sandbox.write(
        "plugins/other/many.mcp.json",
        json!({"mcpServers": {"b": other}}).to_string(),
    );
    assert_contains(
        &plugin_list(&sandbox),
        "many.mcp.json#b\n  not served: its set is not in",
    );
    assert_eq!(line_count(&sandbox, "starts"), 1);
    let mut client = sandbox.serve(&["--type", "test", "--disable", "read_b"]);
    wait_for_tools(&mut client, &["read_a", "write_a"]);

    // Under --read-only the server may write nothing, its record of starts included.
    let mut silent = entry(&sandbox, json!({"env": {"TOOLS": "read_a write_a"}}));
    silent["env"].as_object_mut().unwrap().remove("STARTS");
    write(&sandbox, "a", &silent);
    let mut client = sandbox.serve(&["--type", "test", "--read-only"]);
    wait_for_tools(&mut client, &["read_a"]);
    if !crate::confinement::has_landlock() {
        return;
    }
    let result = client.call("read_a", json!({"mark": "written"}));
    assert_contains(result.error(), "Permission denied");
}

#[test]
fn keys_and_metrics_apply_as_for_a_library() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({}));
    plugin_list(&sandbox);
    let [allowed, other] = ["test", "git"].map(|set| sandbox.add_key(&[set, "--type", set]));
    let server = Server::start(sandbox.http_command().env("MCP_REQUIRE_AUTH", "2"));
    let as_key = |key: &str| server.post().forwarded().bearer(key);
    assert!(as_key(&other).tool_names().is_empty());
    assert_eq!(as_key(&allowed).tool_names(), ["run"]);
    assert!(
        as_key(&allowed)
            .call("run", json!({"crash": ""}))
            .send()
            .result()
            .is_error()
    );
    let page = server.get("/metrics").bearer(&allowed).send().text();
    assert_contains(&page, "bx_mcp_tool_errors_total{tool=\"run\"} 1\n");
    assert_contains(&page, "bx_mcp_plugin_crashes_total{plugin=\"a\"} 1\n");
}

#[test]
fn plugin_check_reports_each_server_of_a_file() {
    let sandbox = sandbox();
    let mut servers =
        json!({"good": entry(&sandbox, json!({"autoApprove": []})), "off": {"disabled": true}});
    let path = sandbox.path("plugins/test/many.mcp.json");
    let check = |servers: &Value| {
        write(&sandbox, "many", &json!({"mcpServers": servers}));
        sandbox.run(&["plugin", "check", path.to_str().unwrap()])
    };
    let report = check(&servers).success();
    assert_contains(&report, "  tool run\n");
    assert_contains(&report, "the key `autoApprove` is unknown");
    servers["bad"] = json!({"args": []});
    let report = check(&servers);
    assert_eq!(report.code, Some(1));
    assert_contains(&report.stdout, "#bad would not be served: line ");
}
