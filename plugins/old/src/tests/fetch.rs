use std::io::{self, Read, Write};

use bx_plugin::testing::Reply;
use encoding_rs::GBK;
use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use serde_json::{Value, json};

use super::server::{Server, respond};
use super::{Project, assert_has};

const HTML: &str = "200 OK\nContent-Type: text/html";
const TEXT: &str = "200 OK\nContent-Type: text/plain";

fn fetch(server: &Server, mut arguments: Value) -> Reply {
    arguments["url"] = server.url().into();
    let project = Project::new().with_settings(json!({"allow_hosts": [server.host()]}));
    project.plugin.call("fetch_url", arguments)
}

#[track_caller]
fn text_of(head: &str, body: impl Into<Vec<u8>>) -> String {
    let reply = fetch(&Server::fixed(head, body), json!({}));
    assert!(!reply.is_error(), "{}", reply.text());
    reply.text().to_owned()
}

#[track_caller]
fn error_of(head: &str, body: impl Into<Vec<u8>>) -> String {
    let reply = fetch(&Server::fixed(head, body), json!({}));
    assert!(reply.is_error(), "{}", reply.text());
    reply.text().to_owned()
}

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn html_becomes_markdown() {
    let page = "<title>Title</title><style>p{}</style><script>run()</script><h1>标题</h1>\
        <p>A <a href='/b'>link</a> <img alt=logo src='data:image/png;base64,AAAA'></p><ul><li>one</ul>\
        <pre><code class=language-rust>let a = *b;</code></pre>\
        <table><tr><td>k<td>a long value<tr><td>x|y<td><p>1<p>2</table>";
    assert_eq!(
        text_of(HTML, page),
        "Title\n\n# 标题\n\nA [link](/b) logo\n\n- one\n\n```rust\nlet a = *b;\n```\n\n\
         | k | a long value |\n|---|---|\n| x\\|y | 1 2 |"
    );
    assert_eq!(
        fetch(&Server::fixed(HTML, page), json!({"raw": true})).text(),
        page
    );
    assert_eq!(
        text_of("200 OK", "\u{feff}\n<!DOCTYPE html><h1>Untyped</h1>"),
        "# Untyped"
    );
    assert_eq!(
        text_of(HTML, "<table><tr><td><h1>Layout</h1><td>text</table>"),
        "# Layout\n\ntext"
    );
}

#[test]
fn other_text_comes_as_it_is() {
    let body = "{\"a\":  \"<b>*中*</b>\"}\r\n";
    for media_type in [
        "application/json",
        "application/ld+json",
        "text/plain",
        "application/octet-stream",
    ] {
        assert_eq!(
            text_of(&format!("200 OK\nContent-Type: {media_type}"), body),
            body
        );
    }
    assert_has(
        &text_of("204 No Content", ""),
        "HTTP 204 No Content, with no text",
    );
}

#[test]
fn the_charset_comes_from_the_header_or_the_page() {
    let gbk = |text: &str| GBK.encode(text).0.into_owned();
    assert_eq!(
        text_of(
            "200 OK\nContent-Type: Text/HTML ; Charset=\"GBK\"",
            gbk("<meta charset=big5>中文")
        ),
        "中文"
    );
    assert_eq!(
        text_of(
            HTML,
            gbk("<!-- <meta charset=big5> --><script></script><META CHARSET='gb2312'>中文")
        ),
        "中文"
    );
    assert_eq!(
        text_of(
            HTML,
            gbk("<meta http-equiv=Content-Type content='text/html; charset=gbk'>中文")
        ),
        "中文"
    );
    assert_eq!(
        text_of(&format!("{HTML}; charset=gbk"), "\u{feff}中文"),
        "中文"
    );
    assert_eq!(text_of(TEXT, b"\xff\xfea\0\x2d\x4e"), "a中");
    assert_eq!(
        text_of(&format!("{HTML}; utf-8"), "<b>中文</b>"),
        "**中文**"
    );
    let feed = "<?xml version='1.0' encoding='gb2312'?><a>中文</a>";
    assert_eq!(
        text_of("200 OK\nContent-Type: application/xml", gbk(feed)),
        feed
    );

    assert_has(
        &text_of(TEXT, gbk("中文")),
        "not valid UTF-8. Pass `encoding`",
    );
    let mislabelled = Server::fixed(&format!("{TEXT}; charset=utf-8"), gbk("中文"));
    assert_eq!(
        fetch(&mislabelled, json!({"encoding": "GBK"})).text(),
        "中文"
    );
    assert_has(
        fetch(&mislabelled, json!({"encoding": "klingon"})).text(),
        "klingon",
    );
}

#[test]
fn compressed_bodies_are_read() {
    let head = |coding| format!("{TEXT}\nContent-Encoding: {coding}");
    for coding in ["gzip", "GZIP", "x-gzip"] {
        assert_eq!(
            text_of(
                &head(coding),
                all(GzEncoder::new(&b"hello"[..], Compression::fast()))
            ),
            "hello"
        );
    }
    assert_eq!(
        text_of(
            &head("deflate"),
            all(ZlibEncoder::new(&b"hello"[..], Compression::fast()))
        ),
        "hello"
    );
    assert_eq!(text_of(&head("br"), b"\x0b\x02\x80hello\x03"), "hello");
    assert_has(&error_of(&head("zstd"), "?"), "zstd");
    assert_has(
        &error_of(&head("gzip"), "this is not gzip"),
        "Cannot read the body",
    );
}

