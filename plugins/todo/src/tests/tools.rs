//! The tools and the prompt, through the plugin's exports.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use bx_plugin::testing::{Reply, TestPlugin};
use serde_json::{Value, json};
use tempfile::TempDir;

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn sample() -> Self {
        Self::new()
            .file(
                "src/app.py",
                "# TODO(ann): 读取配置\n\n\n\n\n\nsave()  # FIXME: 磁盘满了\n",
            )
            .file("docs/README.md", "TODO: write\n")
            .file("node_modules/x/index.js", "// TODO: theirs\n")
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn marked(self, paths: &[&str]) -> Self {
        paths
            .iter()
            .fold(self, |project, path| project.file(path, "# TODO\n"))
    }

    fn plugin(&self) -> TestPlugin {
        bx_plugin::test_plugin!().work_dir(self.0.path())
    }

    fn list(&self, arguments: Value) -> Reply {
        self.plugin().call("list_todos", arguments)
    }

    fn stats(&self, arguments: Value) -> Reply {
        self.plugin().call("todo_stats", arguments)
    }
}

#[track_caller]
fn column(reply: &Reply, field: &str) -> Value {
    assert!(!reply.is_error(), "{}", reply.text());
    reply.structured()["result"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[track_caller]
fn assert_refused(reply: &Reply, cause: &str) {
    assert!(
        reply.is_error() && reply.text().contains(cause),
        "{}",
        reply.text()
    );
}

#[test]
fn stats_count_each_kind_in_each_file() {
    let reply = Project::sample().stats(json!({}));
    let expected = r#"{"docs/README.md":{"TODO":1,"FIXME":0},"src/app.py":{"TODO":1,"FIXME":1}}"#;
    assert_eq!(reply.structured().to_string(), expected);
    assert_eq!(
        reply.text(),
        "2 TODO, 1 FIXME in 2 files\ndocs/README.md: 1 TODO\nsrc/app.py: 1 TODO, 1 FIXME"
    );
}

#[test]
fn the_list_is_sorted_and_filtered_by_kind() {
    let project = Project::sample();
    let fixme =
        json!({"result": [{"file": "src/app.py", "line": 7, "kind": "FIXME", "text": "磁盘满了"}]});
    for kind in ["FIXME", "fixme"] {
        assert_eq!(project.list(json!({"kind": kind})).structured(), &fixme);
    }
    let all = project.list(json!({"kind": "all", "path_prefix": ""}));
    assert_eq!(column(&all, "owner"), json!([null, "ann", null]));
    assert_eq!(
        all.text(),
        "docs/README.md:1: TODO: write\nsrc/app.py:1: TODO(ann): 读取配置\nsrc/app.py:7: FIXME: 磁盘满了"
    );
    assert_refused(&project.list(json!({"kind": "bug"})), "TODO, FIXME or ALL");
}

#[test]
fn lines_are_numbered_as_in_an_editor() {
    for text in [
        "\x0c\n\u{2028}\n# TODO: a\n",
        "\u{FEFF}\r\n\r\n# TODO: a\r\n",
        "\r\r# TODO: a\rx\r",
    ] {
        let reply = Project::new().file("a.py", text).list(json!({}));
        assert_eq!(reply.text(), "a.py:3: TODO: a", "{text:?}");
    }
}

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
        "No markers.\n[.venv is never scanned]"
    );

    let repository = project
        .marked(&[".git/hook.py"])
        .file(".gitignore", "dist/");
    assert_eq!(
        column(&repository.list(json!({})), "file"),
        json!([".hidden/a.py", "build/a.py"])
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

#[test]
fn a_huge_line_is_clipped() {
    let reply = Project::new()
        .file("a.js", format!("// TODO: {}", "长".repeat(1_750_000)))
        .list(json!({}));
    assert_eq!(
        column(&reply, "text"),
        json!([format!("{}…", "长".repeat(300))])
    );
}

#[test]
fn a_file_past_the_size_limit_is_reported() {
    let text = vec![b'a'; bx_plugin_kit::MAX_FILE_BYTES as usize + 1];
    let reply = Project::sample().file("huge.log", text).list(json!({}));
    assert_eq!(column(&reply, "line"), json!([1, 1, 7]));
    assert!(
        reply.structured()["warnings"][0]
            .as_str()
            .unwrap()
            .contains("huge.log: is larger than 64 MiB")
    );
}

#[test]
fn pages_join_up_to_the_whole_list() {
    let project = Project::new().file("a.py", "# TODO: a rather long remark\n".repeat(2000));
    let (mut lines, mut offset, mut pages) = (Vec::new(), json!(0), 0);
    while !offset.is_null() {
        let reply = project.list(json!({"offset": offset}));
        assert!(reply.text().len() <= 32 << 10);
        assert_eq!(reply.structured()["total"], 2000);
        lines.extend(column(&reply, "line").as_array().unwrap().clone());
        offset = reply.structured()["next_offset"].clone();
        pages += 1;
    }
    assert_eq!((lines, pages), ((1..=2000).map(Value::from).collect(), 3));
    assert_eq!(
        column(&project.list(json!({"offset": 1, "limit": 2})), "line"),
        json!([2, 3])
    );
    assert_eq!(
        project
            .list(json!({"limit": 2000}))
            .structured()
            .get("total"),
        None
    );
}

#[test]
fn stats_cut_only_their_text_unless_limited() {
    let name = |number| format!("{number:0200}.py");
    let project = (0..200).fold(Project::new(), |project, number| {
        project.marked(&[&name(number)])
    });
    let all = project.stats(json!({}));
    assert_eq!(all.structured().as_object().unwrap().len(), 200);
    assert!(all.text().len() <= 32 << 10 && all.text().contains("continue with offset="));
    let one = project.stats(json!({"offset": 3, "limit": 1}));
    assert_eq!(one.structured(), &json!({name(3): {"TODO": 1, "FIXME": 0}}));
}

#[test]
fn an_encoding_comes_from_the_bom_the_argument_or_the_setting() {
    let utf16: Vec<u8> = "\u{FEFF}# TODO: 改"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let project = Project::new()
        .file("gbk.py", b"# TODO: \xb8\xc4")
        .file("wide.py", utf16);
    let garbled = project.list(json!({}));
    assert_eq!(column(&garbled, "text")[1], "改");
    for text in [
        garbled.structured()["warnings"][0].as_str().unwrap(),
        project.stats(json!({})).text(),
    ] {
        assert!(text.contains("gbk.py. Pass its `encoding`"), "{text}");
    }
    let by_setting = project
        .plugin()
        .settings(json!({"encoding": "gbk"}))
        .call("list_todos", json!({}));
    for reply in [project.list(json!({"encoding": "GBK"})), by_setting] {
        assert_eq!(reply.text(), "gbk.py:1: TODO: 改\nwide.py:1: TODO: 改");
    }
    assert_refused(
        &project.list(json!({"encoding": "klingon"})),
        "unknown encoding",
    );
}

#[test]
fn the_markers_setting_adds_kinds() {
    let project = Project::new().file("a.py", "# HACK: a 待办：b\n# TODO");
    let plugin = project
        .plugin()
        .settings(json!({"markers": ["hack", "TODO", "待办"]}));
    let stats = json!({"a.py": {"TODO": 1, "FIXME": 0, "HACK": 1, "待办": 1}});
    assert_eq!(plugin.call("todo_stats", json!({})).structured(), &stats);
    assert_eq!(
        plugin.call("list_todos", json!({"kind": "Hack"})).text(),
        "a.py:1: HACK: a"
    );
    assert_refused(
        &plugin.call("list_todos", json!({"kind": "bug"})),
        "TODO, FIXME, HACK, 待办 or ALL",
    );
}

#[test]
fn bad_settings_are_refused_at_load() {
    let samples = [
        (json!({"markers": [""]}), "not one word"),
        (json!({"markers": ["HACK, XXX"]}), "not one word"),
        (json!({"markers": ["all"]}), "every marker"),
        (json!({"encoding": "klingon"}), "unknown encoding"),
        (json!({"marker": []}), "`marker`"),
    ];
    for (settings, cause) in samples {
        let error = bx_plugin::test_plugin!()
            .settings(settings)
            .manifest()
            .unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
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
fn a_cancelled_scan_gives_no_partial_result() {
    assert_refused(
        &Project::sample()
            .plugin()
            .call_until("todo_stats", json!({}), || true),
        "cancelled",
    );
}

#[test]
fn the_prompt_hands_over_the_markers() {
    let project = Project::sample().file("empty/a.py", "");
    let triage = |prefix: &str| {
        project
            .plugin()
            .prompt("triage_todos", json!({"path_prefix": prefix}))
    };
    assert!(
        triage("docs")
            .text()
            .ends_with("\"docs\":\ndocs/README.md:1: TODO: write")
    );
    assert!(triage("").text().contains("src/app.py:7: FIXME"));
    assert!(triage("empty").text().contains("nothing to triage"));
}

#[test]
fn the_plugin_is_read_only_and_confined() {
    let manifest = bx_plugin::test_plugin!().manifest().unwrap();
    for tool in manifest["tools"].as_array().unwrap() {
        assert_eq!(tool["annotations"]["readOnlyHint"], true);
    }
    assert!(manifest["needs"].is_object());
    assert!(
        manifest["instructions"]
            .as_str()
            .unwrap()
            .contains("list_todos")
    );
}

#[test]
fn an_empty_or_null_word_leaves_an_argument_unset() {
    let project = Project::new().marked(&["a.py", "null/b.py"]);
    for unset in ["", "null"] {
        let reply = project.list(json!({"kind": unset, "path_prefix": unset, "encoding": unset}));
        assert_eq!(column(&reply, "file"), json!(["a.py", "null/b.py"]));
        assert_eq!(
            project.stats(json!({"path_prefix": unset})).structured(),
            project.stats(json!({})).structured()
        );
    }
    let reply = project.list(json!({"path_prefix": "null/"}));
    assert_eq!(column(&reply, "file"), json!(["null/b.py"]));
}
