//! Forgejo tokens, against a stand-in. `interop/test_gitea.py` uses a real server.

use serde_json::json;

use crate::support::forgejo::{Forgejo, Mood};
use crate::support::http::Server;
use crate::support::{Sandbox, eventually};

/// No question to Forgejo times out, however busy the machine is.
fn with_ann(config: &str) -> (Sandbox, Forgejo, Server) {
    let (sandbox, forgejo) = (Sandbox::with_probe(), Forgejo::start());
    sandbox.configure(&format!("forgejo_timeout = 600\n{config}"));
    forgejo.add_user("secret-of-ann", 1, "Ann", &[]);
    let server = Server::start(&mut forgejo.guard(&sandbox));
    (sandbox, forgejo, server)
}

#[test]
fn a_good_token_passes_initialize_and_is_checked_once() {
    let (_sandbox, forgejo, server) = with_ann("");
    server.log.wait_for("ANY account");
    let session = server.open_session(server.post().bearer("secret-of-ann"));
    assert_eq!(session.caller(), "Ann");
    assert_eq!(session.bearer("secret-of-ann").caller(), "Ann");
    assert_eq!(server.post().bearer("secret-of-ann").caller(), "Ann");
    assert_eq!(
        server
            .post()
            .initialize(json!({"api_key": "secret-of-ann"}))
            .status(),
        200
    );
    assert_eq!(forgejo.state().questions, 1);
}

#[test]
fn a_missing_or_bad_token_is_refused_and_never_repeated() {
    let (_sandbox, _forgejo, server) = with_ann("");
    server
        .post()
        .initialize(json!({}))
        .send()
        .assert_refusal(401, "Forgejo access token");
    for token in ["secret-typo", "secret\r\nX-Injected: 1", "secret-令牌"] {
        let refusal = server
            .post()
            .initialize(json!({"api_key": token}))
            .send()
            .assert_refusal(401, "token");
        assert!(
            refusal["id"] == 1 && !refusal.to_string().contains("secret"),
            "{refusal}"
        );
    }
    server.post().bearer("secret-of-ann").caller();
    server.log.wait_for("whereabouts");
    assert_eq!(server.log.lines_with("secret"), [""; 0]);
}

#[test]
fn a_session_follows_the_account_and_not_its_login() {
    let (_sandbox, forgejo, server) = with_ann("");
    forgejo.add_user("second-of-ann", 1, "Renamed", &[]);
    forgejo.add_user("of-the-next-ann", 2, "Ann", &[]);
    let session = server.open_session(server.post().bearer("secret-of-ann"));
    assert_eq!(session.bearer("second-of-ann").ping().status(), 200);
    session
        .bearer("of-the-next-ann")
        .ping()
        .send()
        .assert_refusal(403, "another caller");
}

#[test]
fn the_allow_list_takes_logins_organisations_and_teams() {
    let (sandbox, forgejo) = (Sandbox::new(), Forgejo::start());
    let server = Server::start(
        forgejo
            .guard(&sandbox)
            .env("MCP_FORGEJO_ALLOW", "ANN, @acme，@lab/Ops,"),
    );
    let people: [(_, &[_], _); 6] = [
        ("ann", &[], 200),
        ("bob", &["other/a", "other/b", "Acme/dev"], 200),
        ("cy", &["lab/ops"], 200),
        ("di", &["lab/dev", "other/ops"], 403),
        ("acme", &[], 403),
        ("anna", &["ann/owners"], 403),
    ];
    for (id, (login, teams, status)) in (1..).zip(people) {
        forgejo.add_user(login, id, login, teams);
        assert_eq!(
            server.post().bearer(login).ping().status(),
            status,
            "{login}"
        );
    }
    server.log.wait_for("ready");
    assert_eq!(server.log.lines_with("ANY account"), [""; 0]);
}

#[test]
fn where_teams_are_hidden_an_organisation_still_counts_and_a_refusal_says_why() {
    let (_sandbox, forgejo, server) = with_ann("forgejo_allow = ['ann', '@acme', '@lab/ops']");
    forgejo.state().hides_teams = true;
    forgejo.add_user("of-bob", 2, "bob", &["other/a", "Acme/dev"]);
    forgejo.add_user("of-cy", 3, "cy", &["lab/dev"]);
    forgejo.add_user("without-scope", 2, "bob", &["acme/dev"]);
    assert_eq!(server.post().bearer("secret-of-ann").caller(), "Ann");
    assert_eq!(server.post().bearer("of-bob").caller(), "bob");
    for token in ["of-cy", "without-scope"] {
        let request = server.post().bearer(token).ping();
        request.send().assert_refusal(403, "not limited to public");
    }
}

#[test]
fn a_token_is_checked_again_when_its_time_is_up() {
    let (_sandbox, forgejo, server) = with_ann("forgejo_recheck = 0.1");
    let session = server.open_session(server.post().bearer("secret-of-ann"));
    let mut stream = session.method("GET").send();
    forgejo.state().users.clear();
    assert_eq!(stream.event(), None);
    session.ping().send().assert_refusal(401, "revoked");
}

#[test]
fn a_token_that_forgejo_forbids_is_told_which_scope_it_needs() {
    let (_sandbox, forgejo, server) = with_ann("");
    forgejo.state().mood = Mood::Answering(403);
    let request = server.post().bearer("secret-of-ann").ping();
    let refusal = request.send().assert_refusal(403, "read:user");
    assert!(!refusal.to_string().contains("secret"), "{refusal}");
}

