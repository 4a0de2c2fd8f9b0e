//! What passes through a connection to the proxy.

use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::*;
use crate::{Shared, http};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

async fn accept(listener: &TcpListener) -> TcpStream {
    listener.accept().await.unwrap().0
}

async fn send(stream: &mut TcpStream, text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
}

async fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

async fn head(stream: &mut TcpStream) -> String {
    read_until(stream, "\r\n\r\n").await
}

/// A connection to a proxy that allows `entries`, on which `request` has been sent.
async fn ask(entries: &str, request: &str) -> (TcpStream, std::sync::Arc<Shared>) {
    let ((listener, port), shared) = (listen().await, Shared::new(allowing(entries)));
    let mut client = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(http::serve(accept(&listener).await, shared.clone()));
    send(&mut client, request).await;
    (client, shared)
}

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_outlives_a_half_close() {
    let (listener, port) = listen().await;
    let request = format!("CONNECT loopback.internal:{port} HTTP/1.1\r\n\r\nearly");
    let (mut client, _) = ask("loopback.internal", &request).await;
    assert_eq!(head(&mut client).await, "HTTP/1.1 200 OK\r\n\r\n");
    client.shutdown().await.unwrap();
    let (mut server, mut received) = (accept(&listener).await, String::new());
    server.read_to_string(&mut received).await.unwrap();
    assert_eq!(received, "early");
    send(&mut server, "late.").await;
    assert_eq!(read_until(&mut client, ".").await, "late.");
}

#[tokio::test]
async fn a_plain_request_arrives_with_its_body_and_the_host_that_was_checked() {
    let (listener, port) = listen().await;
    let request = format!(
        "POST http://127.0.0.1:{port}/a%20b?c HTTP/1.1\r\nHost: other.test\r\nX-Kept: 1\r\n\
         Connection: X-Hop\r\nX-Hop: 1\r\nProxy-Authorization: x\r\nContent-Length: 7\r\n\r\n你好."
    );
    let (mut client, _) = ask("127.0.0.1", &request).await;
    let mut server = accept(&listener).await;
    let received = head(&mut server).await;
    let mut lines = Vec::from_iter(received.trim().lines());
    lines.sort_unstable();
    let host = format!("Host: 127.0.0.1:{port}");
    assert_eq!(
        lines,
        [
            "Content-Length: 7",
            &host,
            "POST /a%20b?c HTTP/1.1",
            "X-Kept: 1"
        ]
    );
    assert_eq!(read_until(&mut server, ".").await, "你好.");

    // A stream's first part arrives while the rest is still to come.
    send(
        &mut server,
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n",
    )
    .await;
    assert!(
        read_until(&mut client, "first")
            .await
            .starts_with("HTTP/1.1 200 OK")
    );
}

#[tokio::test]
async fn each_request_of_a_connection_is_checked() {
    let ((listener, port), start) = (listen().await, Instant::now());
    let get = |host| format!("GET http://{host}:{port}/secret HTTP/1.1\r\n\r\n");
    let (mut client, shared) =
        ask("loopback.internal loopback.test", &get("loopback.internal")).await;
    let mut server = accept(&listener).await;
    head(&mut server).await;
    send(&mut server, OK).await;
    read_until(&mut client, "ok").await;
    assert_eq!(shared.journal.since(start), None);

    for host in ["127.0.0.1", "loopback.test"] {
        send(&mut client, &get(host)).await;
        let refusal = format!("The plugin demo may not reach {host}:{port}");
        assert!(
            head(&mut client)
                .await
                .starts_with(&format!("HTTP/1.1 403 {refusal}"))
        );
        assert!(read_until(&mut client, "\n").await.starts_with(&refusal));
        let journal = shared.journal.since(start).unwrap();
        assert!(journal.contains(&refusal) && !journal.contains("secret"));
    }
}

#[tokio::test]
async fn a_closed_port_is_not_blamed_on_the_limits() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    let (mut client, _) = ask("127.0.0.1", &format!("CONNECT {address} HTTP/1.1\r\n\r\n")).await;
    let expected = format!("502 The plugin demo may reach {address}, but the connection failed");
    assert_contains(&head(&mut client).await, &expected);
}

