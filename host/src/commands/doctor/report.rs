//! What `doctor` found, as text or JSON.

use std::fmt;

use bx_supervisor::secrets::redact;
use serde_json::{Value, json};

const OK: &str = "ok";
const WARNING: &str = "warning";
const ERROR: &str = "error";

struct Finding {
    area: &'static str,
    status: &'static str,
    message: String,
    fix: Option<String>,
}

#[derive(Default)]
pub struct Report {
    /// What new findings are about.
    area: &'static str,
    findings: Vec<Finding>,
}

impl Report {
    pub fn begin(&mut self, area: &'static str) {
        self.area = area;
    }

    pub fn ok(&mut self, message: impl AsRef<str>) {
        self.add(OK, message.as_ref(), None);
    }

    pub fn warning(&mut self, message: impl AsRef<str>, fix: impl AsRef<str>) {
        self.add(WARNING, message.as_ref(), Some(fix.as_ref()));
    }

    pub fn error(&mut self, message: impl AsRef<str>, fix: impl AsRef<str>) {
        self.add(ERROR, message.as_ref(), Some(fix.as_ref()));
    }

    /// Adds an error from another part of the host, whose message may bring its own remedy.
    pub fn fault(&mut self, message: &str, general_fix: &str) {
        let (message, fix) = split_remedy(message, general_fix);
        self.error(message, fix);
    }

    /// Like [`fault`](Self::fault), for a warning.
    pub fn flaw(&mut self, message: &str, general_fix: &str) {
        let (message, fix) = split_remedy(message, general_fix);
        self.warning(message, fix);
    }

    fn add(&mut self, status: &'static str, message: &str, fix: Option<&str>) {
        self.findings.push(Finding {
            area: self.area,
            status,
            message: redact(message.trim_end()).into_owned(),
            fix: fix.map(|fix| redact(fix).into_owned()),
        });
    }

    fn count(&self, status: &str) -> usize {
        (self.findings.iter().filter(|it| it.status == status)).count()
    }

    pub fn has_errors(&self) -> bool {
        self.count(ERROR) > 0
    }

    pub fn to_json(&self) -> Value {
        let row = |it: &Finding| json!({"area": it.area, "status": it.status, "message": it.message, "fix": it.fix});
        json!({
            "findings": Value::from_iter(self.findings.iter().map(row)),
            "errors": self.count(ERROR),
            "warnings": self.count(WARNING),
        })
    }
}

/// The host's messages put a remedy after their last semicolon. One of several lines quotes another program.
fn split_remedy<'a>(message: &'a str, general_fix: &'a str) -> (&'a str, &'a str) {
    let parts = message
        .rsplit_once("; ")
        .filter(|_| !message.contains('\n'));
    parts.unwrap_or((message, general_fix))
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for findings in self.findings.chunk_by(|a, b| a.area == b.area) {
            writeln!(out, "{}", findings[0].area)?;
            for finding in findings {
                write_row(out, finding.status, &finding.message)?;
                if let Some(fix) = &finding.fix {
                    write_row(out, "", &format!("fix: {fix}"))?;
                }
            }
        }
        let counted = |status| match self.count(status) {
            1 => format!("1 {status}"),
            count => format!("{count} {status}s"),
        };
        writeln!(out, "{}, {}", counted(ERROR), counted(WARNING))
    }
}

fn write_row(out: &mut fmt::Formatter<'_>, mut label: &str, text: &str) -> fmt::Result {
    for line in text.lines() {
        // What a plugin printed must not steer the terminal.
        writeln!(out, "  {label:8} {}", line.replace(char::is_control, " "))?;
        label = "";
    }
    Ok(())
}
