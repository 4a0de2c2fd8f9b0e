//! What the server itself costs: a start, a call, a reload.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bx_bench::{Client, eventually};
use serde_json::json;

use crate::peers::{Peers, Session};
use crate::table::{Row, Target, Unit, median, medians, milliseconds};

pub fn start(peers: &Peers) -> Result<Row> {
    let work = &peers.sandbox.path("work");
    let time = |tools: usize, connect: &dyn Fn() -> Result<Session>| {
        let start = Instant::now();
        let mut session = connect()?;
        let answer = session.client.request("tools/list", json!({}))?;
        let listed = answer.result["tools"].as_array().map_or(0, Vec::len);
        ensure!(listed == tools, "{listed} tools were listed, not {tools}");
        end(session);
        Ok(milliseconds(answer.arrived - start))
    };
    let [ours, rust] = medians(
        51,
        [&mut || time(28, &|| peers.bx_mcp("all", work)), &mut || {
            time(24, &|| peers.rust(work))
        }],
    )?;
    let [node, python] = medians(
        5,
        [&mut || time(14, &|| peers.node(work)), &mut || {
            time(12, &|| peers.python_git(work))
        }],
    )?;
    Ok(Row {
        work: "Start to the `tools/list` reply, 28 tools".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("Rust", rust), ("Node", node), ("Python", python)],
        target: Target::RatioAtMost(1.2),
    })
}

/// A bundled plugin's worker starts at its first call, which the row above does not show.
pub fn start_and_call(peers: &Peers) -> Result<Row> {
    let (work, path) = (
        &peers.sandbox.path("work"),
        peers.sandbox.path("work/first.txt"),
    );
    fs::write(&path, "the first answer")?;
    let time = |tool: &str, connect: &dyn Fn() -> Result<Session>| {
        let start = Instant::now();
        let mut session = connect()?;
        let (answer, _) = session.client.call(tool, &json!({"path": path}))?;
        let text = answer.text()?;
        ensure!(text.contains("the first answer"), "{tool} gave {text}");
        end(session);
        Ok(milliseconds(answer.arrived - start))
    };
    let [ours, rust] = medians(
        51,
        [
            &mut || time("read_file", &|| peers.bx_mcp("all", work)),
            &mut || time("read_text_file", &|| peers.rust(work)),
        ],
    )?;
    Ok(Row {
        work: "Start to the reply to a first read".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("Rust", rust)],
        target: Target::RatioAtMost(2.5),
    })
}

/// Workers end just after their host, which must not slow the next start.
pub fn end(session: Session) {
    drop(session);
    std::thread::sleep(Duration::from_millis(20));
}

pub fn read(peers: &Peers) -> Result<Row> {
    let work = &peers.sandbox.path("work");
    let [mut ours, mut rust, mut node] = [
        peers.bx_mcp("all", work)?,
        peers.rust(work)?,
        peers.node(work)?,
    ];
    let [ours, rust, node] = medians(
        41,
        [
            &mut || read_often(peers, &mut ours, "read_file"),
            &mut || read_often(peers, &mut rust, "read_text_file"),
            &mut || read_often(peers, &mut node, "read_text_file"),
        ],
    )?;
    Ok(Row {
        work: "Read a 2 KB file over stdio".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("Rust", rust), ("Node", node)],
        target: Target::RatioAtMost(0.7),
    })
}

/// The median of 100 reads of a 2 KB file, whose text is new each time that this runs.
pub fn read_often(peers: &Peers, session: &mut Session, tool: &str) -> Result<f64> {
    let (path, stamp) = (
        peers.sandbox.path("work/small.txt"),
        std::time::UNIX_EPOCH.elapsed()?.as_nanos(),
    );
    let lines: Vec<_> = (0..40)
        .map(|line| format!("let value_{line:02} = measure(\"{stamp}\", {line:02});\n"))
        .collect();
    fs::write(&path, lines.concat())?;
    let arguments = json!({"path": path});
    let times = (0..100).map(|_| {
        let (answer, time) = session.client.call(tool, &arguments)?;
        let text = answer.text()?;
        // bx-mcp puts a number before each line.
        let read = text
            .lines()
            .zip(&lines)
            .filter(|(read, line)| read.ends_with(line.trim_end()));
        ensure!(read.count() == lines.len(), "{tool} gave {text}");
        Ok(milliseconds(time))
    });
    Ok(median(times.collect::<Result<_>>()?))
}

pub fn reload(peers: &Peers) -> Result<Row> {
    let sandbox = &peers.sandbox;
    let library = sandbox.compile("fixtures/scripted.c", &[])?;
    let mut newest = 0;
    sandbox.install("scripted", &library, newest)?;
    let mut session = peers.bx_mcp("all", &sandbox.path("work"))?;
    let [ours] =
        medians(
            31,
            [&mut || {
                newest += 1;
                let start = Instant::now();
                sandbox.install("scripted", &library, newest)?;
                eventually("the new answer", || {
                    Ok((edition(&mut session.client)? == newest)
                        .then(|| milliseconds(start.elapsed())))
                })
            }],
        )?;
    Ok(Row {
        work: "From replacing a small plugin to its new answer".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: Vec::new(),
        target: Target::Under(150.0),
    })
}

pub fn edition(client: &mut Client) -> Result<u64> {
    let (answer, _) = client.call("scripted", &json!({}))?;
    Ok(answer.text()?.trim_start_matches("EDITION-").parse()?)
}
