//! bx-mcp as a client: `plugin login`, and the use and renewal of its tokens.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use url::Url;

use super::issuer::now;
use super::scene::{Scene, caller, visit, wait_for_tools};
use super::*;
use crate::support::{Client, assert_contains, eventually};

const STORE: &str = "home/.local/share/bx-mcp/logins.json";

#[test]
fn a_running_server_follows_a_sign_in_a_change_of_account_and_a_sign_out() {
    let scene = Scene::new();
    fs::remove_file(scene.user.path("plugins/test/far.mcp.json")).unwrap();
    let added = scene
        .user
        .run(&["plugin", "add", "far", "--url", &scene.url]);
    assert_contains(&added.success(), "bx-mcp plugin login far");
    let mut client = scene.user.serve(&["--type", "test"]);
    client.log.wait_for("run `bx-mcp plugin login far`");

    scene.sign_in(&[]);
    wait_for_tools(&mut client);
    assert_eq!(caller(&mut client), "ann");
    assert_eq!(scene.issuer.state().authorization["scope"], "mcp");
    let mode = scene
        .user
        .path(STORE)
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    let home = scene.user.path("home").display().to_string();
    let read = [
        "call",
        "--work-dir",
        &home,
        "read_file",
        "path=.local/share/bx-mcp/logins.json",
    ];
    let read = scene.user.run(&read);
    assert_contains(&(read.stdout + &read.stderr), "is private");

    scene.issuer.state().claims = json!({"sub": "u2", "preferred_username": "bob"});
    scene.sign_in(&[]);
    eventually("Bob is calling", || {
        let result = client.call("whereabouts", json!({}));
        !result.is_error() && result.structured()["caller"] == "bob"
    });

    scene.user.run(&["plugin", "logout", "far"]).success();
    assert_eq!(scene.issuer.state().refresh_token, None);
    assert_contains(
        client.call("whereabouts", json!({})).error(),
        "plugin login far",
    );
    assert_contains(
        &scene.user.run(&["plugin", "logout", "far"]).failure(),
        "not signed in",
    );
}

#[test]
fn the_answer_can_be_pasted_and_only_the_right_one_counts() {
    let scene = Scene::new();
    let mut waiting = scene.begin(&["--no-browser"]);
    let answer = waiting.answer.to_string();
    let stray = answer.replace("state=", "state=x");
    assert_eq!(visit(&Url::parse(&stray).unwrap()).status, 404);
    waiting.paste(&stray);
    waiting.errors.wait_for("not the answer");
    waiting.paste(&answer);
    assert!(waiting.process.wait().unwrap().success());
    let stored = fs::read(scene.user.path(STORE)).unwrap();

    let denial = (
        "code=the-code",
        "error=access_denied&error_description=No%1B[2J",
    );
    let other_issuer = ("realm", "other");
    for (changes, cause) in [
        (&[denial][..], "access_denied: No [2J"),
        (&[denial, other_issuer], "not from the server's issuer"),
        (&[other_issuer], "issuer mismatch"),
    ] {
        let mut waiting = scene.begin(&[]);
        let change = |url: String, (old, new): &(&str, &str)| url.replace(old, new);
        waiting.paste(&changes.iter().fold(waiting.answer.to_string(), change));
        waiting.errors.wait_for(cause);
    }
    assert_eq!(scene.issuer.count("token"), 1);
    assert_eq!(fs::read(scene.user.path(STORE)).unwrap(), stored);
}

#[test]
fn processes_that_share_a_sign_in_never_use_a_refresh_token_twice() {
    let scene = Scene::new();
    // Each token is due for renewal as soon as it comes.
    scene.issuer.state().expires_in = 0;
    scene.sign_in(&[]);
    let mut clients = [(); 3].map(|()| scene.serve());
    let before = scene.issuer.count("token");
    for _ in 0..4 {
        let start =
            |it: &mut Client| [(); 3].map(|()| it.start_call("echo", json!({"text": "hi"})));
        let calls = clients.each_mut().map(start);
        for (client, ids) in clients.iter_mut().zip(calls) {
            for id in ids {
                assert_eq!(client.finish_call(id).text(), "hi");
            }
        }
    }
    assert!(scene.issuer.count("token") >= before + 4);
    assert!(scene.issuer.state().refresh_token.is_some());
    for secret in ["refresh-secret", "eyJ"] {
        assert!(
            clients
                .iter()
                .all(|it| it.log.lines_with(secret).is_empty())
        );
    }
}

