//! Which files are code, and valid code that the grammars reject by themselves.

use serde_json::json;

use super::Project;
use super::samples::SAMPLES;

#[test]
fn valid_code_has_no_syntax_error() {
    let files = [
        (
            "a.tsx",
            "let a = <p title=\"Q & A\">Q & A, AT&T &amp; {b && c & 1} &</p>;\n",
        ),
        ("a.jsx", "let a = <a href='?a=1&b=2'>a && b</a>;\n"),
        (
            "a.ts",
            "export type * from 'a';\ninterface A<in out T, out U> {}\nf(a, out);\n",
        ),
        ("a.rs", "unsafe extern \"C\" {\n    pub safe fn f();\n}\n"),
        ("a.go", "package a\ntype A struct{}"),
        (
            "a.h",
            "#ifdef __cplusplus\nextern \"C\" {\n#endif\nint f(void);\n#ifdef __cplusplus\n} /* C */\n#endif",
        ),
        (
            "b.h",
            "#if defined(__cplusplus)\r\nextern \"C\"\r\n{\r\n#endif\r\nint f(void);\r\n# if X\r\n}\r\n# endif\r\n",
        ),
        (
            "c.h",
            "__BEGIN_DECLS\nint f(void);\n__END_DECLS\n#define A 1",
        ),
        (
            "d.h",
            "namespace a {\nclass API B final : public C {\n  Q_OBJECT\n};\n}\n",
        ),
        (
            "a.c",
            "void f(void) {\n#if A\n  if (a) {\n#elif B\n  if (b) {\n#endif\n  }\n}\n",
        ),
        (
            "b.c",
            "int a[] = {\n#ifdef A\n  1,\n#else\n  2,\n#endif\n};\nint b =\n#if B\n1\n#else\n2\n#endif\n;\n",
        ),
        (
            "c.c",
            "#if 0\nIt's prose (really.\n#endif /* two\n lines */\n#define A do { /* a */ \\\n b; } while (0)\n",
        ),
        (
            "A.cs",
            "class A\n#if X\n  : B\n#else\n  : C\n#endif\n{\n}\n",
        ),
        (
            "B.cs",
            "interface B\n{\n  void F()\n#if X\n  {\n  }\n#else\n  ;\n#endif\n}\n",
        ),
    ];
    let samples = SAMPLES.iter().map(|sample| (sample.path, sample.code));
    for (path, code) in files.into_iter().chain(samples) {
        let text = Project::new()
            .with(path, code)
            .ok("lint_code", json!({"path": path}));
        assert!(text.starts_with("No syntax errors"), "{text}");
    }
}

#[test]
fn real_errors_next_to_those_are_still_found() {
    for (path, code) in [
        ("a.tsx", "let a = <p>Q & A</p>;\nlet b = c &;\n"),
        (
            "a.h",
            "#ifdef __cplusplus\nextern \"C\" {\n#endif\nint f(void);\n",
        ),
        ("b.h", "#ifdef A\nint f(void);\n"),
        (
            "a.c",
            "#if A\nint f(void) {}\n#else\nint f(void) {\n#endif\n",
        ),
    ] {
        let text = Project::new()
            .with(path, code)
            .ok("lint_code", json!({"path": path}));
        assert!(text.starts_with(&format!("{path}:")), "{text}");
    }
}

#[test]
fn an_edit_that_the_grammar_rejects_can_be_forced() {
    let project = Project::new().with("a.tsx", "function App() {\n  return null;\n}\n");
    let replace = |body: &str, force| json!({"operation": "replace", "symbol": "App", "body": body, "force": force});
    let text = project.ok(
        "refactor_code",
        replace("function App() { return <p>Q & A</p>; }", false),
    );
    assert!(!text.contains("error"), "{text}");
    let future = "function App() { return x |> f(%); }";
    project.refuses("refactor_code", replace(future, false), "pass `force`");
    project.ok("refactor_code", replace(future, true));
    assert_eq!(project.text("a.tsx"), format!("{future}\n"));
}

#[test]
fn names_in_every_branch_of_a_conditional_are_code() {
    let code = "#ifdef old\nint f() {\n#elif defined(old) /* old */\nint f(int old) {\n#endif\n}\n\
                #if 0\nold(\"old\");\n#endif\n";
    let project = Project::new().with("a.c", code);
    let text = project.ok("find_symbol", json!({"name": "old", "references": true}));
    let lines: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("a.c:")?.get(..1))
        .collect();
    assert_eq!(lines, ["1", "3", "4", "8"], "{text}");
}

