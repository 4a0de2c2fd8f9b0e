//! What the allow list decides. Nothing here connects.

use super::*;

/// The addresses that were allowed, or the refusal.
async fn verdict(list: &AllowList, url: &str) -> String {
    match list.check_url(&url.parse().unwrap()).await {
        Ok(addresses) => format!("{addresses:?}"),
        Err(refusal) => refusal.to_string(),
    }
}

#[tokio::test]
async fn listed_hosts_are_allowed_at_the_addresses_that_were_checked() {
    for (entries, url, addresses) in [
        ("public.test", "https://PUBLIC.test./a", "[11.0.0.1:443]"),
        ("*.a.test", "http://public.b.a.test:81", "[11.0.0.1:81]"),
        ("*", "http://public.test", "[11.0.0.1:80]"),
        (
            "localhost:81",
            "http://localhost:81",
            "[127.0.0.1:81, [::1]:81]",
        ),
        ("10.0.0.0/8", "http://10.0.0.2", "[10.0.0.2:80]"),
        (
            "private.internal",
            "http://private.internal",
            "[10.0.0.1:80]",
        ),
        (
            "private.test 10.0.0.1:80",
            "http://private.test",
            "[10.0.0.1:80]",
        ),
    ] {
        assert_eq!(verdict(&allowing(entries), url).await, addresses);
    }
}

#[tokio::test]
async fn a_refusal_names_the_host_and_a_line_that_allows_it() {
    for (entries, url, host, line) in [
        (
            "",
            "https://public.test",
            "public.test:443",
            r#""public.test""#,
        ),
        (
            "a.test",
            "http://public.test:81",
            "public.test:81",
            r#""a.test", "public.test:81""#,
        ),
        (
            "localhost:1",
            "http://localhost:2",
            "localhost:2",
            r#""localhost:1", "localhost:2""#,
        ),
        (
            "*",
            "http://localhost",
            "localhost:80",
            r#""*", "localhost:80""#,
        ),
        (
            "*",
            "http://0x7f.1",
            "127.0.0.1:80",
            r#""*", "127.0.0.1:80""#,
        ),
        ("*", "http://[::1]", "[::1]:80", r#""*", "[::1]:80""#),
        (
            "*",
            "http://private.internal",
            "private.internal:80",
            r#""*", "private.internal:80""#,
        ),
        (
            "*",
            "http://loopback.test",
            "loopback.test:80",
            r#""*", "127.0.0.1:80""#,
        ),
        (
            "*",
            "http://mapped.test",
            "mapped.test:80",
            r#""*", "127.0.0.1:80""#,
        ),
        (
            "mixed.test",
            "http://mixed.test",
            "mixed.test:80",
            r#""mixed.test", "10.0.0.1:80""#,
        ),
        (
            "* 10.0.0.1:1",
            "http://private.test",
            "private.test:80",
            r#""*", "10.0.0.1:1", "10.0.0.1:80""#,
        ),
    ] {
        let refusal = verdict(&allowing(entries), url).await;
        assert_contains(&refusal, &format!("The plugin demo may not reach {host}"));
        assert_contains(
            &refusal,
            &format!("set hosts = [{line}] under [limits.demo]"),
        );
        let mended = allowing(&line.replace(['"', ','], ""));
        assert!(verdict(&mended, url).await.starts_with('['), "{url}");
    }
}

#[tokio::test]
async fn a_name_that_is_not_listed_is_not_looked_up() {
    let mut list = allowing("a.test");
    list.resolver = Resolver::new(|_| Err(io::Error::other("it was looked up")));
    assert_contains(&verdict(&list, "http://a.test").await, "it was looked up");
    assert_contains(&verdict(&list, "http://b.test").await, "may not reach");
}

#[tokio::test]
async fn a_host_must_be_both_given_and_declared() {
    let mut list = allowing("public.a.test public.b.test private.test");
    list.declared = Some(patterns(
        "public.a.test public.c.test private.test 10.0.0.1",
    ));
    for (url, expected) in [
        ("http://public.a.test", "[11.0.0.1:80]"),
        ("http://public.b.test", "that its manifest declares"),
        ("http://public.c.test", "To allow it, set hosts"),
        ("http://private.test", "not a public address (private)"),
    ] {
        assert_contains(&verdict(&list, url).await, expected);
    }
}

#[tokio::test]
async fn only_the_users_proxy_can_reach_a_name_that_has_no_address_here() {
    let list = allowing("*");
    assert_contains(&verdict(&list, "https://a.test").await, "no such name");
    assert_contains(
        &verdict(&list, "https://empty.test").await,
        "has no address",
    );
    set_variable("HTTPS_PROXY", "http://proxy.test");
    assert_eq!(verdict(&list, "https://a.test").await, "[]");
    assert_contains(
        &verdict(&list, "https://private.test").await,
        "may not reach",
    );
    set_variable("NO_PROXY", "a.test");
    assert_contains(&verdict(&list, "https://a.test").await, "no such name");
}

#[tokio::test]
async fn the_advice_quotes_a_name_that_is_no_bare_key() {
    let mut list = allowing("");
    list.plugin = "my.工具".into();
    assert_contains(
        &verdict(&list, "http://a.test").await,
        r#"[limits."my.工具"]"#,
    );
}
