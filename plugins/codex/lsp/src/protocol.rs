//! The few types of the Language Server Protocol 3.17 that the client reads, and `file:` URIs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bx_plugin_kit::clip;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

pub const METHOD_NOT_FOUND: i64 = -32601;
pub const CONTENT_MODIFIED: i64 = -32801;
pub const SERVER_CANCELLED: i64 = -32802;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Position {
    pub line: usize,
    pub character: usize,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

/// A `Location` or a `LocationLink`.
#[derive(Deserialize)]
pub struct Location {
    #[serde(alias = "targetUri")]
    pub uri: String,
    #[serde(alias = "targetSelectionRange")]
    pub range: Range,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TextEdit {
    pub range: Range,
    pub new_text: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceEdit {
    pub changes: Option<BTreeMap<String, Vec<TextEdit>>>,
    pub document_changes: Option<Vec<DocumentChange>>,
}

/// Edits of one document or, if it has none, the creation, move or deletion of a file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DocumentChange {
    pub text_document: Option<DocumentId>,
    #[serde(default)]
    pub edits: Vec<TextEdit>,
}

#[derive(Deserialize)]
pub struct DocumentId {
    pub uri: String,
}

#[derive(Clone, Deserialize)]
pub struct Diagnostic {
    pub range: Range,
    pub severity: Option<u8>,
    pub message: String,
}

#[derive(Deserialize)]
pub struct PublishedDiagnostics {
    pub uri: String,
    pub version: Option<i64>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Reads a server's answer as the type that the protocol gives it.
pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    let failed = |error| {
        Error::Failed(format!(
            "gave an answer that breaks the protocol: {}",
            clip(&format!("{error}"), 200)
        ))
    };
    serde_json::from_value(value).map_err(failed)
}

/// The first block of a hover's `contents`, which is the type or signature, on one line.
pub fn hover_text(contents: &Value) -> Option<String> {
    let text = match contents {
        Value::Array(parts) => return parts.iter().find_map(hover_text),
        Value::Object(_) => contents["value"].as_str()?,
        _ => contents.as_str()?,
    };
    let fenced = text
        .split("```")
        .nth(1)
        .and_then(|code| code.split_once('\n'));
    let block = fenced.map_or_else(|| text.trim().split("\n\n").next(), |(_, code)| Some(code))?;
    // clangd opens with a comment that names the class.
    let code = block.lines().filter(|line| !line.starts_with("//"));
    let words: Vec<_> = code.flat_map(str::split_whitespace).collect();
    (!words.is_empty()).then(|| words.join(" "))
}

pub fn uri(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    format!(
        "file://{}",
        percent_encode(path.as_os_str().as_bytes(), ESCAPED)
    )
}

/// The path of a `file:` URI. Servers escape different characters, so compare paths and not URIs.
pub fn path(uri: &str) -> Option<PathBuf> {
    let rest = uri.strip_prefix("file:")?;
    let rest = rest
        .strip_prefix("//localhost")
        .or(rest.strip_prefix("//"))
        .unwrap_or(rest);
    let path = PathBuf::from(OsString::from_vec(percent_decode_str(rest).collect()));
    path.is_absolute().then_some(path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_survives_its_uri() {
        let odd = Path::new("/a b/中#?%41.py");
        assert_eq!(uri(odd), "file:///a%20b/%E4%B8%AD%23%3F%2541.py");
        assert_eq!(path(&uri(odd)).unwrap(), odd);
        assert_eq!(path("file:/a").unwrap(), Path::new("/a"));
        assert_eq!(path("file://host/a"), None);
        assert_eq!(path("jdt://a"), None);
    }

    #[test]
    fn a_hover_gives_its_code_in_each_form() {
        for contents in [
            json!({"kind": "markdown", "value": "### f\n```c\n// In A\nint f(\n  int a)\n```\nDoc."}),
            json!(["", {"language": "c", "value": "int f( int a)"}]),
            json!("int f( int a)\n\nDoc."),
        ] {
            assert_eq!(hover_text(&contents).unwrap(), "int f( int a)");
        }
    }
}
