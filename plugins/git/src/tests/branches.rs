use super::*;

#[test]
fn branches_are_created_switched_listed_and_deleted() {
    let repo = Fixture::new();
    repo.sh("git commit -qm second --allow-empty");
    repo.ok(
        "git_branch",
        json!({"action": "create", "name": "修复/a", "base": "HEAD~1"}),
    );
    assert_eq!(repo.sh("git branch --show-current"), "main");
    repo.ok("git_branch", json!({"action": "switch", "name": "修复/a"}));
    let (first, second) = (
        repo.sh("git rev-parse --short HEAD"),
        repo.sh("git rev-parse --short main"),
    );
    assert_eq!(
        repo.ok("git_branch", json!({})),
        format!("  main {second} second\n* 修复/a {first} first")
    );
    repo.ok(
        "git_branch",
        json!({"action": "switch", "name": "next", "base": "main"}),
    );
    assert_has(
        &repo.ok("git_branch", json!({"action": "delete", "name": "修复/a"})),
        &["Deleted", &first],
    );
    assert_eq!(repo.sh("git branch"), "  main\n* next");
}

#[test]
fn mistakes_say_what_to_do() {
    let repo = Fixture::new();
    assert_has(
        &repo.error("git_branch", json!({"name": "x"})),
        &["pass `action`"],
    );
    assert_has(
        &repo.error("git_branch", json!({"action": "create"})),
        &["`name`"],
    );
    assert_has(
        &repo.error("git_branch", json!({"action": "create", "name": "main"})),
        &["already exists"],
    );
    assert_has(
        &repo.error("git_branch", json!({"action": "create", "name": "a b"})),
        &["not a valid branch name"],
    );
    assert_has(
        &repo.error("git_branch", json!({"action": "switch", "name": "x"})),
        &["pass `base`"],
    );
}

#[test]
fn a_remote_branch_is_listed_and_tracked() {
    let repo = Fixture::new();
    repo.sh("git branch topic; git clone -q . clone");
    let repo = repo.working_in("clone");
    assert_lacks(&repo.ok("git_branch", json!({})), "topic");
    let all = repo.ok("git_branch", json!({"remote": true}));
    assert_has(&all, &["  origin/topic "]);
    assert_lacks(&all, "HEAD");
    repo.ok("git_branch", json!({"action": "switch", "name": "topic"}));
    assert_has(
        &repo.ok("git_branch", json!({})),
        &["* topic ", "[origin/topic]"],
    );
}

#[test]
fn no_work_is_discarded() {
    let repo = Fixture::new();
    repo.sh("git switch -qc other; echo x >a.txt; echo x >ignored; git add .; git commit -qm x; git switch -q main");
    assert_has(
        &repo.error("git_branch", json!({"action": "delete", "name": "other"})),
        &["not fully merged"],
    );

    let switch = json!({"action": "switch", "name": "other"});
    repo.write("a.txt", "uncommitted");
    assert_has(
        &repo.error("git_branch", switch.clone()),
        &["would be overwritten", "a.txt"],
    );
    repo.sh("git restore a.txt; mkdir -p .git/info; echo ignored >.git/info/exclude; echo precious >ignored");
    assert_has(
        &repo.error("git_branch", switch.clone()),
        &["would be overwritten", "ignored"],
    );

    repo.sh("rm ignored; git switch -q --detach; git commit -qm loose --allow-empty");
    assert_has(&repo.error("git_branch", switch.clone()), &["on no branch"]);
    repo.ok("git_branch", json!({"action": "create", "name": "kept"}));
    repo.ok("git_branch", switch);
}
