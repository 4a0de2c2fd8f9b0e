//! What a plugin can reach through the proxy.

use serde_json::json;

use super::{Host, Setup, Site, can_isolate, fetch, fetch_in_shell};
use crate::support::assert_contains;

#[test]
fn a_listed_host_is_reached_and_another_is_named_with_the_line_that_allows_it() {
    if !can_isolate() {
        return;
    }
    for sandbox in [false, true] {
        let (listed, other) = (Site::start(), Site::start());
        let [entry, refused] = [&listed, &other].map(|site| format!("localhost:{}", site.port));
        let mut host = Host::with_limits(&format!("sandbox = {sandbox}\nhosts = ['{entry}']"));
        host.attempt(&fetch(&listed.url("localhost"))).unwrap();

        let line = format!("hosts = [{entry:?}, {refused:?}]");
        let refusal =
            format!("may not reach {refused}. To allow it, set {line} under [limits.attempt]");
        host.assert_refused(&fetch(&other.url("localhost")), &[&refusal]);
        host.client.log.wait_for(&refusal);
        assert_eq!((listed.requests().len(), other.requests().len()), (2, 0));

        let mut mended = Host::with_limits(&format!("sandbox = {sandbox}\n{line}"));
        mended.attempt(&fetch(&other.url("localhost"))).unwrap();
    }
}

#[test]
fn a_sandbox_with_no_hosts_names_the_host_too() {
    if !can_isolate() {
        return;
    }
    let site = Site::start();
    let line = format!("set hosts = [\"localhost:{}\"]", site.port);
    Host::with_limits("sandbox = true").assert_refused(&fetch(&site.url("localhost")), &[&line]);
    assert!(site.requests().is_empty());
}

#[test]
fn a_public_name_that_leads_to_a_private_address_needs_that_address_listed() {
    if !can_isolate() {
        return;
    }
    let site = Site::start();
    let code = fetch(&site.url("loopback.site.test"));
    let line = format!("hosts = [\"*.site.test\", \"127.0.0.1:{}\"]", site.port);
    Host::with_limits("hosts = ['*.site.test']")
        .assert_refused(&code, &["which leads to 127.0.0.1", &line]);
    assert!(site.requests().is_empty());
    Host::with_limits(&line).attempt(&code).unwrap();
}

#[test]
fn the_users_own_proxy_is_used_and_its_password_stays_with_the_host() {
    if !can_isolate() {
        return;
    }
    let (upstream, exempt) = (Site::start(), Site::start());
    let url = upstream.url("me:hunter2@127.0.0.1");
    let mut host = Setup {
        settings: "limits.attempt.hosts = ['far.test', 'loopback.internal']",
        variables: &[
            ("HTTP_PROXY", &url),
            ("https_proxy", &url),
            ("NO_PROXY", ".internal"),
        ],
        ..Setup::default()
    }
    .start();
    host.attempt("assert 'hunter2' not in str(os.environ)")
        .unwrap();
    host.attempt(&fetch(&exempt.url("loopback.internal")))
        .unwrap();
    host.assert_refused(
        &fetch("http://other.test/"),
        &["may not reach other.test:80"],
    );
    assert!(upstream.requests().is_empty());

    host.attempt(&fetch("http://far.test/page")).unwrap();
    let request = &upstream.requests()[0];
    assert_contains(request, "GET http://far.test/page HTTP/1.1");
    assert_contains(request, "Basic bWU6aHVudGVyMg==");
}

#[test]
fn only_its_own_plugin_can_use_a_proxy() {
    if !can_isolate() {
        return;
    }
    let site = Site::start();
    let mut owner = Host::with_limits("hosts = ['localhost']");
    let asked = owner
        .client
        .call("run_code", json!({"command": ["printenv", "http_proxy"]}));
    let code = format!(
        "proxy = urllib.request.ProxyHandler({{'http': '{}'}})\n\
         urllib.request.build_opener(proxy).open('{}')",
        asked.text().trim(),
        site.url("localhost")
    );
    Host::with_limits("").attempt(&code).unwrap_err();
    Host::with_limits("hosts = ['a.test']").assert_refused(&code, &["by itself"]);
    assert!(site.requests().is_empty());
    owner.attempt(&code).unwrap();
}

