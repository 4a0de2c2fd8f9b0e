use super::*;

#[test]
fn every_kind_of_change_is_listed_under_its_real_name() {
    let repo = Fixture::new();
    repo.global_config(
        "[color]\nui = always\n[status]\nshowUntrackedFiles = no\nrenames = false\n",
    );
    assert_eq!(
        repo.ok("git_status", json!({})),
        "On branch main.\nNothing to commit; the working tree is clean."
    );
    repo.sh("git mv a.txt 'new name.txt'; echo more >>'new name.txt'; rm sub/b.txt; touch 中文.txt; git add 中文.txt");
    repo.write("line\nbreak", "");
    assert_eq!(
        repo.ok("git_status", json!({})),
        "On branch main.\nStaged (2):\n  renamed: a.txt -> new name.txt\n  added: 中文.txt\n\
         Not staged (2):\n  modified: new name.txt\n  deleted: sub/b.txt\nUntracked (1):\n  \"line\\nbreak\""
    );
}

#[test]
fn the_distance_to_the_upstream_is_told() {
    let repo = Fixture::new();
    repo.sh("git switch -q --track -c topic main; git commit -qm a --allow-empty; git commit -qm b --allow-empty");
    assert_has(
        &repo.ok("git_status", json!({})),
        &["On branch topic: ahead 2, behind 0 of main."],
    );
    repo.sh("git branch -D main");
    assert_has(
        &repo.ok("git_status", json!({})),
        &["its upstream main is gone"],
    );
}

#[test]
fn conflicts_and_the_operation_under_way_are_told() {
    for operation in ["merge", "rebase", "cherry-pick"] {
        let repo = Fixture::new();
        repo.sh("git switch -qc other; echo x >a.txt; git commit -qam x; git switch -q main; echo y >a.txt; git commit -qam y");
        repo.sh(&format!("! git {operation} other"));
        let under_way = format!("A {operation} is in progress.");
        assert_has(
            &repo.ok("git_status", json!({})),
            &[&under_way, "Conflicts (1):\n  both modified: a.txt"],
        );
        assert_has(&repo.ok("git_diff", json!({})), &["<<<<<<<"]);
        assert_has(
            &repo.ok("git_diff", json!({"stat": true})),
            &["1 file changed"],
        );
    }
}

#[test]
fn a_repository_with_no_commits_is_said_plainly() {
    let repo = Fixture::empty();
    assert_has(
        &repo.ok("git_status", json!({})),
        &["main, with no commits yet"],
    );
    assert_has(&repo.ok("git_log", json!({})), &["no commits yet"]);
    assert_has(&repo.error("git_show", json!({})), &["no commits yet"]);
    assert_has(
        &repo.error("git_diff", json!({"target": "HEAD"})),
        &["no commits yet"],
    );
    assert_eq!(repo.ok("git_branch", json!({})), "* main (no commits yet)");
    repo.write("a.txt", "one\n");
    repo.ok("git_add", json!({"files": ["."]}));
    assert_has(&repo.ok("git_diff", json!({"staged": true})), &["+one"]);
    assert_eq!(repo.ok("git_reset", json!({})), "Unstaged:\n  added: a.txt");
    repo.ok(
        "git_branch",
        json!({"action": "switch", "name": "trunk", "base": "HEAD"}),
    );
    let committed = repo.ok(
        "git_commit",
        json!({"message": "first", "files": ["a.txt"]}),
    );
    assert_has(&committed, &["Committed on trunk", "+1 -0 a.txt"]);
}

#[test]
fn a_detached_head_is_said_plainly() {
    let repo = Fixture::new();
    let id = repo.sh("git switch -q --detach; git rev-parse HEAD");
    assert_has(
        &repo.ok("git_status", json!({})),
        &[&format!("HEAD is detached at {}", &id[..12])],
    );
    assert_has(&repo.ok("git_branch", json!({})), &["* (detached HEAD)"]);
}

#[test]
fn no_repository_and_no_git_are_said_plainly() {
    let repo = Fixture::new();
    let without_git = repo.plugin().settings(json!({"program": "/no/such/git"}));
    assert_has(
        without_git.call("git_status", json!({})).text(),
        &["git is not installed"],
    );
    assert_has(
        &repo.error("git_status", json!({"repo_path": "a.txt"})),
        &["is not a folder"],
    );
    assert_has(
        &repo.error("git_status", json!({"repo_path": ".git"})),
        &["not in a working tree"],
    );
    repo.sh("rm -rf .git");
    for (tool, arguments) in every_read() {
        assert_has(
            &repo.error(tool, arguments),
            &["This folder is not a git repository"],
        );
    }
}