#[test]
fn a_refused_token_is_renewed_and_a_dead_sign_in_says_what_to_do() {
    let scene = Scene::new();
    let expired = json!({"exp": now() - 600});
    let sign_in_with_expired_token = || {
        scene.issuer.state().claims = expired.clone();
        scene.sign_in(&[]);
        scene.issuer.state().claims = json!({});
    };
    sign_in_with_expired_token();
    scene.issuer.state().refresh_token = None;
    for _ in 0..2 {
        assert_contains(
            &scene.listing(),
            "expired or was revoked (HTTP 401); run `bx-mcp plugin login far`",
        );
    }
    assert_eq!(scene.issuer.count("token"), 2);

    sign_in_with_expired_token();
    scene.issuer.state().is_down = true;
    assert_contains(
        &scene.listing(),
        "cannot be renewed: the issuer answered 503",
    );
    scene.issuer.state().is_down = false;
    assert_eq!(caller(&mut scene.serve()), "ann");
}

#[test]
fn a_missing_scope_is_named_and_the_next_sign_in_keeps_the_client_and_scopes() {
    let scene = Scene::new();
    scene.issuer.state().metadata = json!({"registration_endpoint": null});
    assert_contains(
        &scene.user.run(&["plugin", "login", "far"]).failure(),
        "--client-id",
    );
    scene.issuer.state().claims = json!({"scope": "other"});
    scene.sign_in(&["--client-id", "mine", "--scope", "extra"]);
    assert_contains(&scene.listing(), "plugin login far --scope 'mcp'");

    scene.issuer.state().claims = json!({});
    scene.issuer.state().expires_in = 0;
    scene.sign_in(&["--scope", "more"]);
    assert_eq!(
        scene.issuer.state().authorization["scope"],
        "extra mcp more"
    );
    scene.issuer.state().client.clear();
    assert_eq!(caller(&mut scene.serve()), "ann");
    assert_eq!(scene.issuer.state().client, "mine:client-secret");
}

#[test]
fn a_token_goes_only_to_its_own_plugin_and_url() {
    let scene = Scene::new();
    let fixture = include_str!("../../fixtures/logins_v1.json");
    let token = scene
        .issuer
        .token(json!({"aud": scene.url.strip_suffix("/mcp"), "scope": "mcp"}));
    let stored = fixture.replace("ACCESS", &token);
    scene.user.write(STORE, &stored);
    assert_contains(&scene.listing(), "asks for an OAuth sign-in");

    let stored = stored.replace("https://mcp.example.test/mcp", &scene.url);
    for (text, cause) in [
        (
            stored.replace("\"far\"", "\"other\""),
            "asks for an OAuth sign-in",
        ),
        (
            stored.replace("\"version\": 1", "\"version\": 2"),
            "version 2",
        ),
        ("{".into(), "damaged"),
    ] {
        scene.user.write(STORE, text);
        assert_contains(&scene.listing(), cause);
    }
    assert_contains(
        &scene.user.run(&["plugin", "login", "far"]).failure(),
        "damaged",
    );
    scene.user.write(STORE, stored);
    assert_eq!(caller(&mut scene.serve()), "ann");
}

#[test]
fn a_callers_own_token_does_not_reach_a_mounted_server() {
    let scene = Scene::new();
    scene.sign_in(&[]);
    configure(&scene.user, &scene.issuer, AUDIENCE, "");
    let front = scene.user.serve_http();
    // The remote server would accept this token too.
    let audience = [Some(AUDIENCE), scene.url.strip_suffix("/mcp")];
    let claims = json!({"aud": audience, "scope": "mcp", "sub": "u2", "preferred_username": "bob"});
    let token = scene.issuer.token(claims);
    assert_eq!(scene.remote.0.post().bearer(&token).caller(), "bob");
    let request = front.post().bearer(&token);
    eventually("the tools are listed", || !request.tool_names().is_empty());
    assert_eq!(request.caller(), "ann");
}

#[test]
fn a_sign_in_that_would_not_be_safe_or_of_use_is_refused() {
    let scene = Scene::new();
    let refusal = |name| scene.user.run(&["plugin", "login", name]).failure();
    for (metadata, cause) in [
        (json!({"code_challenge_methods_supported": null}), "PKCE"),
        (
            json!({"authorization_endpoint": "file:///authorize"}),
            "endpoint",
        ),
        (
            json!({"issuer": format!("{}2", scene.issuer.url)}),
            "issuer",
        ),
    ] {
        scene.issuer.state().metadata = metadata;
        assert_contains(&refusal("far"), cause);
    }
    let servers = json!({
        "local": {"command": "true"},
        "keyed": {"url": scene.url, "headers": {"authorization": "Bearer a"}},
    });
    scene
        .user
        .write("plugins/test/more.mcp.json", servers.to_string());
    scene.user.configure("[limits.far]\nnetwork = false");
    for (name, cause) in [
        ("nobody", "no server has that name"),
        ("local", "has a `command`"),
        ("keyed", "`Authorization` header"),
        ("far", "may not reach"),
    ] {
        assert_contains(&refusal(name), cause);
    }
    assert_eq!(scene.issuer.count("register"), 0);
}
