//! Memory at rest, and at its peak on large input. It counts the host and all its workers.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::calls::read_often;
use crate::peers::{Peers, Session, run};
use crate::table::{Row, Target, Unit, medians};

/// Each is 100 bytes long.
const HUGE_FILE_LINES: u64 = 10_000_000;

/// A worker starts at its plugin's first call, so `also_called` says which others run.
pub fn at_rest(peers: &Peers, also_called: &[&str]) -> Result<Row> {
    let work = &peers.sandbox.path("work");
    run(peers.sandbox.command("git", work).args(["init", "--quiet"]))?;
    let used = |mut session: Session, tool| {
        session.client.request("tools/list", json!({}))?;
        read_often(peers, &mut session, tool)?;
        Ok(megabytes(session.server.usage().proportional_kib))
    };
    let [ours, node, rust] = medians(
        3,
        [
            &mut || {
                let mut session = peers.bx_mcp("all", work)?;
                for tool in also_called {
                    session.client.call(tool, &json!({}))?.0.text()?;
                }
                used(session, "read_file")
            },
            &mut || used(peers.node(work)?, "read_text_file"),
            &mut || used(peers.rust(work)?, "read_text_file"),
        ],
    )?;
    let (node, rust) = (("Node", node), ("Rust", rust));
    let (peers, most) = match also_called {
        [] => (vec![rust, node], 2.0),
        _ => (vec![node, rust], 1.0 / 3.0),
    };
    Ok(Row {
        work: format!(
            "Memory (PSS) after 100 reads, with {} of 3 plugins in use",
            also_called.len() + 1
        ),
        unit: Unit::Megabytes,
        ours,
        peers,
        target: Target::RatioAtMost(most),
    })
}

pub fn slice_of_a_huge_file(peers: &Peers) -> Result<Row> {
    let first = HUGE_FILE_LINES - 1000;
    let arguments = json!({"path": "huge.txt", "offset": first, "limit": 100});
    let expected = format!("{first}\t{}", line(first));
    peak(
        peers,
        "100 lines from deep in a 1 GB file",
        "read_file",
        &arguments,
        &expected,
    )
}

pub fn millions_of_hits(peers: &Peers) -> Result<Row> {
    let expected = format!(" of {HUGE_FILE_LINES};");
    peak(
        peers,
        "a search with 10 million hits",
        "grep_search",
        &json!({"query": "needle"}),
        &expected,
    )
}

fn peak(peers: &Peers, work: &str, tool: &str, arguments: &Value, expected: &str) -> Result<Row> {
    let mut file = BufWriter::new(File::create(peers.sandbox.path("work/huge.txt"))?);
    for number in 1..=HUGE_FILE_LINES {
        file.write_all(line(number).as_bytes())?;
    }
    file.flush()?;
    let mut session = peers.bx_mcp("codex", &peers.sandbox.path("work"))?;
    let (answer, _) = session.client.call(tool, arguments)?;
    ensure!(
        answer.text()?.contains(expected),
        "{tool} gave {}",
        answer.text()?
    );
    Ok(Row {
        work: format!("Peak memory (RSS) for {work}"),
        unit: Unit::Megabytes,
        ours: megabytes(session.server.usage().peak_kib),
        peers: Vec::new(),
        target: Target::Under(100.0),
    })
}

fn line(number: u64) -> String {
    format!("needle {number:08} {}\n", ".".repeat(83))
}

pub fn megabytes(kib: u64) -> f64 {
    kib as f64 * 1024.0 / 1e6
}
