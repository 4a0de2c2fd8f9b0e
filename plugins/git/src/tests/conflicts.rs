use super::*;

/// `main` and `other` have each changed `a.txt`, and `git COMMAND other` has stopped over that.
fn conflicted(command: &str) -> Fixture {
    let repo = Fixture::new();
    repo.sh(&format!(
        "git switch -qc other; echo theirs >a.txt; git commit -qam 'their work'
         git switch -q main; echo ours >a.txt; git commit -qam 'our work'
         echo more >>sub/b.txt; git commit -qam later; ! git {command} other"
    ));
    repo
}

fn add(repo: &Fixture, file: &str) -> String {
    repo.ok("git_add", json!({"files": [file]}))
}

#[test]
fn status_names_what_is_being_merged_or_rebased() {
    let rebase = [
        "Rebasing main onto ",
        "other): their work\n  Step 1 of 2\n  Stopped at ",
        ": our work\n",
        "ours (the new base)",
    ];
    for (command, parts) in [
        ("merge", &["Merging ", "(other): their work"][..]),
        ("cherry-pick", &["Picking ", "(other): their work"]),
        ("revert", &["Reverting ", "(other): their work"]),
        ("rebase", &rebase),
        ("rebase --apply", &rebase),
    ] {
        assert_has(&conflicted(command).ok("git_status", json!({})), parts);
    }
}

#[test]
fn damaged_state_files_neither_fail_the_status_nor_show_another_file() {
    let repo = conflicted("rebase");
    repo.sh(
        "cd .git/rebase-merge; echo refs/heads/secret >../../../secret; ln -sf ../../../secret head-name
         rm end; mkfifo end",
    );
    assert_lacks(&repo.ok("git_status", json!({})), "secret");
    repo.write(".git/rebase-merge/onto", "--all");
    assert_has(
        &repo.ok("git_status", json!({})),
        &["A rebase is in progress."],
    );
}

#[test]
fn each_side_of_a_conflict_can_be_read() {
    let repo = conflicted("merge");
    for (arguments, text) in [
        (json!({"revision": ":1:a.txt"}), "1\tone"),
        (json!({"revision": ":2:a.txt"}), "1\tours"),
        (json!({"revision": ":3:./a.txt"}), "1\ttheirs"),
        (json!({"revision": ":3", "path": "a.txt"}), "1\ttheirs"),
        (json!({"path": ":3:a.txt"}), "1\ttheirs"),
        (
            json!({"revision": ":3:../a.txt", "repo_path": "sub"}),
            "1\ttheirs",
        ),
        (json!({"revision": ":sub/b.txt"}), "1\ttwo\n2\tmore"),
    ] {
        assert_eq!(repo.ok("git_show", arguments), text);
    }
    for (revision, cause) in [
        (":a.txt", "It has :1: (base), :2: (ours), :3: (theirs)."),
        (":2:sub/b.txt", "is not in conflict"),
        (":2:sub", "not a file in the index"),
        (":2:", "needs a path"),
    ] {
        assert_has(
            &repo.error("git_show", json!({"revision": revision})),
            &[cause],
        );
    }
    let below = repo.working_in("sub");
    assert_has(
        &below.error("git_show", json!({"revision": ":2:../a.txt"})),
        &["outside"],
    );
}

#[test]
fn staging_and_committing_markers_is_warned_of() {
    let repo = conflicted("merge");
    assert_eq!(
        add(&repo, "."),
        "Staged:\n  modified: a.txt\n\
         Warning: conflict markers are staged. Remove them, and git_add again:\n  a.txt: lines 1, 3, 5\n\
         Conflicts marked as resolved: 1. Remaining: 0."
    );
    assert_has(
        &repo.ok("git_commit", json!({"message": "merge"})),
        &[
            "Committed on main",
            "Warning: the commit holds conflict markers",
            "a.txt: lines 1, 3, 5",
        ],
    );
    repo.write("a.txt", "both\n");
    let amend = json!({"message": "merge", "amend": true, "files": ["a.txt"]});
    assert_lacks(&repo.ok("git_commit", amend), "Warning");
}

#[test]
fn markers_are_found_however_the_file_was_saved() {
    let repo = Fixture::new().working_in("sub");
    repo.write(
        "sub/中 文.c",
        "\u{feff}<<<<<<< HEAD\r\n++ b/x\r\n=======\r\nb\r\n>>>>>>> x\r\n",
    );
    repo.write("sub/b.txt", b"two\n\xd6\xd0\n>>>>>>> left over\n");
    assert_has(
        &repo.ok("git_commit", json!({"message": "m", "files": ["."]})),
        &["\n  b.txt: line 3\n  中 文.c: lines 1, 3, 5"],
    );
}

#[test]
fn headings_and_markers_from_earlier_commits_are_not_warned_of() {
    let repo = Fixture::new();
    repo.write("fixture", "<<<<<<< a\n=======\n>>>>>>> b\n");
    repo.sh("git add .; git commit -qm fixture; echo more >>fixture");
    repo.write(
        "a.txt",
        "Heading\n=======\n<<<<<<<<<< banner\n  <<<<<<< quoted\n",
    );
    assert_lacks(&add(&repo, "."), "Warning");
}

#[test]
fn doubtful_markers_count_while_conflicts_are_resolved() {
    let repo = conflicted("merge");
    repo.write("a.txt", "ours\n=======\ntheirs\n");
    repo.write("long", "<<<<<<<<<<<< HEAD\n");
    repo.write("notes.md", "Heading\n=======\n");
    assert_has(
        &add(&repo, "."),
        &["again:\n  a.txt: line 2\n  long: line 1\nConflicts"],
    );
}

#[test]
fn keeping_our_side_resolves_a_conflict() {
    let repo = conflicted("merge");
    repo.write("a.txt", "ours\n");
    assert_eq!(
        add(&repo, "a.txt"),
        "Conflicts marked as resolved: 1. Remaining: 0."
    );
    assert_lacks(&repo.ok("git_status", json!({})), "Nothing to commit");
    repo.ok("git_commit", json!({"message": "merge"}));
}

#[test]
fn a_commit_during_a_rebase_says_how_to_go_on() {
    let repo = conflicted("rebase");
    repo.write("a.txt", "both\n");
    add(&repo, "a.txt");
    assert_has(
        &repo.ok("git_commit", json!({"message": "both"})),
        &["git rebase --continue"],
    );
}
