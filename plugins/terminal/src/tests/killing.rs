use super::*;

/// A job, a process that stands apart, and an orphan that does. Each has its id in `pids`.
fn scatter() -> String {
    let apart = apart();
    format!(
        "
    sleep 600 & echo $! >>pids
    {apart} sleep 600 & echo $! >>pids
    ({apart} sh -c 'sleep 600 & echo $! >>pids')
    echo $$ >>pids
"
    )
}

fn kill(user: &User, id: u64) -> String {
    user.ok("kill_process", json!({"session_id": id}))
        .text()
        .into()
}

#[test]
fn kill_ends_every_descendant_and_nothing_else() {
    if !has_apart() {
        return;
    }
    for tty in [false, true] {
        let (user, other) = (User::new(), User::new());
        let command = format!("{} echo ready; sleep 600; touch went-on", scatter());
        let id = user.start(&command, tty, "ready");
        other.start(&command, tty, "ready");
        assert_eq!(user.survivors().len(), 4);

        assert_eq!(kill(&user, id), format!("Session {id}: ended by SIGTERM."));

        assert_eq!(user.survivors(), [""; 0]);
        assert_eq!(other.survivors().len(), 4);
        assert!(!user.path().join("went-on").exists());
        assert!(kill(&user, id).contains("had already ended"));
    }
}

#[test]
fn a_job_outlives_its_shell_until_it_is_killed() {
    for tty in [false, true] {
        let user = User::new();
        let command = "(until test -e go; do sleep 0.01; done; echo alive; sleep 600) & echo $! >pids; echo ok";
        let outcome = user.run_with(json!({"command": command, "tty": tty}));
        assert_eq!(
            (output(&outcome), &outcome["exit_code"]),
            ("ok\n", &json!(0))
        );
        assert!(note(&outcome).contains("background jobs"));
        let id = outcome["session_id"].as_u64().unwrap();

        fs::write(user.path().join("go"), "").unwrap();
        user.expect(id, "alive");
        kill(&user, id);
        assert_eq!(user.survivors(), [""; 0]);
    }
}

#[test]
fn kill_ends_the_jobs_of_an_interactive_shell() {
    if !has_program("bash") {
        return;
    }
    let user = User::new();
    let id = user.start("PS1='ready> ' HISTFILE= bash --norc -i", true, "ready>");
    user.write(
        id,
        "sleep 600 & echo $! >>pids; disown; echo $$ >>pids; echo set$((1+1)); sleep 600\n",
    );
    user.expect(id, "set2");
    assert_eq!(user.survivors().len(), 2);
    kill(&user, id);
    assert_eq!(user.survivors(), [""; 0]);
}

#[test]
fn a_command_gets_to_clean_up() {
    let user = User::new();
    let id = user.start(
        "trap 'echo tidied; exit 7' TERM; echo ready; read _",
        false,
        "ready",
    );
    kill(&user, id);
    assert_eq!(
        user.finish(id),
        json!({"output": "ready\ntidied\n", "exit_code": 7})
    );
}

#[test]
fn a_command_that_ignores_sigterm_and_keeps_forking_is_killed() {
    if !has_apart() {
        return;
    }
    let user = User::new();
    let command = format!(
        "trap '' TERM; while :; do {} sleep 600 & echo $! >>pids; echo ready; sleep 0.05; done",
        apart()
    );
    let id = user.start(&command, false, "ready");
    assert!(kill(&user, id).contains("SIGKILL"));
    assert_eq!(user.survivors(), [""; 0]);
}

#[test]
fn a_stopped_command_is_woken_to_end() {
    let user = User::new();
    let id = user.start("echo ready; read _", false, "ready");
    user.ok("kill_process", json!({"session_id": id, "signal": "STOP"}));
    assert!(kill(&user, id).contains("SIGTERM"));
}

#[test]
fn a_command_that_kills_its_reaper_is_reported() {
    let user = User::new();
    assert_eq!(
        user.run("kill $PPID; echo ok"),
        json!({"output": "ok\n", "exit_code": 0})
    );
    assert!(note(&user.run("kill -KILL $PPID")).contains("no longer tracked"));
}

