use serde_json::json;

use super::Project;
use super::samples::SAMPLES;

const CODE: &str = "struct A;\n\nimpl A {\n    /// Doc.\n    #[inline]\n    fn go(&self) {\n        go();\n    }\n}\n\nfn go() {}\n";

#[test]
fn every_kind_of_definition_is_found_in_every_language() {
    let mut missed = Vec::new();
    for sample in SAMPLES {
        let project = Project::new().with(sample.path, sample.code);
        for definition in sample.definitions.split(',') {
            let name = definition.split_once(' ').unwrap().1;
            let text = project.ok("find_symbol", json!({"name": name}));
            if !text.contains(&format!(" {definition}: ")) {
                missed.push(format!("{}: {definition}: {text}", sample.path));
            }
        }
        let outline = project.ok("find_symbol", json!({"path": sample.path}));
        let listed = outline
            .lines()
            .filter(|line| !line.contains(" impl<"))
            .count();
        if listed != sample.definitions.split(',').count() {
            missed.push(outline);
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn references_are_code_and_never_strings_or_comments() {
    for sample in SAMPLES {
        let project = Project::new().with(sample.path, sample.code);
        let text = project.ok("find_symbol", json!({"name": "target", "references": true}));
        let uses = sample
            .code
            .lines()
            .zip(1..)
            .filter(|(line, _)| line.contains("USE"));
        let expected: Vec<_> = uses
            .map(|(line, n)| format!("{}:{n}:{}", sample.path, line.trim()))
            .collect();
        assert_eq!(text.lines().skip(1).collect::<Vec<_>>(), expected, "{text}");
    }
}

#[test]
fn a_file_gives_the_same_answer_however_it_is_saved() {
    let utf16 = format!("\u{feff}{CODE}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        CODE.into(),
        CODE.replace('\n', "\r\n").into(),
        format!("\u{feff}{CODE}").into_bytes(),
        utf16,
    ] {
        let project = Project::new().with("src/a.rs", bytes);
        assert_eq!(
            project.ok(
                "find_symbol",
                json!({"name": "A::go", "include_body": true})
            ),
            "src/a.rs:4-8 method A.go\n    /// Doc.\n    #[inline]\n    fn go(&self) {\n        go();\n    }"
        );
        assert_eq!(
            project.ok("find_symbol", json!({"path": "src/a.rs"})),
            "1 struct A;\n3-9 impl A\n  4-8 fn go(&self)\n11 fn go()"
        );
        assert_eq!(
            project.ok("find_symbol", json!({"path": "src"})),
            "src/a.rs\n  1 struct A;\n  3-9 impl A\n  11 fn go()"
        );
    }
}

#[test]
fn a_signature_over_several_lines_is_shown_whole() {
    let project = Project::new().with(
        "a.rs",
        "fn go(\n    a: u8,\n    b: u8,\n) -> u8 {\n    a\n}\n",
    );
    assert_eq!(
        project.ok("find_symbol", json!({"path": "a.rs"})),
        "1-6 fn go(a: u8, b: u8) -> u8"
    );
}

#[test]
fn folders_and_files_qualify_a_name() {
    let project = Project::new()
        .with("http/get.go", "func Get() {}\n")
        .with("ftp/get.go", "func Get() {}\n");
    let text = project.ok("find_symbol", json!({"name": "http.Get"}));
    assert_eq!(text, "http/get.go:1 function Get: func Get()");
}

#[test]
fn pages_join_up_to_the_whole_list_with_definitions_first() {
    let project = (0..20).fold(Project::new(), |p, n| {
        p.with(&format!("{n:02}.py"), "go()\ngo()\n")
    });
    let project = project.with("z.py", "def go(): pass\n");
    let whole = project.ok("find_symbol", json!({"name": "go", "references": true}));
    assert!(
        whole.starts_with("z.py:1 function go: def go():\n00.py:1:go()\n"),
        "{whole}"
    );
    assert_eq!(whole.lines().count(), 41);
    let mut joined = Vec::new();
    for offset in (0..41).step_by(7) {
        let page = project.ok(
            "find_symbol",
            json!({"name": "go", "references": true, "offset": offset, "limit": 7}),
        );
        assert_eq!(
            page.contains(&format!("continue with offset={}", offset + 7)),
            offset + 7 < 41,
            "{page}"
        );
        joined.extend(
            page.lines()
                .filter(|line| !line.starts_with('['))
                .map(String::from),
        );
    }
    assert_eq!(joined.join("\n"), whole);
}

#[test]
fn what_is_not_found_or_not_read_is_explained() {
    let project = Project::new()
        .with("gbk.py", b"def \xd6\xd0(): pass\nused()\n")
        .with("huge.c", "int big;\n".repeat(500_000))
        .with("notes.txt", "");
    for (arguments, expected) in [
        (json!({"name": "absent"}), "try grep_search"),
        (json!({"name": "used"}), "pass `references`"),
        (json!({"name": "中"}), "gbk.py: line 1 is not valid UTF-8"),
        (
            json!({"name": "中", "encoding": "gbk"}),
            "gbk.py:1 function 中",
        ),
        (json!({"name": "big"}), "huge.c: is larger than 4 MiB"),
    ] {
        let text = project.ok("find_symbol", arguments);
        assert!(text.contains(expected), "{text}");
    }
    project.refuses("find_symbol", json!({}), "pass `name`");
    project.refuses("find_symbol", json!({"name": "get_*"}), "exact name");
    project.refuses(
        "find_symbol",
        json!({"path": "notes.txt"}),
        "only Rust, Python",
    );
    project.refuses("find_symbol", json!({"path": ".."}), "outside");
}

#[test]
fn long_lines_long_bodies_and_deep_nesting_stay_bounded() {
    let nested = format!("x = {}deep{};", "[".repeat(20_000), "]".repeat(20_000));
    let long = format!(
        "function long() {{\n{}}}\n",
        "  call('中文');\n".repeat(3000)
    );
    let project = Project::new().with("a.js", nested).with("b.js", long);
    let text = project.ok("find_symbol", json!({"name": "deep", "references": true}));
    assert!(text.contains("[deep]") && text.len() < 400, "{text}");
    let text = project.ok("find_symbol", json!({"name": "long", "include_body": true}));
    let shown = text.lines().count() - 2;
    assert!(text.len() < 32 << 10 && text.ends_with(&format!("from line {}]", shown + 1)));
}
