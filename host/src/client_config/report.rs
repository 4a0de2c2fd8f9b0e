//! What a check found, as text or JSON.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::redact;

#[derive(Serialize)]
pub struct Finding {
    file: String,
    line: Option<usize>,
    server: Option<String>,
    message: String,
    fix: String,
}

#[derive(Serialize)]
pub struct Findings {
    errors: Vec<Finding>,
    warnings: Vec<Finding>,
    #[serde(skip)]
    file: String,
    #[serde(skip)]
    server: Option<String>,
}

impl Findings {
    pub fn new(file: &Path) -> Self {
        Self {
            errors: Vec::new(),
            warnings: Vec::new(),
            file: file.display().to_string(),
            server: None,
        }
    }

    /// Runs `check`, whose findings are about `server`.
    pub fn about<T>(&mut self, server: &str, check: impl FnOnce(&mut Self) -> T) -> T {
        self.server = Some(redact::server_name(server));
        let outcome = check(self);
        self.server = None;
        outcome
    }

    pub fn error(
        &mut self,
        line: impl Into<Option<usize>>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.errors
            .push(self.finding(line.into(), message.into(), fix.into()));
    }

    pub fn warning(
        &mut self,
        line: impl Into<Option<usize>>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.warnings
            .push(self.finding(line.into(), message.into(), fix.into()));
    }

    pub fn error_count(&self) -> usize {
        self.errors.len()
    }

    fn finding(&self, line: Option<usize>, message: String, fix: String) -> Finding {
        Finding {
            file: self.file.clone(),
            line,
            server: self.server.clone(),
            message,
            fix,
        }
    }
}

/// A server as it may be shown.
#[derive(Serialize)]
pub struct ServerSummary {
    pub name: String,
    pub target: String,
    /// `None` unless a probe reached it.
    pub tools: Option<Vec<String>>,
}

pub struct Report {
    client: &'static str,
    findings: Findings,
    servers: Vec<ServerSummary>,
    probed: bool,
}

impl Report {
    pub(super) fn new(
        client: &'static str,
        mut findings: Findings,
        servers: Vec<ServerSummary>,
        probed: bool,
    ) -> Self {
        findings.errors.sort_by_key(|finding| finding.line);
        findings.warnings.sort_by_key(|finding| finding.line);
        Self {
            client,
            findings,
            servers,
            probed,
        }
    }

    pub fn has_errors(&self) -> bool {
        self.findings.error_count() > 0
    }

    pub fn to_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!(self.findings);
        if self.probed {
            json["servers"] = serde_json::json!(self.servers);
        }
        json
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Findings {
            errors,
            warnings,
            file,
            ..
        } = &self.findings;
        writeln!(out, "Checking {} for {}", Inert(file), self.client)?;
        for (severity, findings) in [("error", errors), ("warning", warnings)] {
            for finding in findings {
                let line = finding
                    .line
                    .map(|line| format!(":{line}"))
                    .unwrap_or_default();
                let server = finding
                    .server
                    .as_ref()
                    .map(|name| format!("{name}: "))
                    .unwrap_or_default();
                writeln!(
                    out,
                    "{}{line}: {severity}: {}{}",
                    Inert(file),
                    Inert(&server),
                    Inert(&finding.message)
                )?;
                writeln!(out, "    fix: {}", Inert(&finding.fix))?;
            }
        }
        for server in &self.servers {
            writeln!(out, "  {}: {}", Inert(&server.name), Inert(&server.target))?;
            match server.tools.as_deref() {
                None => {}
                Some([]) => writeln!(out, "    no tools")?,
                Some(tools) => writeln!(
                    out,
                    "    {}: {}",
                    count(tools.len(), "tool"),
                    Inert(&tools.join(", "))
                )?,
            }
        }
        let servers = count(self.servers.len(), "server");
        writeln!(
            out,
            "{servers}, {}, {}",
            count(errors.len(), "error"),
            count(warnings.len(), "warning")
        )
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Text from a file or a server, which must not steer the terminal.
struct Inert<'a>(&'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() {
                write!(out, "{}", c.escape_default())
            } else {
                write!(out, "{c}")
            }
        })
    }
}
