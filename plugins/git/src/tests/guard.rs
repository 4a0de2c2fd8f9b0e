//! Reads run none of the repository's programs and write nothing. Each test also shows that plain
//! git does run the program, so that it cannot pass for want of a trigger.

use super::*;

/// A history whose files all have the `x` filter and diff driver, and changes that only reading the
/// files reveals. `$HOME/program` copies its input and leaves a mark.
fn baited() -> Fixture {
    let repo = Fixture::new();
    repo.script(
        "../home/program",
        r#"touch "$HOME/ran"; [ $# -gt 0 ] || cat"#,
    );
    repo.sh(
        "echo '*.txt filter=x diff=x' >.gitattributes; echo 2 >>a.txt; git add .; git commit -qm second
         printf 'one\\n3\\n' >a.txt; touch -t 200101010000 a.txt sub/b.txt",
    );
    repo
}

#[track_caller]
fn assert_only_plain_git_runs_it(repo: &Fixture, plain_git: &str) {
    let file_reads = [
        json!({"path": "a.txt"}),
        json!({"revision": ":0:a.txt"}),
        json!({"path": "a.txt", "blame": true}),
    ];
    for (tool, arguments) in every_read()
        .into_iter()
        .chain(file_reads.map(|it| ("git_show", it)))
    {
        repo.ok(tool, arguments.clone());
        assert!(
            !repo.has("../home/ran"),
            "{tool} {arguments} ran the program"
        );
    }
    repo.sh(&format!("{plain_git} </dev/null || true"));
    assert!(
        repo.has("../home/ran"),
        "`{plain_git}` does not run the program"
    );
}

#[test]
fn no_setting_of_the_repository_runs_a_program() {
    for key in [
        "core.fsmonitor",
        "diff.external",
        "diff.x.command",
        "diff.x.textconv",
        "filter.x.clean",
        "filter.x.process",
    ] {
        let repo = baited();
        repo.sh(&format!(
            r#"git config {key} "$HOME/program{}""#,
            if key.ends_with("process") {
                " quit"
            } else {
                ""
            }
        ));
        assert_only_plain_git_runs_it(&repo, "git diff");
    }
}

#[test]
fn a_filter_is_found_wherever_the_repository_hides_it() {
    for setup in [
        r#"git config -f extra filter.x.clean "$HOME/program"; git config include.path ../extra"#,
        r#"git config -f extra filter.x.clean "$HOME/program"; git config includeIf.onbranch:main.path ../extra"#,
        r#"git config extensions.worktreeConfig true; git config --worktree filter.x.clean "$HOME/program""#,
        r#"printf '[FiLtEr.x] CLEAN = %s/program\nrequired\n' "$HOME" >>.git/config"#,
        r#"echo '*.txt filter=a=b.c' >.git/info/attributes; git config filter.a=b.c.clean "$HOME/program""#,
        r#"git config filter.x.clean "$HOME/program"; mv .git ../real; echo 'gitdir: ../real' >.git"#,
        r#"git config filter.x.clean "$HOME/program"; git init -q .."#,
        r#"git config filter.x.clean "$HOME/program"; mv .git ../real; mkdir .git; cp ../real/HEAD ../real/index .git
           echo ../../real >.git/commondir; touch .git/config"#,
    ] {
        let repo = baited();
        repo.sh(&format!("mkdir -p .git/info; {setup}"));
        assert_has(
            &repo.ok("git_status", json!({})),
            &["own filters were not run", "modified: a.txt"],
        );
        assert_only_plain_git_runs_it(&repo, "git status");
    }
}

#[test]
fn filter_settings_too_large_to_override_are_refused() {
    let repo = baited();
    repo.write(
        "extra",
        format!("[filter \"x\"]\nclean = {}\n", "x".repeat(1 << 20)),
    );
    repo.sh("git config include.path ../extra");
    assert_has(&repo.error("git_status", json!({})), &["limit of 1 MiB"]);
}

