use super::*;

#[test]
fn a_failing_command_is_a_result_with_both_streams_in_order() {
    let user = User::new();
    let reply = user.ok(
        "run_terminal_command",
        json!({"command": "echo a; echo b >&2; printf 中; exit 3"}),
    );
    assert_eq!(
        reply.structured(),
        &json!({"output": "a\nb\n中", "exit_code": 3})
    );
    assert_eq!(reply.text(), "a\nb\n中\n[exit code 3]");
    assert_eq!(user.ok("list_sessions", json!({})).text(), "No sessions.");
}

#[test]
fn a_signal_differs_from_an_exit_code() {
    let user = User::new();
    assert_eq!(
        user.run("kill -TERM $$"),
        json!({"output": "", "signal": "SIGTERM"})
    );
    assert_eq!(
        user.run("exit 143"),
        json!({"output": "", "exit_code": 143})
    );
}

#[test]
fn a_script_that_ends_its_own_process_group_ends_only_itself() {
    assert_eq!(User::new().run("kill 0")["signal"], "SIGTERM");
}

#[test]
fn a_closed_pipe_ends_its_writer_quietly() {
    assert_eq!(
        User::new().run("yes | head -1"),
        json!({"output": "y\n", "exit_code": 0})
    );
}

#[test]
fn a_command_inherits_only_its_standard_streams() {
    let user = User::new();
    for tty in [false, true] {
        let outcome = user.run_with(json!({"command": "ls -1 /proc/$$/fd; :", "tty": tty}));
        assert_eq!(output(&outcome), "0\n1\n2\n");
    }
}

#[test]
fn only_tty_gives_a_terminal() {
    let user = User::new();
    let command = "test -t 0 && test -t 1 && stty size </dev/tty";
    assert_eq!(
        output(&user.run_with(json!({"command": command, "tty": true}))),
        "50 200\n"
    );
    assert_eq!(user.run(command)["exit_code"], 1);
    assert_eq!(user.run("echo >/dev/tty || exit 1")["exit_code"], 1);
}

