use serde_json::{Value, json};

use super::Project;
use super::documents::NOTEBOOK;

fn edit(project: &Project, mut arguments: Value) -> String {
    arguments["path"] = "a.ipynb".into();
    project.ok("edit_file", arguments)
}

#[test]
fn a_cell_is_edited_as_its_source_and_the_rest_is_kept() {
    let project = Project::new().with("a.ipynb", NOTEBOOK);
    let result = edit(
        &project,
        json!({"cell": "2", "old_string": "\"a\"\nprint", "new_string": "\"中\"\nlog"}),
    );
    assert!(
        result.contains("(cell 2, which keeps its old outputs, hash")
            && result.contains("\n+x = \"中\"\n"),
        "{result}"
    );
    let expected = NOTEBOOK
        .replace(r#"\"a\""#, r#"\"中\""#)
        .replace("print", "log");
    assert_eq!(project.text("a.ipynb"), expected);

    edit(
        &project,
        json!({"cell": "1", "old_string": "", "new_string": "# New"}),
    );
    assert_eq!(project.text("a.ipynb"), expected.replace("Title", "New"));
}

#[test]
fn a_cell_is_inserted_and_deleted() {
    let project = Project::new().with("a.ipynb", NOTEBOOK);
    for (after, number) in [(None, "1"), (Some("1"), "2"), (Some("2"), "3")] {
        let result = edit(
            &project,
            json!({"edit_mode": "insert", "cell": after, "new_string": "y = 2"}),
        );
        assert!(
            result.contains(&format!("inserted cell {number} of 3")),
            "{result}"
        );
        let cell = project.ok("read_file", json!({"path": "a.ipynb", "cells": number}));
        assert!(cell.contains(": code]\ny = 2\n"), "{cell}");
        edit(&project, json!({"edit_mode": "delete", "cell": number}));
        assert_eq!(project.text("a.ipynb"), NOTEBOOK);
    }
}

#[test]
fn a_bad_call_changes_nothing() {
    let project = Project::new().with("a.ipynb", NOTEBOOK).with("b.py", "x");
    for (arguments, expected) in [
        (
            json!({"path": "a.ipynb", "cell": "0", "new_string": ""}),
            "from 1 to 2",
        ),
        (json!({"path": "a.ipynb", "cell": "1"}), "`new_string`"),
        (
            json!({"path": "a.ipynb", "edit_mode": "delete"}),
            "pass `cell`",
        ),
        (
            json!({"path": "a.ipynb", "cell": "2", "edit_mode": "delete", "old_string": "x", "new_string": ""}),
            "do not go with",
        ),
        (
            json!({"path": "b.py", "cell": "1", "new_string": ""}),
            "not a valid notebook",
        ),
    ] {
        project.refuses("edit_file", arguments, expected);
    }
    assert_eq!(project.text("a.ipynb"), NOTEBOOK);
}
