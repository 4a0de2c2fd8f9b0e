//! What plugins offer beyond text tools, on the revisions that differ in it.

mod official_client;
mod tasks;

use std::fs;

use serde_json::{Value, json};

use crate::support::plugins::answering;
use crate::support::{Client, Sandbox, assert_contains};

const NEWEST: &str = "2026-07-28";
const WATCHED: &str = "test://watched-resource";

fn connect(revision: &str, capabilities: Value) -> (Sandbox, Client) {
    let sandbox = Sandbox::with_probe();
    sandbox.install("conformance", "test");
    let client = Client::connect_as(
        &mut sandbox.stdio_command(&["--type", "test"]),
        revision,
        capabilities,
    );
    (sandbox, client)
}

fn take_params(client: &mut Client, method: &str, key: &str) -> Vec<Value> {
    let messages = client
        .unclaimed
        .extract_if(.., |message| message["method"] == method);
    messages
        .map(|message| message["params"][key].clone())
        .collect()
}

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[test]
fn content_becomes_what_the_revision_can_carry() {
    for (revision, audio, link) in [
        ("2024-11-05", "resource", "text"),
        ("2025-03-26", "audio", "text"),
        ("2025-06-18", "audio", "resource_link"),
    ] {
        let (_sandbox, mut client) = connect(revision, json!({}));
        for (tool, kind, kept) in [
            ("test_audio_content", audio, "UklGR"),
            ("test_resource_link", link, "test://static-text"),
        ] {
            let block = &client.call(tool, json!({})).0["content"][0];
            assert_eq!(block["type"], kind);
            assert_contains(&block.to_string(), kept);
        }
    }
}

#[test]
fn progress_is_sent_when_asked_for_and_only_forwards() {
    let (_sandbox, mut client) = connect("2025-11-25", json!({}));
    client.call("narrate", json!({"steps": [1]}));
    client.meta = json!({"progressToken": 7});
    client.call("narrate", json!({"steps": [1, 3, 3, 2, 4]}));
    assert_eq!(
        take_params(&mut client, "notifications/progress", "progress"),
        [1.0, 3.0, 4.0]
    );
}

#[test]
fn log_messages_are_filtered_as_each_revision_says() {
    let levels = |client: &mut Client| {
        client.call("narrate", json!({"steps": []}));
        take_params(client, "notifications/message", "level")
    };
    let (_sandbox, mut client) = connect("2025-11-25", json!({}));
    assert_eq!(levels(&mut client), ["info", "error"]);
    client.request("logging/setLevel", json!({"level": "warning"}));
    assert_eq!(levels(&mut client), ["error"]);

    let (_sandbox, mut client) = connect(NEWEST, json!({}));
    assert_eq!(levels(&mut client), [""; 0]);
    client.meta["io.modelcontextprotocol/logLevel"] = "debug".into();
    assert_eq!(levels(&mut client), ["debug", "info", "error"]);
}

#[test]
fn prompts_resources_and_completions_are_served_and_checked() {
    for (revision, not_found) in [("2025-11-25", -32002), (NEWEST, -32602)] {
        let (_sandbox, mut client) = connect(revision, json!({}));
        let name = "test_prompt_with_arguments";
        let prompt = client.request(
            "prompts/get",
            json!({"name": name, "arguments": {"arg1": "a", "arg2": "b"}}),
        );
        assert_contains(
            &prompt["result"]["messages"][0].to_string(),
            "arg1='a', arg2='b'",
        );
        let lacking = client.request(
            "prompts/get",
            json!({"name": name, "arguments": {"arg1": "a"}}),
        );
        assert_eq!(lacking["error"]["code"], -32602);
        assert_contains(&lacking.to_string(), "`arg2` is required");

        let read = client.request(
            "resources/read",
            json!({"uri": "test://template/a%20b/data"}),
        );
        assert_contains(
            read["result"]["contents"][0]["text"].as_str().unwrap(),
            "Data for ID: a b",
        );
        assert_eq!(
            client.request("resources/read", json!({"uri": "test://absent"}))["error"]["code"],
            not_found
        );

        let template = json!({"type": "ref/resource", "uri": "test://template/{id}/data"});
        let mut complete = |reference: Value, typed| {
            client.request(
                "completion/complete",
                json!({"ref": reference, "argument": {"name": "id", "value": typed}}),
            )["result"]["completion"]
                .take()
        };
        assert_eq!(
            complete(template, "par")["values"],
            json!(["paris", "park"])
        );
        let many = complete(json!({"type": "ref/prompt", "name": name}), "n");
        assert_eq!(
            (
                many["values"].as_array().unwrap().len(),
                &many["total"],
                &many["hasMore"]
            ),
            (100, &json!(150), &json!(true))
        );
    }
}

#[test]
fn a_session_hears_of_changed_resources_and_lists() {
    let (sandbox, mut client) = connect("2025-11-25", json!({}));
    assert_eq!(
        client.request("resources/subscribe", json!({"uri": WATCHED}))["result"],
        json!({})
    );
    sandbox.write("work/watched", "changed");
    assert_eq!(
        client.message("notifications/resources/updated")["params"]["uri"],
        WATCHED
    );

    fs::remove_file(sandbox.path("plugins/test/libconformance.so")).unwrap();
    for list in ["tools", "prompts", "resources"] {
        client.message(&format!("notifications/{list}/list_changed"));
    }
    assert_eq!(
        client.request("prompts/list", json!({}))["result"]["prompts"],
        json!([])
    );
}

