//! The map of a folder, and the search by part of a name.

use serde_json::json;

use super::Project;

#[test]
fn a_large_folder_is_mapped_with_the_most_used_definitions_first() {
    let unused = |n| {
        (0..40)
            .map(|k| format!("def unused_{n}_{k}(): pass\n"))
            .collect::<String>()
    };
    let mut project = Project::new()
        .with("docs/conf.py", "project = 'a'\n")
        .with(
            "src/util.py",
            "def name(): pass\ndef _hidden(): pass\ndef echo(text): pass\n",
        )
        .with(
            "src/zone.py",
            "class Context:\n    def find_root(self): pass\n",
        );
    for n in 0..20 {
        let import = if n < 10 {
            "from util import echo, _hidden\n"
        } else {
            ""
        };
        let test =
            format!("{import}from zone import Context\ndef test(name): Context().find_root()\n");
        project = project.with(&format!("src/a{n}.py"), unused(n)).with(
            &format!("tests/test_{n}.py"),
            test.replace("name", if n < 10 { "x" } else { "name" }),
        );
    }
    let text = project.ok("find_symbol", json!({"path": "."}));
    let start = "Map of 43 source files, most used definitions first. Folders: src/ 22, tests/ 20, docs/ 1\n\
                 src/zone.py\n  1 class Context\n  2 Context: def find_root(self)\n\
                 src/util.py\n  3 def echo(text)\n  1 def name()\nsrc/a";
    assert!(
        text.starts_with(start) && (3500..=4096).contains(&text.len()),
        "{text}"
    );
    assert!(!text.contains("conf.py"), "{text}");

    let outline = project.ok("find_symbol", json!({"path": ".", "limit": 2}));
    assert!(
        outline.starts_with("docs/conf.py\n  1 project = 'a'\n"),
        "{outline}"
    );
}

#[test]
fn a_folders_outline_looks_inside_namespaces() {
    let project = Project::new().with(
        "a.cs",
        "namespace N\n{\n  class A\n  {\n    int x;\n  }\n}\n",
    );
    let text = project.ok("find_symbol", json!({"path": "."}));
    assert_eq!(text, "a.cs\n  1-7 namespace N\n    3-6 class A");
}

#[test]
fn part_of_a_name_finds_it_in_any_spelling() {
    let project = Project::new()
        .with(
            "a.py",
            "def read_file_at(): pass\nread_file_at()\nclass Über: pass\n",
        )
        .with(
            "b.go",
            "package b\nfunc (d Disk) MustReadFile() {}\nfunc Read() {}\n",
        );
    let find = |name| project.ok("find_symbol", json!({"name": name, "partial": true}));
    let method = "b.go:2 method Disk.MustReadFile: func (d Disk) MustReadFile()";
    let both = format!("a.py:1 function read_file_at: def read_file_at():\n{method}");
    assert_eq!([find("readfile"), find("*READ_FILE*")], [both.as_str(); 2]);
    assert_eq!(find("Disk.read"), method);
    assert!(find("üb").starts_with("a.py:3 class Über"));
    assert_eq!(
        find("write"),
        "No definition in `.` has `write` in its name."
    );
}
