//! What language servers add to the tools. The protocol itself is in the `bx-lsp` crate.
//!
//! Each part tries its server and falls back to syntax, and words which of the two it used.

mod dependents;
pub mod errors;
pub mod find;
mod setting;

use std::path::Path;
use std::time::{Duration, Instant};

use bx_lsp::{Config, Deadline, Error, Session};
use bx_plugin::{Context, Result};
use bx_plugin_kit::{Encoding, Root};

pub use self::setting::{Seconds, Setting};
use crate::settings::Settings;
use crate::syntax::Language;

const TIMEOUT: Duration = Duration::from_secs(30);
const EDIT_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// The most files that one call opens in a server.
pub const MAX_OPEN_FILES: usize = 200;

/// The language servers, for the length of one call.
pub struct Servers<'a> {
    context: &'a Context<'a>,
    root: &'a Root,
    encoding: Encoding,
    settings: Settings,
    deadline: Instant,
}

impl<'a> Servers<'a> {
    /// For a call that asks a question. `None` means that language servers are off.
    pub fn new(
        context: &'a Context<'a>,
        root: &'a Root,
        encoding: Encoding,
    ) -> Result<Option<Self>> {
        let settings: Settings = context.settings()?;
        let timeout = settings.language_server_timeout.map_or(TIMEOUT, |it| it.0);
        Ok((!settings.language_servers.is_off()).then(|| Self {
            context,
            root,
            encoding,
            settings,
            deadline: Instant::now() + timeout,
        }))
    }

    /// Shortens the wait to what the check after an edit may take.
    pub fn after_edit(mut self) -> Self {
        let timeout = self.settings.language_server_edit_timeout;
        self.deadline = Instant::now() + timeout.map_or(EDIT_TIMEOUT, |it| it.0);
        self
    }

    /// The server for `language`, or why there is none.
    pub fn config(&self, language: Language) -> Result<Config, String> {
        let idle_timeout = self.settings.language_server_idle_timeout;
        Ok(Config {
            command: self.settings.language_servers.command(language)?,
            idle_timeout: idle_timeout.map_or(IDLE_TIMEOUT, |it| it.0),
        })
    }

    /// Runs `work` with the sole use of a server.
    pub fn ask<T>(
        &self,
        config: &Config,
        work: impl FnOnce(&mut Session<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let deadline = Deadline {
            at: self.deadline,
            is_cancelled: &|| self.context.is_cancelled(),
        };
        work(&mut Session::begin(
            config,
            self.root,
            self.encoding,
            deadline,
        )?)
    }

    /// The text of a file as a server is given it.
    fn read(&self, path: &Path) -> Option<String> {
        let bytes = self.root.resolve(path).ok()?.read().ok()?;
        let is_small = bytes.len() <= crate::syntax::search::MAX_SOURCE_BYTES;
        is_small.then(|| self.encoding.decode_lossy(&bytes).0.into_owned())
    }
}

/// A source file and its text.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub path: &'a Path,
    pub language: Language,
    pub text: &'a str,
}

impl Document<'_> {
    pub fn open(&self, session: &mut Session<'_>) -> Result<(), Error> {
        let name = format!("{:?}", self.language).to_lowercase();
        let language_id = match self.language {
            Language::Tsx => "typescriptreact",
            Language::JavaScript if self.path.extension().is_some_and(|it| it == "jsx") => {
                "javascriptreact"
            }
            Language::Bash => "shellscript",
            _ => &name,
        };
        session.open(self.path, language_id, self.text)
    }
}

/// Opens the files that mention a name. A server finds uses only in the projects that it has
/// loaded, and clangd with no index only in open files.
pub fn open_all(session: &mut Session<'_>, documents: &[Document<'_>]) -> Result<(), Error> {
    let documents = &documents[..documents.len().min(MAX_OPEN_FILES)];
    documents
        .iter()
        .try_for_each(|document| document.open(session))?;
    documents
        .iter()
        .try_for_each(|document| session.wait_for_analysis(document.path))
}

/// Why a server gave no answer, as a clause.
pub fn explain(config: &Config, error: &Error) -> String {
    format!("{} {error}", config.name())
}

/// The note for a result that syntax gave in place of a server.
pub fn by_syntax(reason: &str) -> String {
    format!("[By syntax, because {reason}]")
}