#[test]
fn a_listener_hears_what_it_asked_for_until_the_input_ends() {
    let (sandbox, mut client) = connect(NEWEST, json!({}));
    let filter = json!({"promptsListChanged": true, "resourceSubscriptions": [WATCHED]});
    let listening = client.send("subscriptions/listen", json!({"notifications": filter}));
    client.message("notifications/subscriptions/acknowledged");
    client.call("test_trigger_prompt_change", json!({}));
    let change = client.message("notifications/prompts/list_changed");
    assert_eq!(
        change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        listening
    );
    assert_contains(
        &client.request("prompts/list", json!({})).to_string(),
        "generation_1",
    );
    sandbox.write("work/watched", "changed");
    client.message("notifications/resources/updated");

    assert!(client.close().success());
    assert_eq!(
        client.response(listening)["result"]["resultType"],
        "complete"
    );
    assert_eq!(client.unclaimed, Vec::<Value>::new());
}

#[test]
fn a_change_right_after_the_acknowledgement_is_heard() {
    let (sandbox, mut client) = connect(NEWEST, json!({}));
    // The watched resource comes last, so it is the last whose content the server learns.
    let others = (0..99).map(|number| format!("test://template/{number}/data"));
    let uris: Vec<_> = others.chain([WATCHED.into()]).collect();
    client.send(
        "subscriptions/listen",
        json!({"notifications": {"resourceSubscriptions": uris}}),
    );
    client.message("notifications/subscriptions/acknowledged");
    sandbox.write("work/watched", "changed");
    assert_eq!(
        client.message("notifications/resources/updated")["params"]["uri"],
        WATCHED
    );
}

#[test]
fn questions_become_requests_on_older_revisions() {
    let (_sandbox, mut client) = connect("2025-06-18", json!({"elicitation": {}}));
    let call = client.start_call("test_input_required_result_multi_round", json!({}));
    for content in [json!({"name": "Ann"}), json!({"color": "red"})] {
        let question = client.message("elicitation/create");
        client.send_line(
            json!({"jsonrpc": "2.0", "id": question["id"], "result": accept(content)}).to_string(),
        );
    }
    assert_eq!(
        client.finish_call(call).text(),
        r#"action=accept, content={"name":"Ann"}; action=accept, content={"color":"red"}"#
    );

    let call = client.start_call("test_input_required_result_elicitation", json!({}));
    let question = client.message("elicitation/create");
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "no screen"}}).to_string());
    assert_contains(client.finish_call(call).error(), "no screen");
    assert_contains(
        client.call("test_sampling", json!({"prompt": ""})).error(),
        "has not declared the capability: sampling",
    );
}

#[test]
fn a_cancelled_call_withdraws_its_question() {
    let (_sandbox, mut client) = connect("2025-11-25", json!({"elicitation": {}}));
    let call = client.start_call("test_input_required_result_elicitation", json!({}));
    let question = client.message("elicitation/create");
    client.cancel(call);
    assert_eq!(
        client.message("notifications/cancelled")["params"]["requestId"],
        question["id"]
    );
}

#[test]
fn request_state_is_good_only_unaltered_and_for_its_own_request() {
    let (_sandbox, mut client) = connect(NEWEST, json!({"elicitation": {}}));
    let asked = client
        .call("test_elicitation", json!({"message": "Delete a?"}))
        .0;
    assert_eq!(
        asked["inputRequests"]["account"]["params"]["message"],
        "Delete a?"
    );
    let state = asked["requestState"].as_str().unwrap();
    let mut retry = |message: &str, state: &str| {
        let responses = json!({"account": {"action": "decline"}});
        let params = json!({"name": "test_elicitation", "arguments": {"message": message}, "inputResponses": responses, "requestState": state});
        client.request("tools/call", params)
    };
    assert_contains(
        &retry("Delete a?", state)["result"].to_string(),
        "action=decline",
    );
    assert_eq!(retry("Delete b?", state)["error"]["code"], -32602);
    assert_eq!(
        retry("Delete a?", &state[..state.len() - 2])["error"]["code"],
        -32602
    );

    let lacking = client.request("tools/call", json!({"name": "test_missing_capability"}));
    assert_eq!(
        lacking["error"]["data"]["requiredCapabilities"],
        json!({"sampling": {}})
    );
}

#[test]
fn late_tools_reach_a_new_tool_under_the_same_rules() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test", "--late-tools", "--disable", "edition"]);
    assert_eq!(client.tool_names()[..2], ["bx_call_tool", "bx_list_tools"]);
    sandbox.write("plugins/test/libnew.so", answering("added", "new"));
    client.message("notifications/tools/list_changed");
    assert_eq!(
        client.call("bx_list_tools", json!({})).structured()["tools"][0],
        json!({"name": "added", "inputSchema": {"type": "object"}})
    );

    let mut call = |name: &str, arguments: Value| {
        client.call(
            "bx_call_tool",
            json!({"name": name, "arguments": arguments}),
        )
    };
    assert_eq!(call("added", json!(null)).text(), "new");
    assert_eq!(
        call("echo", json!(r#"{"text": "a", "times": "2"}"#)).text(),
        "aa"
    );
    assert_contains(call("echo", json!({})).error(), "`text` is required");
    for name in ["edition", "bx_call_tool"] {
        assert_contains(call(name, json!({})).error(), "Unknown tool");
    }
    assert_contains(call("bx_list_tools", json!({})).error(), "call it directly");
}