#[test]
fn an_outage_refuses_new_callers_with_its_cause_and_spares_open_sessions() {
    let (_sandbox, forgejo, server) = with_ann("forgejo_recheck = 0.001");
    let session = server.open_session(server.post().bearer("secret-of-ann"));
    for (mood, cause) in [
        (Mood::Answering(502), "it answered 502"),
        (Mood::Answering(302), "it answered 302"),
        (Mood::Answering(200), "not that of Forgejo's API"),
        (Mood::HangingUp, "Forgejo is unavailable"),
    ] {
        forgejo.state().mood = mood;
        let newcomer = server
            .post()
            .bearer(&format!("secret-{}", cause.replace(' ', "-")))
            .ping();
        assert!(
            !newcomer
                .send()
                .assert_refusal(403, cause)
                .to_string()
                .contains("secret")
        );
        assert_eq!(session.caller(), "Ann");
    }
    server
        .post()
        .bearer("secret-of-ann")
        .ping()
        .send()
        .assert_refusal(403, "Forgejo is unavailable");
    forgejo.state().mood = Mood::Working;
    eventually("callers get in again", || {
        server.post().bearer("secret-of-ann").ping().status() == 200
    });
    forgejo.state().mood = Mood::Silent;
    assert_eq!(session.caller(), "Ann");
    assert_eq!(server.log.lines_with("secret"), [""; 0]);
}

#[test]
fn a_silent_forgejo_times_out() {
    let (sandbox, forgejo) = (Sandbox::new(), Forgejo::start());
    sandbox.configure("forgejo_timeout = 0.2");
    forgejo.state().mood = Mood::Silent;
    let server = Server::start(&mut forgejo.guard(&sandbox));
    let request = server.post().bearer("any").ping();
    request.send().assert_refusal(403, "timed out after 200ms");
}

#[test]
fn a_token_a_reply_and_a_list_of_teams_have_limits() {
    let (sandbox, forgejo) = (Sandbox::new(), Forgejo::start());
    sandbox.configure("forgejo_timeout = 600\nforgejo_allow = ['ann', '@acme']");
    let server = Server::start(&mut forgejo.guard(&sandbox));
    let ping = |token: &str, login: &str, teams: &[&str]| {
        forgejo.add_user(token, 1, login, teams);
        server.post().bearer(token).ping().send()
    };
    assert_eq!(ping(&"a".repeat(2048), "ann", &[]).status, 200);
    ping(&"a".repeat(2049), "ann", &[]).assert_refusal(401, "not a Forgejo");
    ping("wordy", &"a".repeat(1 << 20), &[]).assert_refusal(403, "over 1 MiB");
    let teams = [&["other/dev"; 40][..], &["acme/dev"]].concat();
    assert_eq!(ping("on-page-40", "bob", &teams[1..]).status, 200);
    ping("on-page-41", "bob", &teams).assert_refusal(403, "allow list");
}

#[test]
fn callers_who_wait_for_forgejo_share_one_question_and_stall_nobody() {
    let (_sandbox, forgejo, server) = with_ann("");
    let session = server.open_session(server.post().bearer("secret-of-ann"));
    forgejo.state().mood = Mood::Silent;
    let _waiting = [(); 20].map(|()| server.post().bearer("new").ping().start());
    eventually("Forgejo is asked", || forgejo.state().questions > 1);
    assert_eq!(session.caller(), "Ann");
    assert_eq!(server.get("/healthz").status(), 200);
    assert_eq!(forgejo.state().questions, 2);
}

#[test]
fn a_queue_of_new_tokens_does_not_put_off_a_recheck() {
    let (_sandbox, forgejo, server) = with_ann("forgejo_recheck = 0.001");
    let session = server.open_session(server.post().bearer("secret-of-ann"));
    forgejo.state().mood = Mood::Selective;
    let status = server.get("/status");
    let _waiting: Vec<_> = (0..40)
        .map(|number| status.bearer(&format!("new{number}")).start())
        .collect();
    eventually("the queue is full", || {
        forgejo.state().unanswered.len() >= 32
    });
    forgejo.state().users.clear();
    eventually("the revocation is known", || session.ping().status() == 401);
    // A refused token waits with the new ones, and its refusal stands meanwhile.
    let asked = forgejo.state().questions;
    for _ in 0..20 {
        session.ping().send().assert_refusal(401, "revoked");
    }
    assert_eq!(forgejo.state().questions, asked);
}

#[test]
fn an_outage_does_not_hide_a_revocation_from_a_session() {
    for mood in [Mood::Answering(502), Mood::Silent] {
        let (_sandbox, forgejo, server) = with_ann("forgejo_recheck = 0.001");
        let session = server.open_session(server.post().bearer("secret-of-ann"));
        forgejo.state().users.clear();
        eventually("the revocation is known", || session.ping().status() == 401);
        let asked = {
            let mut state = forgejo.state();
            state.mood = mood;
            state.questions
        };
        eventually("Forgejo has been asked again", || {
            session.ping().send().assert_refusal(401, "revoked");
            forgejo.state().questions > asked
        });
    }
}
