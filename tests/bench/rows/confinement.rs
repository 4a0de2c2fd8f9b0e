//! What `sandbox = true` adds to a plugin's start, and to a call.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::calls::{end, read_often};
use crate::peers::Peers;
use crate::table::{Row, Target, Unit, medians, milliseconds};

const LIMITS: &str = "sandbox = true\nreads = ['work_dir']\nwrites = ['work_dir', 'data_dir']";
const SET: &str = "confined";

/// The plugin's answer says whether it could read a file that it was not given.
pub fn start(peers: &Peers) -> Result<Row> {
    let (sandbox, work) = (&peers.sandbox, &peers.sandbox.path("work"));
    let [confined, free] = ["confined.toml", "free.toml"].map(|name| sandbox.path(name));
    fs::write(&confined, format!("[limits.scripted]\n{LIMITS}"))?;
    fs::write(&free, "")?;
    let [open, closed] = ["open", "closed"].map(|text| {
        let result = json!({"content": [{"type": "text", "text": text}]});
        json!(result.to_string())
    });
    let result = format!(r#"RESULT=fopen({}, "r") ? {open} : {closed}"#, json!(free));
    let library = sandbox.compile("fixtures/scripted.c", &[result])?;
    sandbox.install("scripted", &library, 0)?;
    fs::create_dir(sandbox.path(&format!("plugins/{SET}")))?;
    let time = |config, expected: &str| {
        let start = Instant::now();
        let mut session = peers.bx_mcp_with(SET, work, config)?;
        let (answer, _) = session.client.call("scripted", &json!({}))?;
        ensure!(answer.text()? == expected, "the file was not {expected}");
        end(session);
        Ok(milliseconds(answer.arrived - start))
    };
    let [ours, without] = medians(
        51,
        [&mut || time(&confined, "closed"), &mut || {
            time(&free, "open")
        }],
    )?;
    Ok(Row {
        work: "Start to a small plugin's first answer, in the sandbox".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("bx-mcp without it", without)],
        target: Target::AddsAtMost(5.0),
    })
}

pub fn call(peers: &Peers) -> Result<Row> {
    let (sandbox, work) = (&peers.sandbox, &peers.sandbox.path("work"));
    let config = sandbox.path("confined.toml");
    fs::write(&config, format!("[limits.codex]\n{LIMITS}"))?;
    let mut confined = peers.bx_mcp_with("codex", work, &config)?;
    let mut free = peers.bx_mcp("codex", work)?;
    let [ours, without] = medians(
        101,
        [
            &mut || read_often(peers, &mut confined, "read_file"),
            &mut || read_often(peers, &mut free, "read_file"),
        ],
    )?;
    Ok(Row {
        work: "Read a 2 KB file over stdio, in the sandbox".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("bx-mcp without it", without)],
        target: Target::RatioAtMost(1.05),
    })
}
