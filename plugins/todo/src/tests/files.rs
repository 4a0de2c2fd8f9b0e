//! Which files are scanned.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use super::project::{Project, assert_refused, column};

#[test]
fn every_spelling_of_a_prefix_gives_the_same_files() {
    let project = Project::new().marked(&["src/a.py", "src/b.py", "src2/a.py"]);
    let absolute = project.0.path().join("src");
    for prefix in ["src", "src/", "./src", "src\\", absolute.to_str().unwrap()] {
        let arguments = json!({"path_prefix": prefix});
        assert_eq!(
            column(&project.list(arguments.clone()), "file"),
            json!(["src/a.py", "src/b.py"]),
            "{prefix}"
        );
        assert_eq!(
            project
                .stats(arguments)
                .structured()
                .as_object()
                .unwrap()
                .len(),
            2,
            "{prefix}"
        );
    }
    for prefix in ["src/a.py", "src/a"] {
        assert_eq!(
            column(&project.list(json!({"path_prefix": prefix})), "file"),
            json!(["src/a.py"])
        );
    }
    for prefix in ["lib", "sr/", "lib/a"] {
        assert_refused(&project.list(json!({"path_prefix": prefix})), "No path in");
    }
    assert_refused(&project.list(json!({"path_prefix": ".."})), "outside");
}

#[test]
fn common_files_are_scanned_by_their_own_syntax() {
    let project = ["Makefile", "a.sh", "a.yaml", "A.PY"]
        .iter()
        .fold(Project::new(), |project, name| {
            project.file(name, "a = TODO # TODO: b")
        })
        .file("a.c", "TODO; // TODO: b")
        .file("a.vue", "TODO <!-- TODO: b -->");
    assert_eq!(
        column(&project.list(json!({})), "text"),
        json!(vec!["b"; 6])
    );
}

#[test]
fn generated_and_binary_files_are_skipped() {
    let project = Project::new()
        .marked(&[
            ".hidden/a.py",
            ".venv/a.py",
            "a/__pycache__/a.py",
            "a/node_modules/a.py",
            "build/a.py",
            "dist/a.py",
        ])
        .file("image.bin", b"TODO\0");
    assert_eq!(
        column(&project.list(json!({})), "file"),
        json!([".hidden/a.py"])
    );
    assert_eq!(
        project.list(json!({"path_prefix": ".venv"})).text(),
        ".venv/a.py:1: TODO"
    );

    let repository = project
        .marked(&[".git/hook.py"])
        .file(".gitignore", "dist/");
    assert_eq!(
        column(&repository.list(json!({})), "file"),
        json!([".hidden/a.py", "build/a.py"])
    );
    let text = repository.list(json!({})).text().to_owned();
    assert!(
        text.contains("[3 with markers left out as dependencies; the first is .venv/a.py."),
        "{text}"
    );
}

#[test]
fn a_link_out_of_the_root_is_not_read() {
    let (project, outside) = (Project::new(), Project::sample());
    symlink(
        outside.0.path().join("src/app.py"),
        project.0.path().join("link.py"),
    )
    .unwrap();
    symlink(outside.0.path(), project.0.path().join("folder")).unwrap();
    assert_eq!(project.list(json!({})).structured(), &json!({"result": []}));
    assert_refused(&project.list(json!({"path_prefix": "link.py"})), "outside");
}

/// The environment belongs to the whole process, so the test runs itself again with it set.
#[test]
fn todo_root_replaces_the_work_dir() {
    if std::env::var_os("TODO_ROOT").is_some_and(|root| root == "src") {
        assert_eq!(
            column(&Project::sample().list(json!({})), "file"),
            json!(["app.py", "app.py"])
        );
        assert_refused(&Project::new().list(json!({})), "TODO_ROOT");
        return;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again
        .arg("todo_root_replaces_the_work_dir")
        .env("TODO_ROOT", "src")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
fn a_missing_root_is_an_error() {
    let project = Project::new();
    let plugin = project.plugin().work_dir(project.0.path().join("gone"));
    assert_refused(
        &plugin.call("todo_stats", json!({})),
        "gone: no such file or folder",
    );
}

#[test]
fn source_with_a_nul_is_scanned() {
    let project = Project::new().file("a.py", "s = 'a\0b'\n# TODO: escape\n");
    assert_eq!(project.list(json!({})).text(), "a.py:2: TODO: escape");
}

#[test]
fn a_notebook_is_scanned_by_cells_without_its_outputs() {
    let notebook = r##"{"cells": [
        {"cell_type": "markdown", "source": "# Plan\nTODO: explain"},
        {"cell_type": "code", "outputs": [{"text": ["# TODO: printed\n"]}], "source": [
            "s = 'TODO: no'\n",
            "fit()  # TODO: tune \u4e2d\n",
            "// FIXME: in Rust"
        ]}
    ], "metadata": {}}"##;
    let rust = notebook.replace("{}", r#"{"language_info": {"file_extension": ".rs"}}"#);
    let project = Project::new()
        .file("a.ipynb", notebook)
        .file("b.IPYNB", rust)
        .file("c.ipynb", "<<<<<<< TODO");
    assert_eq!(
        project.list(json!({})).text(),
        "a.ipynb:2: TODO: explain [cell 1]\na.ipynb:5: TODO: tune 中 [cell 2]\n\
         b.IPYNB:2: TODO: explain [cell 1]\nb.IPYNB:6: FIXME: in Rust [cell 2]\n\
         [1 not read; the first is c.ipynb: is not a valid notebook of format 4 (expected value at line 1 column 1)]"
    );
}

#[test]
fn a_read_only_folder_can_be_named() {
    let (project, outside) = (Project::new(), Project::sample());
    let folder = outside.0.path().canonicalize().unwrap();
    let plugin = project
        .plugin()
        .settings(json!({"read_only_dirs": [folder]}));
    let reply = plugin.call("list_todos", json!({"path_prefix": folder.join("do")}));
    assert_eq!(
        column(&reply, "file"),
        json!([folder.join("docs/README.md")])
    );
}
