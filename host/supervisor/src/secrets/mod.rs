//! Secrets: where they are kept, how they get into a plugin's settings, and how they are kept out
//! of everything else.
//!
//! The [`Store`] is one file in the data dir. Each load of a plugin has its own [`Substitutions`],
//! which replace placeholders and remember what they used, so that only the users of a secret are
//! reloaded when it changes. Every value that is handed out is hidden by [`redact`] from then on.

mod placeholder;
mod redaction;
mod spellings;
mod store;
mod substitutions;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};

use bx_client::oauth::Logins;
use serde_json::{Map, Value};

pub use placeholder::names_in;
pub use redaction::{
    MIN_REDACTED_BYTES, hide, hide_only, is_quoted_in, redact, redact_bytes, take_redacted,
};
pub use store::{MAX_VALUE_BYTES, SecretName, Secrets, Store, StoreError};
pub use substitutions::{SHARED_SERVER_VARIABLE, Substitutions};

use crate::Settings;

impl Settings {
    /// Warnings about text in `[plugins.NAME]` that is nearly a placeholder, each with its remedy.
    /// They are not errors, since any text is a valid setting.
    pub fn misspelled_placeholders(&self, plugin: &str) -> Vec<String> {
        let mut values = Vec::from_iter(
            self.plugin_settings
                .get(plugin)
                .into_iter()
                .flat_map(Map::values),
        );
        let mut warnings = Vec::new();
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => {
                    let faults = placeholder::find(text).filter_map(|it| it.misspelling());
                    warnings.extend(faults.map(|it| format!("in [plugins.{plugin}], {it}")));
                }
                Value::Array(items) => values.extend(items),
                Value::Object(table) => values.extend(table.values()),
                _ => {}
            }
        }
        warnings
    }

    /// The files that no tool may read: the secret store, the key file and the sign-ins.
    pub fn private_files(&self) -> [PathBuf; 3] {
        let store = Store::in_dir(&self.data_dir);
        let (keys, logins) = (
            self.data_dir.join("keys.json"),
            Logins::in_dir(&self.data_dir),
        );
        [store.path().to_owned(), keys, logins.path().to_owned()]
    }

    /// The variable that names the private files to a worker, one on each line. The kit reads it.
    pub fn private_files_variable(&self) -> (&'static str, OsString) {
        let absolute = |file| path::absolute(&file).unwrap_or(file).into_os_string();
        let files = self.private_files().map(absolute);
        ("BX_PRIVATE_FILES", files.join(OsStr::new("\n")))
    }
}
