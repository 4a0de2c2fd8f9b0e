use bx_plugin_kit::DEFAULT_BUDGET;

use super::*;

/// "你好" in GBK.
const GBK_LINE: &[u8] = b"\xc4\xe3\xba\xc3\n";

#[test]
fn diff_compares_the_right_two_states() {
    let repo = with_history();
    repo.sh("echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt");
    let added = |arguments| {
        let diff = repo.ok("git_diff", arguments);
        let lines = diff.lines().filter(|line| !line.starts_with("+++"));
        lines
            .filter_map(|line| line.strip_prefix('+'))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(added(json!({})), "unstaged");
    assert_eq!(added(json!({"staged": true})), "staged");
    assert_eq!(added(json!({"target": "HEAD~1"})), "third staged unstaged");
    assert_eq!(
        added(json!({"target": "HEAD~1", "staged": true})),
        "third staged"
    );
    assert_eq!(added(json!({"target": "HEAD~2..HEAD"})), "second third");
    assert_eq!(added(json!({"target": "HEAD~1.."})), "third");
    repo.sh(
        "git stash -q; git switch -qc side HEAD~2; echo side >>sub/b.txt; git commit -qam side",
    );
    assert_eq!(
        repo.ok("git_diff", json!({"target": "main...side", "stat": true})),
        "1 file changed, +1 -0\n+1 -0 sub/b.txt"
    );
    assert_has(
        &repo.ok("git_diff", json!({"files": ["*.txt"]})),
        &["No unstaged changes", "not globs"],
    );
}

#[test]
fn display_settings_do_not_change_the_output() {
    let repo = with_history();
    repo.sh("echo x >中文.txt; git add .; git commit -qm 名字; echo y >中文.txt");
    let plain = repo.read_all();
    assert_has(&plain[1], &["--- a/中文.txt"]);
    repo.global_config(
        "[color]\nui = always\ndiff = always\nstatus = always\nbranch = always\n[core]\nquotePath = true\n\
         [diff]\nnoprefix = true\ncontext = 0\n[format]\npretty = raw\n[log]\ndate = relative\nfollow = true\n\
         [i18n]\nlogOutputEncoding = GBK\n[alias]\nstatus = log\n[status]\nshort = true\nshowStash = true\n",
    );
    assert_eq!(repo.read_all(), plain);
}

#[test]
fn a_file_that_was_only_touched_is_no_change() {
    let repo = Fixture::new();
    repo.sh(
        r"printf '\0\1' >bin; git add bin; git commit -qm bin; touch -t 200101010000 a.txt bin",
    );
    for arguments in [
        json!({}),
        json!({"stat": true}),
        json!({"target": "HEAD", "stat": true}),
    ] {
        assert!(repo.ok("git_diff", arguments).starts_with("No "));
    }
    repo.write("bin", b"\0\x02");
    assert_eq!(
        repo.ok("git_diff", json!({"stat": true})),
        "1 file changed, +0 -0\nbinary bin"
    );
}

#[test]
fn a_gbk_file_is_shown_and_the_encoding_is_asked_for() {
    let repo = Fixture::new();
    repo.write("中文.txt", GBK_LINE);
    repo.sh("git add .; git commit -qm gbk");
    let calls = [
        ("git_diff", json!({"target": "HEAD~1"})),
        ("git_show", json!({})),
        ("git_show", json!({"path": "中文.txt"})),
        ("git_show", json!({"path": "中文.txt", "blame": true})),
    ];
    for (tool, mut arguments) in calls {
        assert_has(
            &repo.ok(tool, arguments.clone()),
            &["\u{fffd}", "pass `encoding`"],
        );
        arguments["encoding"] = json!("GBK");
        assert!(repo.ok(tool, arguments).ends_with("你好"));
    }
    assert_has(
        &repo.ok("git_show", json!({"encoding": "gbk"})),
        &["+++ b/中文.txt"],
    );
}

#[test]
fn a_large_diff_is_a_summary_and_pages_that_add_up() {
    let repo = Fixture::new();
    let lines: Vec<_> = (0..5000).map(|number| format!("{number:0>200}")).collect();
    repo.write("a.txt", lines.join("\n") + "\n");
    let mut page = repo.ok("git_diff", json!({}));
    assert!(page.starts_with("1 file changed, +5000 -1\n+5000 -1 a.txt\n\ndiff --git"));
    let mut seen = Vec::new();
    loop {
        assert!(page.len() <= DEFAULT_BUDGET);
        seen.extend(
            page.lines()
                .filter(|line| line.len() == 201)
                .map(|line| line[1..].to_owned()),
        );
        let Some(offset) = next_offset(&page) else {
            break;
        };
        page = repo.ok("git_diff", json!({"offset": offset}));
    }
    assert_eq!(seen, lines);
    assert_has(
        &repo.error("git_diff", json!({"offset": 9999})),
        &["past the end"],
    );
}

#[test]
fn many_files_and_one_huge_line_stay_within_the_budget() {
    let repo = Fixture::new();
    for number in 0..400 {
        repo.write(&format!("{number:0>100}"), "new\n");
    }
    repo.write("a.txt", "中".repeat(1 << 20));
    let diff = repo.ok("git_diff", json!({}));
    assert!(diff.len() < 9000 && diff.contains("[line clipped") && !diff.contains("encoding"));
    assert_has(&repo.ok("git_add", json!({"files": ["."]})), &["[351 more"]);
    let calls = [
        ("git_status", json!({})),
        ("git_diff", json!({"staged": true})),
        ("git_diff", json!({"staged": true, "stat": true})),
    ];
    for (tool, arguments) in calls {
        let page = repo.ok(tool, arguments);
        assert!(
            page.len() <= DEFAULT_BUDGET && next_offset(&page).is_some(),
            "{page}"
        );
    }
}
