//! The names that callers ask for.

use std::path::Path;

use super::Definition;

/// Results and errors repeat the name.
const MAX_NAME_BYTES: usize = 1024;

/// A name such as `parse`, `Parser.parse`, `json::Parser::parse`, `Parser#parse` or `Json\Parser`.
pub struct Symbol<'a> {
    pub name: &'a str,
    pub qualifiers: Vec<&'a str>,
    /// The whole of it, since in Bash `log::info` is one name.
    typed: &'a str,
}

impl<'a> Symbol<'a> {
    /// The name keeps a `!` at its end and a `$` at its start. [`Search::symbol`] decides on those.
    ///
    /// [`Search::symbol`]: super::search::Search::symbol
    pub fn parse(typed: &'a str) -> Result<Self, String> {
        Self::check_length(typed)?;
        let bare = match typed.trim() {
            call if call.ends_with("operator()") => call,
            other => other.trim_end_matches("()"),
        };
        let parts = (bare.trim_start_matches('\\').split("::")).flat_map(|part| part.split("->"));
        let mut qualifiers: Vec<_> = (parts.flat_map(|part| part.split(['.', '\\'])))
            // Ruby's `Class#method`, but not JavaScript's `#private` or Rust's `r#raw`.
            .flat_map(|part| match part.split_once('#') {
                Some((class, method)) if class.starts_with(char::is_uppercase) => {
                    vec![class, method]
                }
                _ => vec![part],
            })
            .collect();
        let is_name = |part: &&str| {
            let word = part.strip_prefix('~').unwrap_or(part);
            let word = word.strip_suffix(['!', '?', '=']).unwrap_or(word);
            let is_operator = (part.strip_prefix("operator"))
                .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_punctuation()));
            is_operator || Self::is_identifier(&word.replace('-', "_"))
        };
        if !qualifiers.iter().all(is_name) {
            return Err(format!(
                "`{}` is not a symbol. Pass an exact name, such as `parse` or `Parser.parse`. \
                 find_symbol's `partial` takes part of one, and grep_search takes patterns",
                bx_plugin_kit::clip(typed, 100)
            ));
        }
        let name = qualifiers.pop().unwrap_or_default();
        qualifiers.retain(|qualifier| *qualifier != "crate");
        Ok(Self {
            name,
            qualifiers,
            typed: bare,
        })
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

    /// Whether the definition has this name and these qualifiers.
    pub fn matches(&self, definition: &Definition<'_>, file: &Path) -> bool {
        let is_named = definition.name == self.name && self.qualifies(definition, file);
        (is_named || definition.name == self.typed) && definition.kind != super::Kind::Impl
    }

    /// Whether each qualifier is, in order, one of the folders, the file or the definitions around
    /// this one. So packages and modules qualify as types do.
    pub fn qualifies(&self, definition: &Definition<'_>, file: &Path) -> bool {
        let file = file.with_extension("");
        let folders = file.iter().filter_map(|part| part.to_str());
        let mut around = folders.chain(definition.scope.iter().copied());
        self.qualifiers
            .iter()
            .all(|qualifier| around.any(|part| part == *qualifier))
    }
}
