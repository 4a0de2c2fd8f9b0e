//! `work_dir_template`.

use std::collections::HashSet;
use std::fs;

use serde_json::json;

use super::*;
use crate::support::forgejo::Forgejo;

const TEMPLATE: &str = "work_dir_template = '~/projects/{name}/src'";

#[test]
fn a_name_stays_one_segment_and_no_two_people_share_a_folder() {
    let (sandbox, issuer, server) = guarded(TEMPLATE);
    let names = [
        ("ann", "ann"),
        ("ann", "ann"),
        ("ANN", "ann"),
        ("../../x/y", "x-y"),
        ("..", "user"),
        ("-rf \n$(a)", "rf-a"),
        ("小明", "小明"),
        (&"名".repeat(500), &"名".repeat(32)),
    ];
    for (subject, (name, _)) in names.iter().enumerate() {
        let token = issuer.token(json!({"sub": subject.to_string(), "preferred_username": name}));
        // This route needs the folder, and starts no plugin in it.
        assert_eq!(server.get("/mcp").bearer(&token).status(), 405);
    }
    let entries = fs::read_dir(sandbox.path("home/projects"))
        .unwrap()
        .flatten();
    let folders = HashSet::<_>::from_iter(entries.map(|entry| {
        assert!(entry.path().join("src").is_dir());
        entry.file_name().to_str().unwrap().to_lowercase()
    }));
    let mut found = Vec::from_iter(folders.iter().map(|it| it.rsplit_once('-').unwrap().0));
    let mut expected = names.map(|(_, slug)| slug);
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_folder_follows_the_account_through_a_rename_and_a_restart() {
    let (sandbox, forgejo) = (Sandbox::with_probe(), Forgejo::start());
    sandbox.configure(&format!("forgejo_timeout = 600\n{TEMPLATE}"));
    // A release that named folders in another way would take people's projects from them.
    let (first, second) = ("ann-391080152521b359", "ann-943f7170915cebe0");
    for (id, login, folder) in [(1, "Ann", first), (1, "Anna", first), (2, "Ann", second)] {
        forgejo.add_user("token", id, login, &[]);
        let server = Server::start(&mut forgejo.guard(&sandbox));
        let call = server
            .post()
            .bearer("token")
            .call("hold", json!({"name": login}));
        let _running = call.start();
        sandbox.wait_for_file(&format!("home/projects/{folder}/src/{login}.started"));
    }
    assert_eq!(
        fs::read_dir(sandbox.path("home/projects")).unwrap().count(),
        2
    );
}

#[test]
fn a_caller_whose_folder_cannot_be_made_is_refused() {
    let (sandbox, issuer, server) = guarded(TEMPLATE);
    sandbox.write("home/projects", "a file");
    let request = server.post().bearer(&issuer.token(json!({}))).ping();
    request
        .send()
        .assert_refusal(403, "work dir cannot be made");
}
