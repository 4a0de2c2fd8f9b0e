//! Where `fetch_url` stops: addresses, redirects, size, time and the cost of a page.

use std::io::{self, Write};

use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::json;

use super::fetch::{HTML, TEXT, error_of, fetch, text_of};
use super::server::{Server, respond};
use super::{Project, assert_has};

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

fn refresh(content: &str) -> String {
    format!("<META HTTP-EQUIV=Refresh content=\"{content}\">")
}

#[test]
fn a_page_that_only_refreshes_is_followed() {
    for page in [
        refresh("0;url=a/中"),
        refresh(" 0.5 , URL = 'a/中#part' junk"),
        refresh("60 a/中"),
        refresh("3; url=中") + "<base href=/a/><title>Moved</title><a href=中>Click here</a>",
    ] {
        let server = Server::new(move |path, stream| match path {
            "/" => respond(stream, HTML, page.as_bytes()),
            _ => respond(stream, TEXT, b"arrived"),
        });
        assert_eq!(
            fetch(&server, json!({})).text(),
            format!("[Redirected to {}a/%E4%B8%AD]\narrived", server.url())
        );
        assert_has(fetch(&server, json!({"raw": true})).text(), "<META");
    }
}

#[test]
fn a_page_with_content_of_its_own_is_not_left() {
    assert_eq!(text_of(HTML, refresh("5") + "Status"), "Status");
    assert_eq!(text_of(HTML, refresh("0; url=/#top") + "Status"), "Status");
    for page in [
        refresh("900; url=/logout") + "Text",
        refresh("0; url=/logout") + &"Text ".repeat(200),
    ] {
        assert_has(&text_of(HTML, page), "/logout]\nText");
    }
}

#[test]
fn a_refresh_obeys_the_rules_for_redirects() {
    let inner = Server::fixed(TEXT, "private");
    assert_has(
        &error_of(HTML, refresh(&format!("0; url={}", inner.url()))),
        "allow_hosts",
    );
    assert_eq!(inner.connections(), 0);
    assert_has(
        &error_of(HTML, refresh("0; url=file:///nowhere")),
        "Only http and https",
    );

    let circle = Server::new(|path, stream| match path {
        "/" => respond(stream, HTML, refresh("0; url=/back").as_bytes()),
        _ => respond(stream, "302 Found\nLocation: /", b""),
    });
    assert_has(fetch(&circle, json!({})).text(), "10 redirects");
    assert_eq!(circle.connections(), 11);
}

#[test]
fn spans_that_multiply_cells_are_refused() {
    let page = format!(
        "<table><tr>{}{}",
        "<td rowspan=0>x".repeat(1000),
        "<tr>".repeat(1000)
    );
    assert_has(&error_of(HTML, page), "more than 500000 cells");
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

#[test]
fn a_long_link_that_every_paragraph_reopens_is_refused() {
    let page = format!("<p><a href={}>{}", "x".repeat(20_000), "<p>x".repeat(2000));
    assert_has(&error_of(HTML, page), "attributes take more than 32 MiB");
}

#[test]
fn indents_stop_at_ten_levels() {
    assert_eq!(
        text_of(HTML, "<blockquote>".repeat(11) + "a"),
        "> ".repeat(10) + "a"
    );
}
