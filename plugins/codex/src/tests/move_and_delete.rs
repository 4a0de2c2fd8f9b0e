use serde_json::json;

use super::Project;

fn tree(project: &Project) -> String {
    project.ok("list_directory", json!({"depth": 9}))
}

#[test]
fn a_move_overwrites_only_when_asked() {
    let project = Project::new()
        .with("a", "a")
        .with("b", "b")
        .with("d/f", "f");
    project.refuses(
        "move_file",
        json!({"source": "a", "destination": "b"}),
        "pass `overwrite`",
    );
    assert_eq!(project.text("b"), "b");
    project.ok(
        "move_file",
        json!({"source": "a", "destination": "b", "overwrite": true}),
    );
    project.ok("move_file", json!({"source": "d", "destination": "new/d"}));
    assert_eq!(project.text("b"), "a");
    assert_eq!(tree(&project), "b\nnew/\n  d/\n    f");
}

#[test]
fn a_move_that_would_lose_something_is_refused() {
    let project = Project::new()
        .with("a", "a")
        .with("d/f", "f")
        .with_link("link", "a");
    let before = tree(&project);
    for (source, destination, expected) in [
        ("a", "./a", "onto or into itself"),
        ("d", "d/e/d", "onto or into itself"),
        ("a", "d", "such as d/a"),
        ("a", "new/", "such as new/a"),
        ("link", "a", "is a link to a"),
        ("missing", "new/x", "no such file"),
        (".", "new", "the work dir itself"),
    ] {
        project.refuses(
            "move_file",
            json!({"source": source, "destination": destination, "overwrite": true}),
            expected,
        );
        assert_eq!(tree(&project), before);
    }
}

#[test]
fn deleting_takes_only_what_was_named() {
    let project = Project::new()
        .with("d/e/f", "")
        .with("../out/f", "kept")
        .with_link("link", "../out")
        .with_link("d/link", "../../out");
    project.refuses("delete_file", json!({"path": "d"}), "pass `recursive`");
    for path in [".", "", "d/.."] {
        project.refuses(
            "delete_file",
            json!({"path": path, "recursive": true}),
            "the work dir itself",
        );
    }
    for path in ["d/e/f", "d/e", "link"] {
        project.ok("delete_file", json!({"path": path}));
    }
    project.ok("delete_file", json!({"path": "d", "recursive": true}));
    project.refuses("delete_file", json!({"path": "d/e"}), "no such file");
    assert_eq!(tree(&project), "No entries.");
    assert_eq!(project.text("../out/f"), "kept");
}

#[test]
fn a_move_onto_another_name_of_the_same_file_removes_the_source() {
    let project = Project::new().with("a", "a");
    std::fs::hard_link(project.path("a"), project.path("b")).unwrap();
    project.ok(
        "move_file",
        json!({"source": "a", "destination": "b", "overwrite": true}),
    );
    assert_eq!(tree(&project), "b");
}
