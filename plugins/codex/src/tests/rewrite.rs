use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::Project;

fn by_pattern(pattern: &str, replacement: &str) -> Value {
    json!({"operation": "rewrite", "pattern": pattern, "replacement": replacement})
}

fn by_regex(pattern: &str, replacement: &str) -> Value {
    with(by_pattern(pattern, replacement), "regex", true)
}

fn with(mut arguments: Value, name: &str, value: impl Into<Value>) -> Value {
    arguments[name] = value.into();
    arguments
}

#[track_caller]
fn rewritten(path: &str, code: &str, arguments: Value) -> String {
    let project = Project::new().with(path, code);
    project.ok("refactor_code", arguments);
    project.text(path)
}

#[test]
fn a_call_is_rewritten_in_every_language_but_not_in_strings() {
    for (path, code) in [
        ("a.rs", "fn f() { CALL; }"),
        ("a.py", "x = CALL"),
        ("a.js", "x = CALL;"),
        ("a.ts", "let x: T = CALL;"),
        ("a.tsx", "<a b={CALL} />;"),
        ("a.go", "package a\nfunc f() { x := CALL }"),
        ("A.java", "class A { int x = CALL; }"),
        ("a.c", "int f() { return CALL; }"),
        ("a.cc", "int A::f() { return CALL; }"),
        ("A.cs", "class A { int x = CALL; }"),
        ("a.rb", "x = CALL"),
        ("a.php", "<?php $x = CALL;"),
    ] {
        let old = code.replace("CALL", "old(1, \"old(1, 2)\", old(2))");
        let new = code.replace("CALL", "neu(\"old(1, 2)\", old(2), 1)");
        let arguments = by_pattern("old($A, $B, $$$C)", "neu($B, $$$C, $A)");
        assert_eq!(rewritten(path, &old, arguments), new);
    }
    let arguments = by_pattern("which $A", "command -v $A");
    assert_eq!(
        rewritten("a.sh", "x=$(which ls)\n", arguments),
        "x=$(command -v ls)\n"
    );
}

