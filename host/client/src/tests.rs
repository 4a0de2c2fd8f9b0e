use std::process::Command;

use serde_json::{Value, json};

use crate::{Client, ClientError, Endpoint};

/// A server that reads one line before each of `replies`. A null reply sends nothing.
fn scripted(replies: &[Value]) -> Client {
    let script =
        r#"for reply; do read line; echo "$line" >&2; [ "$reply" = null ] || echo "$reply"; done"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, "server"]);
    command.args(replies.iter().map(Value::to_string));
    Client::new(Endpoint::Stdio(command.into())).unwrap()
}

fn result(id: u32, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn refusal() -> Value {
    json!({"jsonrpc": "2.0", "id": 0, "error": {"code": -32022, "message": "Unsupported"}})
}

async fn tool_names(client: &mut Client) -> Result<Vec<String>, ClientError> {
    let tools = client.list_tools().await?;
    Ok(tools.into_iter().map(|tool| tool.name.into()).collect())
}

#[tokio::test]
async fn each_revision_with_a_handshake_lists_every_page() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = scripted(&[
            result(
                0,
                json!({"protocolVersion": revision, "capabilities": {"tools": {}}}),
            ),
            Value::Null,
            result(1, json!({"tools": [{"name": "a"}], "nextCursor": "more"})),
            result(2, json!({"tools": [{"name": "b"}], "nextCursor": ""})),
        ]);
        assert_eq!(tool_names(&mut client).await.unwrap(), ["a", "b"]);
        let exit = client.close().await;
        assert_eq!(exit.status.as_deref(), Some("exited with status 0"));
    }
}

#[tokio::test]
async fn a_server_that_refuses_initialize_is_asked_to_describe_itself() {
    let description = json!({
        "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
        "ttlMs": 0, "cacheScope": "private",
    });
    let tools = json!({"resultType": "complete", "tools": [{"name": "a"}]});
    let mut client = scripted(&[refusal(), result(0, description), result(1, tools)]);
    assert_eq!(tool_names(&mut client).await.unwrap(), ["a"]);
    let received = client.close().await.stderr;
    let last: Value = serde_json::from_str(received.lines().last().unwrap()).unwrap();
    let meta = &last["params"]["_meta"];
    assert_eq!(
        meta["io.modelcontextprotocol/protocolVersion"],
        "2026-07-28"
    );
}

#[tokio::test]
async fn when_both_handshakes_fail_the_first_error_is_kept_and_not_displayed() {
    let error = scripted(&[refusal()]).list_tools().await.unwrap_err();
    assert_eq!(error.to_string(), "`initialize` got error -32022");
    assert_eq!(error.detail(), Some("Unsupported"));
}

#[tokio::test]
async fn endless_output_is_refused_at_the_limit() {
    for (program, argument) in [("cat", "/dev/zero"), ("yes", &"banner ".repeat(1000))] {
        let mut command = Command::new(program);
        command.arg(argument);
        let mut client = Client::new(Endpoint::Stdio(command.into())).unwrap();
        let error = client.list_tools().await.unwrap_err();
        assert_eq!(error.to_string(), "the server sent over 16 MiB");
    }
}
