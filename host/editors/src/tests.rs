use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::document::{Node, Value};
use crate::editor::{EDITORS, Editor};
use crate::expand::{Environment, Expander, Expansion, Substitutions};
use crate::{redact, secrets};

fn expand(editor: &'static Editor, home: &Path, text: &str) -> (Expansion, Substitutions) {
    let environment = [("X", "/opt"), ("LOOP", "${env:X}")].map(|(k, v)| (k.into(), v.into()));
    let workspace = Path::new("/nowhere/app");
    let mut expander = Expander::new(editor, Environment::from(environment), home, workspace);
    expander.read_settings(&Node::new(1, Value::Null));
    let mut substitutions = Substitutions::default();
    let expansion = expander.expand("args[0]", text, &mut substitutions, |_| false);
    (expansion, substitutions)
}

#[test]
fn each_editor_expands_its_own_placeholders() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("key"), "\u{feff}  abc \r\n").unwrap();
    std::fs::create_dir(home.path().join(".continue")).unwrap();
    std::fs::write(
        home.path().join(".continue/.env"),
        "# note\r\nexport A=\"one two\"\r\nB=three # note\r\n",
    )
    .unwrap();
    for (editor, typed, value, warnings) in [
        ("devin", "${env:X}/a", "/opt/a", 0),
        ("devin", "${env:MISSING}", "", 1),
        ("devin", "${env:LOOP}", "${env:X}", 0),
        ("devin", "${file:~/key}", "abc", 0),
        ("devin", "${file:~/nope}", "${file:~/nope}", 1),
        ("devin", "${file:~}", "${file:~}", 1),
        ("devin", "${X}", "${X}", 1),
        ("devin", "${env:X", "${env:X", 1),
        ("devin", "pa$$word", "pa$$word", 0),
        ("claude-code", "${X} ${Y:-z} ${X:-z}", "/opt z /opt", 0),
        ("claude-code", "${Y} ${env:X} $X", "${Y} ${env:X} $X", 3),
        (
            "cursor",
            "${workspaceFolder}${/}${workspaceFolderBasename}",
            "/nowhere/app/app",
            0,
        ),
        ("vscode", "${input:undeclared}", "${input:undeclared}", 1),
        (
            "continue",
            "${{ secrets.A }}-${{secrets.B}}",
            "one two-three",
            0,
        ),
        ("continue", "${{ secrets.C }}", "${{ secrets.C }}", 1),
        ("gemini", "$X/${X}/$Y", "/opt//opt/$Y", 1),
        ("codex", "${X}", "${X}", 1),
    ] {
        let (expansion, _) = expand(Editor::by_id(editor).unwrap(), home.path(), typed);
        assert_eq!(
            (expansion.value.as_str(), expansion.warnings.len()),
            (value, warnings),
            "{editor}: {typed}"
        );
    }
}

#[test]
fn a_path_tells_the_editor() {
    for (path, editor) in [
        ("/h/.config/devin/mcp_config.json", "devin"),
        ("/h/.codeium/windsurf/mcp_config.json", "devin"),
        ("/h/Claude/Claude_Desktop_Config.JSON", "claude-desktop"),
        ("/h/zed/.mcp.json", "claude-code"),
        ("/h/.claude.json", "claude-code"),
        ("/h/zed/.cursor/mcp.json", "cursor"),
        ("/p/.vscode/mcp.json", "vscode"),
        ("/h/.config/Code/User/mcp.json", "vscode"),
        ("/p/.continue/mcpServers/a.yaml", "continue"),
        ("/p/.continue/mcpServers/a.json", "continue"),
        ("/h/.codex/config.toml", "codex"),
        ("/p/.gemini/settings.json", "gemini"),
        ("/h/.config/zed/settings.json", "zed"),
        ("/home/user/mcp.json", "devin"),
    ] {
        assert_eq!(Editor::for_file(Path::new(path), None).id, editor, "{path}");
    }
}

#[test]
fn names_tell_secrets_from_settings() {
    let secret =
        "API_KEY apiKey APIKEY X-Api-Key --token PGPASSWORD MYSQL_PWD SECRET_KEY_BASE Cookie";
    for name in secret.split(' ') {
        assert!(secrets::is_secret_name(name), "{name}");
    }
    let plain =
        "MAX_TOKENS TOKEN_FILE KEYBOARD_LAYOUT TOKENIZER PWD PATH AUTHOR --no-auth SSH_AUTH_SOCK";
    for name in plain.split(' ') {
        assert!(!secrets::is_secret_name(name), "{name}");
    }
}

#[test]
fn a_command_line_shows_only_what_is_harmless() {
    for (args, shown) in [
        ("-y @scope/server /srv/data", "-y @scope/server /srv/data"),
        ("-y some-server opensesame", "-y some-server ***"),
        (
            "--token abc --mode fast -p admin -padmin",
            "--token *** --mode fast -p *** ***",
        ),
        (
            "--token=${env:T} ${env:HOME}/a.py ${T:-opensesame}",
            "--token=${env:T} ${env:HOME}/a.py ${T:-***}",
        ),
        (
            "postgres://me:pw@db:5432/app?sslmode=require",
            "postgres://***@db:5432/app?sslmode=***",
        ),
        (
            "https://me:p/w@host/mcp https://host/s/opensesame/sse",
            "*** https://host/s/***/sse",
        ),
    ] {
        assert_eq!(
            redact::command_line(format!("npx {args}").split(' ')).join(" "),
            format!("npx {shown}")
        );
    }
}

fn tangled_text() -> impl Strategy<Value = String> {
    let pieces = [
        "$", "${", "${{", "}", "}}", "env:", "file:", "input:", "secrets.", ":-", "X", " ", "~",
        "://", "@", "=", "--", "密", "\u{e000}", "\0",
    ];
    let piece = prop_oneof![9 => proptest::sample::select(pieces.to_vec()).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    proptest::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn interpolation_never_panics_and_changes_only_placeholders(text in tangled_text()) {
        for editor in &EDITORS {
            let (expansion, substitutions) = expand(editor, Path::new("/nowhere"), &text);
            if substitutions.values.is_empty() && expansion.warnings.is_empty() {
                prop_assert_eq!(&expansion.value, &text);
            }
        }
    }

    #[test]
    fn no_surroundings_bring_a_password_out(before in tangled_text(), after in tangled_text()) {
        let typed = format!("{before} --password=open.sesame {after}");
        secrets::is_plaintext("", &typed);
        let shown = redact::command_line(["run", typed.as_str()]).concat() + &redact::url(&typed);
        prop_assert!(!shown.contains("sesame"), "{}", shown);
    }
}
