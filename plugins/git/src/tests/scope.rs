//! A work dir below the repository's root, and `repo_path`.

use super::*;

/// Works in `sub`. Each name and line outside it holds "secret", in every state.
fn below_the_root() -> Fixture {
    let repo = Fixture::new();
    repo.sh(
        "mkdir sub-secret; echo secret >sub-secret/f; echo secret >secret; seq 50 >secret-moved; git add .; git commit -qm secret
         echo secret >>secret; echo inside >>sub/b.txt; git mv secret-moved sub/moved; git commit -qam both
         echo secret >>secret; git add secret; echo secret >>secret; touch secret-new; echo mine >>sub/b.txt",
    );
    repo.working_in("sub")
}

#[test]
fn reads_show_only_the_work_dir() {
    let repo = below_the_root();
    for (tool, arguments) in every_read() {
        let text = repo.ok(tool, arguments);
        assert_lacks(&text, "secret");
        assert_lacks(&text, "sub/");
    }
    assert_eq!(
        repo.ok("git_status", json!({})),
        "On branch main.\nNot staged (1):\n  modified: b.txt"
    );
    assert_has(
        &repo.ok("git_show", json!({})),
        &["+++ b/b.txt", "+inside", "+++ b/moved"],
    );
    assert_eq!(
        repo.ok("git_show", json!({"revision": "HEAD:b.txt"})),
        "1\ttwo\n2\tinside"
    );
    assert_eq!(
        repo.ok("git_show", json!({"revision": "HEAD:"})),
        "b.txt\nmoved"
    );
    assert_has(
        &repo.ok("git_show", json!({"path": "b.txt", "blame": true})),
        &["both\n2\tinside"],
    );
}

#[test]
fn no_revision_or_path_reaches_outside() {
    let repo = below_the_root();
    let (blob, tree) = (
        repo.sh("git rev-parse HEAD:secret"),
        repo.sh("git rev-parse HEAD^{tree}"),
    );
    for revision in [
        "HEAD:../secret",
        "HEAD:secret",
        ":secret",
        ":0:secret",
        "HEAD^{tree}",
        &blob,
        &tree,
    ] {
        repo.error("git_show", json!({"revision": revision}));
        repo.error("git_log", json!({"revision": revision}));
        repo.error("git_diff", json!({"target": revision}));
        repo.error("git_diff", json!({"target": format!("HEAD..{revision}")}));
    }
    repo.sh("ln -s .. sub/up");
    for path in [
        "../secret",
        "../sub-secret/f",
        "up/secret",
        "..",
        repo.root.join("secret").to_str().unwrap(),
    ] {
        assert_has(
            &repo.error("git_show", json!({"path": path})),
            &["outside the work dir"],
        );
        for tool in ["git_diff", "git_log", "git_add", "git_reset"] {
            assert_has(
                &repo.error(tool, json!({"files": [path]})),
                &["outside the work dir"],
            );
        }
        assert_has(
            &repo.error("git_status", json!({"repo_path": path})),
            &["outside the work dir"],
        );
    }
    repo.error("git_add", json!({"files": [":/secret"]}));
}

#[test]
fn writes_leave_the_outside_alone() {
    let repo = below_the_root();
    let outside = || repo.sh("git status --porcelain -- ':!sub'; git rev-parse HEAD:secret");
    let before = outside();
    assert_eq!(
        repo.ok("git_add", json!({"files": ["."]})),
        "Staged:\n  modified: b.txt"
    );
    for amend in [false, true] {
        assert_has(
            &repo.error("git_commit", json!({"message": "m", "amend": amend})),
            &["outside the work dir"],
        );
    }
    assert_eq!(
        repo.ok("git_reset", json!({})),
        "Unstaged:\n  modified: b.txt"
    );
    assert_has(
        &repo.ok("git_commit", json!({"message": "m", "files": ["."]})),
        &["1 file changed"],
    );
    assert_lacks(
        &repo.error("git_commit", json!({"message": "m", "files": ["."]})),
        "secret",
    );
    assert_eq!(outside(), before);

    repo.sh("git reset -q --hard; echo more >>sub/b.txt; git add sub");
    repo.ok("git_commit", json!({"message": "only inside"}));
    repo.ok(
        "git_branch",
        json!({"action": "switch", "name": "near", "base": "HEAD~2"}),
    );
    let far = json!({"action": "switch", "name": "far", "base": "HEAD~1"});
    assert_has(&repo.error("git_branch", far), &["outside the work dir"]);
}

#[test]
fn an_untracked_work_dir_is_shown_as_itself() {
    let repo = Fixture::new();
    repo.write("new/deep/file", "");
    let repo = repo.working_in("new/deep");
    assert_eq!(
        repo.ok("git_status", json!({})),
        "On branch main.\nUntracked (1):\n  ./"
    );
    repo.write("new/outside", "");
    repo.ok("git_commit", json!({"message": "m", "files": ["."]}));
    assert_eq!(repo.sh("git status --porcelain"), "?? new/outside");
}

#[test]
fn a_sub_folder_as_repo_path_is_where_files_start() {
    let repo = Fixture::new();
    repo.sh("echo x >a.txt; echo x >sub/b.txt");
    let status = repo.ok("git_status", json!({"repo_path": "sub"}));
    assert_has(
        &status,
        &[
            "Paths are relative to",
            "modified: a.txt",
            "modified: sub/b.txt",
        ],
    );
    assert_eq!(
        repo.ok("git_add", json!({"repo_path": "sub", "files": ["b.txt"]})),
        "Staged:\n  modified: sub/b.txt"
    );
    assert_has(
        &repo.ok("git_diff", json!({"repo_path": "sub"})),
        &["+++ b/a.txt"],
    );
    assert_eq!(
        repo.ok("git_show", json!({"repo_path": "sub", "path": "../a.txt"})),
        "1\tone"
    );
}

#[test]
fn a_work_dir_behind_a_link_takes_both_spellings() {
    let repo = Fixture::new();
    repo.sh("ln -s repo ../link; echo x >a.txt");
    let repo = repo.working_in("../link");
    for folder in [&repo.root, &repo.work_dir] {
        assert_has(
            &repo.ok(
                "git_diff",
                json!({"repo_path": folder, "files": [folder.join("a.txt"), folder]}),
            ),
            &["+x"],
        );
    }
}

#[test]
fn a_repository_cannot_move_its_working_tree_outside() {
    let repo = Fixture::new();
    repo.sh(r#"git config core.worktree "$HOME""#);
    assert_has(&repo.error("git_status", json!({})), &["core.worktree"]);
    repo.sh(r#"git config core.worktree "$(dirname "$PWD")""#);
    assert_lacks(&repo.ok("git_status", json!({})), "home");
}

#[test]
fn all_commits_the_tracked_changes_in_the_work_dir() {
    for (folder, left) in [(".", "?? sub/new"), ("sub", " M a.txt\n?? sub/new")] {
        let repo = Fixture::new();
        repo.sh(
            "echo x >a.txt; rm sub/b.txt; echo x >sub/new; echo x >sub/staged; git add sub/staged",
        );
        let repo = repo.working_in(folder);
        let all = json!({"message": "all", "all": true});
        repo.ok("git_commit", all.clone());
        assert_eq!(repo.sh("git status --porcelain"), left);
        assert_has(&repo.error("git_commit", all), &["no tracked file"]);
        let both = json!({"message": "all", "all": true, "files": ["new"]});
        assert_has(&repo.error("git_commit", both), &["not both"]);
    }
}