#[test]
fn a_linked_worktree_and_a_shallow_clone_work() {
    let repo = Fixture::new();
    repo.sh(r#"echo 2 >>a.txt; git commit -qam second; git worktree add -q linked; git clone -q --depth 1 "file://$PWD" shallow"#);
    for folder in ["linked", "shallow"] {
        assert_has(
            &repo.ok("git_show", json!({"repo_path": folder})),
            &["second", "+2"],
        );
        repo.write(&format!("{folder}/a.txt"), "changed\n");
        assert_has(
            &repo.ok("git_status", json!({"repo_path": folder})),
            &["modified: a.txt"],
        );
        repo.ok(
            "git_commit",
            json!({"repo_path": folder, "message": "third", "files": ["a.txt"]}),
        );
        assert_has(
            &repo.ok("git_log", json!({"repo_path": folder})),
            &["third", "second"],
        );
    }
    assert_lacks(&repo.ok("git_log", json!({})), "third");
}

#[test]
fn a_submodule_shows_new_commits_and_changes_inside() {
    let repo = Fixture::new();
    repo.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib");
    assert_has(&repo.ok("git_status", json!({})), &["clean"]);
    repo.write("lib/a.txt", "changed\n");
    assert_has(
        &repo.ok("git_status", json!({})),
        &["changes inside submodule: lib"],
    );
    repo.ok(
        "git_commit",
        json!({"repo_path": "lib", "message": "inner", "files": ["a.txt"]}),
    );
    assert_eq!(
        repo.ok("git_status", json!({})),
        "On branch main.\nNot staged (1):\n  modified: lib"
    );
    assert_has(&repo.ok("git_diff", json!({})), &["+Subproject commit"]);
    assert_has(
        &repo.error("git_show", json!({"path": "lib"})),
        &["is a submodule"],
    );
}

#[test]
fn variables_that_name_another_repository_are_ignored() {
    let mut repo = Fixture::new();
    repo.sh("git init -q -b other ../other; echo changed >a.txt");
    let other = repo.root.join("../other");
    for (name, path) in [
        ("GIT_DIR", ".git"),
        ("GIT_WORK_TREE", "."),
        ("GIT_INDEX_FILE", "index"),
    ] {
        repo.env[name] = json!(other.join(path));
    }
    repo.env["GIT_LITERAL_PATHSPECS"] = json!("1");
    repo.ok("git_add", json!({"files": ["a.txt"]}));
    assert_eq!(
        repo.ok("git_status", json!({})),
        "On branch main.\nStaged (1):\n  modified: a.txt"
    );
}

#[test]
fn the_status_of_an_ordinary_repository_takes_one_process() {
    let repo = Fixture::new();
    repo.script("../home/git", r#"echo run >>"$HOME/runs"; exec git "$@""#);
    let settings = json!({"env": repo.env, "program": repo.root.join("../home/git")});
    // The first call also asks for git's version.
    repo.plugin()
        .settings(settings.clone())
        .call("git_status", json!({}));
    repo.sh("rm ../home/runs");
    assert_has(
        repo.plugin()
            .settings(settings)
            .call("git_status", json!({}))
            .text(),
        &["clean"],
    );
    assert_eq!(repo.sh("cat ../home/runs"), "run");
}

#[test]
fn a_git_that_is_too_old_is_named_until_it_is_upgraded() {
    let repo = Fixture::new();
    repo.script(
        "../home/git",
        r#"[ "$1" = --version ] && exec cat "$HOME/version"; exec git "$@""#,
    );
    let settings = json!({"env": repo.env, "program": repo.root.join("../home/git")});
    let plugin = repo.plugin().settings(settings);
    for version in ["1.8.3.1", "2.9.5", "2.30.1 (Apple Git-130)"] {
        repo.write("../home/version", format!("git version {version}\n"));
        for (tool, arguments) in [
            ("git_status", json!({})),
            ("git_add", json!({"files": ["."]})),
        ] {
            let reply = plugin.call(tool, arguments);
            assert!(reply.is_error());
            assert_has(reply.text(), &["need git 2.31 or later", version]);
        }
    }
    repo.write("../home/version", "git version 2.31.0\n");
    assert_has(plugin.call("git_status", json!({})).text(), &["clean"]);
}

#[test]
fn stashes_are_listed_in_every_worktree() {
    let repo = Fixture::new();
    repo.sh("git worktree add -q ../home/linked; for n in 1 2 3 4 5 6 7; do echo $n >a.txt; git stash -qm 改$n; done");
    assert_has(
        &repo.ok("git_status", json!({})),
        &[
            "Stashes (7):\n  stash@{0}: On main: 改7\n",
            "stash@{4}: On main: 改3\n  and 2 older",
        ],
    );
    assert_has(
        &repo.ok("git_show", json!({"revision": "stash@{1}"})),
        &["-one\n+6"],
    );
    let linked = repo.working_in("../home/linked");
    assert_has(&linked.ok("git_status", json!({})), &["Stashes (7)"]);
    linked.sh("git stash clear");
    assert_lacks(&linked.ok("git_status", json!({})), "Stashes");
}
