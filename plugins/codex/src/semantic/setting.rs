//! The `language_servers` setting, and the servers that `"auto"` looks for.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::syntax::Language;

#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub enum Setting {
    #[default]
    Off,
    Auto,
    Table(BTreeMap<Language, Vec<String>>),
}

impl TryFrom<Value> for Setting {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const FORMS: &str =
            r#"write "auto", "off" or a table such as { python = ["ty", "server"] }"#;
        match &value {
            Value::String(word) if word.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Value::String(word) if word.eq_ignore_ascii_case("off") => Ok(Self::Off),
            Value::Object(_) => {
                let table: BTreeMap<_, Vec<String>> =
                    serde_json::from_value(value).map_err(|error| format!("{error}; {FORMS}"))?;
                if table.values().any(Vec::is_empty) {
                    return Err(format!("a command is empty; {FORMS}"));
                }
                Ok(if table.is_empty() {
                    Self::Off
                } else {
                    Self::Table(table)
                })
            }
            _ => Err(FORMS.into()),
        }
    }
}

impl Setting {
    pub fn is_off(&self) -> bool {
        matches!(self, Self::Off)
    }

    /// The command for `language`, or why there is none.
    pub fn command(&self, language: Language) -> Result<Vec<String>, String> {
        let name = format!("{language:?}").to_lowercase();
        let unset = || format!("`language_servers` names no server for {name}");
        let table = match self {
            Self::Off => return Err(unset()),
            Self::Table(table) => table,
            Self::Auto => {
                let known = known_commands(language);
                if let Some(found) = known.iter().find_map(|words| on_path(words)) {
                    return Ok(found);
                }
                let first = known.first().ok_or_else(unset)?;
                return Err(format!(
                    "no server for {name}, such as {}, is on PATH",
                    first[0]
                ));
            }
        };
        let served_with = match language {
            Language::JavaScript | Language::Tsx => Language::TypeScript,
            Language::C => Language::Cpp,
            Language::Cpp => Language::C,
            other => other,
        };
        table
            .get(&language)
            .or(table.get(&served_with))
            .cloned()
            .ok_or_else(unset)
    }
}

/// In order of preference.
fn known_commands(language: Language) -> &'static [&'static [&'static str]] {
    match language {
        Language::Python => &[&["ty", "server"], &["pyright-langserver", "--stdio"]],
        Language::JavaScript | Language::TypeScript | Language::Tsx => {
            &[&["typescript-language-server", "--stdio"]]
        }
        Language::Go => &[&["gopls"]],
        // The index would be written into the project. Without the second flag, clangd reads a
        // header from disk, and could not be asked what the errors were before an edit of it.
        Language::C | Language::Cpp => {
            &[&["clangd", "--background-index=false", "--use-dirty-headers"]]
        }
        Language::Rust => &[&["rust-analyzer"]],
        _ => &[],
    }
}

/// The command with its program's full path. A relative folder on `PATH` is passed over, since it
/// would let a project supply the program.
fn on_path(words: &[&str]) -> Option<Vec<String>> {
    let (program, arguments) = words.split_first()?;
    let folders = std::env::var_os("PATH")?;
    let is_program = |path: &std::path::PathBuf| {
        let is_executable =
            |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        path.is_absolute() && path.metadata().is_ok_and(is_executable)
    };
    let path = std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(is_program)?;
    Some(
        [&[path.to_str()?], arguments]
            .concat()
            .into_iter()
            .map(str::to_owned)
            .collect(),
    )
}

/// A setting that is a time.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        match seconds > 0.0 && seconds <= 86_400.0 {
            true => Ok(Self(Duration::from_secs_f64(seconds))),
            false => Err("give a number of seconds above 0, and at most 86400"),
        }
    }
}
