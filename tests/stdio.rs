//! The stdio transport, on good and bad input.

mod limits;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::processes::{descendants, is_running, signal};
use crate::support::{Client, Finished, Sandbox, assert_contains, eventually};

const PING: &str = r#"{"jsonrpc":"2.0","id":"ping","method":"ping"}"#;

fn echo_request(id: u64, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "echo", "arguments": {"text": text}}})
}

#[test]
fn every_revision_lists_and_calls() {
    let sandbox = Sandbox::with_probe();
    for revision in [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        "2025-11-25",
        "2026-07-28",
    ] {
        let mut client = Client::connect_as(
            &mut sandbox.stdio_command(&["--type", "test"]),
            revision,
            json!({}),
        );
        assert!(client.tool_names().is_sorted());
        let result = client.call("echo", json!({"text": "中", "times": "2"}));
        assert_eq!(result.text(), "中中");
        assert_eq!(
            result.0.get("resultType").is_some(),
            revision == "2026-07-28"
        );
        assert_contains(
            client.call("echo", json!({"txt": ""})).error(),
            "`txt` is unknown; did you mean `text`?",
        );
        let unknown = client.request("tools/call", json!({"name": "ecko"}));
        assert_eq!(unknown["error"]["code"], -32602);
        assert_eq!(
            unknown["error"]["message"],
            "Unknown tool `ecko`; did you mean `echo`?"
        );
    }
}

#[test]
fn a_bad_line_gets_an_error_and_the_server_goes_on() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let nested = |depth: usize| {
        let lists = depth - 2;
        format!(
            r#"{{"jsonrpc":"2.0","id":9,"method":"ping","params":{{"a":{}{}}}}}"#,
            "[".repeat(lists),
            "]".repeat(lists)
        )
    };
    let padding = "x".repeat(16 << 20);
    let cases: [(Vec<u8>, _, _, _); _] = [
        ("{oops".into(), -32700, json!(null), "not valid JSON"),
        (b"\"\xff\"".into(), -32700, json!(null), "not valid JSON"),
        ("7".into(), -32600, json!(null), "JSON object"),
        ("[]".into(), -32600, json!(null), "batch"),
        (
            r#"{"id":9,"method":"ping"}"#.into(),
            -32600,
            json!(9),
            "jsonrpc",
        ),
        (
            r#"{"jsonrpc":"2.0","id":9}"#.into(),
            -32600,
            json!(9),
            "no request",
        ),
        (
            r#"{"jsonrpc":"2.0","id":[],"method":"ping"}"#.into(),
            -32600,
            json!(null),
            "An id is",
        ),
        (
            r#"{"jsonrpc":"2.0","id":9,"method":"nonsense"}"#.into(),
            -32601,
            json!(9),
            "nonsense",
        ),
        (
            r#"{"jsonrpc":"2.0","id":9,"method":"prompts/get","params":{}}"#.into(),
            -32602,
            json!(9),
            "prompts/get",
        ),
        (
            r#"{"jsonrpc":"2.0","id":9,"method":"tools/call","params":[null,"echo",{}]}"#.into(),
            -32602,
            json!(9),
            "tools/call",
        ),
        (nested(129).into(), -32600, json!(9), "limit of 128"),
        (nested(200_000).into(), -32600, json!(9), "limit of 128"),
        (
            format!(r#"{{"id":9,"params":"{padding}"}}"#).into(),
            -32600,
            json!(9),
            "16 MiB",
        ),
        (
            format!(r#"{{"params":"{padding}{padding}","id":"last"}}"#).into(),
            -32600,
            json!("last"),
            "16 MiB",
        ),
    ];
    for (line, code, id, message) in cases {
        client.send_line(line);
        let reply = client.receive(|_| true);
        assert_eq!(
            (&reply["error"]["code"], &reply["id"]),
            (&json!(code), &id),
            "{reply}"
        );
        assert_contains(reply["error"]["message"].as_str().unwrap(), message);
    }
    client.send_line(nested(128));
    assert_eq!(client.response(9)["result"], json!({}));
    client.send_line(format!("{PING}{}\r", " ".repeat((16 << 20) - PING.len())));
    assert_eq!(client.receive(|_| true)["result"], json!({}));
}

#[test]
fn an_unknown_id_is_null_or_absent_as_the_revision_says() {
    let sandbox = Sandbox::with_probe();
    for (revision, id) in [("2025-06-18", Some(&Value::Null)), ("2025-11-25", None)] {
        let mut client = Client::connect_as(
            &mut sandbox.stdio_command(&["--type", "test"]),
            revision,
            json!({}),
        );
        client.send_line("{oops");
        assert_eq!(client.receive(|_| true).get("id"), id);
    }
}

#[test]
fn arguments_may_come_as_json_text() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(client.call("echo", json!(r#"{"text": "a"}"#)).text(), "a");
}

#[test]
fn a_script_needs_no_handshake_and_may_be_saved_on_windows() {
    let sandbox = Sandbox::with_probe();
    let edition = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"edition","arguments":null}}"#;
    let script = sandbox.write(
        "script",
        format!("\u{feff}{}\r\n\r\n{edition}", echo_request(1, "one")),
    );
    let output = Finished::of(
        sandbox
            .stdio_command(&["--type", "test"])
            .stdin(File::open(script).unwrap()),
    )
    .success();
    assert_eq!(output.lines().count(), 2);
    assert_contains(&output, r#""text":"one""#);
    assert_contains(&output, r#""text":"EDITION-0000""#);
}

#[test]
fn stdin_and_stdout_may_be_a_socket() {
    let sandbox = Sandbox::with_probe();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let [input, output] = [theirs.try_clone().unwrap(), theirs].map(OwnedFd::from);
    let mut server = sandbox
        .stdio_command(&["--type", "test"])
        .stdin(input)
        .stdout(output)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    writeln!(ours, "{}", echo_request(1, "by socket")).unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    assert_contains(
        &BufReader::new(ours).lines().next().unwrap().unwrap(),
        "by socket",
    );
    assert!(server.wait().unwrap().success());
}

#[test]
fn at_the_end_of_input_every_request_is_answered_and_the_server_exits() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let endless = client.start_call("misbehave", json!({"how": "loop"}));
    let calls: Vec<_> = (0..2000)
        .map(|number| {
            (
                client.start_call("echo", json!({"text": number.to_string()})),
                number,
            )
        })
        .collect();
    let workers = descendants(client.pid());
    assert!(client.close().success());
    for (id, number) in calls {
        assert_eq!(client.finish_call(id).text(), number.to_string());
    }
    assert_contains(
        client.response(endless)["error"]["message"]
            .as_str()
            .unwrap(),
        "shutting down",
    );
    eventually("the workers have ended", || {
        !workers.iter().any(|&pid| is_running(pid))
    });
}

#[test]
fn sigterm_lets_a_call_finish() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let call = client.start_call("hold", json!({"name": "a"}));
    sandbox.wait_for_file("work/a.started");
    signal(client.pid(), Signal::TERM);
    sandbox.write("work/a.go", "");
    assert!(!client.finish_call(call).is_error());
    eventually("the server exits", || !is_running(client.pid()));
}

#[test]
fn an_id_that_is_still_open_is_refused() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let id = client.start_call("hold", json!({"name": "a"}));
    client.send_line(echo_request(id, "twin").to_string());
    assert_eq!(client.response(id)["error"]["code"], -32600);
    sandbox.write("work/a.go", "");
    assert_eq!(client.finish_call(id).text(), "EDITION-0000");
}

