//! What one client can cost the server and the other clients.

use std::io::Write;
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;

use serde_json::json;

use crate::support::http::{Reply, Server};
use crate::support::{PATIENCE, Sandbox, eventually};

const MIB: usize = 1 << 20;

fn assert_serves(server: &Server) {
    assert_eq!(
        server
            .post()
            .call("echo", json!({"text": "hi"}))
            .send()
            .result()
            .text(),
        "hi"
    );
}

#[test]
fn a_body_over_the_limit_is_refused_unread() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let before = server.peak_memory();
    server
        .post()
        .header("Content-Length", "99999999999")
        .send()
        .assert_refusal(413, "16 MiB");
    server
        .post()
        .body(vec![b' '; 16 * MIB + 1])
        .send()
        .assert_refusal(413, "16 MiB");

    let mut socket = server.post().header("Transfer-Encoding", "chunked").start();
    let chunk = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
    let reader = socket.try_clone().unwrap();
    let sender =
        thread::spawn(move || (0..200).try_for_each(|_| socket.write_all(chunk.as_bytes())));
    Reply::read(reader).assert_refusal(413, "16 MiB");
    let _ = sender.join().unwrap();
    assert!(server.peak_memory() < before + 100);

    let mut at_the_limit = br#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#.to_vec();
    at_the_limit.resize(16 * MIB, b' ');
    assert_eq!(server.post().body(at_the_limit.clone()).status(), 200);
    assert_eq!(server.post().forwarded().body(at_the_limit).status(), 401);
    assert_serves(&server);
}

#[test]
fn a_head_over_the_limit_is_refused() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let status = |size| {
        server
            .get("/healthz")
            .header("Cookie", &"x".repeat(size))
            .status()
    };
    assert_eq!([60 << 10, 65 << 10].map(status), [200, 431]);
    // `Host` is the first header.
    let full = (1..100).fold(server.get("/healthz"), |request, number| {
        request.header(&format!("X-{number}"), "a")
    });
    assert_eq!([full.status(), full.header("X", "a").status()], [200, 431]);
}

#[test]
fn a_stalled_upload_times_out() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("upload_timeout = 0.5");
    let server = sandbox.serve_http();
    server
        .post()
        .body("{")
        .header("Content-Length", "100")
        .send()
        .assert_refusal(408, "500ms");
}

#[test]
fn stalled_uploads_share_a_budget_that_small_requests_do_not_need() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("upload_timeout = 600");
    let server = sandbox.serve_http();
    let stalling = server
        .post()
        .body(vec![b' '; 16 * MIB - 1])
        .header("Content-Length", &(16 * MIB).to_string());
    let stalled = [(); 17].map(|()| stalling.start());
    let (sender, replies) = mpsc::channel();
    for socket in &stalled {
        let (socket, sender) = (socket.try_clone().unwrap(), sender.clone());
        thread::spawn(move || socket.peek(&mut [0]).map(|_| sender.send(socket)));
    }
    Reply::read(replies.recv_timeout(PATIENCE).unwrap()).assert_refusal(503, "256 MiB");
    assert_serves(&server);
    for socket in stalled {
        let _ = socket.shutdown(Shutdown::Both);
    }
    let large = server.post().body(vec![b' '; 16 * MIB]);
    eventually("the budget is free again", || large.status() == 400);
}

#[test]
fn a_session_with_64_mib_of_open_calls_takes_no_more_and_still_answers_a_ping() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let (mut stream, endpoint) = server.open_legacy("/sse");
    let hold = |id: usize| {
        let params = json!({"name": "hold", "arguments": {"name": "a"}});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let mut body = call.to_string().into_bytes();
        body.resize(16 * MIB, b' ');
        endpoint.body(body).send()
    };
    // A first message within the stream's 30 s makes it a session.
    endpoint.ping().send();
    stream.message();
    assert_eq!([2, 3, 4, 5].map(|id| hold(id).status), [202; 4]);
    hold(6).assert_refusal(503, "64 MiB");
    endpoint.ping().send();
    assert_eq!(stream.message()["result"], json!({}));
}

#[test]
fn a_client_that_never_reads_its_stream_loses_its_session() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let before = server.peak_memory();
    let (_unread, endpoint) = server.open_legacy("/sse");
    let params = json!({"name": "echo", "arguments": {"text": "x".repeat(1024), "times": 1024}});
    let sent = (0..200).take_while(|&id| {
        let is_taken = endpoint.rpc_as(id, "tools/call", params.clone()).status() == 202;
        eventually("the call ends", || {
            server.log.lines_with("tool=\"echo\"").len() > id || endpoint.body("{").status() == 404
        });
        is_taken
    });
    assert!((60..200).contains(&sent.count()));
    server.log.wait_for("64 MiB of replies unread");
    assert!(server.peak_memory() < before + 300);
    assert_serves(&server);
}

#[test]
fn a_full_table_gives_up_its_longest_idle_session_and_never_a_busy_one() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("max_sessions = 3");
    let server = sandbox.serve_http();
    let open = || server.open_session(server.post());
    let listening = open();
    let _stream = listening.method("GET").send();
    let (used, idle) = (open(), open());
    assert_eq!(used.ping().status(), 200);
    let newest = open();
    assert_eq!(
        [&listening, &used, &idle].map(|it| it.ping().status()),
        [200, 200, 404]
    );

    let _call = used.call("hold", json!({"name": "a"})).start();
    sandbox.wait_for_file("work/a.started");
    let stream = newest.method("GET").send();
    let initialize = server.post().initialize(json!({}));
    initialize.send().assert_refusal(503, "limit of 3 sessions");
    assert_serves(&server);
    drop(stream);
    eventually("there is room again", || initialize.status() == 200);
}

#[test]
fn streams_that_never_speak_push_out_only_each_other() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("max_sessions = 2");
    let server = sandbox.serve_http();
    let session = server.open_session(server.post());
    let mut silent: Vec<_> = (0..257).map(|_| server.open_legacy("/sse")).collect();
    assert_eq!(silent[0].1.ping().status(), 404);
    assert_eq!(silent[0].0.event(), None);
    assert_eq!(session.ping().status(), 200);
    let (mut stream, endpoint) = server.open_legacy("/sse");
    endpoint.ping().send();
    assert_eq!(stream.message()["result"], json!({}));
}

#[test]
fn strangers_streams_do_not_push_out_one_with_a_key() {
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["ann"]);
    let server = Server::start(sandbox.http_command().env("MCP_REQUIRE_AUTH", "1"));
    let (mut stream, endpoint) = server.open_legacy(&format!("/sse?api_key={key}"));
    let _silent: Vec<_> = (0..256).map(|_| server.open_legacy("/sse")).collect();
    assert_eq!(endpoint.ping().status(), 202);
    assert_eq!(stream.message()["result"], json!({}));
}
