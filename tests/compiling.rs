//! What the compiler says to an author: nothing for the guide's examples, and for misuse of the
//! macros an error in the author's own code.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::{Deserializer, Value};

use crate::support::plugins;

const GUIDE: &str = concat!(
    include_str!("../docs/plugins.md"),
    include_str!("../docs/sdk.md")
);
/// The guide quotes these, which cargo compiles.
const EXAMPLE: [&str; 3] = [
    include_str!("../examples/tracker/src/lib.rs"),
    include_str!("../examples/tracker/src/api.rs"),
    include_str!("../examples/tracker/src/tests.rs"),
];
/// Each case marks its faulty line with `//~` and a part of the message. Only those are compared,
/// so that the compiler is free to reword the rest.
const MISUSES: &str = include_str!("fixtures/misuse.txt");

/// Flags that give rustc a starter's dependencies, as this workspace has already built them.
static DEPENDENCIES: LazyLock<Vec<String>> = LazyLock::new(|| {
    plugins::build_all();
    let output = plugins::build_command()
        .arg("--message-format=json")
        .output()
        .unwrap();
    let artifacts = messages(&output.stdout);
    let library = |name: &str| {
        let mut artifacts = artifacts.iter();
        let artifact = artifacts.find(|it| it["target"]["name"] == name).unwrap();
        Path::new(artifact["filenames"][0].as_str().unwrap())
    };
    let flags = ["bx_plugin", "bx_plugin_kit", "schemars", "serde"]
        .map(|name| format!("--extern={name}={}", library(name).display()));
    let folder = library("serde").parent().unwrap();
    [&flags[..], &[format!("-Ldependency={}", folder.display())]].concat()
});

struct Diagnostic {
    /// `None` for a place outside the author's file.
    line: Option<u64>,
    text: String,
}

fn messages(lines: &[u8]) -> Vec<Value> {
    Deserializer::from_slice(lines)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn errors(source: &str, flags: &[&str]) -> Vec<Diagnostic> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("case.rs");
    fs::write(&file, source).unwrap();
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--emit=metadata", "--error-format=json"])
        .args(flags)
        .args(&*DEPENDENCIES)
        .arg("--out-dir")
        .args([folder.path(), &file])
        .env("CARGO_PKG_VERSION", "1.0.0")
        .output()
        .unwrap();
    let is_summary = |message: &Value| message["message"].as_str().unwrap().starts_with("aborting");
    let errors = messages(&output.stderr)
        .into_iter()
        .filter(|it| it["level"] == "error" && !is_summary(it));
    errors
        .map(|error| {
            let mut spans = error["spans"].as_array().unwrap().iter();
            let span = spans
                .find(|it| it["is_primary"] == true && it["file_name"].as_str() == file.to_str());
            Diagnostic {
                line: span.and_then(|it| it["line_start"].as_u64()),
                text: error["rendered"].as_str().unwrap().to_owned(),
            }
        })
        .collect()
}

fn report(source: &str, errors: &[Diagnostic]) -> String {
    let texts: String = errors.iter().map(|it| it.text.as_str()).collect();
    format!("\n=====\n{source}\n-----\n{texts}")
}

#[test]
fn the_guides_examples_compile_without_a_warning() {
    let examples: Vec<_> = GUIDE
        .split("```")
        .filter_map(|block| block.strip_prefix("rust"))
        .filter(|block| !EXAMPLE.iter().any(|source| source.contains(block.trim())))
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let errors = errors(example, &["--test", "-Dwarnings"]);
        assert!(errors.is_empty(), "{}", report(example, &errors));
    }
}

#[test]
fn misuse_is_reported_first_on_the_faulty_line_and_never_in_the_sdk() {
    let mut misplaced = String::new();
    for case in MISUSES.split("\n\n") {
        let source = format!("use bx_plugin::*;\n{case}");
        let mut lines = (1..).zip(source.lines());
        let (line, part) = lines
            .find_map(|(number, text)| Some((number, text.split_once("//~ ")?.1)))
            .unwrap();
        // Without the mark, which the compiler would quote back.
        let errors = errors(
            &source.replace(&format!("//~ {part}"), ""),
            &["--crate-type=lib"],
        );
        let is_explained = errors
            .first()
            .is_some_and(|it| it.line == Some(line) && it.text.contains(part));
        if !is_explained || errors.iter().any(|it| it.line.is_none()) {
            misplaced += &report(&source, &errors);
        }
    }
    assert!(misplaced.is_empty(), "{misplaced}");
}
