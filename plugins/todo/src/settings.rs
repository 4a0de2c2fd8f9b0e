//! The `[plugins.todo]` table.

use std::path::PathBuf;

use bx_plugin_kit::Encoding;
use serde::Deserialize;

/// The `kind` that selects every marker.
pub const ALL: &str = "ALL";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    markers: Vec<Word>,
    encoding: Option<Label>,
    /// Folders outside the root that `path_prefix` may name.
    pub read_only_dirs: Vec<PathBuf>,
}

impl Settings {
    /// The marker words, each once.
    pub fn kinds(&self) -> Vec<String> {
        let mut kinds = vec!["TODO".to_owned(), "FIXME".to_owned()];
        for Word(word) in &self.markers {
            if !kinds.contains(word) {
                kinds.push(word.clone());
            }
        }
        kinds
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
            .as_ref()
            .map(|label| label.0)
            .unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Word(String);

impl TryFrom<String> for Word {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let word = typed.to_uppercase();
        if word == ALL {
            Err(format!(
                "{ALL} stands for every marker; choose another word"
            ))
        } else if word.is_empty() || !word.chars().all(|c| c.is_alphanumeric() || c == '_') {
            Err(format!(
                "{typed:?} is not one word; use letters, digits and _, as in [\"HACK\", \"XXX\"]"
            ))
        } else {
            Ok(Self(word))
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Label(Encoding);

impl TryFrom<String> for Label {
    type Error = bx_plugin_kit::Error;

    fn try_from(label: String) -> Result<Self, Self::Error> {
        Encoding::from_label(Some(&label)).map(Self)
    }
}
