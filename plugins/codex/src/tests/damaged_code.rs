//! No edit acts on an extent that the parser had to guess.

use serde_json::{Value, json};

use super::Project;

/// A path, the text before the functions, a function with `NAME` and `BODY` to fill in, the text
/// after the functions, and statements that each leave something open.
type Case = (
    &'static str,
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static str],
);

const BRACES: &[&str] = &["if (x) {", "f(1;", "f([1);", "f(\"a);", "/* note", "}"];
const SCRIPT: &[&str] = &[
    "if (x) {",
    "f(1;",
    "f(`a);",
    "f('a);",
    "/* note",
    "}",
    "x = {a: {};",
];
const CASES: &[Case] = &[
    (
        "a.ts",
        "",
        "export function NAME(): void {\n  BODY\n}\n",
        "",
        SCRIPT,
    ),
    (
        "a.tsx",
        "",
        "const NAME = () => {\n  BODY\n};\n",
        "",
        SCRIPT,
    ),
    (
        "a.js",
        "class A {\n",
        "  NAME() {\n    BODY\n  }\n",
        "}\n",
        SCRIPT,
    ),
    ("a.rs", "", "fn NAME() {\n    BODY\n}\n", "", BRACES),
    (
        "b.rs",
        "impl A {\n",
        "    fn NAME() {\n        BODY\n    }\n",
        "}\n",
        BRACES,
    ),
    (
        "a.go",
        "package a\n",
        "func NAME() {\n\tBODY\n}\n",
        "",
        SCRIPT,
    ),
    (
        "A.java",
        "class A {\n",
        "  void NAME() {\n    BODY\n  }\n",
        "}\n",
        BRACES,
    ),
    ("a.c", "", "void NAME(void)\n{\n\tBODY\n}\n", "", BRACES),
    (
        "a.cc",
        "namespace a {\n",
        "void NAME() {\n  BODY\n}\n",
        "}\n",
        BRACES,
    ),
    (
        "A.cs",
        "class A\n{\n",
        "  void NAME()\n  {\n    BODY\n  }\n",
        "}\n",
        BRACES,
    ),
    (
        "a.php",
        "<?php\n",
        "function NAME() {\n  BODY\n}\n",
        "",
        BRACES,
    ),
    (
        "a.py",
        "",
        "def NAME():\n    BODY\n",
        "",
        &["f(1", "x = {1: [", "\"\"\"note", "f('a)"],
    ),
    (
        "a.rb",
        "",
        "def NAME\n  BODY\nend\n",
        "",
        &["if x", "f(1", "f(\"a)", "x.each do", "end"],
    ),
    (
        "a.sh",
        "",
        "NAME() {\n  BODY\n}\n",
        "",
        &["if x; then", "{ x", "echo \"a", "x $(y", "}"],
    ),
];
const CONFLICT: &str = "f(1);\n<<<<<<< HEAD\n    f(2);\n=======\n    f(3);\n>>>>>>> topic";

fn function(template: &str, name: &str, body: &str) -> String {
    let is_shell = template.starts_with("NAME");
    let body = if is_shell {
        body.replace(['(', ')'], " ").replace("$ ", "$(")
    } else {
        body.into()
    };
    template.replace("NAME", name).replace("BODY", &body)
}

fn edit(operation: &str, symbol: &str, body: &str, force: bool) -> Value {
    json!({"operation": operation, "symbol": symbol, "body": body, "force": force})
}

