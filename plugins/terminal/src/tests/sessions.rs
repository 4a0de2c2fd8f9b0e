use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::*;
use crate::registry::{MAX_FINISHED, MAX_RUNNING, Registry};
use crate::session::{Launch, Session, State};

#[test]
fn a_session_is_invisible_to_other_callers() {
    let (owner, stranger) = (User::new(), User::new());
    let id = owner.start("echo ready; cat", false, "ready");
    let listing = owner.ok("list_sessions", json!({}));
    assert!(
        listing
            .text()
            .starts_with(&format!("{id} [still running; ")),
        "{}",
        listing.text()
    );
    assert!(
        listing.text().ends_with("0 bytes unread] echo ready; cat"),
        "{}",
        listing.text()
    );

    for other in [
        stranger.plugin.clone(),
        bx_plugin::test_plugin!().unchecked(),
    ] {
        assert_eq!(
            other.call("list_sessions", json!({})).text(),
            "No sessions."
        );
        for tool in ["read_process_output", "write_stdin", "kill_process"] {
            let reply = other.call(tool, json!({"session_id": id}));
            assert!(reply.is_error() && reply.text().starts_with(&format!("No session {id}.")));
        }
    }
    owner.write(id, "untouched\n");
    owner.expect(id, "untouched");
}

fn start_cat(registry: &mut Registry) -> Result<Arc<Session>, String> {
    let launch = Launch {
        script: "cat".into(),
        command: Command::new("cat"),
        tty: false,
        timeout: None,
        encoding: encoding_rs::UTF_8,
    };
    registry.start(None, launch)
}

fn end(cat: &Session) {
    cat.state().input = None;
    assert!(cat.wait_until(
        Instant::now() + Duration::from_millis(PATIENT_MS),
        State::is_finished
    ));
}

#[test]
fn running_sessions_are_limited_and_finished_ones_dropped_oldest_first() {
    let mut registry = Registry::default();
    let mut cats: Vec<_> = (0..MAX_RUNNING)
        .map(|_| start_cat(&mut registry).unwrap())
        .collect();
    assert!(
        start_cat(&mut registry)
            .err()
            .unwrap()
            .contains("64 commands are running")
    );

    end(&cats.pop().unwrap());
    cats.push(start_cat(&mut registry).unwrap());
    cats.iter().rev().for_each(|cat| end(cat));

    let ids = |sessions: &[Arc<Session>]| {
        sessions
            .iter()
            .map(|session| session.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(ids(&registry.list(None)), ids(&cats[..MAX_FINISHED]));
}

#[test]
fn the_tool_list_fits_its_budget() {
    let tools = User::new().plugin.manifest().unwrap()["tools"].to_string();
    assert!(tools.len() <= 3300, "{} bytes: {tools}", tools.len());
}
