//! Reads the `# /// script` block of a Python file (PEP 723), without running the file.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Limits;

const START: &str = "# /// script";
const END: &str = "# ///";

/// What a Python file says of itself. A file with no block has the default.
#[derive(Default, Deserialize, Serialize)]
pub struct ScriptMetadata {
    pub dependencies: Option<Vec<String>>,
    #[serde(rename = "requires-python")]
    pub requires_python: Option<String>,
    #[serde(default)]
    tool: ToolTables,
}

#[derive(Default, Deserialize, Serialize)]
struct ToolTables {
    #[serde(default, rename = "bx-mcp", alias = "bx_mcp")]
    own: OwnTable,
}

/// `[tool.bx-mcp]`.
#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct OwnTable {
    pub version: Option<String>,
    /// The file's own interpreter, by its path or its name in `PATH`.
    pub python: Option<String>,
    /// As in a manifest.
    #[serde(default)]
    pub needs: Map<String, Value>,
}

impl ScriptMetadata {
    pub fn parse(source: &[u8]) -> Result<Self, String> {
        let source = String::from_utf8_lossy(source);
        let Some(block) = block_in(source.trim_start_matches('\u{feff}'))? else {
            return Ok(Self::default());
        };
        let metadata: Self = toml::from_str(&block).map_err(|error| {
            let before = error.span().and_then(|it| block.get(..it.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            format!(
                "line {line}: its `{START}` block is invalid: {}",
                error.message()
            )
        })?;
        metadata.check()?;
        Ok(metadata)
    }

    pub fn own(&self) -> &OwnTable {
        &self.tool.own
    }

    /// uv would take any other text for an option, or for a program to run.
    fn check(&self) -> Result<(), String> {
        let is_requirement = |it: &&String| it.starts_with(|it: char| it.is_ascii_alphanumeric());
        if let Some(bad) = self
            .dependencies
            .iter()
            .flatten()
            .find(|it| !is_requirement(it))
        {
            return Err(format!(
                "{bad:?} in its `dependencies` is not a requirement, such as \"httpx>=0.28\""
            ));
        }
        let is_range = |text: &&String| {
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "<>=!~.*, ".contains(it);
            text.trim().starts_with(['<', '>', '=', '!', '~']) && text.chars().all(is_allowed)
        };
        if let Some(bad) = self.requires_python.iter().find(|it| !is_range(it)) {
            return Err(format!(
                "its `requires-python` {bad:?} is not a range of versions, such as \">=3.11\""
            ));
        }
        Limits::from_needs(&self.own().needs).map(drop)
    }
}

/// The block's TOML, after as many empty lines as keep its line numbers those of the file.
fn block_in(source: &str) -> Result<Option<String>, String> {
    let lines = Vec::from_iter(source.lines().map(str::trim_end));
    let (mut found, mut at, mut inside) = (None, 0, 0..0);
    while let Some(offset) = lines[at..].iter().position(|it| *it == START) {
        let start = at + offset + 1;
        let is_comment = |line: &&&str| **line == "#" || line.starts_with("# ");
        let comments = &lines[start..start + lines[start..].iter().take_while(is_comment).count()];
        at = start + comments.len();
        // PEP 723 has a block that is never closed ignored.
        let Some(end) = comments.iter().rposition(|it| *it == END) else {
            continue;
        };
        inside = start..start + end;
        let content = comments[..end]
            .iter()
            .map(|it| it.get(2..).unwrap_or_default());
        let text = "\n".repeat(start) + &Vec::from_iter(content).join("\n");
        if found.replace(text).is_some() {
            return Err(format!("line {start}: it has a second `{START}` block"));
        }
    }
    // Limits in a block that is mistyped would be lost without a word.
    let is_stray = |(at, line): &(usize, &&str)| {
        let comment = line.trim_start().strip_prefix('#').unwrap_or_default();
        comment.trim_start().starts_with("[tool.bx") && !inside.contains(at)
    };
    match lines.iter().enumerate().find(is_stray) {
        Some((at, _)) => Err(format!(
            "line {}: [tool.bx-mcp] is outside a block; begin one with `{START}`, each of its lines with `# `, and end it with `{END}`",
            at + 1
        )),
        None => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(block: &str) -> Result<ScriptMetadata, String> {
        ScriptMetadata::parse(format!("#!/bin/python\n{START}\n{block}\n{END}\nx = 1\n").as_bytes())
    }

    #[test]
    fn a_block_is_read_however_the_file_was_saved() {
        let text = "# /// script\n# dependencies = [\"a\"]\n#\n# [tool.bx-mcp]\n# version = \"版本\"\n# ///\n# A comment.\n";
        for text in [
            text.to_owned(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ] {
            let metadata = ScriptMetadata::parse(text.as_bytes()).unwrap();
            assert_eq!(metadata.dependencies, Some(vec!["a".into()]));
            assert_eq!(metadata.own().version.as_deref(), Some("版本"));
        }
        let unclosed = ScriptMetadata::parse(b"# /// script\n# dependencies = []\n");
        assert_eq!(unclosed.unwrap().dependencies, None);
    }

    #[test]
    fn a_fault_in_a_block_is_named() {
        for (block, cause) in [
            ("# a = 1\n# b = ", "line 4"),
            ("# [tool.bx-mcp]\n# need = {}", "unknown field `need`"),
            ("# [tool.bx-mcp.needs]\n# host = []", "`host`"),
            (
                "# [tool.bx-mcp]\n\n# version = \"1\"",
                "line 3: [tool.bx-mcp] is outside",
            ),
            ("# ///\n\n#/// script\n# [tool.bx-mcp]", "is outside"),
            (
                "# dependencies = [\"--editable=.\"]",
                "is not a requirement",
            ),
            ("# requires-python = \"./python\"", "is not a range"),
            ("# ///\n\n# /// script", "a second"),
        ] {
            let error = parse(block).err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }
}
