//! The tools with a language server, which `scripted_server.py` plays.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Project;

const CLASSES: &str =
    "class A:\r\n    def go(self): pass  # A\r\nclass B:\r\n    def go(self): pass  # B\r\n";
const USES: &str = "\u{feff}'é中😀'; a().go()  # A\nb().go()  # B\nc().go()\n";

/// A project and the settings for its server.
struct Served(Project, Value);

impl Served {
    fn new(script: Value) -> Self {
        let server = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/scripted_server.py");
        let settings = json!({
            "language_servers": {"python": ["python3", server, script.to_string()]},
            "language_server_timeout": 600,
            "language_server_edit_timeout": 600,
        });
        Self(
            Project::new().with("a.py", CLASSES).with("中 b.py", USES),
            settings,
        )
    }

    fn set(mut self, name: &str, value: Value) -> Self {
        self.1[name] = value;
        self
    }

    fn call(&self, tool: &str, arguments: Value) -> String {
        self.0
            .plugin()
            .settings(self.1.clone())
            .call(tool, arguments)
            .text()
            .into()
    }

    fn rename(&self) -> String {
        self.call(
            "refactor_code",
            json!({"operation": "rename", "symbol": "A.go", "new_name": "run"}),
        )
    }

    fn references(&self) -> String {
        self.call("find_symbol", json!({"name": "A.go", "references": true}))
    }

    /// What the result says after its first line.
    fn write(&self, path: &str, content: &str) -> String {
        let result = self.call("write_file", json!({"path": path, "content": content}));
        result
            .split_once('\n')
            .map_or("", |(_, rest)| rest)
            .to_owned()
    }

    /// The rest of each line of the server's log that starts with `word`.
    fn logged(&self, word: &str) -> Vec<String> {
        let log = fs::read_to_string(self.0.path("../log")).unwrap_or_default();
        log.lines()
            .filter_map(|line| Some(line.strip_prefix(word)?.trim().to_owned()))
            .collect()
    }