#[test]
fn a_decoy_git_folder_does_not_hide_the_real_config() {
    let repo = baited();
    repo.sh(r#"git config filter.x.clean "$HOME/program"; mkdir sub/.git; touch sub/.git/config"#);
    assert_has(
        &repo.ok("git_status", json!({"repo_path": "sub"})),
        &["modified: a.txt"],
    );
    assert_only_plain_git_runs_it(&repo, "git -C sub status");
}

#[test]
fn a_submodules_config_runs_nothing() {
    for registered in [true, false] {
        let repo = baited();
        repo.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib");
        repo.sh(r#"git config diff.submodule diff; cd lib; git config filter.x.clean "$HOME/program"; touch -t 200101010000 a.txt"#);
        repo.sh(if registered { ":" } else { "rm .gitmodules" });
        assert_only_plain_git_runs_it(&repo, "git status");
    }
}

#[test]
fn signatures_are_not_checked() {
    let repo = baited();
    repo.sh(
        r#"git cat-file commit HEAD | awk '{print} /^committer/ {print "gpgsig -----BEGIN PGP SIGNATURE-----\n x"}' >../signed
           git update-ref HEAD "$(git hash-object -w -t commit ../signed)"
           git config log.showSignature true; git config gpg.program "$HOME/program""#,
    );
    assert_only_plain_git_runs_it(&repo, "git log");
}

#[test]
fn neither_a_pager_nor_a_hook_runs() {
    let repo = baited();
    repo.sh(r#"git config core.pager "$HOME/program"; mkdir -p .git/hooks; cp "$HOME/program" .git/hooks/post-index-change"#);
    assert_only_plain_git_runs_it(&repo, "git status");
}

#[test]
fn a_missing_object_is_not_fetched() {
    let repo = baited();
    repo.sh(
        r#"rm -f ".git/objects/$(git rev-parse HEAD:a.txt | sed 's|..|&/|')"
           git config remote.origin.url "$PWD"; git config remote.origin.promisor true
           git config remote.origin.uploadpack "$HOME/program"; git config protocol.allow always"#,
    );
    for (tool, arguments) in [
        ("git_show", json!({})),
        ("git_show", json!({"path": "a.txt"})),
        ("git_diff", json!({})),
    ] {
        assert_has(&repo.error(tool, arguments), &["git failed"]);
    }
    assert!(!repo.has("../home/ran"));
    repo.sh("! git show");
    assert!(repo.has("../home/ran"));
}

#[test]
fn the_users_own_filter_runs_even_where_the_repository_redefines_it() {
    let repo = baited();
    repo.global_config("[filter \"x\"]\nclean = tr 3 2\nrequired = true\n");
    assert_has(
        &repo.ok("git_status", json!({})),
        &["working tree is clean"],
    );
    repo.sh(r#"git config filter.x.clean "$HOME/program""#);
    assert_has(
        &repo.ok("git_status", json!({})),
        &["working tree is clean"],
    );
    assert_has(&repo.ok("git_diff", json!({})), &["No unstaged changes"]);
    assert_only_plain_git_runs_it(&repo, "git status");
}

#[test]
fn staging_does_run_the_repositorys_filter() {
    let repo = baited();
    repo.sh("git config filter.x.clean 'tr a-z A-Z'");
    repo.ok("git_add", json!({"files": ["a.txt"]}));
    assert_eq!(repo.sh("git show :a.txt"), "ONE\n3");
}

#[test]
fn reads_write_nothing_and_need_no_lock() {
    let repo = baited();
    let snapshot = || repo.sh("find .git -printf '%p %i %T@\\n' | sort");
    let before = snapshot();
    let answers = repo.read_all();
    assert_eq!(snapshot(), before);
    repo.sh("git diff");
    assert_ne!(snapshot(), before);
    repo.write(".git/index.lock", "");
    assert_eq!(repo.read_all(), answers);
}

#[test]
#[cfg(target_os = "linux")]
fn reads_work_where_the_kernel_denies_all_writes() {
    use landlock::{
        ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
    };

    let repo = baited();
    let answers = repo.read_all();
    // Landlock binds only this thread and what it starts.
    let confined = || {
        let writes = AccessFs::from_write(ABI::V1);
        let rules = Ruleset::default()
            .handle_access(writes)
            .unwrap()
            .create()
            .unwrap();
        let rules = rules
            .add_rules(path_beneath_rules(["/dev/null"], AccessFs::WriteFile))
            .unwrap();
        if rules.restrict_self().unwrap().ruleset == RulesetStatus::NotEnforced {
            bx_test_support::skip("this kernel has no Landlock");
            return;
        }
        assert_eq!(repo.read_all(), answers);
        assert_has(
            &repo.error("git_add", json!({"files": ["a.txt"]})),
            &["Permission denied"],
        );
    };
    // A skip is reported under the name of its thread.
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let thread = std::thread::Builder::new().name(name);
    std::thread::scope(|scope| {
        thread
            .spawn_scoped(scope, confined)
            .unwrap()
            .join()
            .unwrap()
    });
}
