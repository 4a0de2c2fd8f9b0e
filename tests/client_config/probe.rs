use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{any, get, post};
use futures::StreamExt;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Checked, DEVIN, Home, SECRET, check_entry};
use crate::support::http::closed_port;
use crate::support::{eventually, processes};

fn probe(entry: Value) -> Checked {
    check_entry(DEVIN, entry, &["--probe"])
}

fn shell(script: &str) -> Value {
    json!({"command": "sh", "args": ["-c", script]})
}

/// Two pages of tools, `count` in all.
fn answer(id: u64, count: usize) -> Value {
    let result = match id {
        0 => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}),
        1 => json!({"tools": [{"name": "first"}], "nextCursor": "more"}),
        _ => {
            json!({"tools": (1..count).map(|n| json!({"name": format!("t{n}")})).collect::<Vec<_>>()})
        }
    };
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

/// A stdio server that prints a banner and wants a ping answered first.
fn script(tools: usize) -> String {
    let [hello, first, second] = [0, 1, 2].map(|id| answer(id, tools));
    let ping = json!({"jsonrpc": "2.0", "id": "p", "method": "ping"});
    format!(
        "echo Starting; read a; echo '{ping}'; read a; echo '{hello}'; read a; read a; echo '{first}'; read a; echo '{second}'; read a"
    )
}

fn which_still_run(pid_file: &Path) -> Vec<bool> {
    let pids = std::fs::read_to_string(pid_file).unwrap();
    pids.split_whitespace()
        .map(|pid| processes::is_running(pid.parse().unwrap()))
        .collect()
}

#[test]
fn nothing_starts_unless_asked_for_and_enabled() {
    let home = Home::new();
    let config = |disabled| {
        json!({"mcpServers": {"s": {"command": "touch", "args": ["started"], "disabled": disabled}}}).to_string()
    };
    home.check(DEVIN, config(false), &[]);
    home.check(DEVIN, config(true), &["--probe"]).has(&[], &[]);
    assert!(!home.path().join("started").exists());
    home.check(DEVIN, config(false), &["--probe"])
        .has(&["no answer (it exited with status 0)"], &[]);
    assert!(home.path().join("started").exists());
}

#[test]
fn tools_are_listed_and_counted_against_the_limit() {
    let checked = probe(shell(&script(3)));
    checked.has(&[], &[]).shows("3 tools: first, t1, t2");
    assert_eq!(
        checked.json["servers"][0]["tools"],
        json!(["first", "t1", "t2"])
    );

    let mut config = json!({"mcpServers": {"a": shell(&script(50)), "b": shell(&script(51))}});
    Home::new()
        .check(DEVIN, config.to_string(), &["--probe"])
        .has(&[], &["101 tools, over Devin's limit of 100"]);
    config["mcpServers"]["b"]["disabledTools"] = json!(["first"]);
    Home::new()
        .check(DEVIN, config.to_string(), &["--probe"])
        .has(&[], &[]);
}

#[test]
fn a_failure_says_why() {
    probe(json!({"command": "no-such-program"})).has(&["the command was not found"], &[]);
    probe(shell(
        "seq $((1000 * 100)) >&2; echo 'No module named mcp' >&2; exit 3",
    ))
    .has(&["99999 | 100000 | No module named mcp"], &[])
    .shows("exited with status 3");
    probe(json!({"command": "head", "args": ["-c", "17000000", "/dev/zero"]}))
        .has(&["over 16 MiB"], &[]);
    let config = json!({"inputs": [{"id": "key"}], "servers": {"s": {"command": "x", "args": ["${input:key}"]}}});
    Home::new()
        .check(".vscode/mcp.json", config.to_string(), &["--probe"])
        .has(&[], &["only the editor has the value of ${input:key}"]);
}

#[test]
fn a_server_cannot_repeat_a_secret() {
    let repeat = r#"echo "got $0 and $A." >&2"#;
    for (arg, env) in [
        (SECRET, "a"),
        ("a", SECRET),
        ("${env:HELD}", "a"),
        ("a", "x${env:HELD}x"),
    ] {
        probe(json!({"command": "sh", "args": ["-c", repeat, arg], "env": {"A": env}}))
            .shows("got ");
    }
    probe(json!({"command": "sh", "args": ["-c", repeat, "${env:HELD}"]}))
        .shows("got ${env:HELD} and");
    probe(json!({"command": "sh", "args": ["-c", "echo using $API_KEY | cut -c-16 >&2"], "env": {"API_KEY": SECRET}})).shows("using ***");
    probe(shell(
        "echo password: $HELD >&2; echo at https://me:$HELD@db/app >&2",
    ))
    .shows(": *** | at https://***@db/app");
    let error = r#"read a; echo '{"id": 0, "error": {"code": 1, "message": "bad '$API_KEY'"}}'"#;
    probe(json!({"command": "sh", "args": ["-c", error], "env": {"API_KEY": SECRET}}))
        .shows("`initialize` got error 1: bad ***");
}

