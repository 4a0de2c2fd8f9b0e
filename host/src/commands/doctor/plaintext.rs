//! Finds secrets that are spelled out in files which `read_file` can reach. It never shows one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use bx_editors::is_plaintext_secret;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::report::Report;

pub fn check_settings(path: &Path, text: &str, report: &mut Report) {
    let mut lines = suspect_lines(text);
    // A file with a mistake in it is still searched, as far as it can be parsed.
    let (table, _) = DeTable::parse_recoverable(text);
    for (key, value) in table.get_ref() {
        // `limits` holds names of variables and hosts, and never their values.
        if key.get_ref() != "limits" {
            find(key.get_ref(), value, &mut |at| {
                _ = lines.insert(line_of(text, at))
            });
        }
    }
    warn(path, &lines, report);
}

pub fn check_server_file(path: &Path, report: &mut Report) {
    let text = fs::read_to_string(path).unwrap_or_default();
    warn(path, &suspect_lines(&text), report);
}

/// The lines that give a secret away by their text alone, which covers comments too.
fn suspect_lines(text: &str) -> BTreeSet<usize> {
    let lines = (1..).zip(text.lines());
    (lines.filter(|(_, line)| is_plaintext_secret("", line)))
        .map(|(number, _)| number)
        .collect()
}

/// Calls `found` with the offset of each string that is a secret, by its shape or by its key's name.
fn find(name: &str, value: &Spanned<DeValue<'_>>, found: &mut dyn FnMut(usize)) {
    match value.get_ref() {
        DeValue::String(text) if is_plaintext_secret(name, text) => found(value.span().start),
        DeValue::Array(items) => items.iter().for_each(|item| find(name, item, found)),
        DeValue::Table(table) => {
            (table.iter()).for_each(|(key, it)| find(key.get_ref(), it, found))
        }
        _ => {}
    }
}

fn warn(path: &Path, lines: &BTreeSet<usize>, report: &mut Report) {
    for line in lines {
        report.warning(
            format!(
                "{}:{line}: this looks like a secret in plain text, where `read_file` can find it",
                path.display()
            ),
            "store it with `bx-mcp secret set NAME`, and write ${secret:NAME} in its place",
        );
    }
}

fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|it| *it == b'\n').count()
}