#[test]
fn an_edit_of_a_damaged_function_is_refused_or_touches_no_other() {
    let mut failures = Vec::new();
    for (path, head, template, tail, mistakes) in CASES {
        for mistake in mistakes.iter().chain([&CONFLICT]) {
            let first = function(template, "first", "f(0);");
            let others = ["g(\"b\");", "g(1); /* c */", "g(2);"]
                .iter()
                .zip(["p", "q", "r"]);
            let others =
                others.map(
                    |(body, name)| match path.ends_with(".py") || path.ends_with(".rb") {
                        true => function(template, name, &body.replace("/* c */", "")),
                        false => function(template, name, body),
                    },
                );
            let rest = others.collect::<Vec<_>>().join("\n") + tail;
            let code = format!(
                "{head}{first}\n{}\n{rest}",
                function(template, "broken", mistake)
            );
            let new = function(template, "broken", "f(9);");
            for operation in ["replace", "insert_after"] {
                let project = Project::new().with(path, &code);
                let call = |force| {
                    project
                        .plugin()
                        .call("refactor_code", edit(operation, "broken", &new, force))
                };
                let reply = call(false);
                let after = project.text(path);
                let is_right = match reply.is_error() {
                    true => after == code && reply.text().contains("syntax error"),
                    false => after.contains(&first) && after.ends_with(&rest),
                };
                if !is_right {
                    failures.push(format!("{path} {operation} {mistake:?}: {}", reply.text()));
                }
                // Insisting cannot lose code either, unless the file is valid as it stands.
                let is_valid = project
                    .ok("lint_code", json!({"path": path}))
                    .contains("No syntax errors");
                call(true);
                let after = project.text(path);
                let kept_others = after.contains(&first) && after.ends_with(&rest);
                if !is_valid && !kept_others {
                    failures.push(format!("{path} forced {operation} {mistake:?}: {after}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn an_unclosed_brace_is_named_by_every_tool() {
    let code = "function a() {\n  if (x) {\n}\n\nfunction b() {}\n";
    let project = Project::new().with("a.ts", code);
    for operation in ["replace", "insert_before", "insert_after"] {
        let arguments = edit(operation, "a", "function a() {}", true);
        project.refuses("refactor_code", arguments, "a.ts:1:14: unbalanced `");
    }
    for arguments in [
        json!({"name": "a"}),
        json!({"path": "a.ts"}),
        json!({"path": "."}),
    ] {
        let text = project.ok("find_symbol", arguments);
        assert!(
            text.contains("[1 file did not parse") && text.contains("a.ts:1:14"),
            "{text}"
        );
    }
    assert_eq!(project.text("a.ts"), code);

    let project = Project::new().with("a.c", code.replace("function", "void"));
    let text = project.ok("find_symbol", json!({"name": "a"}));
    assert!(
        text.starts_with("a.c:1-5 function a (its end is a guess)"),
        "{text}"
    );
}

#[test]
fn damage_before_a_definition_stops_its_edit_and_damage_after_it_does_not() {
    let (good, new) = ("function go() {\n  f();\n}\n", "function go() {}");
    let conflict = "<<<<<<< HEAD\r\nlet a = 1;\r\n=======\r\nlet a = 2;\r\n>>>>>>> topic\r\n";
    for (damage, expected) in [
        (conflict, "a.ts:1:1: unresolved merge conflict"),
        ("f(1));\n", "a.ts:1:5: unbalanced `)`"),
    ] {
        let project = Project::new().with("a.ts", format!("{damage}\n{good}"));
        project.refuses("refactor_code", edit("replace", "go", new, false), expected);
        let forced = project
            .plugin()
            .call("refactor_code", edit("replace", "go", new, true));
        assert_eq!(forced.is_error(), damage == conflict);

        let project = Project::new().with("a.ts", format!("{good}let b;\n{damage}"));
        project.ok("refactor_code", edit("replace", "go", new, false));
        assert_eq!(project.text("a.ts"), format!("{new}\nlet b;\n{damage}"));
    }
}

#[test]
fn a_mistake_that_leaves_the_extent_clear_can_be_replaced() {
    let project = Project::new().with(
        "a.rs",
        "fn go(\n    a: u8,\n) {\n    let = ;\n}\n\nfn b() {}\n",
    );
    project.ok("refactor_code", edit("replace", "go", "fn go() {}", false));
    assert_eq!(project.text("a.rs"), "fn go() {}\n\nfn b() {}\n");
}

#[test]
fn a_conflict_is_an_error_even_where_it_parses_but_not_as_test_data() {
    let markers = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n";
    let project = Project::new()
        .with("comment.js", format!("/*\n{markers}*/\n"))
        .with("data.js", format!("const data = `\n{markers}`;\n"));
    let text = project.ok("lint_code", json!({"path": "."}));
    assert!(
        text.contains("comment.js:2:1: unresolved merge conflict"),
        "{text}"
    );
    assert!(!text.contains("data.js"), "{text}");
}

#[test]
fn a_namesake_is_not_edited_in_place_of_a_definition_that_did_not_parse() {
    let project = Project::new()
        .with("a.py", "x = (\ndef go(:\n    pass\n")
        .with("b.py", "def go():\n    pass\n");
    let mut arguments = edit("replace", "go", "def go(): pass", false);
    project.refuses("refactor_code", arguments.clone(), "may also be defined");
    arguments["path"] = "b.py".into();
    project.ok("refactor_code", arguments);
}

#[test]
fn a_definition_that_a_conditional_cuts_through_is_not_replaced() {
    let code = "#ifdef A\nint go(int a) {\n#else\nint go(void) {\n#endif\n\treturn 0;\n}\n";
    let arguments = edit("replace", "go", "int go(void) {}", true);
    Project::new()
        .with("a.c", code)
        .refuses("refactor_code", arguments, "`#if` and `#endif`");
}
