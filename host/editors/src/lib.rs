//! Editors' MCP config files: checks them, edits them, and turns their servers into plugins.
//!
//! The rules of each editor are data, in [`EDITORS`]. A check parses the file into one tree
//! (`document`), finds the entries (`entries`), reads each as a server (`server`), and may then
//! connect to each (`probe`). `import` rewrites a server as a plugin, and `edit` changes the file.
//!
//! This crate must not know how bx-mcp serves a call. Of the system, it knows only where each editor
//! keeps its files there.

mod check;
mod document;
mod edit;
mod editor;
mod entries;
mod expand;
mod fields;
mod gemini;
mod import;
mod lints;
mod own_entry;
mod placeholder;
mod print;
mod probe;
mod program;
mod redact;
mod report;
mod scrub;
mod secrets;
mod server;
#[cfg(test)]
mod tests;

pub use crate::check::CheckedFile;
pub use crate::edit::Draft;
pub use crate::editor::{EDITORS, Editor, Inherits, ProjectHint};
pub use crate::import::{Candidate, CodeSource, Plugin, Role, SecretStore, literal};
pub use crate::own_entry::{Invocation, PROGRAM};
pub use crate::print::{Endpoint, Launch, WORKSPACE_FOLDER, config_file};
pub use crate::redact::HIDDEN;
pub use crate::report::{Finding, Report, count, escape};
pub use crate::secrets::is_plaintext as is_plaintext_secret;
pub use crate::secrets::{embedded as embedded_secrets, is_secret_name};
