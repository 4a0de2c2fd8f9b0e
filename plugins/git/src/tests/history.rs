use super::*;

#[test]
fn log_filters_and_pages() {
    let repo = with_history();
    let subjects = |arguments| {
        let log = repo.ok("git_log", arguments);
        let subjects = log
            .lines()
            .filter_map(|line| line.split_once(": ")?.1.split(" (").next());
        subjects.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(subjects(json!({})), "third, fix(core): Über, first");
    assert_eq!(
        subjects(json!({"revision": "HEAD~2..HEAD"})),
        "third, fix(core): Über"
    );
    assert_eq!(subjects(json!({"grep": "FIX(core)"})), "fix(core): Über");
    assert_eq!(subjects(json!({"grep": "über"})), "fix(core): Über");
    assert_eq!(subjects(json!({"author": "bob"})), "fix(core): Über");
    assert_eq!(subjects(json!({"files": ["sub"]})), "first");
    assert_eq!(
        next_offset(&repo.ok("git_log", json!({"max_count": 1, "offset": 1}))),
        Some(2)
    );
    assert_eq!(subjects(json!({"max_count": 1, "offset": 2})), "first");
    assert_eq!(
        next_offset(&repo.ok("git_log", json!({"max_count": 3}))),
        None
    );
    assert_eq!(
        repo.ok("git_log", json!({"grep": "--all"})),
        "No commits match."
    );
}

#[test]
fn show_gives_commits_files_folders_and_blame() {
    let repo = with_history();
    repo.sh("git tag -am release v1 HEAD~1");
    let commit = repo.ok("git_show", json!({"revision": "v1"}));
    assert_has(
        &commit,
        &[
            "Author: Bob <bob@example.com>",
            "\n    fix(core): Über\n",
            "+second",
        ],
    );
    assert_has(
        &repo.ok("git_show", json!({"revision": "HEAD~2"})),
        &["+one", "+two"],
    );
    assert_has(
        &repo.ok("git_show", json!({"revision": "HEAD~2..HEAD"})),
        &["+second\n+third"],
    );
    assert_eq!(
        repo.ok("git_show", json!({"revision": "HEAD~1", "path": "a.txt"})),
        "1\tone\n2\tsecond"
    );
    assert_eq!(
        repo.ok("git_show", json!({"revision": "HEAD~2:a.txt"})),
        "1\tone"
    );
    assert_eq!(repo.ok("git_show", json!({"path": "."})), "a.txt\nsub/");
    assert_eq!(repo.ok("git_show", json!({"path": "sub/"})), "b.txt");
    let id = repo.sh("git rev-parse HEAD~1");
    assert_eq!(
        repo.ok(
            "git_show",
            json!({"path": "a.txt", "blame": true, "offset": 2, "limit": 1})
        ),
        format!("{id:.10} Bob: fix(core): Über\n2\tsecond\n[More follows; continue with offset=3]")
    );
    assert!(
        repo.ok(
            "git_show",
            json!({"path": "a.txt", "blame": true, "offset": 2})
        )
        .ends_with("3\tthird")
    );
    assert_has(
        &repo.error("git_show", json!({"path": "nope"})),
        &["does not exist in HEAD"],
    );
}

#[test]
fn any_number_is_taken() {
    let repo = with_history();
    let file = |offset: u64, limit: u64, blame| json!({"path": "a.txt", "offset": offset, "limit": limit, "blame": blame});
    assert_eq!(
        repo.ok("git_show", file(2, 1, false)),
        "2\tsecond\n[More follows; continue with offset=3]"
    );
    for blame in [false, true] {
        assert_eq!(
            repo.ok("git_show", file(0, 0, blame)),
            repo.ok("git_show", file(1, u64::MAX, blame))
        );
        repo.error("git_show", file(u64::MAX, u64::MAX, blame));
    }
    for count in [0, u64::MAX] {
        assert_eq!(
            repo.ok("git_log", json!({"max_count": count}))
                .lines()
                .count(),
            3
        );
    }
    assert_has(
        &repo.error("git_log", json!({"offset": u64::MAX})),
        &["past the end"],
    );
    let diff = |lines: u32| {
        repo.ok(
            "git_diff",
            json!({"target": "HEAD~1", "context_lines": lines}),
        )
    };
    assert_has(&diff(u32::MAX), &[" one\n second\n+third"]);
    assert_lacks(&diff(0), "\n second");
}

#[test]
fn a_merge_is_shown_against_its_first_parent() {
    let repo = with_history();
    repo.sh("git switch -qc side HEAD~2; echo side >>sub/b.txt; git commit -qam side; git switch -q main; git merge -q --no-edit side");
    let merge = repo.ok("git_show", json!({}));
    assert_has(&merge, &["+side"]);
    assert_lacks(&merge, "+third");
}

#[test]
fn source_with_a_nul_is_shown_and_blamed() {
    let repo = Fixture::empty();
    repo.write("a.py", "s = 'a\0b'\n");
    repo.write("utf16", b"\xff\xfea\0\n\0b\0");
    repo.write("no-bom", b"a\0\n\0b\0");
    repo.sh("git add .; git commit -qm saved");
    for blame in [false, true] {
        let text = repo.ok("git_show", json!({"path": "a.py", "blame": blame}));
        assert_has(&text, &["1\ts = 'a\0b'"]);
    }
    for (path, blame) in [("no-bom", false), ("no-bom", true), ("utf16", true)] {
        let error = repo.error("git_show", json!({"path": path, "blame": blame}));
        assert_has(&error, &["is binary"]);
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let repo = Fixture::empty();
    repo.write("bom", "\u{feff}a\r\nb\r\n");
    repo.write("utf16", b"\xff\xfea\0\n\0b\0");
    repo.write("binary", b"\0\x01");
    repo.sh("git add .; git commit -qm saved");
    assert_eq!(repo.ok("git_show", json!({"path": "bom"})), "1\ta\n2\tb");
    assert_eq!(repo.ok("git_show", json!({"path": "utf16"})), "1\ta\n2\tb");
    assert_has(
        &repo.error("git_show", json!({"path": "binary"})),
        &["is binary"],
    );
}

#[test]
fn no_argument_becomes_an_option() {
    let repo = with_history();
    for revision in ["--output=x", "HEAD..--output=x", "--output=x...HEAD"] {
        for (tool, name) in [
            ("git_diff", "target"),
            ("git_log", "revision"),
            ("git_show", "revision"),
        ] {
            assert_has(
                &repo.error(tool, json!({name: revision})),
                &["cannot start with `-`"],
            );
        }
    }
    for action in ["create", "switch", "delete"] {
        assert_has(
            &repo.error("git_branch", json!({"action": action, "name": "-D"})),
            &["cannot start with `-`"],
        );
    }
    assert_has(
        &repo.error(
            "git_branch",
            json!({"action": "create", "name": "b", "base": "-f"}),
        ),
        &["cannot start"],
    );
    assert_has(&repo.error("git_log", json!({"grep": "a\0b"})), &["NUL"]);
    assert!(!repo.has("x"));
}

#[test]
fn a_day_is_whole_however_it_is_spelled() {
    let mut repo = Fixture::empty();
    repo.env["TZ"] = json!("UTC");
    // Git's own clock for tests, set to noon on 2020-05-03.
    repo.env["GIT_TEST_DATE_NOW"] = json!("1588507200");
    for time in ["01T23:59:59", "02T00:00:00", "02T23:59:59", "03T00:00:00"] {
        repo.sh(&format!(
            "GIT_COMMITTER_DATE=2020-05-{time}Z git commit -q --allow-empty -m day{time}"
        ));
    }
    for day in [
        "2020-05-02",
        "Yesterday",
        "May 2, 2020",
        "2 May 2020",
        "20200502",
        "2020-05-02 ",
        "2020年5月2日",
    ] {
        let log = repo.ok("git_log", json!({"since": day, "until": day}));
        assert_eq!(
            (log.lines().count(), log.matches("day02").count()),
            (2, 2),
            "{day}: {log}"
        );
    }
    for (since, count) in [("today", 1), ("13 hours ago", 2), ("1588377600", 3)] {
        assert_eq!(
            repo.ok("git_log", json!({"since": since}))
                .matches("day0")
                .count(),
            count,
            "{since}"
        );
    }
    for vague in ["7d", "24h", "2天前", "昨天", "2020", "2020-05"] {
        assert_has(
            &repo.error("git_log", json!({"since": vague})),
            &["is not a date"],
        );
    }
}

#[test]
fn the_decoration_setting_does_not_change_the_log() {
    let repo = Fixture::new();
    repo.global_config("[log]\ndecorate = full\n");
    assert_has(&repo.ok("git_log", json!({})), &["(HEAD -> main)"]);
}

#[test]
fn a_filler_for_an_optional_argument_means_unset() {
    let repo = with_history();
    repo.write("a.txt", "changed");
    for (tool, names) in [
        ("git_status", "repo_path"),
        ("git_diff", "target encoding"),
        ("git_log", "revision author since until"),
        ("git_show", "revision path encoding"),
        ("git_branch", "name base"),
    ] {
        for filler in ["", "null"] {
            let filled = names.split(' ').map(|name| (name, filler)).collect();
            assert_eq!(repo.ok(tool, filled), repo.ok(tool, json!({})));
        }
    }
    for (tool, blank) in [
        ("git_diff", json!({"files": []})),
        ("git_log", json!({"grep": ""})),
    ] {
        assert_eq!(repo.ok(tool, blank), repo.ok(tool, json!({})));
    }
    assert_has(
        &repo.ok("git_log", json!({"grep": "null"})),
        &["pass NULL", "third"],
    );
}

#[test]
fn a_file_of_an_inner_repository_points_there() {
    let repo = Fixture::new();
    repo.sh("git clone -q . inner; echo more >>inner/a.txt");
    for tool in ["git_diff", "git_log"] {
        assert_has(
            &repo.ok(tool, json!({"files": ["inner/a.txt"]})),
            &["`inner` is a repository"],
        );
    }
}

#[test]
fn a_search_finds_the_commits_that_add_or_remove_text() {
    let repo = Fixture::new();
    repo.global_config("[log]\nshowRoot = false\n");
    repo.sh(
        "echo '-f(a.*)' >>a.txt; git commit -qam added; echo x >>a.txt; git commit -qam other
         git mv a.txt c.txt; git commit -qm moved; printf 'one\\nx\\n' >c.txt; git commit -qam removed
         echo '-F(A.*)' >>c.txt; git commit -qam capitals",
    );
    let subjects = |arguments| {
        let log = repo.ok("git_log", arguments);
        let subjects = log.lines().filter_map(|line| line.split_once("Ann: "));
        subjects
            .map(|(_, subject)| subject.to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(subjects(json!({"search": "-f(a.*)"})), ["removed", "added"]);
    assert_eq!(
        subjects(json!({"search": "-f(a.*)", "offset": 1})),
        ["added"]
    );
    assert_eq!(subjects(json!({"search": "two"})), ["first"]);
    let first_page = repo.ok("git_log", json!({"search": "-f(a.*)", "max_count": 1}));
    assert_eq!(next_offset(&first_page), Some(1));
    assert_eq!(
        repo.ok("git_log", json!({"search": "absent"})),
        "No commits match."
    );
}

#[test]
fn stat_shows_a_commit_without_its_patch() {
    let repo = with_history();
    let stat = |revision, path| {
        repo.ok(
            "git_show",
            json!({"revision": revision, "path": path, "stat": true}),
        )
    };
    assert!(stat("HEAD", "").ends_with("    third\n\n+1 -0 a.txt\n1 file changed, +1 -0"));
    assert!(stat("HEAD~2", "sub").ends_with("\n\n+1 -0 sub/b.txt\n1 file changed, +1 -0"));
    assert_eq!(stat("HEAD~2..", ""), "1 file changed, +2 -0\n+2 -0 a.txt");
}
