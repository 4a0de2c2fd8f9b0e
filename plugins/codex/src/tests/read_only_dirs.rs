use serde_json::json;

use super::Project;

#[test]
fn a_read_only_folder_serves_every_reading_tool_and_no_writing_one() {
    let project = Project::new()
        .with("own", "")
        .with("../dependency/src/a.py", "old\n")
        .with("../dependency/b.py", "")
        .with("../other/c", "");
    let folder = project.path("../dependency").canonicalize().unwrap();
    let file = format!("{}/src/a.py", folder.display());
    let plugin = project
        .plugin()
        .settings(json!({"read_only_dirs": [folder]}));
    for (tool, arguments, expected) in [
        (
            "read_file",
            json!({"path": file, "limit": 1}),
            "1\told\n[hash 01d09d19c213]".to_owned(),
        ),
        (
            "read_multiple_files",
            json!({"paths": [file]}),
            format!("==> {file} <==\n1\told\n[hash 01d09d19c213]"),
        ),
        (
            "grep_search",
            json!({"path": folder, "query": "old"}),
            format!("{file}:1:old"),
        ),
        (
            "file_glob_search",
            json!({"path": folder, "pattern": "src/*"}),
            file.clone(),
        ),
        (
            "file_glob_search",
            json!({"path": folder, "pattern": "**/dependency/*"}),
            "No files.".into(),
        ),
        (
            "file_glob_search",
            json!({"pattern": folder.join("*/*.py")}),
            file.clone(),
        ),
        (
            "file_glob_search",
            json!({"pattern": file, "path": "."}),
            file.clone(),
        ),
        (
            "file_glob_search",
            json!({"pattern": "../dependency/src/"}),
            file.clone(),
        ),
        (
            "grep_search",
            json!({"glob": folder.join("**/*.py"), "query": "old"}),
            format!("{file}:1:old"),
        ),
        (
            "list_directory",
            json!({"path": "../dependency", "depth": 2}),
            "b.py\nsrc/\n  a.py".into(),
        ),
    ] {
        assert_eq!(plugin.call(tool, arguments).text(), expected, "{tool}");
    }
    for (tool, arguments) in [
        ("read_file", json!({"path": "../other/c"})),
        ("write_file", json!({"path": file, "content": "new"})),
        (
            "edit_file",
            json!({"path": file, "old_string": "old", "new_string": "new"}),
        ),
        ("move_file", json!({"source": file, "destination": "moved"})),
        ("delete_file", json!({"path": file})),
    ] {
        let reply = plugin.call(tool, arguments);
        assert!(
            reply.is_error() && reply.text().contains("outside the work dir"),
            "{tool}: {}",
            reply.text()
        );
    }
    assert_eq!(project.text("../dependency/src/a.py"), "old\n");
    let instructions = plugin.manifest().unwrap()["instructions"].to_string();
    assert!(
        instructions.contains(folder.to_str().unwrap()),
        "{instructions}"
    );
}
