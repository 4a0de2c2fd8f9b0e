//! Which server a name leads to, and calls that come before their server has listed anything.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::plugins::BINARY;

/// Two servers that offer `query`. `dev` comes first, and starts only while the file `gate` exists.
fn dev_and_prod() -> Sandbox {
    let sandbox = sandbox();
    let gated = json!({"TOOLS": "query", "WHO": "dev", "GATE": sandbox.path("gate")});
    mount(&sandbox, "dev", json!({"env": gated}));
    mount(
        &sandbox,
        "prod",
        json!({"env": {"TOOLS": "query", "WHO": "prod"}}),
    );
    sandbox
}

fn refusal(client: &mut Client, tool: &str) -> String {
    client.request("tools/call", json!({"name": tool}))["error"]["message"].to_string()
}

#[test]
fn a_slow_server_keeps_its_name_without_a_cache_and_a_call_waits_for_it() {
    let sandbox = dev_and_prod();
    let gate = sandbox.write("gate", "");
    plugin_list(&sandbox);
    fs::remove_file(gate).unwrap();
    fs::remove_dir_all(sandbox.path("home/.cache")).unwrap();
    let mut client = serve(&sandbox, &["prod_query"]);
    let call = client.start_call("query", json!({}));
    assert_eq!(facts(&mut client, "prod_query")["env"]["WHO"], "prod");
    sandbox.write("gate", "");
    assert_eq!(client.finish_call(call).structured()["env"]["WHO"], "dev");
}

#[test]
fn a_record_of_version_1_keeps_a_name_for_its_server() {
    let sandbox = dev_and_prod();
    mount(&sandbox, "dev", json!({"env": {"FAIL": "broken"}}));
    let file = sandbox.path("plugins/test/dev.mcp.json");
    let name = bx_core::valid_tool_name(file.to_str().unwrap());
    sandbox.write(
        format!("home/.local/share/bx-mcp/names/v1/{name}.json"),
        r#"["prompt greet","tool query"]"#,
    );
    let mut client = serve(&sandbox, &["prod_query"]);
    assert_contains(&refusal(&mut client, "query"), "Unknown tool");
}

#[test]
fn a_name_that_was_listed_is_never_given_to_another_server() {
    let sandbox = dev_and_prod();
    let mut client = serve(&sandbox, &["query"]);
    sandbox.write("gate", "");
    wait_for_tools(&mut client, &["dev_query", "prod_query"]);
    assert_contains(
        &refusal(&mut client, "query"),
        "`dev_query` of dev and `prod_query` of prod",
    );

    let mut client = serve(&sandbox, &["prod_query", "query"]);
    assert_eq!(facts(&mut client, "query")["env"]["WHO"], "dev");
    mount(&sandbox, "dev", json!({"env": {"FAIL": "broken"}}));
    let mut restarted = serve(&sandbox, &["prod_query"]);
    assert_contains(&refusal(&mut restarted, "query"), "Unknown tool");
    fs::remove_file(sandbox.path("plugins/test/dev.mcp.json")).unwrap();
    for client in [&mut client, &mut restarted] {
        client.log.wait_for("INFO removed ");
        wait_for_tools(client, &["prod_query"]);
    }
}

#[test]
fn an_unknown_name_waits_for_a_new_server_but_not_for_one_that_hangs() {
    let sandbox = sandbox();
    mount(
        &sandbox,
        "a",
        json!({"env": {"GATE": sandbox.path("gate")}}),
    );
    let mut client = serve(&sandbox, &[]);
    let call = client.start_call("run", json!({}));
    client.request("ping", json!({}));
    sandbox.write("gate", "");
    assert_eq!(client.finish_call(call).text(), "v1");

    sandbox.configure("load_timeout = 1");
    mount(&sandbox, "b", json!({"env": {"GATE": "never"}}));
    let mut client = serve(&sandbox, &["run"]);
    assert_contains(&refusal(&mut client, "other"), "Unknown tool");
    assert!(client.log.lines_with("did not answer").is_empty());
}

#[test]
fn another_build_reads_the_cached_list() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({}));
    plugin_list(&sandbox);
    let copy = sandbox.path("bx-mcp");
    // A copy that this process wrote could still be open in another test's child when it is run.
    let copied = Command::new("cp").arg(BINARY).arg(&copy).status();
    assert!(copied.unwrap().success());
    let usual = sandbox.stdio_command(&["--type", "test"]);
    let variables = usual.get_envs().filter_map(|(name, it)| Some((name, it?)));
    let mut command = Command::new(copy);
    command.args(usual.get_args()).env_clear().envs(variables);
    let mut client = Client::connect(command.current_dir(sandbox.path("work")));
    assert_eq!(client.tool_names(), ["run"]);
    assert_eq!(line_count(&sandbox, "starts"), 1);
}

#[test]
fn names_that_clients_refuse_stay_distinct() {
    let sandbox = sandbox();
    let long = "x_".repeat(65);
    let own = format!("查询天气 查询地址 a/b a_b {long}1 {long}2");
    let more = json!({"env": {"TOOLS": format!("{own} 删除")}, "disabledTools": ["删除"]});
    mount(&sandbox, "a", more);
    plugin_list(&sandbox);
    let mut client = sandbox.serve(&["--type", "test"]);
    let served = client.tool_names();
    assert_eq!(served[..2], ["a_b", "a_b_3a8e75c1"]);
    assert_eq!(served.len(), 6);
    let reached = Vec::from_iter(
        served
            .iter()
            .map(|it| facts(&mut client, it)["tool"].clone()),
    );
    assert!(own.split(' ').all(|it| reached.contains(&json!(it))));
}

#[test]
fn plugin_list_shows_the_names_of_the_default_type() {
    let sandbox = sandbox();
    for name in ["plugins/other/a", "plugins/z"] {
        sandbox.write(
            format!("{name}.mcp.json"),
            entry(&sandbox, json!({})).to_string(),
        );
    }
    let list = sandbox.run(&["plugin", "list"]).success();
    assert_contains(&list, "z.mcp.json\n  tools: run\n");
}