#[tokio::test]
async fn a_malformed_request_is_refused() {
    for line in [
        "GET /",
        "GET https://a.test/",
        "GET http://a.test:99999/",
        "CONNECT a.test",
        "CONNECT a..test:443",
        "CONNECT http://a.test:80/",
        "\u{5}\u{1}\0",
    ] {
        let (mut client, _) = ask("", &format!("{line} HTTP/1.1\r\n\r\n")).await;
        assert_contains(&head(&mut client).await, "HTTP/1.1 400 ");
    }
    let endless = format!("GET http://a.test/ HTTP/1.1\r\nX: {}", "x".repeat(65 << 10));
    let (mut client, _) = ask("", &endless).await;
    assert_contains(&head(&mut client).await, "HTTP/1.1 431 ");
}

#[tokio::test]
async fn the_users_proxy_gets_requests_by_name_and_with_its_password() {
    let (listener, port) = listen().await;
    set_variable("ALL_PROXY", format!("http://me:p%40ss@127.0.0.1:{port}"));
    let password = "Basic bWU6cEBzcw==\r\n";

    let (mut client, _) = ask("a.test", "CONNECT a.test:443 HTTP/1.1\r\n\r\n").await;
    let mut upstream = accept(&listener).await;
    let received = head(&mut upstream).await;
    assert!(received.starts_with("CONNECT a.test:443 ") && received.contains(password));
    send(&mut upstream, "HTTP/1.0 200 Fine\r\nVia: x\r\n\r\nbanner.").await;
    assert_eq!(
        read_until(&mut client, "banner.").await,
        "HTTP/1.1 200 OK\r\n\r\nbanner."
    );

    for (method, is_signed) in [("GET", true), ("TRACE", false)] {
        let request = format!("{method} http://a.test/b?c HTTP/1.1\r\n");
        let (mut client, _) = ask("a.test", &format!("{request}\r\n")).await;
        let mut upstream = accept(&listener).await;
        let received = head(&mut upstream).await;
        assert!(received.starts_with(&request), "{received}");
        assert_eq!(received.contains(password), is_signed);
        send(&mut upstream, OK).await;
        assert_contains(&read_until(&mut client, "ok").await, "200 OK");
    }
}

#[tokio::test]
async fn a_fault_of_the_users_proxy_is_named_without_its_password() {
    let (listener, port) = listen().await;
    set_variable("ALL_PROXY", format!("me:hunter2@127.0.0.1:{port}"));
    for (request, reply, cause) in [
        (
            "CONNECT a.test:443",
            "HTTP/1.1 407 No",
            "wants another user name or password",
        ),
        (
            "GET http://a.test/",
            "HTTP/1.1 407 No",
            "wants another user name or password",
        ),
        (
            "CONNECT a.test:443",
            "HTTP/1.1 403 No",
            "answered with status 403",
        ),
        ("CONNECT a.test:443", "nonsense", "sent no valid reply"),
    ] {
        let (mut client, _) = ask("a.test", &format!("{request} HTTP/1.1\r\n\r\n")).await;
        let mut upstream = accept(&listener).await;
        head(&mut upstream).await;
        send(&mut upstream, &format!("{reply}\r\n\r\n")).await;
        let answer = head(&mut client).await;
        assert_contains(&answer, &format!("the proxy in bx-mcp's ALL_PROXY {cause}"));
        assert!(answer.starts_with("HTTP/1.1 502 ") && !answer.contains("hunter2"));
    }
    set_variable("ALL_PROXY", format!("socks5://me:hunter2@127.0.0.1:{port}"));
    let (mut client, _) = ask("a.test", "CONNECT a.test:443 HTTP/1.1\r\n\r\n").await;
    let answer = head(&mut client).await;
    assert!(answer.contains("SOCKS") && !answer.contains("hunter2"));
}

#[tokio::test]
async fn this_machine_is_reached_without_the_users_proxy() {
    let ((_upstream, upstream_port), (listener, port)) = (listen().await, listen().await);
    set_variable("ALL_PROXY", format!("socks5://127.0.0.1:{upstream_port}"));
    let request = format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\nhello.");
    let (mut client, _) = ask("127.0.0.1", &request).await;
    assert_contains(&head(&mut client).await, "200 OK");
    assert_eq!(
        read_until(&mut accept(&listener).await, ".").await,
        "hello."
    );
}
