use super::*;

#[test]
fn a_query_gets_a_terminals_answer() {
    for (query, answer) in [
        (r"ab\n中文\033[6n", "[2;5R"),
        (r"\033[s\033[999;999H\033[u\033[6n", "[1;1R"),
        (r"\033[999;999H\033[6n", "[50;200R"),
        (r"\033[5n", "[0n"),
        (r"\033[c", "[?1;2c"),
        (r"\033[>c", "[>0;0;0c"),
        (r"\033[18t", "[8;50;200t"),
        (r"\033[?2026$p", "[?2026;0$y"),
        (r"\033]11;?\007", "]11;rgb:0000/0000/0000\x1b\\"),
    ] {
        let user = User::new();
        let length = answer.len() + 1;
        let command = format!("stty -icanon -echo; printf '{query}'; head -c {length} >answer");
        let outcome = user.run_with(json!({"command": command, "tty": true}));
        assert_eq!(outcome["exit_code"], 0, "{query}: {outcome}");
        let received = fs::read_to_string(user.path().join("answer")).unwrap();
        assert_eq!(received, format!("\x1b{answer}"));
    }
}

#[test]
fn a_full_screen_program_is_read_as_its_screen() {
    if !can_inspect_threads() {
        return;
    }
    let user = User::new();
    let (id, screen) = user.prompt(
        r"stty -echo; printf 'before\n\033[?1049h\033[3;5Hcount 10\033[1;1H标题'; read _
          printf '\033[3;12H1'; read _; printf '\033[?1049lafter\n'; read _",
    );
    assert_eq!(screen, "标题\n\n    count 10");
    let arguments =
        json!({"session_id": id, "chars": "\n", "wait_for": "count 11", "wait_ms": PATIENT_MS});
    let reply = user.ok("write_stdin", arguments);
    assert_eq!(output(reply.structured()), "标题\n\n    count 11");
    assert!(reply.text().contains("row 3, column 13") && !reply.text().contains("match"));
    assert!(user.expect(id, "before").starts_with("before\n"));

    assert_eq!(user.ask(id, "\n"), "after\n");
    let reply = user.ok(
        "read_process_output",
        json!({"session_id": id, "screen": true}),
    );
    assert_eq!(output(reply.structured()), "before\nafter");
}

#[test]
fn a_full_screen_program_that_reads_no_keys_returns_once_it_is_drawn() {
    let command = r"printf '\033[?1049h\033[2;1Hload 5'; sleep 60";
    let outcome = User::new().run_with(json!({"command": command, "tty": true}));
    assert_eq!(output(&outcome), "\nload 5");
    assert!(outcome["session_id"].is_u64());
}

#[test]
fn less_is_paged_through() {
    if !has_program("less") {
        return;
    }
    let user = User::new();
    let (id, screen) = user.prompt("seq 500 >numbers; LESS= LESSHISTFILE=- less numbers");
    assert!(
        screen.starts_with("1\n2\n") && screen.ends_with("\n49\nnumbers"),
        "{screen}"
    );
    assert!(user.ask(id, " ").starts_with("50\n51\n"));
    user.ask(id, "q");
    assert_eq!(user.finish(id)["exit_code"], 0);
}

#[test]
fn a_pipe_has_no_screen() {
    let user = User::new();
    let id = user.start("echo ready; cat", false, "ready");
    let error = user.error(
        "read_process_output",
        json!({"session_id": id, "screen": true}),
    );
    assert!(error.contains("`tty`"), "{error}");
}