#[test]
fn connections_are_limited_and_come_back_when_closed() {
    if !can_isolate() {
        return;
    }
    let (site, mut host) = (Site::start(), Host::with_limits("hosts = ['localhost']"));
    let code = "held = []\ntry:\n  for _ in range(300): held.append(socket.socket())\n\
                finally:\n  for it in held: it.close()";
    host.assert_refused(code, &["more than 256 connections"]);
    let code = format!("import urllib.request\n{}", fetch(&site.url("localhost")));
    crate::support::eventually("a connection is free", || {
        let arguments = json!({"code": code, "in_child": false});
        !host.client.call("run_code", arguments).is_error()
    });
}

#[test]
fn curl_works_plainly_and_through_a_tunnel() {
    if !can_isolate() || !bx_test_support::has_program("curl") {
        return;
    }
    let site = Site::start();
    let mut host = Host::with_limits("sandbox = true\nhosts = ['loopback.internal']");
    for mode in ["--no-proxytunnel", "--proxytunnel"] {
        let mut curl = |name| {
            let command = json!(["curl", "-fsS", mode, site.url(name)]);
            host.client.call("run_code", json!({"command": command}))
        };
        // A second block would be a refusal of something that curl did on the way.
        assert_eq!(
            curl("loopback.internal").0["content"],
            json!([{"type": "text", "text": "hello"}])
        );
        assert_contains(curl("localhost").error(), "may not reach localhost:");
    }
    assert_eq!(site.requests().len(), 2);
}

#[test]
fn nodes_fetch_uses_the_proxy_or_reaches_nothing() {
    if !can_isolate() || !bx_test_support::has_program("node") {
        return;
    }
    let (listed, other) = (Site::start(), Site::start());
    let mut host = Host::with_limits(&format!("hosts = ['127.0.0.1:{}']", listed.port));
    let mut node = |code: &str| {
        host.client
            .call("run_code", json!({"command": ["node", "-e", code]}))
    };
    let fetch = |site: &Site| {
        format!(
            "fetch('{}').then(it => it.text()).then(console.log)",
            site.url("127.0.0.1")
        )
    };
    let probe = "os.networkInterfaces(); console.log(process.allowedNodeEnvironmentFlags.has('use-env-proxy'))";
    match node(probe).text() {
        "true\n" => assert_eq!(node(&fetch(&listed)).text(), "hello\n"),
        _ => assert_contains(node(&fetch(&listed)).error(), "by itself"),
    }
    assert_contains(
        node(&fetch(&other)).error(),
        &format!("127.0.0.1:{}", other.port),
    );
    assert!(other.requests().is_empty());
}

#[test]
fn fetch_url_goes_through_the_proxy_with_no_setting() {
    if !can_isolate() {
        return;
    }
    let (listed, other) = (Site::start(), Site::start());
    let settings = &format!(
        "plugins.old.allow_hosts = ['localhost']\nlimits.old.hosts = ['localhost:{}', '*.test']",
        listed.port
    );
    let mut host = Setup {
        settings,
        set: Some("old"),
        ..Setup::default()
    }
    .start();
    let mut get = |url: String| host.client.call("fetch_url", json!({"url": url}));
    assert_contains(get(listed.url("localhost")).text(), "hello");
    assert_contains(get(other.url("localhost")).error(), "under [limits.old]");
    assert_contains(
        get(other.url("loopback.test")).error(),
        "which leads to 127.0.0.1",
    );
    assert!(other.requests().is_empty());
}

#[test]
fn declared_hosts_narrow_the_users_limits_and_never_widen_them() {
    if !can_isolate() {
        return;
    }
    let site = Site::start();
    let declared = "'host=localhost'";
    for (limits, needs, reached) in [
        ("", declared, &["localhost"][..]),
        (
            "hosts = ['localhost', '127.0.0.1']",
            declared,
            &["localhost"],
        ),
        ("sandbox = true\nnetwork = true", declared, &["localhost"]),
        ("hosts = ['127.0.0.1']", declared, &[]),
        ("sandbox = true", declared, &[]),
        ("network = false", declared, &[]),
        ("hosts = ['localhost']", "'network'", &["localhost"]),
        ("hosts = ['localhost']", "", &[]),
    ] {
        if limits.ends_with("network = true") && bx_os::isolation::landlock_abi() < 6 {
            continue;
        }
        let settings = &format!(
            "[limits.probe]\n{limits}\n[plugins.probe]\nattempt = true\nneeds = [{needs}]"
        );
        let mut host = Setup {
            settings,
            ..Setup::default()
        }
        .start();
        let mut names = vec!["localhost", "127.0.0.1"];
        names.retain(|name| {
            !host
                .client
                .call("attempt", fetch_in_shell(&site.url(name)))
                .is_error()
        });
        assert_eq!(names, reached, "{settings}");
    }
}
