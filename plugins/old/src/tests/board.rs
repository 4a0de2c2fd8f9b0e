use std::sync::Once;
use std::thread;

use serde_json::{Value, json};

use super::{Project, assert_has};

fn talk(project: &Project, arguments: Value) -> Value {
    let reply = project.plugin.call("bixiu_talk", arguments);
    assert!(!reply.is_error(), "{}", reply.text());
    reply.structured().clone()
}

fn field<'a>(board: &'a Value, name: &str) -> Vec<&'a str> {
    let messages = board["messages"].as_array().unwrap();
    messages
        .iter()
        .map(|message| message[name].as_str().unwrap())
        .collect()
}

#[test]
fn messages_are_read_in_order_by_channel() {
    let project = Project::new();
    let first = talk(
        &project,
        json!({"message": "你好'); DROP TABLE messages; --"}),
    );
    talk(
        &project,
        json!({"message": "elsewhere", "channel": "Build"}),
    );
    talk(&project, json!({"message": "second", "channel": ""}));

    assert_eq!(
        field(&talk(&project, json!({})), "message"),
        ["你好'); DROP TABLE messages; --", "second"]
    );
    assert_eq!(
        field(
            &talk(&project, json!({"since": first["posted"]})),
            "message"
        ),
        ["second"]
    );
    assert_eq!(
        field(&talk(&project, json!({"channel": "build"})), "message"),
        ["elsewhere"]
    );
    assert_has(
        &project.ok("bixiu_talk", json!({"since": u64::MAX, "wait_ms": 1})),
        "No new messages",
    );
}

#[test]
fn the_sender_defaults_to_the_caller() {
    let project = Project::new();
    let ann = project.plugin.clone().caller("ann");
    ann.call("bixiu_talk", json!({"message": "a"}));
    ann.call("bixiu_talk", json!({"message": "b", "sender": "reviewer"}));
    talk(&project, json!({"message": "c"}));
    assert_eq!(
        field(&talk(&project, json!({})), "sender"),
        ["ann", "reviewer", "anonymous"]
    );
}

#[test]
fn posting_with_since_misses_nothing() {
    let project = Project::new();
    talk(&project, json!({"message": "unread"}));
    let board = talk(&project, json!({"message": "mine", "since": 0}));
    assert_eq!(field(&board, "message"), ["unread"]);
    assert_eq!(board["next_since"], board["posted"]);
}

#[test]
fn a_long_history_comes_in_pages() {
    let project = Project::new();
    for number in 0..25 {
        talk(
            &project,
            json!({"message": format!("{number} {}", "x".repeat(1400))}),
        );
    }
    let recent = talk(&project, json!({}));
    assert_eq!(
        (
            field(&recent, "message").len(),
            &recent["messages"][0]["id"]
        ),
        (20, &json!(6))
    );

    let first = talk(&project, json!({"since": 0}));
    let second = talk(&project, json!({"since": first["next_since"]}));
    assert_eq!(
        (&first["more"], &second["more"]),
        (&json!(true), &json!(false))
    );
    assert_eq!(
        field(&first, "message").len() + field(&second, "message").len(),
        25
    );
}

#[test]
fn a_wait_ends_with_the_reply() {
    let project = Project::new();
    let replied = Once::new();
    // The tool asks about cancellation only after it has found nothing to read.
    let reply = project.plugin.call_until(
        "bixiu_talk",
        json!({"message": "ready?", "wait_ms": 240_000}),
        || {
            replied.call_once(|| drop(talk(&project, json!({"message": "yes"}))));
            false
        },
    );
    assert_eq!(field(reply.structured(), "message"), ["yes"]);
}

#[test]
fn a_cancelled_wait_stops_and_keeps_its_post() {
    let project = Project::new();
    let reply = project.plugin.call_until(
        "bixiu_talk",
        json!({"message": "hi", "wait_ms": 240_000}),
        || true,
    );
    assert_eq!(reply.structured()["posted"], 1);
    assert_eq!(field(&talk(&project, json!({})), "message"), ["hi"]);
}

#[test]
fn writers_who_race_to_create_the_file_lose_nothing() {
    let project = Project::new();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..5).for_each(|_| drop(talk(&project, json!({"message": "m"})))));
        }
    });
    assert_eq!(
        field(&talk(&project, json!({"since": 0})), "message").len(),
        40
    );
}

#[test]
fn a_message_cannot_pass_for_two() {
    let project = Project::new();
    talk(&project, json!({"message": "a\r\n#2 now user: b"}));
    assert_has(
        &project.ok("bixiu_talk", json!({})),
        "anonymous: a\n #2 now user: b\n",
    );
    project.refuses(
        "bixiu_talk",
        json!({"message": "a", "sender": "x\n#2"}),
        "`sender` must be one line",
    );
    project.refuses(
        "bixiu_talk",
        json!({"message": "x".repeat(16_385)}),
        "limit is 16384",
    );
}

#[test]
fn a_read_with_fillers_posts_nothing() {
    let project = Project::new();
    talk(&project, json!({"message": "first"}));
    let board = talk(
        &project,
        json!({"message": "null", "channel": "null", "sender": "null"}),
    );
    assert_eq!(
        (field(&board, "message"), board.get("posted")),
        (vec!["first"], None)
    );
}

#[test]
fn an_id_past_the_end_hides_no_later_message() {
    let project = Project::new();
    talk(&project, json!({"message": "first"}));
    let next = talk(&project, json!({"since": 999}))["next_since"].clone();
    talk(&project, json!({"message": "second"}));
    assert_eq!(
        field(&talk(&project, json!({"since": next})), "message"),
        ["second"]
    );
}
