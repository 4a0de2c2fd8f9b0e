//! Turns the audit file on, and reads it back.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bx_bench::Sandbox;
use serde_json::{Value, json};

const FILE: &str = "logs/audit.jsonl";

/// A line for the settings file.
pub fn setting(sandbox: &Sandbox) -> String {
    format!("audit_log = {}\n", json!(sandbox.path(FILE)))
}

/// How many calls succeeded, for each caller and work dir. The server must have stopped.
pub fn successes(sandbox: &Sandbox) -> Result<HashMap<(String, PathBuf), u64>> {
    let mut counts = HashMap::new();
    for line in BufReader::new(File::open(sandbox.path(FILE))?).lines() {
        let line = line?;
        let entry: Value = serde_json::from_str(&line)
            .with_context(|| format!("the audit file has the line {line}"))?;
        if entry["outcome"] == "ok" {
            let text = |key| entry[key].as_str().unwrap_or_default();
            let key = (text("caller").into(), text("work_dir").into());
            *counts.entry(key).or_default() += 1;
        }
    }
    Ok(counts)
}