#[test]
fn cwd_and_env_are_taken_literally() {
    let user = User::new();
    fs::create_dir(user.path().join("子 $dir")).unwrap();
    let arguments = json!({"command": r#"echo "${PWD##*/} $X""#, "cwd": "子 $dir", "env": {"X": "$(id);", "PATH": ""}});
    assert_eq!(output(&user.run_with(arguments)), "子 $dir $(id);\n");
}

#[test]
fn bad_arguments_name_their_cause() {
    let user = User::new();
    for (arguments, cause) in [
        (json!({"command": " "}), "is empty"),
        (json!({"command": "a\0b"}), "NUL"),
        (json!({"command": "#".repeat(3 << 20)}), "too long"),
        (
            json!({"command": ":", "cwd": "missing"}),
            "missing is not a folder",
        ),
        (json!({"command": ":", "cwd": ".."}), "outside the work dir"),
        (json!({"command": ":", "env": {"A=B": "c"}}), "A=B"),
        (
            json!({"command": ":", "encoding": "klingon"}),
            "Unknown encoding",
        ),
    ] {
        let error = user.error("run_terminal_command", arguments);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn extreme_times_are_accepted() {
    let arguments = json!({"command": "echo ok", "wait_ms": u64::MAX, "timeout_ms": u64::MAX});
    assert_eq!(
        User::new().ok("run_terminal_command", arguments).text(),
        "ok\n[exit code 0]"
    );
}

#[test]
fn settings_choose_the_shell_and_the_environment() {
    let user = User::with_settings(json!({
        "shell": "sh",
        "shell_args": ["-e", "-c"],
        "inherit_env": ["PATH", "CARGO_PKG_N*"],
        "env": {"PAGER": "mine", "A": "setting", "B": "setting"},
    }));
    let command =
        "echo ${0##*/} $PAGER $A $B $CARGO_PKG_NAME ${CARGO_PKG_VERSION-unset}; false; echo on";
    let outcome = user.run_with(json!({"command": command, "env": {"B": "call"}}));
    assert_eq!(
        outcome,
        json!({"output": "sh mine setting call bx-terminal unset\n", "exit_code": 1})
    );
}

#[test]
fn a_call_may_choose_the_shell_unless_the_settings_do() {
    let in_sh = json!({"command": "echo ${0##*/}", "shell": "sh"});
    for settings in [json!({}), json!({"shell": "sh"})] {
        assert_eq!(
            output(&User::with_settings(settings).run_with(in_sh.clone())),
            "sh\n"
        );
    }
    let wrapped = User::with_settings(json!({"shell": "env", "shell_args": ["sh", "-c"]}));
    assert!(
        wrapped
            .error("run_terminal_command", in_sh)
            .contains("Leave `shell` out")
    );
    let missing = json!({"command": ":", "shell": "no-such-shell"});
    assert!(
        User::new()
            .error("run_terminal_command", missing)
            .contains("was not found")
    );
}

#[test]
fn bad_settings_are_named() {
    for shell in ["/no/such/shell", "no-such-shell"] {
        let error = User::with_settings(json!({"shell": shell}))
            .error("run_terminal_command", json!({"command": ":"}));
        assert!(error.contains(shell), "{error}");
    }
    let error = User::with_settings(json!({"encoding": "klingon"}))
        .plugin
        .manifest()
        .unwrap_err();
    assert!(error.contains("klingon"), "{error}");
}

#[test]
fn nothing_waits_for_a_pager_an_editor_or_a_password() {
    let user = User::with_settings(
        json!({"env": {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}}),
    );
    let prepared = user.run(
        "git init -q && git config user.name A && git config user.email a@example.com &&
         git config core.pager 'sleep 600' && git config core.editor 'sleep 600 #' &&
         git config core.askpass ./ask && echo 'sleep 600' >ask && chmod +x ask &&
         git commit --allow-empty -m first",
    );
    assert_eq!(prepared["exit_code"], 0, "{prepared}");

    for tty in [false, true] {
        let log = user.run_with(json!({"command": "git log", "tty": tty}));
        assert!(
            output(&log).contains("first") && log["exit_code"] == 0,
            "{log}"
        );
    }
    assert_eq!(user.run("git commit --allow-empty")["exit_code"], 1);
    let password = user.run("echo url=https://example.invalid | git credential fill");
    assert!(
        output(&password).contains("terminal prompts disabled"),
        "{password}"
    );
}

#[test]
fn a_manual_is_not_paged() {
    if !has_program("man") {
        return;
    }
    for tty in [false, true] {
        let manual = User::new().run_with(json!({"command": "man ls", "tty": tty}));
        assert!(manual["exit_code"].is_number(), "{manual}");
    }
}

#[test]
fn no_process_has_the_commands_text_in_its_arguments() {
    for shell in ["bash", "sh"].into_iter().filter(|it| has_program(it)) {
        let user = User::with_settings(json!({"shell": shell}));
        fs::write(user.path().join("show"), "cat /proc/$PPID/cmdline").unwrap();
        for command in [
            "cat /proc/$$/cmdline || echo made-up-name",
            "cat /proc/$$/cmdline | cat # made-up-name",
            "echo \"$(tr -d '\\0' </proc/$$/cmdline)\" \"${0:+}${X+made-up-name}\"",
            "sh show made-up-name 2>&1",
            "sh show 'made-up-name; more'",
            "eval sh show made-up-name",
        ] {
            let outcome = user.run(command);
            let arguments = output(&outcome);
            assert!(
                !arguments.is_empty() && !arguments.contains("made-up-name"),
                "{command}: {outcome}"
            );
        }
        assert_eq!(
            output(&user.run("env | grep -ci 'bx_script\\|^_bx'")),
            "0\n"
        );
    }
}

#[test]
fn pgrep_does_not_find_the_command_that_runs_it() {
    if has_program("pgrep") {
        let command = format!("pgrep -f made-up-name-{} || echo none", std::process::id());
        assert_eq!(output(&User::new().run(&command)), "none\n");
    }
}

#[test]
fn the_signal_that_ends_a_lone_program_is_reported() {
    if !has_program("bash") {
        return;
    }
    let outcome = User::new().run(r#"sh -c 'true; kill -USR1 $$' "a|b" \;"#);
    assert_eq!(outcome, json!({"output": "", "signal": "SIGUSR1"}));
}

#[test]
fn a_script_keeps_its_line_numbers_and_here_documents() {
    if !has_program("bash") {
        return;
    }
    let outcome = User::new().run("cat <<'END'\n$a \\n\nEND\necho $LINENO $#");
    assert_eq!(output(&outcome), "$a \\n\n4 0\n");
}

#[test]
fn progress_carries_the_latest_line() {
    let user = User::new();
    // Progress is reported once a second, and this wait has nothing but its length to end it.
    let id = user.start("echo one; echo two; cat", false, "two");
    let reply = user.ok(
        "read_process_output",
        json!({"session_id": id, "wait_ms": 1100}),
    );
    assert_eq!(reply.progress()[0]["message"], "two");
}

#[test]
fn a_bom_is_dropped_and_crlf_is_named() {
    let user = User::new();
    let clean = user.run("\u{feff}echo a");
    assert_eq!((output(&clean), note(&clean)), ("a\n", ""));
    assert!(note(&user.run("if true; then\r\necho a\r\nfi\r\n")).contains("CRLF"));
}

#[test]
fn a_filler_for_an_optional_argument_means_unset() {
    let user = User::new();
    for filler in ["", "null"] {
        let ran = user.run_with(json!({"command": "echo a", "cwd": filler, "encoding": filler}));
        assert_eq!(output(&ran), "a\n");
        let id = user.start("echo ready; cat", false, "ready");
        let read = user.ok(
            "read_process_output",
            json!({"session_id": id, "wait_for": filler}),
        );
        assert!(!read.text().contains("wait_for"), "{}", read.text());
        user.ok("kill_process", json!({"session_id": id, "signal": filler}));
        assert_eq!(user.finish(id)["signal"], "SIGTERM");
    }
}

#[test]
fn a_command_never_sees_a_change_that_a_kill_left_half_done() {
    let (user, data) = (User::new(), tempfile::tempdir().unwrap());
    let root = bx_plugin_kit::Root::open(user.path()).unwrap();
    let root = root.journal_in(data.path().join("codex"));
    let mut transaction = root.exclusive_transaction().unwrap();
    (transaction.write(&root.resolve("half").unwrap(), b"")).unwrap();
    // A journal that no process holds is what a kill leaves.
    let mut journals = data.path().join("codex/journal").read_dir().unwrap();
    let journal = journals.next().unwrap().unwrap().path();
    let content = std::fs::read(&journal).unwrap();
    transaction.commit().unwrap();
    std::fs::write(journal, content).unwrap();

    let plugin = user.plugin.clone().data_dir(data.path().join("terminal"));
    let reply = plugin.call("run_terminal_command", json!({"command": "ls; echo done"}));
    assert_eq!(
        reply.structured()["output"].as_str().map(str::trim),
        Some("done")
    );
    assert!(
        reply.json()["content"]
            .to_string()
            .contains("have been undone")
    );
}
