use super::*;

#[test]
fn python_answers_on_a_terminal() {
    let user = User::new();
    let id = user.start("HOME=$PWD python3", true, ">>> ");
    user.write(id, "1+1\n");
    assert!(user.expect(id, "^2\n>>> ").ends_with(">>> 1+1\n2\n>>> "));
}

#[test]
fn a_write_returns_what_follows_it() {
    let user = User::new();
    let id = user.start("echo ready; read name; echo hello $name", false, "ready");
    let reply = user.write(id, "世界\n");
    let rest = user.ok(
        "read_process_output",
        json!({"session_id": id, "wait_ms": PATIENT_MS}),
    );
    assert_eq!(
        format!("{}{}", output(&reply), output(rest.structured())),
        "hello 世界\n"
    );

    let error = user.error("write_stdin", json!({"session_id": id, "chars": "more"}));
    assert!(error.contains("has ended"), "{error}");
}

#[test]
fn ctrl_c_interrupts_the_running_program() {
    for tty in [false, true] {
        let user = User::new();
        let program = "import time\nprint(\"ready\")\nwhile True: time.sleep(0.05)";
        let id = user.start(
            &format!("python3 -c '{program}'; touch went-on"),
            tty,
            "ready",
        );
        user.write(id, "\u{3}");
        let outcome = user.finish(id);
        assert!(output(&outcome).contains("KeyboardInterrupt"), "{outcome}");
        assert_eq!(outcome["signal"], "SIGINT");
        assert!(!user.path().join("went-on").exists());
    }
}

#[test]
fn a_write_to_a_program_that_does_not_read_returns_and_ctrl_c_still_works() {
    for tty in [false, true] {
        let user = User::new();
        // `ready` comes from the last program, since a shell can lose a SIGINT during `exec`.
        let id = user.start(
            "stty -echo 2>/dev/null; echo ready >file; exec tail -f file",
            tty,
            "ready",
        );
        let arguments =
            json!({"session_id": id, "chars": "line\n".repeat(500_000), "wait_ms": 100});
        let reply = user.ok("write_stdin", arguments);
        assert!(
            note(reply.structured()).contains("of 2500000 bytes were sent"),
            "{}",
            reply.text()
        );

        user.write(id, "\u{3}");
        assert_eq!(user.finish(id)["signal"], "SIGINT");
    }
}

#[test]
fn input_can_be_ended() {
    for (tty, chars, close) in [
        (false, "abc", true),
        (false, "abc\u{4}", false),
        (true, "abc", true),
        (true, "ab\n", true),
    ] {
        let user = User::new();
        let id = user.start("echo ready; wc -c", tty, "ready");
        user.ok(
            "write_stdin",
            json!({"session_id": id, "chars": chars, "close": close}),
        );
        let outcome = user.finish(id);
        assert!(
            output(&outcome).ends_with("3\n") && outcome["exit_code"] == 0,
            "{outcome}"
        );
    }
}

#[test]
fn large_input_arrives_whole() {
    let user = User::new();
    let id = user.start("echo ready; wc -c", false, "ready");
    let chars = "x".repeat(4_000_000);
    user.ok(
        "write_stdin",
        json!({"session_id": id, "chars": chars, "close": true, "wait_ms": PATIENT_MS}),
    );
    assert_eq!(output(&user.finish(id)), "ready\n4000000\n");
}

#[test]
fn a_line_that_a_terminal_would_cut_is_refused() {
    let user = User::new();
    let id = user.start("stty -echo; echo ready; wc -c", true, "ready");
    let refuses = |length| {
        let error = user.error(
            "write_stdin",
            json!({"session_id": id, "chars": "x".repeat(length)}),
        );
        assert!(error.contains("4095"), "{error}");
    };
    refuses(4096);
    user.write(id, &"x".repeat(4000));
    refuses(96);
    user.write(id, &format!("{}\nnext\n\u{4}", "x".repeat(95)));
    assert_eq!(output(&user.finish(id)), "ready\n4101\n");
}

#[test]
fn closing_a_terminal_ends_a_line_that_an_earlier_write_began() {
    let user = User::new();
    let id = user.start("stty -echo; echo ready; wc -c", true, "ready");
    user.write(id, "abc");
    user.ok("write_stdin", json!({"session_id": id, "close": true}));
    assert_eq!(
        user.finish(id),
        json!({"output": "ready\n3\n", "exit_code": 0})
    );
}

#[test]
fn input_is_written_in_the_encoding_of_the_session() {
    let user = User::with_settings(json!({"encoding": "gbk"}));
    let id = user.start("echo ready; od -An -tx1", false, "ready");
    assert!(
        user.error("write_stdin", json!({"session_id": id, "chars": "😀"}))
            .contains("GBK")
    );
    user.write(id, "中\u{4}");
    assert_eq!(output(&user.finish(id)), "ready\n d6 d0\n");
}

#[test]
fn crlf_is_one_enter_on_a_terminal_and_two_bytes_on_a_pipe() {
    let user = User::new();
    for (tty, expected) in [(true, "3 2"), (false, "4 2")] {
        let id = user.start("echo ready; read a; read b; echo ${#a} ${#b}", tty, "ready");
        user.write(id, "ann\r\n42\n");
        assert_eq!(output(&user.finish(id)).lines().last(), Some(expected));
    }
}