    /// Ends the hanging or crashing that the script asked for.
    fn release(&self) {
        fs::write(self.0.path("../release"), "").unwrap();
    }
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn edit_of(uri: &str, line: usize, characters: [usize; 2]) -> Value {
    let [start, end] = characters.map(|character| json!({"line": line, "character": character}));
    json!({"changes": {uri: [{"range": {"start": start, "end": end}, "newText": "run"}]}})
}

#[test]
fn a_rename_is_exact_in_every_position_encoding() {
    for encoding in [json!(null), json!("utf-8"), json!("utf-32")] {
        let served = Served::new(json!({"encoding": encoding}));
        assert_eq!(
            served.rename(),
            "Renamed `go` to `run` at 2 places in 2 files, by the language server python3:\na.py:2\n中 b.py:1\n\
             NOT renamed, but may be the same symbol. Pass those that are as `sites`:\n中 b.py:3:5:c().go()\n\
             Left, because they mean something else:\na.py:4:9:def go(self): pass  # B\n中 b.py:2:5:b().go()  # B\n\
             [python3 found no new errors in 2 files]"
        );
        assert_eq!(served.0.text("a.py"), CLASSES.replacen("go", "run", 1));
        assert_eq!(served.0.text("中 b.py"), USES.replacen("go", "run", 1));
    }
}

#[test]
fn a_narrowed_rename_names_what_the_server_would_change_elsewhere() {
    let served = Served::new(json!({}));
    let result = served.call(
        "refactor_code",
        json!({"operation": "rename", "symbol": "A.go", "new_name": "run", "path": "a.py"}),
    );
    assert!(
        result.contains("outside `a.py`:\n中 b.py:1:12:"),
        "{result}"
    );
    assert_eq!(served.0.text("中 b.py"), USES);
}

#[test]
fn a_use_that_can_mean_two_methods_is_not_broken_by_renaming_one() {
    let project = Project::new().with("a.py", CLASSES).with("b.py", USES);
    let uri = format!("file://{}", project.path("a.py").display());
    let definition =
        |line| json!({"uri": uri, "range": edit_of("", line, [8, 10])["changes"][""][0]["range"]});
    let script = json!({"textDocument/definition": {"result": [definition(1), definition(3)]}});
    let served = Served(project, Served::new(script).1);
    let result = served.rename();
    assert!(
        result.contains("b.py:1 can also mean the `go` at a.py:4"),
        "{result}"
    );
    assert_eq!(served.0.text("a.py"), CLASSES);

    let both = json!({"operation": "rename", "symbol": "go", "new_name": "run", "path": "b.py", "line": 1});
    served.call("refactor_code", both);
    assert_eq!(served.0.text("a.py"), CLASSES.replace("go", "run"));
}

#[test]
fn a_use_leads_to_its_definition_type_and_references() {
    let served = Served::new(json!({}));
    assert_eq!(
        served.call(
            "find_symbol",
            json!({"name": "go", "path": "中 b.py", "line": 2, "references": true})
        ),
        "a.py:4 method B.go: def go(self):\ntype: a method of B\n中 b.py:2:b().go()  # B\n[By the language server python3]"
    );
    let unknown = served.call(
        "find_symbol",
        json!({"name": "go", "path": "中 b.py", "line": 3}),
    );
    assert!(
        unknown.contains("A.go")
            && unknown.ends_with("[By syntax, because python3 does not know the symbol]"),
        "{unknown}"
    );
    let absent = json!({"name": "go", "path": "a.py", "line": 1});
    served
        .0
        .refuses("find_symbol", absent, "no identifier `go` at a.py:1");
}

#[test]
fn a_server_starts_on_demand_stays_warm_and_sees_every_change() {
    let served = Served::new(json!({}));
    served.call("find_symbol", json!({"name": "go"}));
    served.write("notes.txt", "go");
    assert_eq!(served.logged("start").len(), 0);

    let lint = || served.call("lint_code", json!({"path": "use.py"}));
    let write = |path, text| fs::write(served.0.path(path), text).unwrap();
    write(".gitignore", "made.py\n");
    write("use.py", "lib_a()\n");
    assert!(lint().contains("use.py:1:1: no lib_a"));
    write("made.py", "def lib_a(): pass\n");
    assert!(lint().contains("python3: no errors in 1 file."));
    write("made.py", "def lib_b(): pass\n");
    assert!(lint().contains("no lib_a"));
    write("use.py", "lib_b(ODD)\n");
    assert_eq!(
        lint(),
        "No syntax errors in 1 file.\npython3, in 1 file:\nuse.py:1:7: warning: no ODD"
    );
    fs::remove_file(served.0.path("made.py")).unwrap();
    assert!(lint().contains("no lib_b"));
    assert_eq!(served.logged("start").len(), 1);
}

#[test]
fn an_edit_reports_new_errors_and_not_old_ones() {
    for push in [false, true] {
        let served = Served::new(json!({"push": push}));
        assert_eq!(
            served.write("d.py", "'😀', BAD, ODD\n"),
            "New type errors:\nd.py:1:6: no BAD\n[python3 checked 1 file]"
        );
        assert_eq!(
            served.write("d.py", "\n\n'😀', BAD, ODD\n"),
            "[python3 found no new errors in 1 file]"
        );
        assert!(
            served
                .write("d.py", "BAD\n\n'😀', BAD, ODD\n")
                .starts_with("New type errors:\nd.py:1:1: no BAD\n[")
        );

        served.write("lib.py", "def lib_a(): pass\n");
        served.write("d.py", "BAD\nlib_a()\n");
        assert_eq!(
            served.write("lib.py", "def lib_b(): pass\n"),
            "New type errors:\nd.py:2:1: no lib_a\n[python3 checked 2 files]"
        );
        // The old text that the server was shown for the comparison is gone again.
        assert!(
            served
                .call("lint_code", json!({"path": "d.py"}))
                .contains("no lib_a")
        );
        assert!(!served.write("d.py", "BAD(BAD\n").contains("type errors"));
    }
}

#[test]
fn importers_are_checked_unless_only_the_body_of_a_typed_function_changed() {
    let served = Served::new(json!({}));
    served.write("user.py", "import lib\n");
    for (signature, checked) in [("def f() -> int:", "1 file"), ("def f():", "2 files")] {
        served.write("lib.py", &format!("{signature}\n    return 1\n"));
        let result = served.write("lib.py", &format!("{signature}\n    return 2\n"));
        assert_eq!(
            result,
            format!("[python3 found no new errors in {checked}]")
        );
    }
    for (tool, arguments) in [
        (
            "move_file",
            json!({"source": "lib.py", "destination": "new/lib.py"}),
        ),
        ("delete_file", json!({"path": "new/lib.py"})),
    ] {
        let result = served.call(tool, arguments);
        assert!(
            result.ends_with("lint_code checks them. The name is in 1 file, such as user.py.]"),
            "{result}"
        );
    }
}

#[test]
fn a_slow_server_is_not_waited_for_and_is_used_once_it_is_ready() {
    for method in ["initialize", "textDocument/didOpen"] {
        let served = Served::new(json!({"hang": method}))
            .set("language_server_timeout", json!(0.2))
            .set("language_server_edit_timeout", json!(0.2));
        // It is larger than a pipe, which the server does not read.
        let long = format!("BAD\n#{}\n", "a".repeat(200_000));
        let expected = "[Only syntax was checked, because python3 was not ready in time; lint_code waits longer]";
        assert_eq!(served.write("c.py", &long), expected);
        assert!(
            served
                .references()
                .ends_with("[By syntax, because python3 was not ready in time]")
        );
        served.release();
        let served = served.set("language_server_timeout", json!(600));
        assert!(
            served
                .references()
                .ends_with("[By the language server python3]")
        );
        assert_eq!(served.logged("start").len(), 1);
    }
}

#[test]
fn a_cancelled_call_stops_waiting_and_writes_nothing() {
    let served = Served::new(json!({"hang": "textDocument/rename"}));
    let (log, plugin) = (
        served.0.path("../log"),
        served.0.plugin().settings(served.1.clone()),
    );
    let rename = json!({"operation": "rename", "symbol": "A.go", "new_name": "run"});
    assert!(
        plugin
            .call_until("refactor_code", rename, move || log.exists())
            .is_error()
    );
    assert_eq!(served.0.text("a.py"), CLASSES);
}

#[test]
fn a_crashed_server_falls_back_to_syntax_and_is_started_again() {
    let served = Served::new(json!({"crash": "textDocument/references"}));
    let result = served.references();
    assert!(result.contains("c().go()"), "{result}");
    assert!(
        result.ends_with("[By syntax, because python3 ended (exit status: 1): out of luck]"),
        "{result}"
    );
    served.release();
    assert!(!served.references().contains("c().go()"));

    let served = Served::new(json!({"crash": "initialize"}));
    for _ in 0..5 {
        assert!(served.references().contains("out of luck"));
    }
    assert_eq!(served.logged("start").len(), 3);
}

#[test]
fn a_missing_server_falls_back_to_syntax() {
    for (servers, reason) in [
        (
            json!({"python": ["no-such-server"]}),
            "no-such-server did not start",
        ),
        (
            json!({"go": ["gopls"]}),
            "`language_servers` names no server for python",
        ),
    ] {
        let served = Served::new(json!({})).set("language_servers", servers);
        let result = served.rename();
        assert!(
            result.contains(&format!("[By syntax, because {reason}")),
            "{result}"
        );
        assert!(
            result.contains(&format!("[Only syntax was checked, because {reason}")),
            "{result}"
        );
        assert_eq!(served.0.text("a.py"), CLASSES.replacen("go", "run", 1));
    }
}

#[test]
fn an_idle_server_is_stopped_with_all_that_it_started() {
    let served =
        Served::new(json!({"child": true})).set("language_server_idle_timeout", json!(0.1));
    served.references();
    let ids = [served.logged("start"), served.logged("child")].concat();
    assert_eq!(ids.len(), 2);
    eventually(|| {
        ids.iter()
            .all(|id| !bx_test_support::is_running(id.parse().unwrap()))
    });
    assert!(
        served
            .references()
            .ends_with("[By the language server python3]")
    );
}

#[test]
fn a_server_changes_nothing_outside_the_work_dir_and_nothing_unasked() {
    let original = "go\n";
    for (path, problem) in [
        ("../outside.py", "outside the work dir"),
        ("link.py", "outside the work dir"),
        ("node_modules/a.py", "installed package"),
    ] {
        let project = Project::new()
            .with("a.py", CLASSES)
            .with("../outside.py", original);
        let project = project
            .with("node_modules/a.py", original)
            .with_link("link.py", "../outside.py");
        let edit = edit_of(
            &format!("file://{}", project.path(path).display()),
            0,
            [0, 2],
        );
        let script = json!({"textDocument/rename": {"result": edit}, "apply": edit});
        let served = Served(project, Served::new(script).1);
        let result = served.rename();
        assert!(
            result.contains(problem) && result.contains("No file was changed"),
            "{result}"
        );
        assert_eq!(served.0.text(path), original);
        eventually(|| {
            served
                .logged("reply")
                .concat()
                .contains("\"applied\": false")
        });
    }
}

#[test]
fn a_refusal_is_passed_on_and_a_bad_answer_is_not_applied() {
    let answering = |answer: &dyn Fn(String) -> Value| {
        let project = Project::new().with("a.py", CLASSES);
        let script = json!({"textDocument/rename": answer(format!("file://{}", project.path("a.py").display()))});
        let served = Served(project, Served::new(script).1);
        (served.rename(), served.0.text("a.py"))
    };
    for (answer, problem) in [
        (
            json!({"error": {"code": 0, "message": "run\nexists"}}),
            "python3 refused: run exists",
        ),
        (
            json!({"result": {"documentChanges": [{"kind": "delete", "uri": "file:///a"}]}}),
            "delete a file",
        ),
    ] {
        let (result, text) = answering(&|_| answer.clone());
        assert!(result.contains(problem) && text == CLASSES, "{result}");
    }
    let misplaced = |uri: String| json!({"result": edit_of(&uri, 1, [7, 9])});
    let answers: [(&dyn Fn(String) -> Value, &str); 4] = [
        (&misplaced, "does not fit the text"),
        (&|_| json!({"result": null}), "found nothing to rename"),
        (
            &|_| json!({"result": {"changes": 1}}),
            "breaks the protocol",
        ),
        (
            &|_| json!({"error": {"code": -32601, "message": ""}}),
            "does not support this",
        ),
    ];
    for (answer, reason) in answers {
        let (result, text) = answering(answer);
        assert!(
            result.contains(reason) && result.contains("[By syntax"),
            "{result}"
        );
        assert_eq!(text, CLASSES.replacen("go", "run", 1));
    }
}

#[test]
fn the_setting_is_checked_and_lifts_the_sandbox() {
    let manifest = |settings| Project::new().plugin().settings(settings).manifest();
    for (servers, is_confined) in [
        (json!("off"), true),
        (json!({}), true),
        (json!("Auto"), false),
        (json!({"c": ["x"]}), false),
    ] {
        let manifest = manifest(json!({"language_servers": servers})).unwrap();
        assert_eq!(manifest["needs"].is_object(), is_confined);
    }
    for (settings, problem) in [
        (json!({"language_servers": true}), "write \"auto\""),
        (
            json!({"language_servers": {"python": "ty server"}}),
            "[\"ty\", \"server\"]",
        ),
        (
            json!({"language_servers": {"python": []}}),
            "a command is empty",
        ),
        (json!({"language_servers": {"cobol": ["x"]}}), "cobol"),
        (json!({"language_server_timeout": -1}), "seconds above 0"),
    ] {
        let error = manifest(settings).unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
}
