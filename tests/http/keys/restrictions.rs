//! A key's work dir, rights and expiry, and its rotation.

use super::*;
use crate::support::eventually;

fn stored(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path(FILE)).unwrap()).unwrap()
}

#[test]
fn files_of_both_versions_are_read() {
    let sandbox = Sandbox::with_probe();
    sandbox.write(FILE, include_str!("../../fixtures/keys_v1.json"));
    let server = serve(&sandbox, "2");
    let post = |name: &str| server.post().bearer(&format!("fixture-of-{name}"));
    assert_eq!(post("ann").caller(), "ann");
    assert_eq!(post("ci").tool_names(), ["list_todos", "todo_stats"]);

    let second = include_str!("../../fixtures/keys_v2.json");
    sandbox.write(FILE, second);
    assert_contains(
        &sandbox.run(&["key", "list"]).success(),
        "every set  read-only  in /srv/projects/bob  expires 2999-01-01T00:00:00Z\n",
    );
    assert_eq!(post("ann").caller(), "ann");
    post("cy")
        .ping()
        .send()
        .assert_refusal(401, "cy expired at 2026-12-02");

    for (old, new, cause) in [
        ("read_only", "readonly", "unknown field `readonly`"),
        ("2999-01-01", "soon", "damaged"),
        ("/srv/", "", "not absolute"),
    ] {
        sandbox.write(FILE, second.replace(old, new));
        assert_eq!(post("bob").ping().status(), 401);
        assert_contains(&sandbox.run(&["key", "list"]).failure(), cause);
    }
}

/// The first release refuses every version but 1, and would ignore the fields of version 2.
#[test]
fn the_file_is_of_version_1_only_while_no_key_is_restricted() {
    let sandbox = Sandbox::new();
    sandbox.add_key(&["ann"]);
    for flags in [
        &["--read-only"][..],
        &["--work-dir", "."],
        &["--expires", "30D"],
    ] {
        assert_eq!(stored(&sandbox)["version"], 1);
        sandbox.add_key(&[&["bob"], flags].concat());
        sandbox.run(&["key", "rotate", "ann"]).success();
        assert_eq!(stored(&sandbox)["version"], 2);
        sandbox.run(&["key", "revoke", "bob"]).success();
    }
    for (flags, cause) in [
        (["--expires", "30"], "a span such as 30d"),
        (["--expires", "2999-01-01T10:00"], "a span such as 30d"),
        (["--expires", "2001-01-01"], "has passed"),
        (["--expires", "0s"], "has passed"),
        (["--work-dir", "missing"], "cannot use the work dir"),
    ] {
        assert_contains(
            &sandbox
                .run(&[&["key", "add", "bob"][..], &flags].concat())
                .stderr,
            cause,
        );
    }
    assert_eq!(names(&sandbox), ["ann"]);
    for (when, time) in [
        ("2999-06-01", "2999-06-01T00:00:00Z"),
        ("2999-06-01T18:00+08:00", "2999-06-01T10:00:00Z"),
    ] {
        let rotated = sandbox.run(&["key", "rotate", "ann", "--expires", when]);
        assert_contains(&rotated.stderr, time);
        assert_eq!(stored(&sandbox)["keys"][0]["expires"], time);
    }
}

#[test]
fn a_rotated_key_keeps_its_id_and_rights_and_the_old_one_ends() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("work/项目/a", "");
    let server = serve(&sandbox, "1");
    let old = sandbox.add_key(&["ann", "--work-dir", "项目", "--expires", "1w"]);
    server.log.wait_for("key added: \"ann\"");
    let mut stream = server
        .open_session(server.post().bearer(&old))
        .method("GET")
        .send();
    let mut before = stored(&sandbox);

    let new = sandbox.run(&["key", "rotate", "ANN"]).success();
    assert_eq!(stream.event(), None);
    server.log.wait_for("key rotated: \"ann\"");
    assert_eq!(server.post().bearer(&old).ping().status(), 401);
    let _running = server
        .post()
        .bearer(new.trim())
        .call("hold", json!({"name": "a"}))
        .start();
    sandbox.wait_for_file("work/项目/a.started");
    before["keys"][0]["sha256"] = stored(&sandbox)["keys"][0]["sha256"].clone();
    assert_eq!(before, stored(&sandbox));

    let session = server.open_session(server.post().bearer(new.trim()));
    before["keys"][0]["read_only"] = json!(true);
    sandbox.write(FILE, before.to_string());
    session
        .ping()
        .send()
        .assert_refusal(401, "rights have changed");
    sandbox.run(&["key", "revoke", "ann"]).success();
    server.log.wait_for("key revoked: \"ann\"");
}

#[test]
fn an_expiry_ends_open_streams_and_is_audited() {
    let sandbox = Sandbox::new();
    sandbox.configure("audit_log = '~/audit.jsonl'");
    let key = sandbox.add_key(&["ann", "--expires", "30d"]);
    let server = serve(&sandbox, "0");
    let mut stream = server
        .open_session(server.post().bearer(&key))
        .method("GET")
        .send();
    // The stream is open before the key's life is cut short, however slow this machine is.
    sandbox.add_key(&["brief", "--expires", "2s"]);
    let mut file = stored(&sandbox);
    file["keys"][0]["expires"] = file["keys"][1]["expires"].clone();
    sandbox.write(FILE, file.to_string());
    assert_eq!(stream.event(), None);
    // A local caller is told too, and is not let in with no limits.
    server
        .post()
        .bearer(&key)
        .ping()
        .send()
        .assert_refusal(401, "expired at");
    eventually("the expiry and the refusal are audited", || {
        let audit = fs::read_to_string(sandbox.path("home/audit.jsonl")).unwrap_or_default();
        let has = |part| {
            audit
                .lines()
                .any(|it| it.contains("ann") && it.contains(part))
        };
        has("\"expired\"") && has("expired at")
    });

    assert_contains(
        &sandbox.run(&["key", "rotate", "ann"]).failure(),
        "--expires",
    );
    let new = sandbox
        .run(&["key", "rotate", "ann", "--expires", "1h"])
        .success();
    assert_eq!(
        server.post().forwarded().bearer(new.trim()).ping().status(),
        200
    );
}
