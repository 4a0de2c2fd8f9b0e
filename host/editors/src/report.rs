//! What a check found, as text or JSON.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use regex::{Captures, regex};
use serde::Serialize;
use serde_json::json;

use crate::redact;

#[derive(Serialize)]
struct Finding {
    file: String,
    line: Option<usize>,
    server: Option<String>,
    message: String,
    fix: String,
}

/// A server, with everything hidden that could be a secret.
#[derive(Serialize)]
pub(crate) struct ServerSummary {
    pub name: String,
    pub target: String,
    /// `None` unless a probe reached the server.
    pub tools: Option<Vec<String>>,
}

/// The errors, warnings and servers of one config file.
#[derive(Default)]
pub struct Report {
    file: String,
    editor: &'static str,
    errors: Vec<Finding>,
    warnings: Vec<Finding>,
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

    pub(crate) fn sort_by_line(&mut self) {
        self.errors.sort_by_key(|finding| finding.line);
        self.warnings.sort_by_key(|finding| finding.line);
    }

    pub fn error_count(&self) -> usize {
        self.errors.len()
    }

    pub fn to_json(&self) -> serde_json::Value {
        let mut json = json!({"errors": self.errors, "warnings": self.warnings});
        if self.is_probed {
            json["servers"] = json!(self.servers);
        }
        json
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let file = &self.file;
        let mut lines = vec![format!("Checking {file} for {}", self.editor)];
        for (severity, findings) in [("error", &self.errors), ("warning", &self.warnings)] {
            for finding in findings {
                let Finding { message, fix, .. } = finding;
                let line = finding.line.map_or(String::new(), |it| format!(":{it}"));
                let server: String = finding.server.iter().flat_map(|it| [it, ": "]).collect();
                lines.push(format!("{file}{line}: {severity}: {server}{message}"));
                lines.push(format!("    fix: {fix}"));
            }
        }
        for server in &self.servers {
            lines.push(format!("  {}: {}", server.name, server.target));
            lines.extend(server.tools.as_deref().map(|tools| match tools {
                [] => "    no tools".to_owned(),
                _ => format!("    {}: {}", count(tools, "tool"), tools.join(", ")),
            }));
        }
        let servers = count(&self.servers, "server");
        let errors = count(&self.errors, "error");
        let warnings = count(&self.warnings, "warning");
        lines.push(format!("{servers}, {errors}, {warnings}"));
        let lines = Vec::from_iter(lines.iter().map(|line| escape(line)));
        writeln!(out, "{}", lines.join("\n"))
    }
}

fn count<T>(items: &[T], noun: &str) -> String {
    let plural = if items.len() == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", items.len())
}

/// Escapes control characters, so that text from a file or a server cannot steer the terminal.
fn escape(line: &str) -> Cow<'_, str> {
    regex!(r"\p{Cc}").replace_all(line, |it: &Captures| it[0].escape_default().to_string())
}