#[test]
fn errors_and_binaries_are_named() {
    assert_eq!(
        error_of("404 Not Found\nContent-Type: text/html", "<p>No such page"),
        "HTTP 404 Not Found\nNo such page"
    );
    assert_has(
        &error_of("503 Busy\nContent-Type: image/png", "x"),
        "HTTP 503",
    );
    assert_has(
        &error_of("200 OK\nContent-Type: application/pdf", "%PDF-"),
        "binary (application/pdf, 5 bytes)",
    );
    assert_has(
        &error_of("200 OK\nContent-Type: application/x-thing", "a\0b"),
        "binary (application/x-thing",
    );
    assert_has(&error_of(TEXT, b"\x89PNG\0\0"), "binary");
    let project = Project::new();
    project.write("a.txt", "a");
    project.refuses(
        "fetch_url",
        json!({"url": format!("file://{}", project.path("a.txt").display())}),
        "Only http and https",
    );
    project.refuses(
        "fetch_url",
        json!({"url": "no scheme"}),
        "`url` is not valid",
    );
}

#[test]
fn pages_count_characters() {
    let server = Server::fixed(TEXT, "一二三四五");
    let page = |start: usize| fetch(&server, json!({"max_length": 3, "start_index": start}));
    assert_eq!(
        page(0).text(),
        "一二三\n[Cut at character 3 of 5. Continue with start_index=3.]"
    );
    assert_eq!(page(3).text(), "四五");
    assert_has(page(5).text(), "past the end");
}

#[test]
fn redirects_are_followed_up_to_a_cap() {
    let server = Server::new(|path, stream| match path {
        "/" => respond(stream, "301 Moved\nLocation: a/b", b""),
        "/a/b" => respond(stream, "307 Moved\nLocation: ../中#part", b""),
        _ => respond(stream, TEXT, path.as_bytes()),
    });
    assert_eq!(
        fetch(&server, json!({})).text(),
        format!("[Redirected to {}%E4%B8%AD]\n/%E4%B8%AD", server.url())
    );
    assert_has(&error_of("302 Found\nLocation: /", ""), "10 redirects");
    assert_has(
        &error_of("302 Found\nLocation: file:///nowhere", ""),
        "Only http and https",
    );
}

#[test]
fn loopback_is_refused_in_every_spelling_and_at_every_hop() {
    let inner = Server::fixed(TEXT, "private");
    for host in [
        "127.0.0.1",
        "localhost",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ] {
        let url = format!("http://{host}:{}/", inner.port);
        Project::new().refuses("fetch_url", json!({"url": url}), "(loopback)");
    }
    assert_has(
        &error_of(&format!("302 Found\nLocation: {}", inner.url()), ""),
        "allow_hosts",
    );
    assert_eq!(inner.connections(), 0);
}

#[test]
fn an_endless_body_and_a_compression_bomb_end_at_the_cap() {
    let endless = Server::new(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        io::copy(&mut io::repeat(b'a'), stream).map(drop)
    });
    let bomb = Server::new(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n")?;
        io::copy(
            &mut GzEncoder::new(io::repeat(b'a'), Compression::fast()),
            stream,
        )
        .map(drop)
    });
    for server in [endless, bomb] {
        let reply = fetch(&server, json!({}));
        assert!(
            reply
                .text()
                .starts_with("[Incomplete: the body passed the limit of 5 MiB.]\naaa")
        );
        assert!(reply.text().len() <= 32 * 1024);
        assert_has(reply.text(), "of 5242880");
    }
}

/// Sends `start`, then nothing until the client hangs up.
fn stalling(start: &'static str) -> Server {
    Server::new(move |_, stream| {
        stream.write_all(start.as_bytes())?;
        io::copy(stream, &mut io::sink()).map(drop)
    })
}

#[test]
fn a_stalled_server_ends_at_the_time_limit() {
    for start in ["", "HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\nsome"] {
        let server = stalling(start);
        let project = Project::new()
            .with_settings(json!({"allow_hosts": [server.host()], "fetch_timeout_seconds": 1}));
        assert_has(
            project
                .plugin
                .call("fetch_url", json!({"url": server.url()}))
                .text(),
            "time limit",
        );
    }
}

#[test]
fn a_stalled_fetch_can_be_cancelled() {
    let server = stalling("");
    let project = Project::new().with_settings(json!({"allow_hosts": [server.host()]}));
    let reply = project
        .plugin
        .call_until("fetch_url", json!({"url": server.url()}), || {
            server.connections() > 0
        });
    assert_has(reply.text(), "cancelled");
}

#[test]
fn a_body_that_breaks_off_is_marked() {
    let server = Server::new(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf")
    });
    let reply = fetch(&server, json!({}));
    assert!(
        reply.text().starts_with("[Incomplete: ") && reply.text().ends_with("half"),
        "{}",
        reply.text()
    );
}

#[test]
fn nesting_is_converted_up_to_the_limit_and_refused_past_it() {
    for (tags, depth) in [
        ("<div>", 1),
        ("<b>", 1),
        ("<blockquote>", 1),
        ("<ul><li>", 2),
        ("<table><tr><td>", 4),
    ] {
        let text = text_of(HTML, tags.repeat(500 / depth) + "deep");
        assert_has(&text, "deep");
        assert_has(&error_of(HTML, tags.repeat(200_000)), "more than 512 deep");
    }
    let reopened: String = (0..400).map(|id| format!("<b id={id}>")).collect();
    assert_has(
        &error_of(HTML, format!("<p>{reopened}{}", "<p>x".repeat(100_000))),
        "500000 elements",
    );
}
