//! Large requests, and results that a client does not read, take bounded memory.

use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    MEMORY_LIMIT_MIB, MIB, Unread, call, health, sandbox_with_frozen_plugin,
    sandbox_with_large_results,
};
use crate::support::http::Reply;
use crate::support::processes::{memory_mib, peak_of_tree_mib, signal};
use crate::support::{Client, assert_contains, eventually};

/// A batch of calls whose results take 4 MiB each, as a 3 MB image does.
fn large_batch(first_id: usize, count: usize) -> Value {
    (first_id..first_id + count)
        .map(|id| call(id, "large", json!({})))
        .collect()
}

#[test]
fn a_session_keeps_no_large_part_of_a_request() {
    let sandbox = sandbox_with_frozen_plugin();
    let mut client = sandbox.serve(&["--type", "test"]);
    let large = "x".repeat(MIB);
    for (method, params) in [
        ("initialize", json!({"capabilities": {"a": large}})),
        (
            "resources/subscribe",
            json!({"uri": format!("frozen://{large}")}),
        ),
    ] {
        let error = client.request(method, params)["error"].take();
        assert_contains(&error.to_string(), "over the limit of 64 KiB");
    }
}

#[test]
fn results_wait_in_memory_when_there_is_no_temp_folder() {
    let sandbox = sandbox_with_large_results();
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    let mut client = Client::connect_as(
        command.env("TMPDIR", sandbox.path("absent")),
        "2025-03-26",
        json!({}),
    );
    client.send_line(large_batch(100, 20).to_string());
    assert_eq!(client.receive(|_| true).as_array().map(Vec::len), Some(20));
}

#[test]
fn a_large_batch_is_answered_whole_in_bounded_memory() {
    let sandbox = sandbox_with_large_results();
    let mut client = Unread::start(&sandbox);
    client.send(large_batch(0, 64));
    assert_eq!(client.read_lines(1)[0] / (4 * MIB), 64);
    assert!(peak_of_tree_mib(client.server.id()) < MEMORY_LIMIT_MIB);
    eventually("the memory is given back", || {
        memory_mib(client.server.id(), "RssAnon") < 20
    });
}

#[test]
fn results_that_a_client_does_not_read_wait_in_bounded_memory() {
    let sandbox = sandbox_with_large_results();
    let mut client = Unread::start(&sandbox);
    for batch in 0..8 {
        client.send(large_batch(batch * 16, 16));
    }
    for id in 1000..1032 {
        client.send(call(id, "large", json!({})));
    }
    // Four batches run, and the others wait until those have been read.
    client.await_calls(4 * 16 + 32);
    let sizes = client.read_lines(8 + 32);
    assert_eq!(
        sizes.iter().map(|size| size / (4 * MIB)).sum::<usize>(),
        8 * 16 + 32
    );
    assert!(peak_of_tree_mib(client.server.id()) < MEMORY_LIMIT_MIB);
}

#[test]
fn unread_replies_over_http_share_one_budget() {
    let sandbox = sandbox_with_large_results();
    let server = sandbox.serve_http();
    let batch = server.post().body(large_batch(0, 8).to_string());
    let sockets: Vec<_> = (0..16).map(|_| batch.start()).collect();
    eventually("the calls have run", || {
        server.log.lines_with("outcome=ok").len() == 16 * 8
    });
    for socket in sockets {
        assert_eq!(Reply::read(socket).text().len() / (4 * MIB), 8);
    }
    assert!(server.peak_memory() < MEMORY_LIMIT_MIB);
}

#[test]
fn dense_requests_share_that_budget() {
    let sandbox = sandbox_with_frozen_plugin();
    let server = sandbox.serve_http();
    let dense = server
        .post()
        .call("frozen", json!({"list": vec![json!({"a": 0}); 124_000]}));
    let _first = dense.start();
    eventually("the first runs", || {
        health(&server)["frozen"]["running"] == 1
    });
    let others: Vec<TcpStream> = (0..8).map(|_| dense.start()).collect();
    for socket in others {
        assert_eq!(Reply::read(socket).assert_refusal(503, "256 MiB")["id"], 1);
    }
    assert_eq!(
        server
            .post()
            .call("healthy", json!({}))
            .send()
            .result()
            .text(),
        "fine"
    );
    assert!(server.peak_memory() < MEMORY_LIMIT_MIB);
}

#[test]
fn while_stdout_is_full_a_cancellation_is_seen_and_sigterm_ends_the_server() {
    let sandbox = sandbox_with_large_results();
    let mut client = Unread::start(&sandbox);
    client.send(call(0, "hold", json!({"name": "a"})));
    sandbox.wait_for_file("work/a.started");
    for id in 1..=20 {
        client.send(call(id, "large", json!({})));
    }
    client.await_calls(20);
    for id in 100..200 {
        client.send(json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
    }
    client.send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}}),
    );
    sandbox.wait_for_file("work/a.cancelled");
    signal(client.server.id(), Signal::TERM);
    eventually("the server exits", || {
        client.server.try_wait().unwrap().is_some()
    });
}