#[test]
fn no_process_outlives_a_probe() {
    let apart = bx_test_support::apart();
    let leave_two =
        format!("sleep 600 & echo $! $$ >> pids; ({apart} sleep 600 & echo $! >> pids)");
    let home = Home::new();
    let config = json!({"mcpServers": {"s": shell(&format!("{leave_two}; {}", script(1)))}});
    home.check(DEVIN, config.to_string(), &["--probe"])
        .has(&[], &[]);
    assert_eq!(which_still_run(&home.path().join("pids")), [false; 6]);

    let home = Home::new();
    let config = json!({"mcpServers": {"s": shell("echo $$ >> pids; exec sleep 600")}});
    home.check(DEVIN, config.to_string(), &["--probe", "--timeout", "1"])
        .has(&["timed out after 1 s"], &[]);
    assert!(!which_still_run(&home.path().join("pids")).contains(&true));
}

#[test]
fn an_interrupted_probe_ends_its_servers() {
    let home = Home::new();
    home.write(
        DEVIN,
        json!({"mcpServers": {"s": shell("sleep 600 & echo $! $$ > pids; echo > ready; wait")}})
            .to_string(),
    );
    let mut checker = home
        .command(&["check", DEVIN, "--probe", "--timeout", "600"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the server runs", || home.path().join("ready").exists());
    processes::signal(checker.id(), Signal::INT);
    assert!(!checker.wait().unwrap().success());
    assert_eq!(which_still_run(&home.path().join("pids")), [false; 2]);
}

/// Serves on loopback for as long as the runtime lives.
fn serve(router: Router) -> (tokio::runtime::Runtime, String) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(async { axum::serve(listener, router).await });
    (runtime, origin)
}

fn id_of(body: &str) -> Option<u64> {
    serde_json::from_str::<Value>(body).ok()?["id"].as_u64()
}

#[test]
fn streamable_http_keeps_its_session_and_sends_the_headers() {
    let closed = Arc::new(Mutex::new(0));
    let count = Arc::clone(&closed);
    let handle = async |headers: HeaderMap, body: String| {
        let has = |name: &str, value: &str| headers.get(name).is_some_and(|found| found == value);
        match id_of(&body) {
            _ if !has("authorization", &format!("Bearer {SECRET}")) => {
                (StatusCode::UNAUTHORIZED, SECRET).into_response()
            }
            Some(0) => ([("mcp-session-id", "s1")], answer(0, 2).to_string()).into_response(),
            _ if !has("mcp-session-id", "s1") || !has("mcp-protocol-version", "2025-06-18") => {
                StatusCode::BAD_REQUEST.into_response()
            }
            Some(id) => (
                [("content-type", "text/event-stream")],
                format!("id: 1\ndata:\n\ndata: {}\r\n\r\n", answer(id, 2)),
            )
                .into_response(),
            None => StatusCode::ACCEPTED.into_response(),
        }
    };
    let routes = Router::new().route(
        "/mcp/",
        post(handle).delete(move || async move { *count.lock().unwrap() += 1 }),
    );
    let (_server, origin) = serve(routes.route("/mcp", any(async || Redirect::temporary("/mcp/"))));
    let url = format!("{origin}/mcp");

    probe(json!({"url": url, "headers": {"Authorization": "Bearer ${env:HELD}"}}))
        .has(&[], &[])
        .shows("2 tools: first, t1");
    assert_eq!(*closed.lock().unwrap(), 2);
    probe(json!({"url": url})).has(&["HTTP 401"], &[]);
    let codex = format!(
        "[mcp_servers.s]\nurl = '{url}'\nbearer_token_env_var = 'HELD'\nenabled_tools = ['t1']"
    );
    Home::new()
        .check("config.toml", codex, &["--probe"])
        .has(&[], &[])
        .shows("1 tool: t1");
}

fn legacy_server(endpoint: String) -> Router {
    let stream = Arc::new(Mutex::new(None));
    let opened = Arc::clone(&stream);
    let open = move || async move {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        sender
            .send(Event::default().event("endpoint").data(endpoint))
            .unwrap();
        *opened.lock().unwrap() = Some(sender);
        Sse::new(
            futures::stream::poll_fn(move |context| receiver.poll_recv(context))
                .map(Ok::<_, std::io::Error>),
        )
    };
    let message = move |body: String| async move {
        if let (Some(id), Some(sender)) = (id_of(&body), &*stream.lock().unwrap()) {
            sender
                .send(Event::default().data(answer(id, 2).to_string()))
                .unwrap();
        }
        StatusCode::ACCEPTED
    };
    Router::new()
        .route("/sse", get(open))
        .route("/messages", post(message))
}

#[test]
fn legacy_sse_is_used_where_the_editor_would_use_it() {
    let (_server, origin) = serve(legacy_server("/messages?session=1".into()));
    let url = format!("{origin}/sse");
    probe(json!({"url": url})).has(&[], &[]).shows("2 tools");
    check_entry(
        ".mcp.json",
        json!({"url": url, "type": "sse"}),
        &["--probe"],
    )
    .has(&[], &[])
    .shows("2 tools");
    check_entry(
        ".mcp.json",
        json!({"url": url, "type": "http"}),
        &["--probe"],
    )
    .has(&["HTTP 405"], &[]);
}

#[test]
fn headers_never_go_to_another_origin() {
    let (_other, elsewhere) = serve(legacy_server(String::new()));
    let endpoint = format!("{elsewhere}/messages");
    let moved = Redirect::temporary(&endpoint);
    let (_server, origin) =
        serve(legacy_server(endpoint).route("/moved", any(move || async move { moved })));
    check_entry(
        ".mcp.json",
        json!({"url": format!("{origin}/sse"), "type": "sse"}),
        &["--probe"],
    )
    .has(&["another origin"], &[]);
    probe(json!({"url": format!("{origin}/moved")})).has(&["another origin"], &[]);
}

#[test]
fn a_remote_failure_says_why_without_the_url() {
    let challenge = [(
        "www-authenticate",
        r#"Bearer resource_metadata="/metadata""#,
    )];
    let routes = Router::new()
        .route("/stall", any(std::future::pending::<()>))
        .route("/page", any(async || "<html>"))
        .route(
            "/oauth",
            any(move || async move { (StatusCode::UNAUTHORIZED, challenge) }),
        );
    let (_server, origin) = serve(routes);
    let at = |path: &str| json!({"url": format!("{origin}/{path}?k=${{env:HELD}}")});
    check_entry(DEVIN, at("stall"), &["--probe", "--timeout", "1"]).has(&["timed out"], &[]);
    probe(at("page")).has(&["not JSON"], &[]);
    probe(at("missing")).has(&["HTTP 404"], &[]);
    probe(at("oauth")).has(&[], &["OAuth sign-in"]);

    let closed = closed_port(Ipv4Addr::LOCALHOST, 0);
    let url = format!("http://{}/{SECRET}", closed.local_addr().unwrap());
    probe(json!({"url": url})).has(&["cannot connect: Connection refused"], &[]);
}

/// The answer of a server that speaks only revision 2026-07-28, which has no `initialize`.
fn stateless_answer(method: &str, id: u64) -> Value {
    let result = match method {
        "server/discover" => json!({
            "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        }),
        "tools/list" => {
            json!({"resultType": "complete", "tools": [{"name": "new", "inputSchema": {"type": "object"}}]})
        }
        _ => return json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "No"}}),
    };
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

#[test]
fn a_server_of_the_stateless_revision_alone_lists_its_tools() {
    let steps = [("initialize", 0), ("server/discover", 0), ("tools/list", 1)];
    let steps =
        steps.map(|(method, id)| format!("read a; echo '{}'", stateless_answer(method, id)));
    probe(shell(&steps.join("; ")))
        .has(&[], &[])
        .shows("1 tool: new");

    let handle = async |headers: HeaderMap, body: String| {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        match (
            header("mcp-protocol-version"),
            header("mcp-method"),
            id_of(&body),
        ) {
            (Some("2026-07-28"), Some(method), Some(id)) => {
                stateless_answer(method, id).to_string().into_response()
            }
            _ => StatusCode::BAD_REQUEST.into_response(),
        }
    };
    let (_server, origin) = serve(Router::new().route("/mcp", post(handle)));
    probe(json!({"url": format!("{origin}/mcp")}))
        .has(&[], &[])
        .shows("1 tool: new");
}
