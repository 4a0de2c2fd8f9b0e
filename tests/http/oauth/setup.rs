//! bx-mcp as a resource server: its settings, and the issuer's metadata and keys.

use serde_json::json;

use super::*;
use crate::support::{Finished, assert_contains, eventually};

#[test]
fn a_new_key_is_fetched_a_withdrawn_one_is_dropped_and_an_outage_is_ridden_out() {
    let (_sandbox, issuer, server) = guarded("oauth_recheck = 0.05");
    let ping = |token: &str| server.post().bearer(token).ping().send();
    let old = issuer.token(json!({}));
    assert_eq!(ping(&old).status, 200);
    issuer.state().keys = vec![2];
    let new = issuer.token(json!({}));
    eventually("the old key is dropped", || ping(&old).status == 401);
    assert_eq!(ping(&new).status, 200);

    issuer.state().is_down = true;
    server.log.wait_for("it answered 503");
    assert_eq!(ping(&new).status, 200);
    ping(&old).assert_refusal(403, "issuer is unavailable");
}

#[test]
fn an_unknown_key_causes_a_fetch_but_not_each_time() {
    // The regular fetch comes after the test would have given up. Others may come every 2 s.
    let (_sandbox, issuer, server) = guarded("oauth_recheck = 61");
    assert_eq!(
        server
            .post()
            .bearer(&issuer.token(json!({})))
            .ping()
            .status(),
        200
    );
    issuer.state().keys = vec![2, 1];
    let request = server.post().bearer(&issuer.token(json!({}))).ping();
    eventually("the new key is known", || request.status() == 200);
    assert_eq!(issuer.count("jwks"), 2);
}

#[test]
fn an_issuer_whose_metadata_is_wrong_lets_nobody_in() {
    let (_sandbox, issuer, server) = guarded("oauth_recheck = 0.05\noauth_grace = 0.001");
    let request = server.post().bearer(&issuer.token(json!({}))).ping();
    for (metadata, cause) in [
        (json!({"issuer": "https://other.test"}), "calls itself"),
        (json!({"jwks_uri": "file:///keys"}), "not an HTTPS URL"),
        (json!({"jwks_uri": null}), "no metadata"),
    ] {
        issuer.state().metadata = metadata;
        server.log.wait_for(cause);
        eventually(cause, || request.send().text().contains(cause));
    }
}

#[test]
fn the_audience_may_differ_from_the_url() {
    for (audience, resource) in [
        ("api://tools", AUDIENCE),
        (
            "https://mcp.example.test/mcp",
            "https://mcp.example.test/mcp",
        ),
    ] {
        let (_sandbox, issuer, server) = guarded(&format!("oauth_audience = '{audience}'"));
        assert_eq!(server.get(METADATA).send().json()["resource"], resource);
        let status = |aud| {
            server
                .post()
                .bearer(&issuer.token(json!({"aud": aud})))
                .ping()
                .status()
        };
        assert_eq!((status(audience), status(AUDIENCE)), (200, 401));
    }
}

#[test]
fn bad_settings_stop_the_server() {
    let (sandbox, issuer) = (Sandbox::new(), Issuer::start());
    let local = format!("oauth_issuer = '{}'", issuer.url);
    let start = || Finished::of(&mut sandbox.http_command()).failure();
    for (config, cause) in [
        ("auth_method = 'oauth'", "set `oauth_issuer`"),
        (
            &format!("auth_method = 'oauth'\n{local}"),
            "set `public_url`",
        ),
        (
            "auth_method = 'oauth'\noauth_issuer = 'http://id.example.test'",
            "must start with https://",
        ),
        (&local, "no effect without"),
    ] {
        sandbox.configure(config);
        assert_contains(&start(), cause);
    }
    for (more, cause) in [
        ("oauth_allow = []", "names nobody"),
        ("oauth_allow = ['*']", "has `*`"),
        ("oauth_scopes = ['a\"b']", "no quote"),
        ("work_dir_template = '/srv/shared'", "one whole segment"),
        ("work_dir_template = '/srv/p-{name}'", "one whole segment"),
        ("work_dir_template = '/srv/{name}/..'", "one whole segment"),
    ] {
        configure(&sandbox, &issuer, AUDIENCE, more);
        assert_contains(&start(), cause);
    }
}
