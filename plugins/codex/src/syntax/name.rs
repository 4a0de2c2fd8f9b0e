//! The names that callers ask for.

use std::path::Path;

use super::Definition;

/// Results and errors repeat the name.
const MAX_NAME_BYTES: usize = 1024;

/// A name such as `parse`, `Parser.parse` or `json::Parser::parse`.
pub struct Symbol<'a> {
    pub name: &'a str,
    qualifiers: Vec<&'a str>,
}

impl<'a> Symbol<'a> {
    pub fn parse(typed: &'a str) -> Result<Self, String> {
        Self::check_length(typed)?;
        let bare = typed.trim().trim_end_matches("()").trim_end_matches('!');
        let mut qualifiers: Vec<_> = bare.split("::").flat_map(|part| part.split('.')).collect();
        if !qualifiers.iter().all(|part| Self::is_identifier(part)) {
            return Err(format!(
                "`{}` is not a symbol. Pass an exact name, such as `parse` or `Parser.parse`; \
                 grep_search takes patterns",
                bx_plugin_kit::clip(typed, 100)
            ));
        }
        let name = qualifiers.pop().unwrap_or_default();
        qualifiers.retain(|qualifier| *qualifier != "crate");
        Ok(Self { name, qualifiers })
    }

    pub fn check_length(name: &str) -> Result<(), String> {
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("a name may have at most {MAX_NAME_BYTES} bytes"));
        }
        Ok(())
    }

    /// Loosely, for any of the languages: `#` is for JavaScript's `#private` and Rust's `r#raw`.
    pub fn is_identifier(word: &str) -> bool {
        let allowed = |c: char| c.is_alphanumeric() || "_$#".contains(c);
        word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(allowed)
    }

    /// Whether the definition has this name, and each qualifier is, in order, one of the folders,
    /// the file or the definitions around it. So packages and modules qualify as types do.
    pub fn matches(&self, definition: &Definition<'_>, file: &Path) -> bool {
        if definition.name != self.name || definition.kind == super::Kind::Impl {
            return false;
        }
        let file = file.with_extension("");
        let folders = file.iter().filter_map(|part| part.to_str());
        let mut around = folders.chain(definition.scope.iter().copied());
        self.qualifiers
            .iter()
            .all(|qualifier| around.any(|part| part == *qualifier))
    }
}
