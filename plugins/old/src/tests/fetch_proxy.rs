//! `fetch_url` behind a proxy. The mock connects to nothing: it answers for every site itself.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use super::fetch::TEXT;
use super::server::{Server, respond};
use super::{Project, assert_has};

/// Opens each tunnel, and answers the request in it with `head` and the tunnel's target.
fn proxy(head: String) -> Server {
    Server::new(move |target, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let lines = BufReader::new(&*stream).lines().map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).for_each(drop);
        respond(stream, &head, target.as_bytes())
    })
}

fn behind(proxy: &Server, site: &Server) -> Project {
    let proxy = format!("http://ann:hunter2@{}", proxy.host());
    Project::new().with_settings(json!({"proxy": proxy, "allow_hosts": [site.host()]}))
}

#[test]
fn a_request_goes_through_the_proxy() {
    let (proxy, site) = (proxy(TEXT.into()), Server::fixed(TEXT, "direct"));
    let text = behind(&proxy, &site).ok("fetch_url", json!({"url": site.url()}));
    assert_eq!((text, site.connections()), (site.host(), 0));
}

#[test]
fn private_addresses_and_local_names_are_not_asked_of_the_proxy() {
    let (site, inner) = (Server::fixed(TEXT, ""), Server::fixed(TEXT, "private"));
    let proxy = proxy(format!("302 Found\nLocation: {}", inner.url()));
    let project = behind(&proxy, &site);
    for host in [
        "127.0.0.1",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
        "LOCALHOST.",
        "app.localhost",
    ] {
        let url = format!("http://{host}:{}/", inner.port);
        project.refuses("fetch_url", json!({"url": url}), "allow_hosts");
    }
    project.refuses("fetch_url", json!({"url": proxy.url()}), "(loopback)");
    assert_eq!(proxy.connections(), 0);

    project.refuses("fetch_url", json!({"url": site.url()}), "(loopback)");
    assert_eq!((proxy.connections(), inner.connections()), (1, 0));
}

#[test]
fn a_proxys_refusal_and_a_bad_setting_are_named_without_the_password() {
    let (proxy, site) = (Server::fixed("407 Sign In", ""), Server::fixed(TEXT, ""));
    let reply = behind(&proxy, &site)
        .plugin
        .call("fetch_url", json!({"url": site.url()}));
    assert_has(reply.text(), &format!("through the proxy {}", proxy.host()));
    assert!(reply.text().contains("407") && !reply.text().contains("hunter2"));

    for setting in ["socks5://ann:hunter2@localhost:1", "auto"] {
        let project = Project::new().with_settings(json!({"proxy": setting}));
        let error = project.plugin.manifest().unwrap_err();
        assert!(
            error.contains("HTTP proxy") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
