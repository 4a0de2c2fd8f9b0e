use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Draft;
use crate::editor::Editor;
use crate::print::{Endpoint, Launch};

fn draft(editor: &str, text: &str) -> Draft {
    Draft {
        file: PathBuf::from("config"),
        editor: Editor::by_id(editor).unwrap(),
        original: Some(text.to_owned()),
        text: text.to_owned(),
    }
}

fn endpoint(arg: &str) -> Endpoint {
    Endpoint::Stdio(Launch {
        command: "bx-mcp".to_owned(),
        args: vec![arg.to_owned()],
        ..Launch::default()
    })
}

fn added(editor: &str, text: &str) -> String {
    let mut draft = draft(editor, text);
    draft.add("bx", &endpoint("start")).unwrap();
    draft.text
}

fn removed(editor: &str, text: &str, name: &str) -> String {
    let mut draft = draft(editor, text);
    assert!(draft.remove(name).unwrap(), "{text}");
    draft.text
}

/// Files that have servers, in the layouts that people write.
const FILES: [(&str, &str); 20] = [
    (
        "claude-code",
        "{\"s\":\"\\ud83d \\udc00 \\\\ud83d \\ud83d\\ude00\",\"mcpServers\":{}}\n",
    ),
    (
        "goose",
        "extensions:\n  a:\n    code: |\n      one\n      # two\n  # a comment\nB: 1\n",
    ),
    (
        "goose",
        "extensions:\n  a:\n    code: |+\n      one\n\n# a comment\nB: 1\n",
    ),
    ("goose", "extensions:\n  a:\n    code: 'one\n      # two'\n"),
    ("cursor", "{\"mcpServers\":{\"a\":{\"command\":\"x\"}}}\n"),
    (
        "cursor",
        "{\n\t\"mcpServers\": {\n\t\t\"工具\": {\"command\": \"\\u0078\"}\n\t},\n\t\"n\": 1.50\n}\n",
    ),
    ("cursor", "{\n  \"mcpServers\": {}\n}\n"),
    (
        "vscode",
        "// top, }\n{\n    \"servers\": {\n        \"a\": {\"command\": \"x\"}, // one, }\n        /* two */\n    },\n}\n",
    ),
    (
        "vscode",
        "{\n  \"servers\": {\n    \"a\": {\"command\": \"x\"} // no comma, here\n  }\n}\n",
    ),
    (
        "zed",
        "{\n  \"context_servers\": {\n    // none yet\n  }\n}\n",
    ),
    (
        "opencode",
        "{\n  \"mcp\": {\n    \"timeout\": {},\n    \"servers\": {\n      \"a\": {\"type\": \"local\", \"command\": [\"x\"]}\n    }\n  }\n}\n",
    ),
    (
        "codex",
        "# mine\nmodel = 'o3'  # why\n\n[mcp_servers.a]\ncommand = 'x'\n\n[tui]\nkeys = [\n  1,\n]\n",
    ),
    ("codex", "[mcp_servers]\na = { command = 'x' }\n"),
    ("codex", "model = 'o3'\n"),
    (
        "goose",
        "extensions:\n    a:\n        cmd: x\n        args:\n        - y\n\n# about the model\nGOOSE_MODEL: m\n",
    ),
    ("goose", "extensions: {} # none\nGOOSE_MODEL: m\n"),
    (
        "goose",
        "extensions:\n  a:\n    code: |\n      one\n\n      two\n",
    ),
    (
        "continue",
        "name: n\nmcpServers:\n- name: a\n  command: x\nmodels: []\n",
    ),
    (
        "continue",
        "name: n\nmcpServers:\n  -\n    name: a\n    command: x # why\n",
    ),
    ("continue", "name: n\nmcpServers: []\n"),
];

#[test]
fn adding_and_removing_gives_back_every_byte() {
    for (editor, clean) in FILES {
        let crlf = clean.replace('\n', "\r\n");
        for text in [
            clean,
            clean.trim_end(),
            &crlf,
            crlf.trim_end(),
            &format!("\u{feff}{crlf}"),
        ] {
            let with_entry = added(editor, text);
            assert!(with_entry.contains("bx-mcp"), "{with_entry}");
            if text.contains("\r\n") {
                assert!(
                    !with_entry.replace("\r\n", "").contains('\n'),
                    "{with_entry:?}"
                );
            }
            assert_eq!(added(editor, &with_entry), with_entry);
            assert_eq!(removed(editor, &with_entry, "bx"), text, "{with_entry}");
        }
    }
}

