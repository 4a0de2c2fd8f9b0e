//! Installs from a URL.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use super::formats::fixture;
use super::{greeter, greeting, install, plugin_dir};
use crate::support::{Sandbox, assert_contains};

/// Serves the fixtures of packs, and `greeter.py` in ways that go wrong. Returns its URL.
pub fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
            let path = head[0].split([' ', '?']).nth(1).unwrap();
            let script = greeter("1.0", "", "").into_bytes();
            let sized = |size: usize| format!("200 OK\r\nContent-Length: {size}");
            let (status, body) = match (path, fs::read(fixture(&path[1..]))) {
                ("/cut/greeter.py", _) => (sized(script.len() + 1), script),
                ("/huge/greeter.py", _) => (sized(2 << 30), script),
                ("/unsized/greeter.py", _) => ("200 OK".to_owned(), script),
                (_, Ok(body)) => (sized(body.len()), body),
                _ => ("404 Not Found".to_owned(), Vec::new()),
            };
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

#[test]
fn only_a_whole_download_is_installed() {
    let (sandbox, url) = (Sandbox::new(), serve());
    let before = plugin_dir(&sandbox);
    for (folder, cause) in [
        ("cut", "its download was cut off"),
        ("huge", "over the limit of 1 GiB"),
        ("unsized", "may be cut off; give --sha256"),
        ("absent", "404"),
    ] {
        let refusal = install(
            &sandbox,
            &[&format!("{url}/{folder}/greeter.py?token=hush"), "--yes"],
        )
        .failure();
        assert_contains(&refusal, cause);
        assert!(!refusal.contains("hush"), "{refusal}");
    }
    assert_eq!(plugin_dir(&sandbox), before);

    let key = fixture("minisign.pub");
    let source = format!("{url}/greeter-1.0.bxpack?token=hush");
    let offer = install(
        &sandbox,
        &[&source, "--key", key.to_str().unwrap(), "--yes"],
    )
    .success();
    assert_contains(&offer, "signature: good");
    assert_eq!(greeting(&sandbox), "你好 1.0");
    let record = fs::read_to_string(sandbox.path("plugins/greeter.plugin.json")).unwrap();
    assert!(
        record.contains(&url) && !record.contains("hush"),
        "{record}"
    );
}
