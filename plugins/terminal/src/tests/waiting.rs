use super::*;

const PYTHON: &str = "HOME=$PWD python3 -q";

#[test]
fn a_run_returns_when_wait_for_matches() {
    let user = User::new();
    for command in [
        "echo a; sleep 0.3; echo Listening on 80; sleep 600",
        "echo a; (sleep 0.3; echo Listening on 80; sleep 600) &",
    ] {
        let outcome = user.run_with(json!({"command": command, "wait_for": r"on \d+$"}));
        assert_eq!(output(&outcome), "a\nListening on 80\n");
        assert!(outcome["session_id"].is_u64() && !note(&outcome).contains("match"));
    }
    let missed = user.run_with(json!({"command": "exit 2", "wait_for": "never"}));
    assert!(missed["exit_code"] == 2 && note(&missed).contains("did not match"));

    user.error(
        "run_terminal_command",
        json!({"command": "touch ran", "wait_for": "("}),
    );
    assert!(!user.path().join("ran").exists());
}

#[test]
fn a_prompt_ends_the_wait_however_the_program_reads() {
    if !can_inspect_threads() {
        return;
    }
    for wait in [
        "input()",
        "getpass.getpass('')",
        "select.select([0], [], [])",
        "select.select([0], [], [], 600)",
        "p = select.poll(); p.register(0, select.POLLIN); p.poll()",
        "p = select.epoll(); p.register(0, select.EPOLLIN); p.register(os.pipe()[0]); p.poll()",
        "threading.Thread(target=time.sleep, args=[600]).start(); input()",
    ] {
        for question in ["Name: ", "Name?\\n"] {
            let (_, shown) = User::new().prompt(&format!(
                "python3 -uc \"import getpass, os, select, threading, time\n\
                 print('Loading', end=' '); time.sleep(0.3); print('{question}', end=''); {wait}\""
            ));
            assert!(shown.starts_with("Loading Name"), "{wait}: {shown}");
        }
    }
}

#[test]
fn a_pause_on_a_terminal_is_no_prompt() {
    if !can_inspect_threads() {
        return;
    }
    let command = "printf 'Step 1: '; sleep 1.5 | cat; echo done";
    assert_eq!(
        User::new().run_with(json!({"command": command, "tty": true})),
        json!({"output": "Step 1: done\n", "exit_code": 0})
    );
}

#[test]
fn a_question_ends_the_wait_for_a_pattern() {
    if !can_inspect_threads() {
        return;
    }
    let command = "printf 'Proceed? '; read _; echo done";
    let outcome =
        User::new().run_with(json!({"command": command, "tty": true, "wait_for": "done"}));
    assert!(
        note(&outcome).ends_with("did not match. It is waiting for input."),
        "{outcome}"
    );
}

#[test]
fn a_write_waits_for_the_answer_to_a_slow_statement() {
    if !can_inspect_threads() {
        return;
    }
    let user = User::new();
    let (id, shown) = user.prompt(PYTHON);
    assert_eq!(shown, ">>> ");
    let statement = "import time; print('begun'); time.sleep(1.5); 6 * 7\n";
    assert_eq!(
        user.ask(id, statement),
        format!("{statement}begun\n42\n>>> ")
    );

    // This outlasts the short wait of a write that has no `wait_ms`.
    let statement = "time.sleep(5.5); 'late'\n";
    assert_eq!(
        output(&user.write(id, statement)),
        format!("{statement}'late'\n>>> ")
    );
}

#[test]
fn a_write_to_a_pipe_waits_for_the_answer_too() {
    let user = User::new();
    let command = "echo ready; cat | while read n; do sleep $n; echo slept $n; done";
    let id = user.start(command, false, "ready");
    assert!(user.ask(id, "0.6\n").starts_with("slept 0.6"));
}

#[test]
fn a_write_waits_for_the_answer_behind_a_relay() {
    let user = User::new();
    let (id, _) = user.prompt(&format!(
        "{PYTHON} -c 'import pty, sys; pty.spawn([sys.executable, \"-q\"])'"
    ));
    assert!(
        user.ask(id, "import time; time.sleep(1.5); 6 * 7\n")
            .contains("\n42\n")
    );
}

#[test]
fn a_read_waits_for_the_next_prompt() {
    if !can_inspect_threads() {
        return;
    }
    let user = User::new();
    let (id, _) =
        user.prompt("read _; until test -e go; do sleep 0.01; done; printf 'Next: '; read _");
    let early = user.ok(
        "write_stdin",
        json!({"session_id": id, "chars": "a\n", "wait_ms": 50}),
    );
    assert!(early.text().contains("No answer yet"), "{}", early.text());
    fs::write(user.path().join("go"), "").unwrap();
    let reply = user.ok(
        "read_process_output",
        json!({"session_id": id, "wait_ms": PATIENT_MS}),
    );
    assert!(reply.text().contains("Next: ") && reply.text().ends_with("waiting for input."));
}

#[test]
fn wait_for_on_a_write_passes_over_the_echo() {
    let user = User::new();
    let (id, _) = user.prompt(PYTHON);
    for padding in [0, 450] {
        let chars = format!(
            "import time; time.sleep(0.5); print('done'); time.sleep(600) #{}\n",
            "x".repeat(padding)
        );
        let arguments =
            json!({"session_id": id, "chars": chars, "wait_for": "done", "wait_ms": PATIENT_MS});
        let reply = user.ok("write_stdin", arguments);
        assert!(
            output(reply.structured()).contains("\ndone"),
            "{}",
            reply.text()
        );
        assert!(user.ask(id, "\u{3}").ends_with("KeyboardInterrupt\n>>> "));
    }
}