#[test]
fn a_script_is_known_by_its_shebang() {
    for (path, shebang, code) in [
        ("deploy", "#!/usr/bin/env python3", "def go(): pass"),
        (
            "crlf",
            "\u{feff}#! /usr/bin/python3.11 -u\r",
            "def go(): pass",
        ),
        (
            "run.prod",
            "#!/usr/bin/env -S PATH=/opt/node uv run --script",
            "def go(): pass",
        ),
        ("cli", "#!/usr/bin/env node", "function go() {}"),
        (
            "typed",
            "#!/usr/bin/env -S npx tsx",
            "function go(): void {}",
        ),
        ("index.cgi", "#!/usr/bin/ruby -w", "def go; end"),
        ("artisan", "#!/usr/bin/env php\n<?php", "function go() {}"),
        ("install", "#!/bin/sh -e", "go() { :; }"),
        ("changelog", "#!/bin/sh", "go() { :; }"),
    ] {
        let project = Project::new().with(path, format!("{shebang}\n{code}\n"));
        for arguments in [
            json!({"name": "go"}),
            json!({"path": path}),
            json!({"path": "."}),
        ] {
            let text = project.ok("find_symbol", arguments);
            assert!(
                text.contains(" go") && !text.contains('['),
                "{path}: {text}"
            );
        }
        project.ok(
            "refactor_code",
            json!({"operation": "rename", "symbol": "go", "new_name": "run"}),
        );
        assert_eq!(
            project.text(path),
            format!("{shebang}\n{}\n", code.replace("go", "run"))
        );
    }
    let project = Project::new().with("report", "#!/usr/bin/perl\nsub go {}\n");
    project.refuses("find_symbol", json!({"path": "report"}), "only Rust");
}

#[test]
fn a_document_or_build_file_is_not_taken_for_a_script() {
    for path in ["notes.TXT", "CHANGELOG", "Makefile"] {
        let project = Project::new().with(path, "#!/bin/sh\ngo() { :; }\n");
        project.refuses("find_symbol", json!({"path": path}), "only Rust");
    }
}

#[test]
fn a_name_can_be_typed_as_its_language_writes_it() {
    let project = SAMPLES.iter().fold(Project::new(), |project, sample| {
        project.with(sample.path, sample.code)
    });
    for (name, expected) in [
        ("twice!", "macro twice"),
        ("Point#save!", "method Geo.Flat.Point.save!"),
        ("\\Geo\\Flat\\Point::$y", "field Geo.Flat.Point.y"),
        ("geo::flat::Point->go()", "method geo.flat.Point.go"),
        ("$MIN", "variable MIN"),
    ] {
        let text = project.ok("find_symbol", json!({"name": name}));
        assert!(text.contains(&format!(" {expected}: ")), "{name}: {text}");
    }
}

#[test]
fn go_files_are_parsed_only_where_a_name_may_not_be_local() {
    // Each file has an error that only a parse finds, so the note counts the files parsed.
    let file = |code: &str| format!("package a\n\nfunc bad() {{ = }}\n\n{code}\n");
    let project = Project::new()
        .with(
            "local.go",
            file("func f() {\n\ts := `\n}`\n\tvar err error // type (\n\terr = g('}')\n}"),
        )
        .with(
            "global.go",
            file("var (\n\ts = `\nfunc f() {\n`\n\terr error\n)"),
        )
        .with("method.go", file("func (t T) err() {}"))
        .with(
            "group.go",
            file("func g() {\n\ttype (\n\t\terr int\n\t)\n}"),
        )
        .with(
            "interface.go",
            file("func h() {\n\ttype I interface {\n\t\terr()\n\t}\n}"),
        )
        .with("type.go", file("func f() {\n\ttype err int\n}"));
    let text = project.ok("find_symbol", json!({"name": "err"}));
    for expected in [
        " variable err:",
        " method T.err:",
        " type f.err:",
        " type g.err:",
        " method h.I.err:",
        "[5 files did not parse",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    let text = project.ok("find_symbol", json!({"name": "err", "references": true}));
    assert!(text.contains("local.go:8:var err error"), "{text}");
}

#[test]
fn a_ruby_method_includes_its_visibility() {
    let project = Project::new().with("a.rb", "private def go\n  1\nend\n");
    let arguments = json!({"operation": "replace", "symbol": "go", "body": "public def go = 2"});
    project.ok("refactor_code", arguments);
    assert_eq!(project.text("a.rb"), "public def go = 2\n");
}
