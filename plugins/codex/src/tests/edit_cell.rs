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

#[test]
fn text_copied_from_a_cell_leads_to_that_cell() {
    let project = Project::new().with("a.ipynb", NOTEBOOK);
    for (old, advice) in [
        ("x = \"a\"\nprint", "Pass `cell`: 2"),
        ("absent", "pass `cell`"),
    ] {
        let one = json!({"path": "a.ipynb", "old_string": old, "new_string": ""});
        project.refuses("edit_file", one, advice);
        let edits = json!([{"old_string": "Title", "new_string": "New"}, {"old_string": old, "new_string": ""}]);
        project.refuses(
            "edit_file",
            json!({"path": "a.ipynb", "edits": edits}),
            advice,
        );
    }
    assert_eq!(project.text("a.ipynb"), NOTEBOOK);
}

#[test]
fn cell_0_is_the_first_cell_unless_another_has_that_id() {
    let with_id = NOTEBOOK.replace(r#""execution_count": 1"#, r#""id": "cell-0""#);
    for (notebook, done) in [
        (NOTEBOOK, "deleted cell 1"),
        (with_id.as_str(), "deleted cell 2"),
    ] {
        let project = Project::new().with("a.ipynb", notebook);
        let past_the_end = json!({"path": "a.ipynb", "cell": "cell-2", "new_string": ""});
        project.refuses("edit_file", past_the_end, "has no cell");
        let result = edit(&project, json!({"cell": "cell-0", "edit_mode": "delete"}));
        assert!(result.contains(done), "{result}");
    }
}