#[test]
fn a_program_with_an_odd_name_is_found() {
    let user = User::new();
    let id = user.start(
        r"printf 'a) S 1 (\377' >/proc/$$/comm; echo ready; read _",
        false,
        "ready",
    );
    assert!(kill(&user, id).contains("SIGTERM"));
}

#[test]
fn a_named_signal_is_sent_alone() {
    let user = User::new();
    let id = user.start(
        "trap 'echo reloaded' HUP; echo ready; while :; do sleep 0.05; done",
        false,
        "ready",
    );
    let reply = user.ok(
        "kill_process",
        json!({"session_id": id, "signal": "sighup"}),
    );
    assert!(reply.text().contains("still running"), "{}", reply.text());
    user.expect(id, "reloaded");

    let error = user.error("kill_process", json!({"session_id": id, "signal": "STAHP"}));
    assert!(error.contains("STOP"), "{error}");
    assert!(
        user.ok("kill_process", json!({"session_id": id, "signal": "9"}))
            .text()
            .contains("SIGKILL")
    );
}

#[test]
fn a_timeout_leaves_no_survivor_or_zombie() {
    if !has_apart() {
        return;
    }
    let user = User::new();
    let arguments = json!({"command": format!("{} sleep 99 & sleep 99", scatter()), "timeout_ms": 1000, "wait_ms": 1000});
    let reply = user.ok("run_terminal_command", arguments);
    assert_eq!(
        reply.structured(),
        &json!({"output": "", "signal": "SIGTERM", "note": "Status: timed out."})
    );
    assert_eq!(user.survivors(), [""; 0]);
}

#[test]
fn a_timeout_holds_after_the_call_has_returned() {
    let user = User::new();
    let outcome =
        user.run_with(json!({"command": "sleep 600 & echo $! >pids", "timeout_ms": 3000}));
    let outcome = outcome["session_id"]
        .as_u64()
        .map_or(outcome, |id| user.finish(id));
    assert_eq!(note(&outcome), "Status: timed out.");
    assert_eq!(user.survivors(), [""; 0]);
}

#[test]
fn cancelling_the_call_kills_the_command() {
    if !has_apart() {
        return;
    }
    let user = User::new();
    let arguments = json!({"command": format!("{} sleep 600", scatter()), "wait_ms": PATIENT_MS});
    assert!(
        user.plugin
            .call_until("run_terminal_command", arguments, || user.pids().len() == 4)
            .is_error()
    );

    let session = SESSIONS.lock().list(user.path().to_str()).remove(0);
    let deadline = std::time::Instant::now() + std::time::Duration::from_millis(PATIENT_MS);
    assert!(session.wait_until(deadline, |state| state.is_finished()));
    assert_eq!(user.survivors(), [""; 0]);
}

#[test]
fn a_command_outlives_a_call_that_the_client_gave_up_on() {
    let user = User::with_settings(json!({"kill_on_cancel_ms": 0}));
    let arguments = json!({"command": "echo $$ >pids; cat", "wait_ms": PATIENT_MS});
    let has_started = || user.pids().len() == 1;
    assert!(
        user.plugin
            .call_until("run_terminal_command", arguments, has_started)
            .is_error()
    );

    let id = SESSIONS.lock().list(user.path().to_str())[0].id;
    assert!(note(&user.run(":")).contains(&format!("session {id}: echo $$")));
    assert_eq!(note(&user.run(":")), "");
    assert_eq!(user.ask(id, "alive\n"), "alive\n");
}

#[test]
fn cancelling_a_read_leaves_the_command_running() {
    let user = User::new();
    let id = user.start("echo ready; cat", false, "ready");
    let arguments = json!({"session_id": id, "wait_ms": PATIENT_MS});
    assert!(
        user.plugin
            .call_until("read_process_output", arguments, || true)
            .is_error()
    );
    user.write(id, "alive\n");
    user.expect(id, "alive");
}
