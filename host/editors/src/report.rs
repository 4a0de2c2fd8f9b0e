//! What a check found, as text or JSON.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use regex::{Captures, regex};
use serde::Serialize;
use serde_json::json;

use crate::redact;

/// An error or a warning. No part of it holds a secret.
#[derive(Clone, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: Option<usize>,
    pub server: Option<String>,
    pub message: String,
    pub fix: String,
}

impl Finding {
    fn describe(&self, label: &str) -> String {
        let Self { file, message, .. } = self;
        let line = self.line.map_or(String::new(), |it| format!(":{it}"));
        let server: String = self.server.iter().flat_map(|it| [it, ": "]).collect();
        format!("{file}{line}: {label}{server}{message}")
    }
}

/// Writes its place and its message, without the fix.
impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&escape(&self.describe("")))
    }
}

/// A server, with everything hidden that could be a secret.
pub(crate) struct ServerSummary {
    pub name: String,
    pub target: String,
    /// `None` unless a probe reached the server.
    pub tools: Option<Vec<String>>,
}

/// The errors, warnings and servers of one config file.
#[derive(Default)]
pub struct Report {
    pub file: String,
    pub editor: &'static str,
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The server that new findings are about.
    current_server: Option<String>,
    pub(crate) servers: Vec<ServerSummary>,
    pub(crate) is_probed: bool,
}

impl Report {
    pub(crate) fn new(file: &Path, editor: &'static str) -> Self {
        Self {
            file: file.display().to_string(),
            editor,
            ..Self::default()
        }
    }

    /// Runs `check`, and attributes what it finds to `server`.
    pub(crate) fn about<T>(&mut self, server: &str, check: impl FnOnce(&mut Self) -> T) -> T {
        self.current_server = Some(redact::server_name(server));
        let outcome = check(self);
        self.current_server = None;
        outcome
    }

    pub(crate) fn error(&mut self, line: impl Into<Option<usize>>, message: &str, fix: &str) {
        self.errors.push(self.finding(line.into(), message, fix));
    }

    pub(crate) fn warning(&mut self, line: impl Into<Option<usize>>, message: &str, fix: &str) {
        self.warnings.push(self.finding(line.into(), message, fix));
    }

    fn finding(&self, line: Option<usize>, message: &str, fix: &str) -> Finding {
        Finding {
            file: self.file.clone(),
            line,
            server: self.current_server.clone(),
            message: message.to_owned(),
            fix: fix.to_owned(),
        }
    }

    /// Whether the current server has a warning on `line` that starts with `message`.
    pub(crate) fn is_reported(&self, line: usize, message: &str) -> bool {
        let mut own = self
            .warnings
            .iter()
            .filter(|it| it.server == self.current_server);
        own.any(|it| it.line == Some(line) && it.message.starts_with(message))
    }

    pub(crate) fn sort_by_line(&mut self) {
        self.errors.sort_by_key(|finding| finding.line);
        self.warnings.sort_by_key(|finding| finding.line);
    }

    pub fn error_count(&self) -> usize {
        self.errors.len()
    }

    pub fn to_json(&self) -> serde_json::Value {
        Self::merged_json(std::slice::from_ref(self))
    }

    /// The findings of several files, in the shape that one file's have.
    pub fn merged_json(reports: &[Self]) -> serde_json::Value {
        let errors = Vec::from_iter(reports.iter().flat_map(|it| &it.errors));
        let warnings = Vec::from_iter(reports.iter().flat_map(|it| &it.warnings));
        let mut json = json!({"errors": errors, "warnings": warnings});
        if reports.iter().any(|it| it.is_probed) {
            let servers = reports.iter().flat_map(|Self { file, servers, .. }| {
                servers.iter().map(move |it| json!({"name": it.name, "target": it.target, "tools": it.tools, "file": file}))
            });
            json["servers"] = servers.collect();
        }
        json
    }

    /// One report after the other, and the totals if there are several.
    pub fn merged_text(reports: &[Self]) -> String {
        let mut parts = Vec::from_iter(reports.iter().map(Self::to_string));
        if reports.len() > 1 {
            parts.push(format!(
                "In all: {} files, {}\n",
                reports.len(),
                totals(reports)
            ));
        }
        parts.join("\n")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let file = &self.file;
        let mut lines = vec![format!("Checking {file} for {}", self.editor)];
        for (severity, findings) in [("error: ", &self.errors), ("warning: ", &self.warnings)] {
            for finding in findings {
                lines.push(finding.describe(severity));
                lines.push(format!("    fix: {}", finding.fix));
            }
        }
        for server in &self.servers {
            lines.push(format!("  {}: {}", server.name, server.target));
            lines.extend(server.tools.as_deref().map(|tools| match tools {
                [] => "    no tools".to_owned(),
                _ => format!("    {}: {}", count(tools.len(), "tool"), tools.join(", ")),
            }));
        }
        lines.push(totals(std::slice::from_ref(self)));
        let lines = Vec::from_iter(lines.iter().map(|line| escape(line)));
        writeln!(out, "{}", lines.join("\n"))
    }
}

fn totals(reports: &[Report]) -> String {
    let sum = |length: fn(&Report) -> usize, noun| count(reports.iter().map(length).sum(), noun);
    let servers = sum(|it| it.servers.len(), "server");
    let errors = sum(|it| it.errors.len(), "error");
    let warnings = sum(|it| it.warnings.len(), "warning");
    format!("{servers}, {errors}, {warnings}")
}

/// Writes `1 tool` or `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// Escapes control characters, so that text from a file or a server cannot steer the terminal.
pub fn escape(line: &str) -> Cow<'_, str> {
    regex!(r"\p{Cc}").replace_all(line, |it: &Captures| it[0].escape_default().to_string())
}
