//! Secrets: where they are kept, how they get into a plugin's settings, and how they are kept out
//! of everything else.
//!
//! The [`Store`] is one file in the data dir. Each load of a plugin has its own [`Substitutions`],
//! which replace placeholders and remember what they used, so that only the users of a secret are
//! reloaded when it changes. Every value that is handed out is hidden by [`redact`] from then on.

mod placeholder;
mod redaction;
mod store;
mod substitutions;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};

pub use placeholder::names_in;
pub use redaction::{MIN_REDACTED_BYTES, hide, is_quoted_in, redact, redact_bytes, take_redacted};
pub use store::{MAX_VALUE_BYTES, SecretName, Secrets, Store, StoreError};
pub use substitutions::Substitutions;

use crate::Settings;

impl Settings {
    /// The files that no tool may read: the secret store and the key file.
    pub fn private_files(&self) -> [PathBuf; 2] {
        let store = Store::in_dir(&self.data_dir);
        [store.path().to_owned(), self.data_dir.join("keys.json")]
    }

    /// The variable that names the private files to a worker, one on each line. The kit reads it.
    pub fn private_files_variable(&self) -> (&'static str, OsString) {
        let absolute = |file| path::absolute(&file).unwrap_or(file).into_os_string();
        let files = self.private_files().map(absolute);
        ("BX_PRIVATE_FILES", files.join(OsStr::new("\n")))
    }
}
