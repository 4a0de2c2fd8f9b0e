use std::io::Read;

use bx_plugin::testing::Reply;
use encoding_rs::GBK;
use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use serde_json::{Value, json};

use super::server::Server;
use super::{Project, assert_has};

pub const HTML: &str = "200 OK\nContent-Type: text/html";
pub const TEXT: &str = "200 OK\nContent-Type: text/plain";

pub fn fetch(server: &Server, mut arguments: Value) -> Reply {
    arguments["url"] = server.url().into();
    let project = Project::new().with_settings(json!({"allow_hosts": [server.host()]}));
    project.plugin.call("fetch_url", arguments)
}

#[track_caller]
pub fn text_of(head: &str, body: impl Into<Vec<u8>>) -> String {
    let reply = fetch(&Server::fixed(head, body), json!({}));
    assert!(!reply.is_error(), "{}", reply.text());
    reply.text().to_owned()
}

#[track_caller]
pub fn error_of(head: &str, body: impl Into<Vec<u8>>) -> String {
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
fn inline_markup_keeps_its_meaning() {
    for (html, markdown) in [
        ("2<sup>31</sup> - 1", "2^31 - 1"),
        (
            "x<sup>n+1</sup>, H<sub>2</sub>O, a<sub>i</sub><sup>2</sup>",
            "x^(n+1), H_(2)O, a_i^2",
        ),
        ("<code>2<sup>8</sup></code><sup></sup>", "`2^8`"),
        ("Pay<del> 20</del> 10", "Pay ~~20~~ 10"),
        ("<ruby>漢<rp>(</rp><rt>hàn</rt><rp>)</rp></ruby>", "漢(hàn)"),
        (
            "<input type=checkbox checked>done <input value=x>",
            "[x] done",
        ),
        (
            "<math alttext='2^{31}'><msup><mn>2</mn><mn>31</mn></msup></math>",
            "$2^{31}$",
        ),
        (
            "<math><mfrac><mn>1</mn><msup><mn>2</mn><mn>31</mn></msup></mfrac></math>",
            "1/(2^31)",
        ),
    ] {
        assert_eq!(text_of(HTML, html), markdown);
    }
}

#[test]
fn cells_stay_under_their_headings() {
    for (rows, markdown) in [
        ("<tr><td colspan=2>x<td>y", "| x |  | y |"),
        (
            "<tr><td>x<td COLSPAN=' 2px'>y<tr><td colspan=0>z<td>w",
            "| x | y |  |\n| z | w |",
        ),
        ("<tr><td colspan=100>all", "| all |  |  |"),
        (
            "<tr><td rowspan=2>x<td>y<td rowspan=0>z<tr><td>v<tr><td>w",
            "| x | y | z |\n| x | v | z |\n| w |  | z |",
        ),
        (
            "<tr><td rowspan=2 colspan=2>x<td>y<tr><td>z",
            "| x |  | y |\n| x |  | z |",
        ),
        (
            "<tr><td>x<td>Run<pre>if a | b:\n  c(`d`)</pre>now<td>z",
            "| x | Run<br>`if a \\| b:`<br>``   c(`d`) ``<br>now | z |",
        ),
        (
            "<tr><td><ul><li><pre>a\n b</pre></ul>c<td><pre></pre><td>z",
            "| `a`<br>` b`<br>c |  | z |",
        ),
        (
            "<tr><td><h2>x</h2><td><table><tr><td>y</table><td>z",
            "| ## x | \\| y \\| \\|---\\| | z |",
        ),
        ("<tr><td rowspan=9>x<tbody><tr><td>y", "| x |\n| y |"),
    ] {
        assert_eq!(
            text_of(HTML, format!("<table><tr><th>A<th>B<th>C{rows}</table>")),
            format!("| A | B | C |\n|---|---|---|\n{markdown}")
        );
    }
    assert_eq!(
        text_of(
            HTML,
            "<table><tr><th colspan=2>A<tr><td>x<td>y<td>z</table>"
        ),
        "| A |  |  |\n|---|---|---|\n| x | y | z |"
    );
}

#[test]
fn preformatted_text_is_fenced() {
    for (html, markdown) in [
        ("<pre>a<br>  b</pre>", "```\na\n  b\n```"),
        (
            "<pre>\r\n  *a*\r\n\r\n\r\n&nbsp;b\r\n</pre>",
            "```\n  *a*\n\n\n b\n```",
        ),
        (
            "<pre class=lang-c><b>int</b> <a href=x>f</a>();<button>Copy</button></pre>",
            "```c\nint f();\n```",
        ),
        (
            "<pre><code><div>a</div><div>  b<br></div></code></pre>",
            "```\na\n  b\n```",
        ),
        ("<pre>```\nx</pre>", "````\n```\nx\n````"),
        ("<ul><li><pre>a<br> b</pre></ul>", "- ```\n  a\n   b\n  ```"),
    ] {
        assert_eq!(text_of(HTML, html), markdown);
    }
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
