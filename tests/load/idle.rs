//! What the server keeps alive while nothing is sent, and what it lets go.

use std::fs;

use serde_json::json;

use crate::support::http::Request;
use crate::support::plugins::{c_string, scripted};
use crate::support::{Sandbox, eventually};

#[test]
fn a_resource_is_polled_only_while_its_session_has_a_stream() {
    let sandbox = Sandbox::new();
    // Each read appends a byte to a file, and the answer is the file's size.
    let count = format!(
        r#"ON_CALL=char result[99]; FILE *file = fopen({:?}, "a"); fputc(120, file); sprintf(result, "{{\"contents\": [{{\"uri\": \"c://\", \"text\": \"%ld\"}}]}}", ftell(file)); fclose(file)"#,
        sandbox.path("work/reads")
    );
    let manifest = |uri| json!({"tools": [], "resources": [{"name": "c", "uri": uri}]});
    for (name, count) in [
        ("silent", count.clone()),
        ("heard", count.replace("work/reads", "work/clock")),
    ] {
        let macros = [
            &c_string("MANIFEST", manifest(format!("{name}://"))),
            &count,
            "RESULT=result",
        ];
        sandbox.write(format!("plugins/test/lib{name}.so"), scripted(&macros));
    }
    let server = sandbox.serve_http();
    let subscriber = |uri: &str| -> Request {
        let session = server.open_session(server.post());
        assert_eq!(
            session
                .rpc("resources/subscribe", json!({"uri": uri}))
                .send()
                .json()["result"],
            json!({})
        );
        session
    };
    let (silent, heard) = (subscriber("silent://"), subscriber("heard://"));
    // Three polls for the other session show that this one's turn has come and gone.
    let mut stream = heard.method("GET").send();
    for _ in 0..3 {
        assert_eq!(stream.message()["params"]["uri"], "heard://");
    }
    assert_eq!(fs::read(sandbox.path("work/reads")).unwrap().len(), 1);
    assert_eq!(
        silent.method("GET").send().message()["params"]["uri"],
        "silent://"
    );
}

#[test]
fn an_idle_session_expires_and_one_with_a_stream_does_not() {
    let sandbox = Sandbox::new();
    sandbox.configure("session_idle_timeout = 3");
    let server = sandbox.serve_http();
    let listening = server.open_session(server.post());
    let _stream = listening.method("GET").send();
    let idle = server.open_session(server.post());
    eventually("one session is left", || {
        server.get("/status").send().json()["sessions"] == 1
    });
    assert_eq!([&listening, &idle].map(|it| it.ping().status()), [200, 404]);
}

#[test]
fn a_silent_stateless_call_is_kept_alive() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let mut reply = server
        .stateless(
            "tools/call",
            json!({"name": "hold", "arguments": {"name": "a"}}),
        )
        .send();
    assert_eq!(reply.chunk().unwrap(), ": keep-alive\n\n");
    sandbox.write("work/a.go", "");
    assert_eq!(reply.message()["result"]["resultType"], "complete");
}