#[test]
fn statements_and_definitions_are_patterns_too() {
    let mut wrong = Vec::new();
    for (path, code, pattern) in [
        (
            "a.c",
            "void f() { if (a) { b(); c(); } }",
            "if ($A) { $$$B }",
        ),
        (
            "a.c",
            "static int f(void) { return 1; }",
            "static int $F(void) { $$$B }",
        ),
        (
            "A.cs",
            "class A { void f() { if (a) { b(); c(); } } }",
            "if ($A) { $$$B }",
        ),
        (
            "A.java",
            "class A { void f(int a) { b(); c(); } }",
            "void $F($$$A) { $$$B }",
        ),
        (
            "a.go",
            "package a\nfunc f() { if err != nil { b(); c() } }",
            "if err != nil { $$$B }",
        ),
        (
            "a.go",
            "package a\nfunc f(a int) { b() }",
            "func $F($$$A) { $$$B }",
        ),
        (
            "a.go",
            "package a\nfunc f() { fmt.Println(a) }",
            "fmt.Println($A)",
        ),
        ("a.ts", "class A { go(a) { b(); } }", "go($$$A) { $$$B }"),
        ("a.ts", "f({a: 1});", "{a: $B}"),
        (
            "a.ts",
            "import { a, b } from 'x';",
            "import { $$$A } from 'x'",
        ),
        ("a.rs", "fn f() { let a = b; }", "let $A = $B;"),
        ("a.rs", "fn f() { println!(\"{}\", a); }", "println!($$$A)"),
        ("a.rs", "fn f(a: Vec<u8>) {}", "Vec<$T>"),
        (
            "a.py",
            "def f(a):\n    b()\n    c()\n",
            "def $F($$$A):\n    $$$B",
        ),
        (
            "a.rb",
            "class A < B\n  def c; end\nend\n",
            "class $A < B\n  $$$C\nend",
        ),
        ("a.php", "<?php f($_GET['a'], $b['a']);", "$_GET[$KEY]"),
        ("a.php", "<?php $a->go($b);", "$A->go($B)"),
    ] {
        let arguments = json!({"query": pattern, "structural": true, "output_mode": "count"});
        let reply = Project::new()
            .with(path, code)
            .plugin()
            .call("grep_search", arguments);
        if reply.text() != format!("{path}:1") {
            wrong.push(format!("{pattern}: {}", reply.text()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn matches_inside_captures_are_rewritten_too() {
    let project = Project::new().with("a.rs", "fn f() { a.unwrap().b(c.unwrap()).unwrap(); }\n");
    let text = project.ok("refactor_code", by_pattern("$A.unwrap()", "$A?"));
    assert!(
        text.starts_with("Rewrote 3 places in 1 file:\na.rs\n@@"),
        "{text}"
    );
    assert_eq!(project.text("a.rs"), "fn f() { a?.b(c?)?; }\n");
}

#[test]
fn new_code_takes_the_files_indentation_and_line_endings() {
    let old = "def f():\n\tif a:\n\t\tb('''x\n y''')\n\n\t\tc()\n";
    let new = "def f():\n\twith lock:\n\t\tif a:\n\t\t\tb('''x\n y''')\n\n\t\t\tc()\n";
    let arguments = by_pattern("if $A:\n    $$$B", "with lock:\n\tif $A:\n\t\t$$$B");
    for ending in ["\n", "\r\n"] {
        let text = rewritten("a.py", &old.replace('\n', ending), arguments.clone());
        assert_eq!(text, new.replace('\n', ending));
    }
}

#[test]
fn only_what_the_pattern_covers_is_replaced() {
    for (old, pattern, replacement, new) in [
        (
            "if (a) { b(); } else { c(); }",
            "if ($A) { $$$B }",
            "if (!$A) { $$$B }",
            "if (!a) { b(); } else { c(); }",
        ),
        (
            "if (f()) {} else { c(); }",
            "if (f($$$A)) { $$$B }",
            "if (g($$$A)) {$$$B}",
            "if (g()) {} else { c(); }",
        ),
        ("f(); f(1);", "f($$$A)", "g(0, $$$A)", "g(0); g(0, 1);"),
        ("f(); f(1);", "f($$$A)", "g($$$A, 0)", "g(0); g(1, 0);"),
        ("a();\n  log(1);\nb();\n", "log($$$A)", "", "a();\nb();\n"),
        (
            "a && a(); a && b();",
            "$A && $A()",
            "$A?.()",
            "a?.(); a && b();",
        ),
    ] {
        assert_eq!(
            rewritten("a.js", old, by_pattern(pattern, replacement)),
            new
        );
    }
}

#[test]
fn a_match_that_would_lose_a_modifier_or_a_comment_is_left() {
    let code = "function a() {}\nasync function b() {}\nfunction /* why */ c() {}\n";
    let project = Project::new().with("a.js", code);
    let text = project.ok(
        "refactor_code",
        by_pattern("function $F() {}", "const $F = () => {};"),
    );
    assert!(
        text.contains("a.js:2:async function b() {} [would lose `async`]"),
        "{text}"
    );
    assert_eq!(
        project.text("a.js"),
        code.replace("function a() {}", "const a = () => {};")
    );
}

#[test]
fn a_regex_spans_lines_and_keeps_each_files_form() {
    let utf16 =
        |text: &str| -> Vec<u8> { text.encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let project = Project::new()
        .with("lf.txt", "a=1\nb\n")
        .with("mixed.md", "\u{feff}中\na=2\r\nb\r\nc\n")
        .with("wide.ini", utf16("\u{feff}a=3\r\nb"))
        .with("other.txt", b"caf\xe9\n")
        .with("image.png", "a=4\nb\n\0");
    let arguments = by_regex(r"^a=(\d)\nb$", "$1_b\n$$a");
    let text = project.ok("refactor_code", with(arguments.clone(), "dry_run", true));
    assert!(
        text.starts_with("Dry run; would rewrite 3 places in 3 files:\nlf.txt\n@@"),
        "{text}"
    );
    assert_eq!(project.text("lf.txt"), "a=1\nb\n");
    project.ok("refactor_code", arguments);
    assert_eq!(project.text("lf.txt"), "1_b\n$a\n");
    assert_eq!(project.text("mixed.md"), "\u{feff}中\n2_b\r\n$a\r\nc\n");
    assert_eq!(project.bytes("wide.ini"), utf16("\u{feff}3_b\r\n$a"));
    assert_eq!(project.text("image.png"), "a=4\nb\n\0");

    assert_eq!(
        rewritten("a.txt", "a\r\nb\r\n", by_regex("^", "> ")),
        "> a\r\n> b\r\n"
    );
    assert_eq!(
        rewritten("a.txt", "a \r\nb\r\n", by_regex(r"(?<x>a.*)", "[${x}]")),
        "[a ]\r\nb\r\n"
    );
    assert_eq!(
        rewritten("a.txt", "a\r\nb\r\n", by_regex(r"\r\n", "\n")),
        "a\nb\n"
    );
}

#[test]
fn a_rewrite_changes_every_file_or_none() {
    for arguments in [by_pattern("old($A)", "new($A)"), by_regex(r"old\(", "new(")] {
        let project = Project::new()
            .with("a.py", "old(1)\n")
            .with("z.py", b"old(2) # \xd6\xd0\n");
        project.refuses(
            "refactor_code",
            arguments.clone(),
            "z.py: line 1 is not valid UTF-8",
        );
        let arguments = with(arguments, "encoding", "gbk");
        let set_mode =
            |mode| fs::set_permissions(project.path("z.py"), fs::Permissions::from_mode(mode));
        set_mode(0o444).unwrap();
        project.refuses("refactor_code", arguments.clone(), "read-only");
        assert_eq!(project.text("a.py"), "old(1)\n");
        set_mode(0o644).unwrap();
        project.ok("refactor_code", arguments);
        assert_eq!(project.text("a.py"), "new(1)\n");
        assert_eq!(project.bytes("z.py"), b"new(2) # \xd6\xd0\n");
    }
}

#[test]
fn language_and_glob_choose_the_files() {
    let project = ["a.py", "a.ts", "a.tsx", "b.ts"]
        .iter()
        .fold(Project::new(), |project, path| project.with(path, "f(1)\n"));
    let arguments = by_pattern("f($A)", "g($A)");
    project.refuses(
        "refactor_code",
        arguments.clone(),
        "in Python and in TypeScript. Pass `language`",
    );
    project.ok(
        "refactor_code",
        with(with(arguments, "language", "TypeScript"), "glob", "a.*"),
    );
    let texts = ["a.py", "a.ts", "a.tsx", "b.ts"].map(|path| project.text(path));
    assert_eq!(texts, ["f(1)\n", "g(1)\n", "g(1)\n", "f(1)\n"]);
}

#[test]
fn a_rewrite_that_would_lose_or_break_code_is_refused() {
    let code = "function a() {\n  if (x) {\n}\n\nfunction b() { f(1); }\n";
    let project = Project::new().with("a.js", "f(1);\n").with("b.ts", code);
    let nested = format!("{}1{}", "f(".repeat(40), ")".repeat(40));
    let project = project.with("c.py", nested);
    let in_js = |arguments| with(arguments, "path", "a.js");
    for (arguments, expected) in [
        (
            by_pattern("function $F() { $$$B }", ""),
            "b.ts:1:14: unbalanced `{`",
        ),
        (
            in_js(by_pattern("f($A)", "g($B)")),
            "uses $B, which `pattern` does not capture",
        ),
        (in_js(by_pattern("f($$$)", "g($$$)")), "does not capture"),
        (
            in_js(by_pattern("f($A)", "g($A")),
            "would leave a syntax error at a.js:1",
        ),
        (in_js(by_pattern("f(", "g(")), "not one whole expression"),
        (in_js(by_pattern("$A", "g")), "not one whole expression"),
        (in_js(by_pattern("h($A)", "")), "matches nothing"),
        (
            with(by_pattern("f($A)", "g($A, $A)"), "path", "c.py"),
            "larger than 64 MiB",
        ),
        (
            with(by_pattern("f($A)", ""), "language", "cobol"),
            "unknown `language`",
        ),
        (in_js(by_regex("f(", "")), "`pattern` is not valid"),
        (in_js(by_regex("(f)", "$2")), "which `pattern` lacks"),
        (in_js(by_regex("(f)", r"\1")), "write a group as $1"),
        (in_js(by_regex(r"\)", "")), "would leave a syntax error"),
        (
            json!({"operation": "rewrite", "pattern": "f"}),
            "pass `pattern` and `replacement`",
        ),
        (
            json!({"operation": "replace", "pattern": "f"}),
            "use the operation `rewrite`",
        ),
    ] {
        project.refuses("refactor_code", arguments, expected);
    }
    assert_eq!(
        [project.text("a.js"), project.text("b.ts")],
        ["f(1);\n", code]
    );
}

#[test]
fn an_error_elsewhere_does_not_stop_the_rewrite_of_part_of_a_statement() {
    let code = "if (f(1)) {\n  f(2)\n    .g();\n}\nlet a;\nh(1));\n";
    let text = rewritten("a.js", code, by_pattern("f($A)", "k($A)"));
    assert_eq!(text, code.replace("f(", "k("));
}
