use super::*;

#[test]
fn file_arguments_are_literal() {
    for name in ["-n", "*.txt", "[ab].txt", ":(glob)x", "中文 名.txt"] {
        let repo = Fixture::new();
        repo.write("a.txt", "changed\n");
        repo.write(name, "new\n");
        assert_eq!(
            repo.ok("git_add", json!({"files": [name]})),
            format!("Staged:\n  added: {name}")
        );
        assert_eq!(
            repo.ok("git_reset", json!({"files": [name]})),
            format!("Unstaged:\n  added: {name}")
        );
        repo.ok("git_commit", json!({"message": "odd", "files": [name]}));
        assert_eq!(repo.sh("git status --porcelain"), " M a.txt");
        assert_eq!(repo.ok("git_show", json!({"path": name})), "1\tnew");
        assert_has(
            &repo.ok("git_show", json!({"path": name, "blame": true})),
            &["odd\n1\tnew"],
        );
        assert_eq!(
            repo.ok("git_log", json!({"files": [name]})).lines().count(),
            1
        );
    }
}

#[test]
fn a_bad_file_stages_nothing() {
    let repo = Fixture::new();
    repo.write("a.txt", "changed\n");
    assert_has(
        &repo.error("git_add", json!({"files": ["a.txt", "nope"]})),
        &["pathspec 'nope' did not match"],
    );
    assert_has(
        &repo.error("git_add", json!({"files": []})),
        &["`files` is empty"],
    );
    assert_has(
        &repo.error("git_add", json!({"files": [""]})),
        &["is empty"],
    );
    repo.error("git_add", json!({"files": ["a.txt\0:/sub"]}));
    assert_eq!(repo.sh("git status --porcelain"), " M a.txt");
}

#[test]
fn reset_keeps_working_files_conflicts_and_the_merge() {
    let repo = Fixture::new();
    repo.sh("git switch -qc other; echo x >a.txt; echo x >sub/b.txt; git commit -qam x");
    repo.sh("git switch -q main; echo y >a.txt; git commit -qam y; ! git merge other");
    assert_eq!(
        repo.ok("git_reset", json!({})),
        "Unstaged:\n  modified: sub/b.txt"
    );
    assert_eq!(
        repo.sh("git status --porcelain; cat sub/b.txt"),
        "UU a.txt\n M sub/b.txt\nx"
    );
    assert_has(
        &repo.error("git_commit", json!({"message": "early"})),
        &["unmerged files"],
    );
    repo.write("a.txt", "resolved\n");
    repo.ok("git_add", json!({"files": ["."]}));
    repo.ok("git_commit", json!({"message": "merge"}));
    assert_eq!(
        repo.sh("git rev-parse HEAD^2"),
        repo.sh("git rev-parse other")
    );
}

#[test]
fn the_message_is_kept_as_typed() {
    let repo = Fixture::new();
    repo.global_config(
        "[commit]\ncleanup = strip\n[i18n]\ncommitEncoding = GBK\nlogOutputEncoding = UTF-8\n",
    );
    repo.sh("echo more >>a.txt; git add a.txt");
    let message = "--amend $(touch x) 修复\n\n#12 is fixed";
    let reply = repo.ok(
        "git_commit",
        json!({"message": message.replace('\n', "\r\n")}),
    );
    assert_has(&reply, &["Committed on main: ", "1 file changed, +1 -0"]);
    assert_eq!(repo.sh("git log -1 --format=%B"), message);
    repo.ok("git_commit", json!({"message": "reworded", "amend": true}));
    assert_eq!(repo.sh("git log --format=%s"), "reworded\nfirst");
}

