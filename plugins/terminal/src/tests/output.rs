use super::*;

#[test]
fn long_output_keeps_head_and_tail_and_the_middle_can_be_paged() {
    let user = User::new();
    let outcome = user.run("seq 50000");
    let text = output(&outcome);
    assert!(text.len() < 32 << 10 && text.starts_with("1\n2\n") && text.ends_with("\n50000\n"));

    let (head, marker) = text.split_once('[').unwrap();
    let mut whole = head.to_owned();
    let mut marker = marker.to_owned();
    while let Some((_, rest)) = marker.split_once("offset=") {
        let offset: usize = rest.split(']').next().unwrap().parse().unwrap();
        let page = user.ok(
            "read_process_output",
            json!({"session_id": outcome["session_id"], "offset": offset}),
        );
        let page = output(page.structured());
        let (lines, next) = page.split_once('[').unwrap_or((page, ""));
        whole += lines;
        marker = next.into();
    }
    assert!(whole == (1..=50000).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn one_line_of_600_mb_keeps_head_and_tail() {
    let outcome =
        User::new().run("printf start; head -c 600000000 /dev/zero | tr '\\0' x; printf end");
    let text = output(&outcome);
    assert!(text.len() < 32 << 10 && text.starts_with("startxxx") && text.ends_with("xxxend"));
    assert!(text.contains("\n[599968264 bytes omitted"));
}

#[test]
fn endless_output_can_be_read_and_stopped() {
    let user = User::new();
    let id = user.start("yes", false, "y");
    assert!(
        user.ok(
            "read_process_output",
            json!({"session_id": id, "wait_ms": 50})
        )
        .text()
        .len()
            <= 32 << 10
    );
    assert!(
        user.ok("kill_process", json!({"session_id": id}))
            .text()
            .contains("SIGTERM")
    );
}

#[test]
fn output_is_returned_once_unless_an_offset_asks_again() {
    let user = User::new();
    let id = user.start("echo ready; cat", false, "ready");
    let read = |arguments| {
        user.ok("read_process_output", arguments)
            .structured()
            .clone()
    };
    assert_eq!(output(&read(json!({"session_id": id}))), "");
    assert_eq!(
        output(&read(json!({"session_id": id, "offset": 2}))),
        "ady\n"
    );

    let missed = read(json!({"session_id": id, "wait_for": "ready", "wait_ms": 1}));
    assert!(note(&missed).contains("offset=0"), "{missed}");
    assert!(
        user.error(
            "read_process_output",
            json!({"session_id": id, "offset": 7})
        )
        .contains("6 bytes")
    );
    assert!(
        user.error(
            "read_process_output",
            json!({"session_id": id, "wait_for": "("})
        )
        .contains("regex")
    );
}

#[test]
fn wait_for_sees_through_colours_and_across_pieces() {
    let user = User::new();
    let command = r"seq 5000; printf 'Listen\033[3'; read _; printf '2ming\033[0m\n'; cat";
    let id = user.start(command, false, "Listen");
    let written = user.write(id, "\n");
    user.expect(id, "^Listening$");
    let rest = user.ok("read_process_output", json!({"session_id": id}));
    assert!(!format!("{}{}", output(&written), output(rest.structured())).contains("2m"));
}

#[test]
fn wait_for_ends_with_the_command() {
    let user = User::new();
    let id = user.start("echo ready; read _", false, "ready");
    user.write(id, "\n");
    let reply = user.ok(
        "read_process_output",
        json!({"session_id": id, "wait_for": "never", "wait_ms": PATIENT_MS}),
    );
    assert_eq!(reply.structured()["exit_code"], 0);
    assert!(note(reply.structured()).contains("did not match"));
}

#[test]
fn kept_output_can_be_filtered() {
    let user = User::new();
    let command = r"seq 50000; printf '\033[31merror\033[0m: 中\r\n'; seq 50000";
    let id = &user.run(command)["session_id"];
    let read = |mut arguments: Value| {
        arguments["session_id"] = id.clone();
        user.ok("read_process_output", arguments)
            .structured()
            .clone()
    };
    let found = read(json!({"filter": "^error: .$|^4999[89]"}));
    assert_eq!(output(&found), "49998\n49999\nerror: 中\n49998\n49999\n");
    assert_eq!(
        note(&found),
        "The first of these lines is at offset=288876."
    );
    assert!(note(&read(json!({"filter": "absent"}))).contains("No line matches"));

    let page = read(json!({"filter": "^1.$", "limit": 7}));
    assert_eq!(
        output(&page),
        "10\n11\n[More lines match: continue with offset=24]"
    );
    assert!(output(&read(json!({"filter": "^1.$", "offset": 24}))).starts_with("12\n"));
    let error = user.error(
        "read_process_output",
        json!({"session_id": id, "filter": "("}),
    );
    assert!(error.contains("`filter` is not a valid regex"), "{error}");
}

#[test]
fn a_filter_tells_what_it_could_not_search_and_clips_a_long_line() {
    let user = User::new();
    let id = &user.run("seq 500000; printf '%90000s%90000s' needle ''")["session_id"];
    let reply = user.ok(
        "read_process_output",
        json!({"session_id": id, "filter": "needle"}),
    );
    let text = reply.text();
    assert!(text.len() < 32 << 10 && text.contains("were not searched"));
    assert!(text.contains("needle") && text.contains("part of a line of 180000 bytes"));
}

#[test]
fn a_long_progress_bar_costs_one_line() {
    let outcome =
        User::new().run(r"printf '\033[32m%s%%\033[0m\r' $(seq 20000); printf 'done\r\n'");
    assert_eq!(outcome, json!({"output": "done\n", "exit_code": 0}));
}

#[test]
fn undecodable_output_advises_an_encoding() {
    let user = User::new();
    let command = r"printf '\326\320\316\304'";
    assert!(note(&user.run(command)).contains("`encoding`"));
    assert_eq!(
        user.run_with(json!({"command": command, "encoding": "GBK"})),
        json!({"output": "中文", "exit_code": 0})
    );
}

#[test]
fn a_character_that_arrives_in_pieces_stays_whole() {
    let user = User::new();
    let id = user.start(
        r"printf 'ready\344\270'; read _; printf '\255'",
        false,
        "ready",
    );
    user.write(id, "\n");
    assert_eq!(
        user.finish(id),
        json!({"output": "ready中", "exit_code": 0})
    );
}
