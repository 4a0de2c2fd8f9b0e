//! Who gets in, on every route.

use serde_json::json;

use crate::support::forgejo::Forgejo;
use crate::support::http::{Request, Server};
use crate::support::{Finished, Sandbox, assert_contains};

/// What a route asks of a caller.
#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    /// A token may still come with `initialize`.
    NoBadToken,
    Admission,
}

/// Each route, with its status for a caller who is let in.
fn routes(server: &Server) -> Vec<(&'static str, Request, Needs, u16)> {
    let (post, echo) = (
        server.post(),
        json!({"name": "echo", "arguments": {"text": "hi"}}),
    );
    vec![
        ("health", server.get("/healthz"), Needs::Nothing, 200),
        (
            "preflight",
            server.request("OPTIONS", "/mcp"),
            Needs::Nothing,
            204,
        ),
        (
            "unknown route",
            server.get("/keys.json"),
            Needs::Nothing,
            404,
        ),
        (
            "unknown method",
            server.request("PUT", "/"),
            Needs::Nothing,
            405,
        ),
        (
            "unknown session",
            post.header("Mcp-Session-Id", "x").ping(),
            Needs::Nothing,
            404,
        ),
        (
            "unknown stream",
            post.to("/?session_id=x").ping(),
            Needs::Nothing,
            404,
        ),
        ("legacy stream", server.get("/sse"), Needs::NoBadToken, 200),
        (
            "legacy stream at /",
            server.get("/"),
            Needs::NoBadToken,
            200,
        ),
        ("status", server.get("/status"), Needs::Admission, 200),
        ("metrics", server.get("/metrics"), Needs::Admission, 200),
        (
            "bare call",
            post.rpc("tools/call", echo.clone()),
            Needs::Admission,
            200,
        ),
        (
            "bare call at /mcp",
            post.to("/mcp").rpc("tools/call", echo.clone()),
            Needs::Admission,
            200,
        ),
        (
            "batch",
            post.body(r#"[{"jsonrpc":"2.0","id":1,"method":"tools/list"}]"#),
            Needs::Admission,
            200,
        ),
        ("malformed", post.body("{"), Needs::Admission, 400),
        (
            "initialize",
            post.initialize(json!({})),
            Needs::Admission,
            200,
        ),
        (
            "initialize at /mcp",
            post.to("/mcp").initialize(json!({})),
            Needs::Admission,
            200,
        ),
        (
            "stateless call",
            server.stateless("tools/call", echo),
            Needs::Admission,
            200,
        ),
        (
            "discover",
            server.stateless("server/discover", json!({})),
            Needs::Admission,
            200,
        ),
        (
            "listen",
            server.stateless("subscriptions/listen", json!({"notifications": {}})),
            Needs::Admission,
            200,
        ),
        (
            "GET with no session",
            server.get("/mcp"),
            Needs::Admission,
            405,
        ),
        (
            "DELETE with no session",
            server.request("DELETE", "/"),
            Needs::Admission,
            405,
        ),
    ]
}

#[test]
fn every_route_under_every_mode() {
    let (sandbox, forgejo) = (Sandbox::with_probe(), Forgejo::start());
    let good = sandbox.add_key(&["ann", "--type", "test"]);
    forgejo.add_user(&good, 1, "ann", &[]);
    for mode in ["0", "1", "2", "forgejo"] {
        let server = match mode {
            "forgejo" => Server::start(&mut forgejo.guard(&sandbox)),
            _ => Server::start(sandbox.http_command().env("MCP_REQUIRE_AUTH", mode)),
        };
        for (is_local, token) in [true, false]
            .into_iter()
            .flat_map(|it| [None, Some("wrong"), Some(&*good)].map(|token| (it, token)))
        {
            let is_admitted = token == Some(&good) || is_local && mode == "0";
            let (_stream, endpoint) = server.open_legacy("/sse");
            let first_message = ("legacy POST", endpoint.ping(), Needs::Admission, 202);
            for (name, mut request, needs, status) in
                routes(&server).into_iter().chain([first_message])
            {
                println!("mode {mode}, local {is_local}, token {token:?}: {name}");
                if let Some(token) = token {
                    request = request.bearer(token);
                }
                if !is_local {
                    request = request.forwarded();
                }
                request
                    .header("Host", "rebound.example")
                    .send()
                    .assert_refusal(403, "Host");
                request
                    .header("Origin", "https://site.example")
                    .send()
                    .assert_refusal(403, "Origin");
                let mut reply = request.send();
                let gets_in = match needs {
                    Needs::Nothing => true,
                    Needs::NoBadToken => is_admitted || token.is_none(),
                    Needs::Admission => is_admitted,
                };
                if gets_in {
                    assert_eq!(reply.status, status);
                } else {
                    reply.assert_refusal(401, "");
                    assert!(
                        reply
                            .header("www-authenticate")
                            .unwrap()
                            .starts_with("Bearer")
                    );
                }
            }
        }
    }
}

#[test]
fn a_forwarded_request_is_not_local() {
    let sandbox = Sandbox::new();
    let server = Server::start(
        sandbox
            .http_command()
            .args(["--allow-host", "MCP.example.com"]),
    );
    for (name, value) in [
        ("Forwarded", "for=127.0.0.1"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("x-forwarded-proto", "https"),
        ("X-Real-IP", ""),
        ("Via", "1.1 proxy"),
        ("Host", "mcp.example.com"),
    ] {
        let refusal = server
            .post()
            .header(name, value)
            .ping()
            .send()
            .assert_refusal(401, "bx-mcp key add");
        assert_eq!(refusal["id"], 1);
    }
    let local_session = server.open_session(server.post());
    for method in ["POST", "GET", "DELETE"] {
        assert_eq!(
            local_session.forwarded().ping().method(method).status(),
            401
        );
    }
}

#[test]
fn only_allowed_hosts_and_origins_pass() {
    let sandbox = Sandbox::new();
    sandbox.configure("allowed_origins = ['https://App.example:443/', 'vscode-file://vscode-app']");
    let server = sandbox.serve_http();
    let (ping, port) = (server.post().ping(), server.address.port());
    for (name, value, status) in [
        ("Host", "LOCALHOST:1", 200),
        ("Host", "[::1]", 200),
        ("Host", "localhost.example.com", 403),
        ("Host", "127.0.0.1.example.com", 403),
        ("Host", "example.com@localhost", 400),
        ("Origin", &format!("http://localhost:{port}"), 200),
        ("Origin", "https://app.example", 200),
        ("Origin", "vscode-file://vscode-app", 200),
        ("Origin", "http://app.example", 403),
        ("Origin", "https://app.example.com", 403),
        ("Origin", "http://localhost:1", 403),
        ("Origin", "null", 403),
        ("Origin", "", 403),
        ("Sec-Fetch-Site", "cross-site", 403),
    ] {
        assert_eq!(ping.header(name, value).status(), status, "{name}: {value}");
    }
    assert_eq!(ping.without("Host").status(), 400);

    let preflight = server
        .request("OPTIONS", "/")
        .header("Access-Control-Request-Headers", "authorization");
    let allowed = preflight.header("Origin", "https://app.example").send();
    assert_eq!(
        allowed.header("access-control-allow-origin"),
        Some("https://app.example")
    );
    assert_eq!(
        allowed.header("access-control-allow-headers"),
        Some("authorization")
    );
    let refused = preflight.header("Origin", "https://site.example").send();
    assert_eq!(refused.header("access-control-allow-origin"), None);
}

#[test]
fn a_setting_that_cannot_be_understood_stops_the_start() {
    let sandbox = Sandbox::new();
    let forgejo = [
        ("MCP_AUTH_METHOD", "Forgejo"),
        ("MCP_FORGEJO_SERVER", "http://127.0.0.1:1"),
    ];
    for (name, value, cause) in [
        ("MCP_REQUIRE_AUTH", "3", "MCP_REQUIRE_AUTH is `3`"),
        ("MCP_REQUIRE_AUTH", "true", "MCP_REQUIRE_AUTH is `true`"),
        ("MCP_AUTH_METHOD", "forgego", "use apikey, forgejo or oauth"),
        ("MCP_FORGEJO_SERVER", "", "set MCP_FORGEJO_SERVER"),
        (
            "MCP_FORGEJO_SERVER",
            "git.example.com",
            "starts with https://",
        ),
        ("MCP_FORGEJO_ALLOW", " , ", "names nobody"),
        ("MCP_FORGEJO_ALLOW", "org/team", "`org/team`"),
    ] {
        assert_contains(
            &Finished::of(sandbox.http_command().envs(forgejo).env(name, value)).failure(),
            cause,
        );
    }
    for (flag, value, cause) in [
        ("--allow-host", "*", "not a host"),
        ("--allow-host", "https://a.example", "not a host"),
        ("--allow-origin", "a.example", "not an origin"),
        (
            "--public-url",
            "https://user:secret@a.example",
            "no user name",
        ),
    ] {
        assert_contains(
            &Finished::of(sandbox.http_command().args([flag, value])).failure(),
            cause,
        );
    }
}