#[test]
fn only_2025_03_26_has_batches() {
    let sandbox = Sandbox::with_probe();
    let batch = json!([echo_request(7, "a"), {"jsonrpc": "2.0", "method": "notifications/initialized"}, 1, echo_request(8, "b")]);
    let reply_on = |revision| {
        let mut client = Client::connect_as(
            &mut sandbox.stdio_command(&["--type", "test"]),
            revision,
            json!({}),
        );
        client.send_line(batch.to_string());
        client.receive(|_| true)
    };
    let replies = reply_on("2025-03-26");
    let ids: Vec<_> = replies
        .as_array()
        .unwrap()
        .iter()
        .map(|reply| reply["id"].as_u64())
        .collect();
    assert_eq!(ids, [Some(7), None, Some(8)]);
    assert_eq!(replies[2]["result"]["content"][0]["text"], "b");
    assert_eq!(reply_on("2025-06-18")["error"]["code"], -32600);
}

#[test]
fn a_client_that_never_reads_the_log_is_still_served() {
    let sandbox = Sandbox::with_probe();
    let script: String = (0..6000)
        .map(|id| format!("{}\n", echo_request(id, "")))
        .collect();
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    command.stdin(File::open(sandbox.write("script", script)).unwrap());
    let mut server = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(server.stdout.take().unwrap())
            .lines()
            .count(),
        6000
    );
    assert!(server.wait().unwrap().success());
}
