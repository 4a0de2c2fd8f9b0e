//! Starts with files in the plugin dir. The warm-up fills the cache, as a user's first start does.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::peers::{Peers, Session, run};
use crate::table::{Row, Target, Unit, medians, milliseconds};

const LAZY_PLUGINS: usize = 100;

/// The release tarball has each bundled library as a file too.
pub fn tarball(peers: &Peers) -> Result<Row> {
    let (sandbox, work) = (&peers.sandbox, &peers.sandbox.path("work"));
    // Starting the bundled plugins unpacks their libraries into the cache.
    run(&mut sandbox.bx_mcp_command(&["plugin", "list"]))?;
    for set in ["terminal", "codex", "git"] {
        let mut cached = fs::read_dir(sandbox.path(&format!("home/.cache/bx-mcp/v1/{set}")))?;
        let library = cached.next().context("no library was unpacked")??.path();
        let folder = sandbox.path(&format!("plugins/{set}"));
        fs::create_dir(&folder)?;
        fs::copy(library, folder.join(format!("lib{set}.so")))?;
    }
    let tools = list(&|| peers.bx_mcp("all", work))?.0;
    let [ours, rust] = medians(
        51,
        [
            &mut || time(tools, &|| peers.bx_mcp("all", work)),
            &mut || time(24, &|| peers.rust(work)),
        ],
    )?;
    Ok(Row {
        work: "Start to the `tools/list` reply, with the tarball's plugin files".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("Rust", rust)],
        target: Target::RatioAtMost(1.2),
    })
}

pub fn lazy_plugins(peers: &Peers) -> Result<Row> {
    let (sandbox, work) = (&peers.sandbox, &peers.sandbox.path("work"));
    let library = sandbox.compile("fixtures/scripted.c", &[r#"TOOL="EDITION-0000""#.into()])?;
    for number in 0..LAZY_PLUGINS {
        sandbox.install(&format!("lazy{number}"), &library, number as u64)?;
    }
    sandbox.configure("lazy = true")?;
    let without = Peers::new()?;
    let tools = list(&|| without.bx_mcp("all", work))?.0;
    let [ours, none] = medians(
        31,
        [
            &mut || time(tools + LAZY_PLUGINS, &|| peers.bx_mcp("all", work)),
            &mut || time(tools, &|| without.bx_mcp("all", work)),
        ],
    )?;
    Ok(Row {
        work: format!("Start to the `tools/list` reply, with {LAZY_PLUGINS} lazy plugins"),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("bx-mcp with none", none)],
        target: Target::RatioAtMost(3.0),
    })
}

/// The milliseconds from a new server's start to its list, which must have so many tools.
pub fn time(tools: usize, connect: &dyn Fn() -> Result<Session>) -> Result<f64> {
    let (listed, time) = list(connect)?;
    ensure!(listed == tools, "{listed} tools were listed, not {tools}");
    Ok(time)
}

/// How many tools a new server lists, and the milliseconds from its start to that reply.
fn list(connect: &dyn Fn() -> Result<Session>) -> Result<(usize, f64)> {
    let start = Instant::now();
    let mut session = connect()?;
    let answer = session.client.request("tools/list", json!({}))?;
    drop(session);
    // Workers end just after their host, which must not slow the next start.
    std::thread::sleep(Duration::from_millis(20));
    let listed = answer.result["tools"].as_array().map_or(0, Vec::len);
    Ok((listed, milliseconds(answer.arrived - start)))
}
