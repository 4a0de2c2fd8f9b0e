//! Calls a second over HTTP, with and without the audit file.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bx_bench::{Client, Flavour, Server, in_parallel};

use crate::audit;
use crate::calls::edition;
use crate::peers::Peers;
use crate::table::{Row, Target, Unit, medians};

const CLIENTS: usize = 64;

pub fn plain(peers: &Peers, flavour: Flavour) -> Result<Row> {
    Ok(compare(peers, &mut serve(peers)?, flavour)?.0)
}

pub fn audited(peers: &Peers, flavour: Flavour) -> Result<Row> {
    peers.sandbox.configure(&audit::setting(&peers.sandbox))?;
    let mut server = serve(peers)?;
    let (mut row, answered) = compare(peers, &mut server, flavour)?;
    server.stop()?;
    let recorded: u64 = audit::successes(&peers.sandbox)?.values().sum();
    ensure!(
        recorded == answered,
        "{answered} calls were answered, but the audit file has {recorded}"
    );
    row.work += ", with the audit file on";
    Ok(row)
}

fn serve(peers: &Peers) -> Result<Server> {
    let sandbox = &peers.sandbox;
    sandbox.install("scripted", &sandbox.compile("fixtures/scripted.c", &[])?, 0)?;
    let mut command = sandbox.bx_mcp("codex", &sandbox.path("work"));
    sandbox.spawn(command.args(["--port", "0"]))
}

/// Also gives how many calls bx-mcp answered, those of the warm-up included.
fn compare(peers: &Peers, ours: &mut Server, flavour: Flavour) -> Result<(Row, u64)> {
    let mut python = peers.python_http()?;
    let ports = [ours.port()?, python.port()?];
    let mut answered = 0;
    let [our_rate, python_rate] = medians(
        5,
        [
            &mut || call_rate(ports[0], flavour, &mut answered),
            &mut || call_rate(ports[1], flavour, &mut 0),
        ],
    )?;
    let clients = match flavour {
        Flavour::Stateless => "stateless clients",
        _ => "sessions",
    };
    let row = Row {
        work: format!("A trivial tool over Streamable HTTP, {CLIENTS} {clients}"),
        unit: Unit::CallsASecond,
        ours: our_rate,
        peers: vec![("Python SDK", python_rate)],
        target: Target::RatioAtLeast(10.0),
    };
    Ok((row, answered))
}

fn call_rate(port: u16, flavour: Flavour, answered: &mut u64) -> Result<f64> {
    let clients = in_parallel(0..CLIENTS, |_| Client::over_http(port, flavour))?;
    let start = Instant::now();
    let counts = in_parallel(clients, |mut client| {
        let mut calls = 0;
        while start.elapsed() < Duration::from_secs(2) {
            ensure!(edition(&mut client)? == 0, "the edition changed");
            calls += 1;
        }
        Ok(calls)
    })?;
    let calls: u64 = counts.iter().sum();
    *answered += calls;
    Ok(calls as f64 / start.elapsed().as_secs_f64())
}
