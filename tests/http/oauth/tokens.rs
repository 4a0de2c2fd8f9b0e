//! bx-mcp as a resource server: which tokens get in, and for how long.

use ring::hmac;
use serde_json::json;

use super::issuer::{encode, now, public_key, sign};
use super::*;
use crate::support::eventually;
use crate::support::http::Reply;

#[test]
fn a_client_learns_where_to_sign_in_and_for_which_scopes() {
    let (_sandbox, issuer, server) = guarded("oauth_scopes = ['mcp', 'files:read']");
    let expected = json!({
        "resource": AUDIENCE,
        "resource_name": "bx-mcp",
        "authorization_servers": [issuer.url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["mcp", "files:read"],
    });
    for path in [METADATA, &format!("{METADATA}/mcp")] {
        assert_eq!(server.get(path).send().json(), expected);
    }
    let rest = format!(r#"resource_metadata="{AUDIENCE}{METADATA}", scope="mcp files:read""#);
    let narrow = issuer.token(json!({"scope": "mcp files:readers"}));
    for (request, status, error) in [
        (server.post().ping(), 401, ""),
        (server.get("/sse"), 401, ""),
        (
            server.get("/status").bearer("a"),
            401,
            r#"error="invalid_token", "#,
        ),
        (
            server.post().bearer(&narrow).ping(),
            403,
            r#"error="insufficient_scope", "#,
        ),
    ] {
        let (reply, challenge) = (request.send(), format!("Bearer {error}{rest}"));
        assert_eq!(
            (reply.status, reply.header("www-authenticate")),
            (status, Some(&*challenge))
        );
    }
    for claims in [
        json!({"scope": "files:read x mcp"}),
        json!({"scp": ["mcp", "files:read"]}),
    ] {
        assert_eq!(server.post().bearer(&issuer.token(claims)).caller(), "ann");
    }
}

#[test]
fn a_token_is_checked_in_every_part_and_never_logged() {
    let (_sandbox, issuer, server) = guarded("");
    server.log.wait_for("ANYBODY");
    let claims = issuer.state().claims_with(&json!({}));
    let unsigned = |alg| {
        [&json!({"alg": alg, "kid": "1"}), &claims]
            .map(|it| encode(it.to_string()))
            .join(".")
    };
    let public_as_secret = hmac::Key::new(hmac::HMAC_SHA256, &public_key(1));
    let mac = encode(hmac::sign(&public_as_secret, unsigned("HS256").as_bytes()));
    let with = |claims| issuer.token(claims);
    for (token, cause) in [
        (with(json!({"exp": now() - 60})), "has expired"),
        (with(json!({"exp": null})), "has no `exp`"),
        (with(json!({"exp": "never"})), "has no `exp`"),
        (with(json!({"nbf": now() + 600})), "not valid yet"),
        (
            with(json!({"iss": format!("{}/", issuer.url)})),
            "was not issued by",
        ),
        (with(json!({"iss": null})), "has no `iss`"),
        (
            with(json!({"aud": format!("{AUDIENCE}/other")})),
            "another audience",
        ),
        (with(json!({"aud": []})), "another audience"),
        (with(json!({"aud": null})), "has no `aud`"),
        (with(json!({"sub": null})), "has no `sub`"),
        (with(json!({"sub": ""})), "has no `sub`"),
        (with(json!({"cnf": {"jkt": "a"}})), "only bearer tokens"),
        (
            with(json!({"padding": "a".repeat(16 << 10)})),
            "up to 16 KiB",
        ),
        (
            sign(2, &json!({"alg": "EdDSA", "kid": "1"}), &claims),
            "not signed with a key",
        ),
        (
            sign(9, &json!({"alg": "EdDSA", "kid": "9"}), &claims),
            "not signed with a key",
        ),
        (
            sign(1, &json!({"alg": "ES256", "kid": "1"}), &claims),
            "not signed with a key",
        ),
        (format!("{}.", unsigned("none")), "not a JWT"),
        (format!("{}.{mac}", unsigned("HS256")), "not a JWT"),
        ("令牌.a.b".into(), "not a JWT"),
    ] {
        server
            .post()
            .bearer(&token)
            .ping()
            .send()
            .assert_refusal(401, cause);
        server.log.wait_for(cause);
    }
    for token in [
        with(json!({"aud": ["other", format!("{AUDIENCE}/")], "groups": 7, "exp": u64::MAX})),
        sign(1, &json!({"alg": "EdDSA"}), &claims),
    ] {
        let seen = server
            .post()
            .bearer(&token)
            .call("whereabouts", json!({}))
            .send()
            .json();
        assert_eq!(seen["result"]["structuredContent"]["caller"], "ann");
        assert!(!seen.to_string().contains("eyJ"));
    }
    server.log.wait_for("whereabouts");
    assert_eq!(server.log.lines_with("eyJ"), [""; 0]);
}

#[test]
fn the_allow_list_takes_subjects_verified_addresses_domains_and_groups() {
    let (_sandbox, issuer, server) =
        guarded("oauth_allow = ['u7', 'Bob@lab.test', '*@acme.test', '@Ops team']");
    let email = |address, is_verified| json!({"email": address, "email_verified": is_verified});
    for (claims, status) in [
        (json!({"sub": "u7"}), 200),
        (json!({"sub": "U7"}), 403),
        (json!({"preferred_username": "u7"}), 403),
        (email("bob@LAB.test", true), 200),
        (email("bob@lab.test", false), 403),
        (json!({"email": "cy@acme.test"}), 403),
        (email("cy@Acme.test", true), 200),
        (email("cy@not-acme.test", true), 403),
        (email("cy@acme.test@other.test", true), 403),
        (json!({"groups": ["dev", "Ops team"]}), 200),
        (json!({"roles": "Ops team"}), 200),
        (json!({"groups": ["Ops"]}), 403),
    ] {
        let reply = server
            .post()
            .bearer(&issuer.token(claims.clone()))
            .ping()
            .send();
        assert_eq!(
            (reply.status, reply.header("www-authenticate")),
            (status, None),
            "{claims}"
        );
    }
}

#[test]
fn a_token_counts_only_in_the_header_and_every_request_needs_one() {
    let (_sandbox, issuer, server) = guarded("strict_auth = false");
    let token = issuer.token(json!({}));
    let session = server.open_session(server.post().bearer(&token));
    for request in [
        session.ping(),
        session.method("GET"),
        server.get(&format!("/sse?api_key={token}")),
        server.post().initialize(json!({"api_key": token})),
    ] {
        assert_eq!(request.status(), 401);
    }
    let other = issuer.token(json!({"sub": "u2"}));
    session
        .bearer(&other)
        .ping()
        .send()
        .assert_refusal(403, "another caller");
}

#[test]
fn a_session_and_its_call_survive_a_refresh_and_a_stream_ends_without_one() {
    let (sandbox, issuer, server) = guarded("oauth_grace = 0.001");
    // The allowance for the issuer's clock is 30 s. A busy machine may need several tries.
    let (mut first, mut opened) = (String::new(), None);
    let second = issuer.token(json!({"preferred_username": "renamed"}));
    eventually("two sessions open before their token expires", || {
        first = issuer.token(json!({"exp": now() - 28}));
        let open = || {
            let reply = server.post().bearer(&first).initialize(json!({})).send();
            Some(
                server
                    .post()
                    .header("Mcp-Session-Id", reply.header("mcp-session-id")?),
            )
        };
        opened = open()
            .zip(open())
            .map(|(kept, left)| (kept, left.bearer(&first).method("GET").send()));
        opened
            .as_ref()
            .is_some_and(|(_, stream)| stream.status == 200)
    });
    let (kept, mut abandoned) = opened.unwrap();
    let hold = json!({"name": "hold", "arguments": {"name": "a"}});
    let call = kept.bearer(&second).rpc_as(2, "tools/call", hold).start();
    sandbox.wait_for_file("work/a.started");

    assert_eq!(abandoned.event(), None);
    kept.bearer(&first)
        .ping()
        .send()
        .assert_refusal(401, "has expired");
    assert_eq!(kept.bearer(&second).caller(), "ann");
    sandbox.write("work/a.go", "");
    assert!(!Reply::read(call).result().is_error());

    // New settings are applied to the session by its latest token.
    let mut stream = kept.bearer(&second).method("GET").send();
    configure(&sandbox, &issuer, AUDIENCE, "oauth_allow = ['u2']");
    assert_eq!(stream.event(), None);
}

#[test]
fn someone_taken_off_the_allow_list_is_shut_out_even_if_their_token_has_expired() {
    let (sandbox, issuer, server) = guarded("");
    let (mut token, mut stream) = (String::new(), None);
    eventually("a stream opens before its token expires", || {
        token = issuer.token(json!({"exp": now() - 28}));
        let reply = server.post().bearer(&token).initialize(json!({})).send();
        let listen = |id| server.get("/").bearer(&token).header("Mcp-Session-Id", id);
        stream = reply.header("mcp-session-id").map(|id| listen(id).send());
        stream.as_ref().is_some_and(|it| it.status == 200)
    });
    let status = server.get("/status").bearer(&token);
    eventually("the token has expired", || status.status() == 401);
    configure(&sandbox, &issuer, AUDIENCE, "oauth_allow = ['u2']");
    server.log.wait_for("\"ann\" is no longer let in");
    assert_eq!(stream.unwrap().event(), None);
}
