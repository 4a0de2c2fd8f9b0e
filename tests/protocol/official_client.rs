//! Tasks with the official Rust client. The Python and TypeScript ones do not have the extension.

use std::io;
use std::process::Stdio;

use futures::{sink, stream};
use rmcp::model::{
    CallToolResponse, ClientConfig, ClientJsonRpcMessage, GetTaskParams, Implementation,
    ProtocolVersion, ServerJsonRpcMessage, TaskPayload,
};
use rmcp::service::{ClientLifecycleMode, serve_client_with_lifecycle};
use serde_json::{from_value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::{PATIENCE, Sandbox};

#[tokio::test]
async fn the_official_client_polls_a_task_and_answers_its_question() {
    let sandbox = Sandbox::new();
    sandbox.install("conformance", "test");
    let mut command = tokio::process::Command::from(sandbox.stdio_command(&["--type", "test"]));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.kill_on_drop(true).spawn().unwrap();
    let (input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let requests = sink::unfold(
        input,
        |mut input, message: ClientJsonRpcMessage| async move {
            input
                .write_all(format!("{}\n", json!(message)).as_bytes())
                .await?;
            io::Result::Ok(input)
        },
    );
    let replies = stream::unfold(BufReader::new(output).lines(), |mut lines| async move {
        let line = lines.next_line().await.ok()??;
        Some((
            serde_json::from_str::<ServerJsonRpcMessage>(&line).unwrap(),
            lines,
        ))
    });
    let capabilities =
        json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let config = ClientConfig::new(
        from_value(capabilities).unwrap(),
        Implementation::new("test", "1"),
    );
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let mode = ClientLifecycleMode::Discover { preferred_versions };
    let transport = (Box::pin(requests), Box::pin(replies));
    let client = serve_client_with_lifecycle(config, transport, mode)
        .await
        .unwrap();

    let call = json!({"name": "confirm_delete", "arguments": {"filename": "a.txt"}});
    let CallToolResponse::Task(created) = client
        .call_tool_once(from_value(call).unwrap())
        .await
        .unwrap()
    else {
        panic!("the call did not become a task");
    };
    let id = &created.task.task_id;
    let result = tokio::time::timeout(PATIENCE, async {
        loop {
            match client
                .get_task(GetTaskParams::new(id))
                .await
                .unwrap()
                .task
                .payload
            {
                TaskPayload::Working => {}
                TaskPayload::InputRequired { input_requests } => {
                    let key = input_requests.keys().next().unwrap();
                    let answers = json!({key: super::accept(json!({"confirm": true}))});
                    let update = json!({"taskId": id, "inputResponses": answers});
                    client
                        .update_task(from_value(update).unwrap())
                        .await
                        .unwrap();
                }
                TaskPayload::Completed { result } => return json!(result),
                other => panic!("{other:?}"),
            }
        }
    });
    assert_eq!(result.await.unwrap()["content"][0]["text"], "Deleted a.txt");
}
