//! What the server keeps of its calls: the log, the audit file and traces. Also the rate limit.

mod audit;
mod trace;

use serde_json::json;

use crate::support::{Sandbox, assert_contains};

const TOKEN: &str = "ghp_a1b2c3d4e5f6a1b2c3d4e5f6a1b2c3d4e5f6";

#[test]
fn the_log_gives_the_cause_of_each_failure_and_refusal_on_one_line() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    for (tool, arguments, outcome, cause) in [
        ("ecko", json!({}), "unknown", "did you mean `echo`?"),
        (
            "echo",
            json!({"text": "a", "times": "a1b2c3"}),
            "invalid",
            "`times`",
        ),
        (
            "scribble",
            json!({"path": "no/such"}),
            "error",
            "No such file",
        ),
        ("misbehave", json!({"how": "abort"}), "failed", "signal 6"),
    ] {
        server.post().call(tool, arguments).send();
        let line = server
            .log
            .wait_for(&format!("tool=\"{tool}\" outcome={outcome}"));
        assert_contains(&line, cause);
    }
    assert_eq!(server.post().forwarded().bearer(TOKEN).ping().status(), 401);
    assert_contains(&server.log.wait_for("refused peer=127.0.0.1"), "cause=");
    assert_eq!(server.log.lines_with("a1b2c3"), [""; 0]);
}

#[test]
fn a_read_only_caller_is_told_why_a_tool_is_missing() {
    let sandbox = Sandbox::with_probe();
    let key = sandbox.add_key(&["ann", "--read-only"]);
    let server = sandbox.serve_http();
    let call = server
        .post()
        .bearer(&key)
        .call("hold", json!({"name": "a"}));
    let message = call.send().json()["error"]["message"].to_string();
    assert_contains(&message, "this caller's access is read-only");
}

#[test]
fn the_rate_limit_binds_each_caller_over_all_their_requests() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("rate_limit = \"2/h\"");
    let [ann, bob] = ["ann", "bob"].map(|name| sandbox.add_key(&[name]));
    let server = sandbox.serve_http();
    let call = |key| {
        server
            .post()
            .bearer(key)
            .call("edition", json!({}))
            .send()
            .result()
    };
    assert!(!call(&ann).is_error() && !call(&ann).is_error());
    assert_contains(
        call(&ann).error(),
        "rate_limit is 2/h for each caller. Try again in 1",
    );
    assert!(!call(&bob).is_error());
    let read = server
        .post()
        .bearer(&ann)
        .rpc("resources/read", json!({"uri": "a://b"}));
    assert_eq!(read.send().json()["error"]["code"], -32000);
    assert!(
        server
            .post()
            .bearer(&ann)
            .tool_names()
            .contains(&"edition".into())
    );
    server
        .log
        .wait_for("caller=\"ann\" tool=\"edition\" outcome=refused");

    sandbox.configure("rate_limit = \"fast\"");
    assert_contains(
        &sandbox.run(&["start", "--stdio"]).failure(),
        "`fast` is not a rate",
    );
}
