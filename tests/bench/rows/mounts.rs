//! Other MCP servers behind bx-mcp, beside the same servers alone and behind FastMCP's proxy.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bx_bench::{Usage, eventually};
use serde_json::{Map, Value, json};

use crate::calls::read_often;
use crate::memory::megabytes;
use crate::peers::{NODE, PYTHON_GIT, Peers, Session, run};
use crate::starts::time;
use crate::table::{Row, Target, Unit, medians};

/// A tool set with nothing but the mounted servers.
const SET: &str = "mounted";
const READ: &str = "read_text_file";
const NODE_TOOLS: usize = 14;
const KNOWN_SERVERS: usize = 10;
const EDITORS: usize = 10;

pub fn read(peers: &Peers) -> Result<Row> {
    let work = &peers.sandbox.path("work");
    let file = mount(peers, json!({"node": node_entry(peers)}))?;
    let [mut ours, mut node, mut proxy] = [
        peers.bx_mcp(SET, work)?,
        peers.node(work)?,
        peers.fastmcp(&file)?,
    ];
    let [ours, node] = medians(
        41,
        [&mut || read_often(peers, &mut ours, READ), &mut || {
            read_often(peers, &mut node, READ)
        }],
    )?;
    let [proxy] = medians(11, [&mut || read_often(peers, &mut proxy, READ)])?;
    Ok(Row {
        work: "Read a 2 KB file through a mounted Node server".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("Node", node), ("FastMCP's proxy", proxy)],
        target: Target::RatioAtMost(1.3),
    })
}

pub fn start(peers: &Peers) -> Result<Row> {
    let work = &peers.sandbox.path("work");
    let one = peers.sandbox.path("one.json");
    let config = json!({"mcpServers": {"node": node_entry(peers)}});
    fs::write(&one, config.to_string())?;
    let entries = (0..KNOWN_SERVERS).map(|number| {
        let mut entry = node_entry(peers);
        entry["prefix"] = format!("s{number}_").into();
        (format!("s{number}"), entry)
    });
    mount(peers, Map::from_iter(entries).into())?;
    let [ours, node] = medians(
        21,
        [
            &mut || time(KNOWN_SERVERS * NODE_TOOLS, &|| peers.bx_mcp(SET, work)),
            &mut || time(NODE_TOOLS, &|| peers.node(work)),
        ],
    )?;
    let [proxy] = medians(3, [&mut || time(NODE_TOOLS, &|| peers.fastmcp(&one))])?;
    Ok(Row {
        work: format!("Start to the `tools/list` reply, with {KNOWN_SERVERS} known Node servers"),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("One Node server", node), ("FastMCP's proxy of one", proxy)],
        target: Target::RatioAtMost(0.05),
    })
}

/// The editors have one work dir, and each has two Node servers and one in Python. Every editor calls
/// each of its servers, so that all of them run.
pub fn memory(peers: &Peers) -> Result<Row> {
    let (sandbox, work) = (&peers.sandbox, &peers.sandbox.path("work"));
    run(sandbox.command("git", work).args(["init", "--quiet"]))?;
    fs::write(sandbox.path("work/a.txt"), "a.txt")?;
    let read = json!({"path": sandbox.path("work/a.txt")});
    let calls = [
        ("node", READ, read.clone()),
        ("files", READ, read),
        ("python", "git_status", json!({"repo_path": work})),
    ];
    let call = |session: &mut Session, tool: &str, arguments: &Value| {
        let (answer, _) = session.client.call(tool, arguments)?;
        let text = answer.text()?;
        ensure!(text.contains("a.txt"), "{tool} gave {text}");
        Ok(())
    };
    let with_all_three = |mut session: Session| {
        session.client.request("tools/list", json!({}))?;
        for (server, tool, arguments) in &calls {
            call(&mut session, &format!("{server}_{tool}"), arguments)?;
        }
        Ok(session)
    };
    let mut entries = json!({
        "node": node_entry(peers),
        "files": node_entry(peers),
        "python": {"command": peers.program(PYTHON_GIT), "args": []},
    });
    // FastMCP gives each server's tools the same prefix.
    for (server, ..) in &calls {
        entries[server]["prefix"] = format!("{server}_").into();
    }
    let file = mount(peers, entries)?;

    let alone = (0..EDITORS).flat_map(|_| {
        let starts = [Peers::node, Peers::node, Peers::python_git];
        let used = starts.into_iter().zip(&calls);
        used.map(|(start, (_, tool, arguments))| {
            let mut session = start(peers, work)?;
            session.client.request("tools/list", json!({}))?;
            call(&mut session, tool, arguments).map(|()| session)
        })
    });
    let alone = used_kib(&alone.collect::<Result<Vec<_>>>()?);
    let proxies = (0..EDITORS).map(|_| with_all_three(peers.fastmcp(&file)?));
    let proxies = used_kib(&proxies.collect::<Result<Vec<_>>>()?);

    // The server ends by itself, soon after its relays.
    sandbox.configure("shared = true\nshared_idle_timeout = 0.1")?;
    let relays = (0..EDITORS).map(|_| with_all_three(peers.bx_mcp(SET, work)?));
    let relays = relays.collect::<Result<Vec<_>>>()?;
    let server = shared_server(peers)?;
    let ours = used_kib(&relays) + Usage::of(server).proportional_kib;
    drop(relays);
    eventually("the shared server to end", || {
        Ok((Usage::of(server).proportional_kib == 0).then_some(()))
    })?;
    Ok(Row {
        work: format!("Memory (PSS) of {EDITORS} editors with three servers each, shared"),
        unit: Unit::Megabytes,
        ours: megabytes(ours),
        peers: vec![
            ("Without bx-mcp", megabytes(alone)),
            ("FastMCP's proxy", megabytes(proxies)),
        ],
        target: Target::RatioAtMost(0.2),
    })
}

fn used_kib(sessions: &[Session]) -> u64 {
    let used = sessions.iter().map(|it| it.server.usage().proportional_kib);
    used.sum()
}

/// It is no descendant of a relay, so it has to be asked for its process id.
fn shared_server(peers: &Peers) -> Result<u32> {
    let (status, _) = run(&mut peers
        .sandbox
        .bx_mcp_command(&["status", "--shared", "--json"]))?;
    let servers: Value = serde_json::from_str(&status)?;
    ensure!(servers[0]["relays"] == EDITORS, "the status is {status}");
    Ok(servers[0]["pid"].as_u64().context("no pid")?.try_into()?)
}

fn node_entry(peers: &Peers) -> Value {
    json!({"command": peers.program(NODE), "args": [peers.sandbox.path("work")]})
}

/// Writes the servers' file, and has bx-mcp cache their lists, as a user's first start does.
fn mount(peers: &Peers, entries: Value) -> Result<PathBuf> {
    let sandbox = &peers.sandbox;
    fs::create_dir(sandbox.path(&format!("plugins/{SET}")))?;
    let file = sandbox.path(&format!("plugins/{SET}/servers.mcp.json"));
    fs::write(&file, json!({"mcpServers": entries}).to_string())?;
    run(&mut sandbox.bx_mcp_command(&["tools", "--type", SET]))?;
    Ok(file)
}
