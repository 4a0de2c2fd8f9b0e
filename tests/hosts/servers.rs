//! `hosts` for other MCP servers, on stdio and behind a URL.

use serde_json::json;

use super::{Setup, Site, can_isolate, fetch_in_shell};
use crate::support::{assert_contains, eventually};

#[test]
fn a_server_on_stdio_reaches_its_hosts_whatever_proxy_its_entry_names() {
    if !can_isolate() {
        return;
    }
    let (listed, other) = (Site::start(), Site::start());
    let mut host = Setup {
        settings: &format!(
            "[limits.other]\nsandbox = true\nhosts = ['localhost:{}']",
            listed.port
        ),
        server: Some(json!({
            "command": "python3",
            "args": ["-c", include_str!("../fixtures/subject.py")],
            "env": {"http_proxy": other.url("127.0.0.1"), "NO_PROXY": "localhost"},
        })),
        ..Setup::default()
    }
    .start();
    eventually("the server is listed", || {
        host.client.tool_names().contains(&"attempt".to_owned())
    });
    let mut get = |site: &Site| {
        host.client
            .call("attempt", fetch_in_shell(&site.url("localhost")))
    };
    get(&listed).text();
    assert_contains(get(&other).error(), "under [limits.other]");
    assert_eq!((listed.requests().len(), other.requests().len()), (1, 0));
}

#[test]
fn the_url_of_a_remote_server_must_be_allowed() {
    for (limits, refusal) in [
        ("sandbox = true", Some("may not reach loopback.test:")),
        (
            "hosts = ['a.test']",
            Some("set hosts = [\"a.test\", \"loopback.test:"),
        ),
        (
            "hosts = ['loopback.test']",
            Some("which leads to 127.0.0.1"),
        ),
        ("hosts = ['loopback.test', '127.0.0.1']", None),
    ] {
        let site = Site::start();
        let host = Setup {
            settings: &format!("[limits.other]\n{limits}"),
            server: Some(json!({"url": site.url("loopback.test")})),
            ..Setup::default()
        }
        .start();
        match refusal {
            Some(refusal) => {
                host.client.log.wait_for(refusal);
                assert!(site.requests().is_empty(), "{limits}");
            }
            None => eventually("the server is asked", || !site.requests().is_empty()),
        }
    }
}

#[test]
fn a_name_that_could_not_be_checked_is_not_connected_to_directly() {
    let (site, upstream) = (Site::start(), Site::start());
    let host = Setup {
        settings: "limits.other.hosts = ['late.test']",
        server: Some(json!({"url": site.url("late.test")})),
        // The client does not use this proxy for an `http://` URL.
        variables: &[("HTTPS_PROXY", &upstream.url("127.0.0.1"))],
        ..Setup::default()
    }
    .start();
    host.client.log.wait_for("its server cannot be reached");
    assert!(site.requests().is_empty());
}