#[test]
fn committing_files_takes_only_those() {
    let repo = Fixture::new();
    repo.sh("echo x >staged; git add staged; git mv a.txt moved.txt; rm sub/b.txt; mkdir new; touch new/1 new/2");
    repo.ok(
        "git_commit",
        json!({"message": "some", "files": ["a.txt", "moved.txt", "sub", "new/1"]}),
    );
    assert_eq!(
        repo.sh("git ls-tree -r --name-only HEAD"),
        "moved.txt\nnew/1"
    );
    assert_eq!(repo.sh("git status --porcelain"), "A  staged\n?? new/2");
}

#[test]
fn nothing_to_commit_and_no_identity_are_said_plainly() {
    let repo = Fixture::new();
    assert_has(
        &repo.error("git_commit", json!({"message": "m"})),
        &["Nothing to commit: nothing is staged"],
    );
    assert_has(
        &repo.error("git_commit", json!({"message": "m", "files": ["a.txt"]})),
        &["match the last commit"],
    );
    assert_has(
        &repo.error("git_commit", json!({"message": " \n"})),
        &["`message` is empty"],
    );
    repo.sh(r#"echo more >>a.txt; git add a.txt; printf '[user]\nuseConfigOnly = true\n' >"$GIT_CONFIG_GLOBAL""#);
    assert_has(
        &repo.error("git_commit", json!({"message": "m"})),
        &["no identity", "user.email"],
    );
}

#[test]
fn hooks_run_as_in_a_terminal_and_their_output_is_passed_on() {
    let repo = Fixture::new();
    repo.sh("echo more >>a.txt; git add a.txt");
    repo.script(
        ".git/hooks/pre-commit",
        "git diff --cached --name-only -- '*.txt'; echo too long >&2; exit 1",
    );
    assert_has(
        &repo.error("git_commit", json!({"message": "m"})),
        &["a.txt\ntoo long"],
    );
    assert_eq!(repo.sh("git status --porcelain"), "M  a.txt");
    repo.script(".git/hooks/pre-commit", "echo all is well");
    assert_has(
        &repo.ok("git_commit", json!({"message": "m"})),
        &["Committed", "all is well"],
    );
}

#[test]
fn signing_applies() {
    let repo = Fixture::new();
    repo.script(
        "../sign",
        "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature",
    );
    repo.sh(r#"git config commit.gpgSign true; git config gpg.program "$PWD/../sign"; echo more >>a.txt"#);
    repo.ok(
        "git_commit",
        json!({"message": "signed", "files": ["a.txt"]}),
    );
    assert_has(&repo.sh("git cat-file commit HEAD"), &["gpgsig signature"]);
}

#[test]
fn cancelling_a_commit_ends_its_hook_and_leaves_no_lock() {
    let repo = Fixture::new();
    repo.write("a.txt", "changed\n");
    repo.script(".git/hooks/pre-commit", "touch ../started; sleep 600");
    let arguments = json!({"message": "m", "files": ["a.txt"]});
    assert!(
        repo.plugin()
            .call_until("git_commit", arguments, || repo.has("../started"))
            .is_error()
    );
    assert!(!repo.has(".git/index.lock"));
    repo.ok("git_add", json!({"files": ["a.txt"]}));
    assert_eq!(repo.sh("git log --format=%s"), "first");
}

#[test]
fn parallel_writes_queue() {
    let repo = &Fixture::new();
    std::thread::scope(|scope| {
        for number in 0..10 {
            scope.spawn(move || {
                let name = format!("file{number}");
                repo.write(&name, "new\n");
                repo.ok("git_add", json!({"files": [name]}));
                assert_has(
                    &repo.ok("git_commit", json!({"message": name, "files": [name]})),
                    &[&format!("+1 -0 {name}")],
                );
            });
        }
    });
    assert_eq!(
        repo.sh("git rev-list --count HEAD; git status --porcelain"),
        "11"
    );
}

#[test]
fn a_write_outlasts_another_programs_index_lock() {
    let repo = Fixture::new();
    repo.sh("echo more >>a.txt; touch .git/index.lock");
    // The lock goes only once git has failed on it.
    repo.script(
        "../home/git",
        r#"git "$@" || { code=$?; rm .git/index.lock; exit $code; }"#,
    );
    let settings = json!({"env": repo.env, "program": repo.root.join("../home/git")});
    let reply = repo
        .plugin()
        .settings(settings)
        .call("git_add", json!({"files": ["a.txt"]}));
    assert_eq!(reply.text(), "Staged:\n  modified: a.txt");
}

#[test]
fn an_add_that_fails_halfway_says_what_it_staged() {
    let repo = Fixture::new();
    repo.sh("echo secret >.gitignore; touch secret new");
    let error = repo.error("git_add", json!({"files": ["secret", "new"]}));
    assert_has(&error, &["are ignored", "now holds:\n  added: new"]);
}

#[test]
fn a_file_whose_folder_became_a_file_can_still_be_named() {
    let repo = Fixture::new();
    repo.sh("rm -r sub; echo file >sub");
    let files = json!({"files": ["sub/b.txt"]});
    assert_has(&repo.ok("git_diff", files.clone()), &["-two"]);
    assert_eq!(repo.ok("git_show", json!({"path": "sub/b.txt"})), "1\ttwo");
    assert_eq!(
        repo.ok("git_add", files.clone()),
        "Staged:\n  deleted: sub/b.txt"
    );
    assert_eq!(
        repo.ok("git_reset", files),
        "Unstaged:\n  deleted: sub/b.txt"
    );
    for path in ["sub/b.txt/../../../home", "sub/b.txt\0a.txt"] {
        repo.error("git_add", json!({"files": [path]}));
    }
    repo.ok(
        "git_commit",
        json!({"message": "m", "files": ["sub/b.txt"]}),
    );
    assert_eq!(repo.sh("git status --porcelain"), "?? sub");
}

#[test]
fn more_names_than_fit_a_command_line_are_staged_but_not_committed() {
    let repo = Fixture::new();
    let name = vec!["n".repeat(250); 12].join("/");
    repo.write(&name, "");
    // Linux takes 6 MiB at most, whatever the limit on the stack.
    let files = vec![&name; 2200];
    assert_has(&repo.ok("git_add", json!({"files": files})), &["Staged"]);
    assert_has(
        &repo.error("git_commit", json!({"message": "m", "files": files})),
        &["fewer files"],
    );
    assert_eq!(repo.sh("git status --porcelain"), format!("A  {name}"));
}

#[test]
fn an_add_whose_listing_fails_gives_the_cause() {
    let repo = Fixture::new();
    repo.write("a.txt", "changed\n");
    repo.script(
        "../home/git",
        r#"case "$*" in *diff-index*) echo 'fatal: bad tree' >&2; exit 128;; esac; exec git "$@""#,
    );
    let settings = json!({"env": repo.env, "program": repo.root.join("../home/git")});
    let reply = repo
        .plugin()
        .settings(settings)
        .call("git_add", json!({"files": ["a.txt"]}));
    assert!(reply.is_error());
    assert_has(reply.text(), &["`git add` succeeded", "bad tree"]);
}

#[test]
fn a_change_that_a_kill_left_half_done_is_undone_before_staging() {
    let fixture = Fixture::new();
    let data = fixture.folder.path().join("data");
    let root = bx_plugin_kit::Root::open(&fixture.root).unwrap();
    let root = root.journal_in(data.join("codex"));
    let mut transaction = root.exclusive_transaction().unwrap();
    (transaction.write(&root.resolve("half").unwrap(), b"")).unwrap();
    // A journal that no process holds is what a kill leaves.
    fixture.sh("cp -r ../data ../kept");
    transaction.commit().unwrap();
    fixture.sh("cp ../kept/codex/journal/* ../data/codex/journal; echo new >a.txt");

    let plugin = fixture.plugin().data_dir(data.join("git"));
    assert!(!plugin.call("git_add", json!({"files": ["."]})).is_error());
    assert_eq!(fixture.sh("git status --porcelain"), "M  a.txt");
}
