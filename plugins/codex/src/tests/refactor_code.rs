use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::samples::SAMPLES;
use super::{Project, seeded};

fn rename(symbol: &str, new_name: &str) -> Value {
    json!({"operation": "rename", "symbol": symbol, "new_name": new_name})
}

fn edit(operation: &str, symbol: &str, body: &str) -> Value {
    json!({"operation": operation, "symbol": symbol, "body": body})
}

#[track_caller]
fn edited(path: &str, code: &str, arguments: Value) -> String {
    let project = Project::new().with(path, code);
    project.ok("refactor_code", arguments);
    project.text(path)
}

#[test]
fn rename_changes_identifiers_and_nothing_else() {
    for sample in SAMPLES {
        let in_code = [
            "target(",
            "{ target }",
            "class target",
            "Geo.target",
            "const target",
            "::target",
            "$(target",
        ];
        let expected = in_code.iter().fold(sample.code.to_owned(), |code, place| {
            code.replace(place, &place.replace("target", "goal"))
        });
        assert_eq!(
            edited(sample.path, sample.code, rename("target", "goal")),
            expected
        );
    }
}

#[test]
fn rename_reports_what_it_did_and_what_it_left() {
    let project = Project::new()
        .with("a.py", "\u{feff}def old(): pass\r\n# old\n")
        .with("b.py", "from a import old\nold(old)\n")
        .with("c.py", b"# old \xe9\n")
        .with("README", "Call old.\n");
    let mut arguments = rename("old", "新");
    arguments["dry_run"] = true.into();
    assert!(
        project
            .ok("refactor_code", arguments)
            .contains("\nb.py:2:新(新)\n")
    );
    assert_eq!(project.text("b.py"), "from a import old\nold(old)\n");
    assert_eq!(
        project.ok("refactor_code", rename("old", "新")),
        "Renamed `old` to `新` at 4 places in 2 files, by name and not by type:\na.py:1\nb.py:1,2\n\
         Left as they are, in strings, comments and other files:\n\
         a.py:2:# old\nc.py:1:# old \u{fffd}\nREADME:1:Call old."
    );
    assert_eq!(project.text("a.py"), "\u{feff}def 新(): pass\r\n# old\n");
}

#[test]
fn comments_are_renamed_on_request() {
    let code = "/// See [`old`], not older.\nfn old() { /* old */ \"old\"; }\n";
    let arguments = json!({"operation": "rename", "symbol": "old", "new_name": "new", "comments": true, "line": 0, "body": ""});
    let expected = "/// See [`new`], not older.\nfn new() { /* new */ \"old\"; }\n";
    assert_eq!(edited("a.rs", code, arguments), expected);
}

#[test]
fn a_refused_rename_changes_no_file() {
    let code = "class A:\n    def go(self): pass\n    def stop(self): pass\nclass B:\n    def go(self): pass\n";
    let project = Project::new().with("a.py", code);
    for (arguments, expected) in [
        (rename("C.go", "run"), "a.py:5 B.go"),
        (rename("go", "stop"), "a.py:3 already defines `stop`"),
        (rename("go", "class"), "is a keyword"),
        (rename("go", "a b"), "one identifier"),
        (rename("go", "a$"), "syntax error"),
        (rename("absent", "run"), "no identifier"),
    ] {
        project.refuses("refactor_code", arguments, expected);
    }
    let project = project.with("z.py", b"go() # \xd6\xd0\n");
    project.refuses(
        "refactor_code",
        rename("go", "run"),
        "z.py: line 1 is not valid UTF-8",
    );
    let mut as_gbk = rename("go", "run");
    as_gbk["encoding"] = "gbk".into();
    let set_mode =
        |mode| fs::set_permissions(project.path("z.py"), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o444);
    project.refuses("refactor_code", as_gbk.clone(), "read-only");
    assert_eq!(project.text("a.py"), code);

    set_mode(0o644);
    assert!(
        project
            .ok("refactor_code", as_gbk)
            .contains("Several definitions")
    );
    assert_eq!(project.bytes("z.py"), b"run() # \xd6\xd0\n");
}

#[test]
fn a_body_is_fitted_however_it_was_indented() {
    let python = "class A:\r\n    # Doc.\r\n    def go(self):\r\n        pass\r\n";
    for body in [
        "def go(self):\n    return '''a\n b'''\n",
        "\n    def go(self):\r\n        return '''a\r\n b'''",
        "def go(self):\n        return '''a\n b'''",
    ] {
        let expected = python.replace("pass", "return '''a\r\n b'''");
        assert_eq!(
            edited("a.py", python, edit("replace", "go", body)),
            expected,
            "{body:?}"
        );
    }
    let rust = "impl A {\n    /// Old.\n    #[inline]\n    fn go() {}\n}\n";
    for body in [
        "/// New.\nfn go() {\n    1\n}",
        "/// New.\n    fn go() {\n        1\n    }",
    ] {
        let expected = "impl A {\n    /// New.\n    fn go() {\n        1\n    }\n}\n";
        assert_eq!(edited("a.rs", rust, edit("replace", "go", body)), expected);
    }
    let field = edited(
        "a.rs",
        "struct A {\n    x: u8,\n}\n",
        edit("replace", "A.x", "x: u16,"),
    );
    assert_eq!(field, "struct A {\n    x: u16,\n}\n");
}

