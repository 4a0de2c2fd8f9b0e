use serde_json::json;

use super::{Project, assert_has};

#[test]
fn the_manifest_offers_eight_tools_and_refuses_bad_settings() {
    let manifest = Project::new().plugin.manifest().unwrap();
    assert_eq!(manifest["tools"].as_array().unwrap().len(), 8);
    assert_eq!(
        manifest["needs"],
        json!({"writes": ["work_dir", "data_dir"], "network": true})
    );
    let project = Project::new().with_settings(json!({"allow_hosts": ["http://localhost"]}));
    assert_has(&project.plugin.manifest().unwrap_err(), "is not a host");
}

#[test]
fn file_info_describes_each_kind() {
    let project = Project::new();
    project.write("中文.txt", "12345");
    project.shell("chmod 640 中文.txt; touch -d 2020-01-02T03:04:05.5Z 中文.txt; mkfifo pipe; ln -s ../gone link");
    let info = |path| {
        project
            .plugin
            .call("get_file_info", json!({"path": path}))
            .structured()
            .clone()
    };
    let file = info("中文.txt");
    assert_eq!(
        json!([
            file["type"],
            file["size"],
            file["permissions"],
            file["modified"]
        ]),
        json!(["file", 5, "640", "2020-01-02T03:04:05Z"])
    );
    assert_eq!(
        json!([
            info(".")["type"],
            info("pipe")["type"],
            info("link")["target"]
        ]),
        json!(["directory", "fifo", "../gone"])
    );
    project.refuses("get_file_info", json!({"path": "absent"}), "no such file");
    project.refuses("get_file_info", json!({"path": ".."}), "outside");
}

#[test]
fn folders_are_created_with_their_parents() {
    let project = Project::new();
    assert_eq!(
        project.ok("create_directory", json!({"path": "a/b/目录"})),
        "Created a/b/目录."
    );
    assert!(project.path("a/b/目录").is_dir());
    assert_has(
        &project.ok("create_directory", json!({"path": "a/b"})),
        "already exists",
    );
    project.write("file", "");
    for (path, cause) in [
        ("file", "not a folder"),
        ("file/a", "file/a"),
        ("../new", "outside"),
        (".git/hooks", "protected"),
    ] {
        project.refuses("create_directory", json!({"path": path}), cause);
    }
}

#[test]
fn a_file_is_copied_with_its_mode_and_never_over_another_unasked() {
    let project = Project::new();
    project.shell("printf 'a\\0b' > run; chmod 751 run; echo old > taken");
    assert_eq!(
        project.ok(
            "copy_file",
            json!({"source": "run", "destination": "bin/run"})
        ),
        "Copied 1 file (3 bytes) to bin/run."
    );
    assert_eq!(
        project.shell("cmp run bin/run; stat -c %a bin/run"),
        "751\n"
    );
    project.refuses(
        "copy_file",
        json!({"source": "run", "destination": "taken"}),
        "overwrite=true",
    );
    project.ok(
        "copy_file",
        json!({"source": "run", "destination": "taken", "overwrite": true}),
    );
    assert_eq!(project.read("taken"), "a\0b");
}

#[test]
fn a_tree_is_copied_whole() {
    let project = Project::new();
    project.write("../secret", "secret");
    project.write("a/.gitignore", "*.log");
    project.write("a/private/中文.log", "ignored");
    project
        .shell("cd a; mkdir empty .git; chmod 700 private; mkfifo pipe; ln -s ../../secret link");
    assert_eq!(
        project.ok("copy_file", json!({"source": "a", "destination": "b"})),
        "Copied 2 files (12 bytes), 3 folders, 1 link to b.\n[2 left out (git data, special or in use): a/.git, a/pipe]"
    );
    project.shell("rm -r a/.git a/pipe; diff -r --no-dereference a b");
    assert_eq!(project.shell("stat -c %a b/private"), "700\n");

    project.write("b/own", "kept");
    project.write("a/.gitignore", "new");
    project.ok(
        "copy_file",
        json!({"source": "a", "destination": "b", "overwrite": true}),
    );
    assert_eq!(
        (project.read("b/own"), project.read("b/.gitignore")),
        ("kept".into(), "new".into())
    );
}

#[test]
fn a_refused_copy_changes_nothing() {
    let mut project = Project::new();
    project.plugin = project
        .plugin
        .clone()
        .protected_paths([project.path("guarded/z")]);
    project.write("../secret", "secret");
    project.shell("mkdir -p a/a b/z locked; for f in a/1 a/z a/a/1 b/1 locked/1 locked/z; do echo $f > $f; done");
    project.shell("chmod 444 locked/z; mkfifo pipe; ln -s ../secret out; ln -s ../new dangling");
    for (source, destination, cause) in [
        ("a", "a/inner", "itself"),
        ("a/1", "./a/1", "itself"),
        ("a", ".", "overwrite part of a"),
        ("a/1", "b", "such as b/1"),
        ("a/1", "new/", "such as new/1"),
        ("a", "b", "b/z is in the way"),
        ("a", "locked", "read-only"),
        ("a", "guarded", "protected"),
        ("a/1", ".git/config", "protected"),
        ("out", "copy", "outside"),
        ("a/1", "dangling", "outside"),
        ("pipe", "copy", "not a regular file"),
        ("absent", "copy", "no such file"),
    ] {
        project.refuses(
            "copy_file",
            json!({"source": source, "destination": destination, "overwrite": true}),
            cause,
        );
    }
}

#[test]
fn a_copy_that_is_cancelled_halfway_is_undone() {
    let project = Project::new();
    project.shell("mkdir a; echo 1 > a/1; echo 2 > a/2");
    let before = project.snapshot();
    let arguments = json!({"source": "a", "destination": "new/b"});
    assert!(
        project
            .plugin
            .call_until("copy_file", arguments, || project.path("new/b/1").exists())
            .is_error()
    );
    assert_eq!(project.snapshot(), before);
}
