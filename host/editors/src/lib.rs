//! Editors' MCP config files: checks them, and writes entries for them.
//!
//! The rules of each editor are data, in [`EDITORS`]. A check parses the file into one tree
//! (`document`), finds the entries (`entries`), reads each as a server (`server`), and may then
//! connect to each (`probe`).
//!
//! This crate must not know how bx-mcp serves a call, or which system it runs on.

mod document;
mod editor;
mod entries;
mod expand;
mod fields;
mod gemini;
mod lints;
mod placeholder;
mod print;
mod probe;
mod redact;
mod report;
mod scrub;
mod secrets;
mod server;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, path};

use anyhow::Context;

pub use crate::editor::{EDITORS, Editor};
use crate::expand::Expander;
pub use crate::print::{Endpoint, config_file};
pub use crate::report::Report;
pub use crate::secrets::is_plaintext as is_plaintext_secret;
use crate::server::Server;

/// A config file that has been read and checked.
pub struct CheckedFile {
    servers: Vec<Server>,
    expander: Expander,
    report: Report,
}

impl CheckedFile {
    /// Checks `file`, or else the editor's usual one. It starts and contacts nothing.
    pub fn read(file: Option<PathBuf>, editor: Option<&'static Editor>) -> anyhow::Result<Self> {
        let is_unspecified = file.is_none() && editor.is_none();
        let file = file.map_or_else(|| editor.unwrap_or(&EDITORS[0]).default_file(), Ok)?;
        let absolute = path::absolute(&file).context("cannot resolve the file's path")?;
        let editor = Editor::for_file(&absolute, editor);
        let home = env::home_dir().unwrap_or_default();
        let editor_home = editor.home_path("~", &home);
        let workspace = match editor::project_of(&absolute).filter(|it| *it != editor_home) {
            Some(project) => project.to_owned(),
            None => env::current_dir().context("cannot find the current folder")?,
        };
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let environment = env::vars_os().map(|(name, value)| (text(name), text(value)));
        let mut expander = Expander::new(editor, environment.collect(), &home, &workspace);
        let mut report = Report::new(&file, editor.title);
        let mut servers = Vec::new();
        if is_unspecified
            && !file.exists()
            && let Some(others) = existing_files()
        {
            let fix = format!("name the file to check, such as {others}");
            report.error(None, "the file does not exist", &fix);
        } else if let Some(root) = document::load(&file, editor, &mut report) {
            expander.read_settings(&root);
            for entry in entries::find(&root, editor, &mut report) {
                servers.extend(report.about(entry.name, |it| Server::read(&entry, &expander, it)));
            }
        }
        report.servers = servers.iter().map(Server::summary).collect();
        Ok(Self {
            servers,
            expander,
            report,
        })
    }

    /// Starts or connects to each server, and gives it `timeout` to list its tools.
    /// Dropping the future ends every process that it started.
    pub async fn probe(&mut self, timeout: Duration) {
        probe::probe_all(&self.servers, &self.expander, timeout, &mut self.report).await;
    }

    pub fn into_report(mut self) -> Report {
        self.report.sort_by_line();
        self.report
    }
}

/// Lists the default config files that exist, of any editor.
fn existing_files() -> Option<String> {
    let files = EDITORS.iter().flat_map(Editor::default_file);
    let existing = files.filter(|file| file.exists());
    let names = Vec::from_iter(existing.map(|file| file.display().to_string()));
    (!names.is_empty()).then(|| names.join(" or "))
}