#[test]
fn sending_back_what_find_symbol_showed_changes_nothing() {
    for sample in SAMPLES {
        let project = Project::new().with(sample.path, sample.code);
        for definition in sample.definitions.split(',') {
            let name = definition.split_once(' ').unwrap().1;
            let shown = project.ok(
                "find_symbol",
                json!({"name": name, "include_body": true, "limit": 1}),
            );
            let body = shown
                .split_once('\n')
                .unwrap()
                .1
                .split("\n[more")
                .next()
                .unwrap();
            project.ok("refactor_code", edit("replace", name, body));
            assert_eq!(project.text(sample.path), sample.code, "{definition}");
        }
    }
}

#[test]
fn insertions_go_outside_comments_and_decorators() {
    let code = "# Doc.\n@cached\ndef go(): pass";
    let before = edited("a.py", code, edit("insert_before", "go", "X = 1"));
    assert_eq!(before, format!("X = 1\n\n\n{code}"));
    let code = "class A {\n\tvoid go() {} // why\n}\n";
    let after = edited(
        "A.java",
        code,
        edit("insert_after", "go", "void stop() {\n}"),
    );
    assert_eq!(
        after,
        "class A {\n\tvoid go() {} // why\n\n\tvoid stop() {\n\t}\n}\n"
    );
    let project = Project::new().with("a.rs", "enum E { A, B }\n");
    project.refuses(
        "refactor_code",
        edit("insert_after", "A", "C,"),
        "shares its line",
    );
}

#[test]
fn an_ambiguous_symbol_lists_the_choices() {
    let project = Project::new().with(
        "A.java",
        "class A {\n  void go() {}\n  void go(int n) {}\n}\n",
    );
    let mut arguments = edit("replace", "go", "void go(long n) {}");
    project.refuses(
        "refactor_code",
        arguments.clone(),
        "A.java:2 A.go: void go() {}\nA.java:3 A.go",
    );
    arguments["line"] = 3.into();
    project.ok("refactor_code", arguments);
    assert_eq!(
        project.text("A.java"),
        "class A {\n  void go() {}\n  void go(long n) {}\n}\n"
    );

    let project = Project::new()
        .with("a.h", "int go(void);\n")
        .with("a.c", "int go(void) { return 0; }\n");
    project.ok(
        "refactor_code",
        edit("replace", "go", "int go(void) { return 1; }"),
    );
    assert_eq!(project.text("a.c"), "int go(void) { return 1; }\n");
}

#[test]
fn new_syntax_errors_are_refused_and_old_ones_are_no_obstacle() {
    let code = "fn go() {}\n\nfn broken() { let = ; }\n";
    let project = Project::new()
        .with("a.rs", code)
        .with("b.py", "def stop():\n    pass\n");
    project.refuses(
        "refactor_code",
        edit("replace", "go", "fn go() { (1 }"),
        "syntax error at a.rs:1:",
    );
    project.refuses(
        "refactor_code",
        edit("replace", "stop", "def stop():\npass"),
        "syntax error at b.py:",
    );
    let mut arguments = edit("replace", "go", "fn go() { 1 }");
    arguments["dry_run"] = true.into();
    assert!(
        project
            .ok("refactor_code", arguments)
            .contains("-fn go() {}\n+fn go() { 1 }\n")
    );
    assert_eq!(project.text("a.rs"), code);
    project.ok("refactor_code", edit("replace", "go", "fn go() { 1 }"));
    assert_eq!(project.text("a.rs"), code.replace("{}", "{ 1 }"));
}

proptest! {
    #![proptest_config(seeded(150))]

    /// Error recovery makes trees of odd shapes, such as names that are missing.
    #[test]
    fn code_with_a_piece_cut_out_never_causes_a_panic(
        index in 0..SAMPLES.len(),
        cut in 0..600_usize,
        length in 0..40_usize,
        filler in "[{}()\"'`,;\r\n\t中 ]{0,3}",
    ) {
        let (path, code) = (SAMPLES[index].path, SAMPLES[index].code);
        let cut = cut % code.len();
        let code = [&code[..cut], &filler, code.get(cut + length..).unwrap_or("")].concat();
        let project = Project::new().with(path, code);
        project.ok("find_symbol", json!({"path": path}));
        project.ok("find_symbol", json!({"name": "target", "references": true, "include_body": true}));
        project.ok("lint_code", json!({"path": path}));
        for arguments in [edit("insert_after", "target", "x"), edit("replace", "go", "x"), rename("target", "y")] {
            let reply = project.plugin().call("refactor_code", arguments);
            prop_assert!(!reply.text().contains("panic"), "{}", reply.text());
        }
    }
}

#[test]
fn a_function_is_not_replaced_by_its_statements() {
    let code = "def go():\n    pass\n";
    let project = Project::new().with("a.py", code);
    project.refuses(
        "refactor_code",
        edit("replace", "go", "x = 1\nreturn x"),
        "signature included",
    );
    assert_eq!(project.text("a.py"), code);
    for body in ["def run():\n    pass", "go = print"] {
        assert_eq!(
            edited("a.py", code, edit("replace", "go", body)),
            format!("{body}\n")
        );
    }
}