#[test]
fn a_new_entry_follows_the_files_indentation() {
    assert_eq!(
        added("zed", "{\n\t\"theme\": \"a\" // dark\n}"),
        "{\n\t\"theme\": \"a\", // dark\n\t\"context_servers\": {\n\t\t\"bx\": {\n\t\t\t\"command\": \"bx-mcp\",\n\t\t\t\"args\": [\n\t\t\t\t\"start\"\n\t\t\t]\n\t\t}\n\t}\n}"
    );
    assert!(
        added("goose", "# only a comment\n").starts_with("# only a comment\nextensions:\n  bx:\n")
    );
    assert!(added("goose", "extensions:\nother: 1\n").ends_with("start\nother: 1\n"));
}

#[test]
fn removing_keeps_the_comments_and_the_neighbours() {
    for (editor, before, after) in [
        (
            "cursor",
            r#"{"mcpServers": {"a": {}, "b": {}, "a": 1}}"#,
            r#"{"mcpServers": {"b": {}}}"#,
        ),
        (
            "vscode",
            "{\"servers\": {\n  // above\n  \"a\": {} /* x, */ , // beside\n  \"b\": {}\n}}",
            "{\"servers\": {\n  // above\n   /* x, */  // beside\n  \"b\": {}\n}}",
        ),
        (
            "codex",
            "[mcp_servers.a]\nargs = [\n 'x',\n]\n# about b\n[mcp_servers.b]\nurl = 'u'\n\n[mcp_servers.a.env]\nK = '''\n[v]\n'''\n",
            "# about b\n[mcp_servers.b]\nurl = 'u'\n",
        ),
        (
            "codex",
            "mcp_servers.a.command = 'x'\nmodel = 'm'\nmcp_servers.a.env.K = 'v'\n",
            "model = 'm'\n",
        ),
        (
            "goose",
            "extensions:\n  b: 1\n  a: >\n    one\n    # two\n  # end\n",
            "extensions:\n  b: 1\n  # end\n",
        ),
        (
            "continue",
            "mcpServers: # all\n  - command: x\n    name: a\n# end\n",
            "mcpServers: [] # all\n# end\n",
        ),
    ] {
        assert_eq!(removed(editor, before, "a"), after);
    }
}

#[test]
fn an_edit_that_would_change_more_than_the_entry_is_refused() {
    for (editor, text) in [
        (
            "codex",
            "mcp_servers = { a = { command = 'x' }, b = { command = 'y' } }\n",
        ),
        ("goose", "extensions: {a: {cmd: x}, b: {cmd: y}}\n"),
        (
            "continue",
            "mcpServers: [{name: a, command: x}, {name: b, command: y}]\n",
        ),
    ] {
        assert!(
            draft(editor, text).add("bx", &endpoint("start")).is_err(),
            "{text}"
        );
        assert!(draft(editor, text).remove("a").is_err(), "{text}");
    }
    let anchored = "extensions:\n  a: &base\n    cmd: x\n  b: *base\n";
    assert!(draft("goose", anchored).remove("a").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_name_and_argument_stay_text(file in 0..FILES.len(), name in "b[a-z.:@/-]{1,5}", arg in "[^$\\{]{0,90}") {
        let (editor, text) = FILES[file];
        let mut draft = draft(editor, text);
        draft.add(&name, &endpoint(&arg)).unwrap();
        draft.add(&name, &endpoint("other")).unwrap();
        prop_assert!(draft.remove(&name).unwrap());
        prop_assert_eq!(draft.text, text);
    }

    #[test]
    fn no_damage_to_a_file_causes_a_panic(file in 0..FILES.len(), at in 0..200_usize, length in 0..4_usize, new in "[ \n\r#,{}\\[\\]:密-]{0,3}") {
        let (editor, text) = FILES[file];
        let mut characters = Vec::from_iter(text.chars());
        let at = at % characters.len();
        characters.splice(at..(at + length).min(characters.len()), new.chars());
        let text = String::from_iter(characters);
        let _ = draft(editor, &text).add("bx", &endpoint("start"));
        let _ = draft(editor, &text).remove("a");
    }
}
