//! Reads a config file, and gathers what is wrong with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, path};

use anyhow::{Context, Result};

use crate::document::{self, Node};
use crate::editor::{self, EDITORS, Editor};
use crate::expand::Expander;
use crate::own_entry::{self, Invocation};
use crate::report::Report;
use crate::server::Server;
use crate::{entries, probe, program, redact};

/// A config file that has been read and checked.
pub struct CheckedFile {
    /// `None` if the file does not parse.
    pub(crate) root: Option<Node>,
    /// Whether it holds nothing, or only comments.
    is_blank: bool,
    pub(crate) servers: Vec<Server>,
    pub(crate) expander: Expander,
    pub(crate) report: Report,
    /// The project that the file belongs to, unless it is user-wide or of no known place.
    pub project: Option<PathBuf>,
}

impl CheckedFile {
    /// Checks `file`, or else the editor's usual one. It starts and contacts nothing.
    pub fn read(file: Option<PathBuf>, editor: Option<&'static Editor>) -> Result<Self> {
        let file = file.map_or_else(|| editor.unwrap_or(&EDITORS[0]).default_file(), Ok)?;
        let absolute = path::absolute(&file).context("cannot resolve the file's path")?;
        Self::read_as(&file, Editor::for_file(&absolute, editor))
    }

    /// Checks every editor's file in the current folder and the home folder that has servers.
    pub fn read_all() -> Result<Vec<Self>> {
        let mut files = Vec::new();
        for (file, editor) in editor::existing_files() {
            let checked = Self::read(Some(file), Some(editor))?;
            let (root, editor) = (checked.root.as_ref(), checked.expander.editor);
            if !checked.is_blank && root.is_none_or(|root| entries::mentions_servers(root, editor))
            {
                files.push(checked);
            }
        }
        Ok(files)
    }

    pub fn read_as(file: &Path, editor: &'static Editor) -> Result<Self> {
        let absolute = path::absolute(file).context("cannot resolve the file's path")?;
        let project = editor.project_of(&absolute);
        let workspace = project.clone().map_or_else(env::current_dir, Ok);
        let workspace = workspace.context("cannot find the current folder")?;
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let environment = env::vars_os().map(|(name, value)| (text(name), text(value)));
        let home = env::home_dir().unwrap_or_default();
        let mut expander = Expander::new(editor, environment.collect(), &home, &workspace);
        expander.config_folder = absolute.parent().unwrap_or(&absolute).to_owned();
        let mut report = Report::new(file, editor.title);
        let text = document::read(file, editor, &mut report);
        let is_blank = text
            .as_ref()
            .is_some_and(|it| document::is_blank(it, editor));
        let root = text.and_then(|text| document::parse(&text, editor, &mut report));
        let mut servers = Vec::new();
        if let Some(root) = &root {
            expander.read_settings(root);
            for entry in entries::find(root, editor, &mut report) {
                servers.extend(report.about(entry.name, |it| Server::read(&entry, &expander, it)));
            }
        }
        report.servers = servers.iter().map(Server::summary).collect();
        Ok(Self {
            root,
            is_blank,
            servers,
            expander,
            report,
            project,
        })
    }

    /// Warns of each fault that `faults` finds in an entry that runs bx-mcp. A fault is a message and its fix.
    pub fn check_own_entries(&mut self, faults: fn(&Invocation) -> Vec<(String, &'static str)>) {
        for server in self
            .servers
            .iter()
            .filter(|it| !it.is_disabled && !it.has_errors)
        {
            for (message, fix) in own_entry::invocation(server).iter().flat_map(faults) {
                let message = redact::generated(&message);
                self.report
                    .about(&server.name, |it| it.warning(server.line, &message, fix));
            }
        }
    }

    /// Starts or connects to each server, and gives it `timeout` to list its tools.
    /// Dropping the future ends every process that it started.
    pub async fn probe(&mut self, timeout: Duration) {
        probe::probe_all(&self.servers, &self.expander, timeout, &mut self.report).await;
    }

    pub fn into_report(mut self) -> Report {
        // A probe has already said which commands do not start.
        if !self.report.is_probed {
            for server in &self.servers {
                self.report.about(&server.name, |it| {
                    program::check(server, &self.expander, it)
                });
            }
        }
        self.report.sort_by_line();
        self.report
    }
}
