use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{Encoding, ErrorKind, Text, given};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::change::Change;
use crate::lines::counted;
use crate::{edit, hash};

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: String,
    content: String,
    append: Option<bool>,
    encoding: Option<String>,
    /// From read_file; refuses if the file has changed
    expected_hash: Option<String>,
}

/// Creates or replaces a file, and creates its folders. To change part of a file, use edit_file.
#[tool(destructive)]
pub fn write_file(#[args] arguments: Arguments, context: &Context) -> Result<String> {
    let encoding = crate::encoding(arguments.encoding.as_deref(), context)?;
    let expected_hash = given(arguments.expected_hash.as_deref());
    let append = arguments.append == Some(true);
    let root = crate::root(context)?;
    let path = root.resolve(&arguments.path)?;
    if arguments.path.ends_with('/') {
        bail!("{path}/ names a folder; add the file's name");
    }

    let mut change = Change::begin(context, &root, "write_file", [&path])?.encoding(encoding);
    let created = !path.exists();
    let old = match path.read() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound) && expected_hash.is_none() => {
            Vec::new()
        }
        old => old?,
    };
    hash::check(&path, &old, expected_hash)?;
    let old = decode(old, encoding).map_err(|error| {
        format!(
            "{}. Nothing was written; to replace the file regardless, delete it first",
            error.at(&path)
        )
    })?;
    let new = successor(&old, &arguments.content, append);
    let new = old.encode(&new).map_err(|error| error.at(&path))?;
    edit::check_size(&new).map_err(|problem| format!("{path} is unchanged: {problem}"))?;

    let verb = match (created, append) {
        (true, _) => "Created",
        (false, true) => "Appended to",
        (false, false) => "Replaced",
    };
    let summary = format!(
        "{verb} {path} ({}, hash {}).",
        counted(new.len(), "byte"),
        hash::of(&new)
    );
    change.write(&path, new);
    change.commit(summary)
}

/// A new UTF-16 file gets a BOM, without which no program would know it for text.
fn decode(mut bytes: Vec<u8>, encoding: Encoding) -> bx_plugin_kit::Result<Text> {
    if bytes.is_empty() && encoding.name().starts_with("UTF-16") {
        bytes = encoding.encode("\u{FEFF}")?.into();
    }
    Text::decode(bytes, encoding)
}

fn successor(old: &Text, content: &str, append: bool) -> String {
    let kept = if append { old.as_str() } else { "" };
    let has_bom = old.encode("").is_ok_and(|bom| !bom.is_empty());
    let content = content
        .strip_prefix('\u{FEFF}')
        .filter(|_| has_bom)
        .unwrap_or(content);
    // A caller who writes a CRLF has chosen the endings.
    if content.contains("\r\n") {
        [kept, content].concat()
    } else {
        [kept, &content.replace('\n', old.line_ending())].concat()
    }
}
