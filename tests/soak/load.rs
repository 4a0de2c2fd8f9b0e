//! The clients: they call without pause, and now and then cancel a call or vanish in one.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use bx_bench::{Client, Flavour};
use serde_json::json;

use crate::host::{Call, Format, Host, Outcome, Plugin};
use crate::ledger::Ledger;

/// The calls that a client sends at once where all answers come on one stream.
const BURST: u64 = 8;
const CALLS_BETWEEN_MISDEEDS: u64 = 200;
/// Longer than anyone waits, so that only a cancellation ends the call.
const ENDLESS_MS: u64 = 3_600_000;

#[derive(Default)]
pub struct Tally {
    pub answered: AtomicU64,
    pub died: AtomicU64,
    pub cancelled: AtomicU64,
    pub vanished: AtomicU64,
}

impl Tally {
    /// One misdeed in eight, since each can leave a session behind.
    fn is_time_to_vanish(&self) -> bool {
        self.vanished.load(SeqCst) * 7 < self.cancelled.load(SeqCst)
    }
}

pub struct Caller<'a> {
    host: &'a Host,
    ledger: &'a Ledger,
    tally: &'a Tally,
    /// `None` for stdio.
    http: Option<(u16, Flavour)>,
    client: Client,
    /// Requests that may still get one answer, or none.
    cancelled: HashSet<u64>,
    calls: u64,
}

pub fn connect(port: u16, flavour: Flavour) -> Result<Client> {
    let mut client = Client::over_http(port, flavour)?;
    client.listen()?;
    Ok(client)
}

/// One in four goes to a mounted server, since those are written in Python and are slower.
fn format_for(count: u64) -> Format {
    match count % 4 {
        1 => Format::Server,
        _ => Format::Library,
    }
}

impl<'a> Caller<'a> {
    pub fn new(
        host: &'a Host,
        ledger: &'a Ledger,
        tally: &'a Tally,
        http: Option<(u16, Flavour)>,
        client: Client,
    ) -> Self {
        // So that even in a short run every client misbehaves.
        let calls = CALLS_BETWEEN_MISDEEDS - 10;
        Self {
            host,
            ledger,
            tally,
            http,
            client,
            cancelled: HashSet::new(),
            calls,
        }
    }

    pub fn step(&mut self) -> Result<()> {
        let misdeeds = self.calls / CALLS_BETWEEN_MISDEEDS;
        let mut result = self.call();
        if result.is_ok() && self.calls / CALLS_BETWEEN_MISDEEDS > misdeeds {
            result = match self.http {
                Some((port, flavour)) if self.tally.is_time_to_vanish() => {
                    self.vanish(port, flavour)
                }
                _ => self.cancel(),
            };
        }
        result.with_context(|| match self.http {
            Some((_, flavour)) => format!("over HTTP ({flavour:?})"),
            None => "over stdio".into(),
        })
    }

    fn call(&mut self) -> Result<()> {
        let has_one_stream = matches!(self.http, None | Some((_, Flavour::LegacySse)));
        let mut pending = HashMap::new();
        for _ in 0..if has_one_stream { BURST } else { 1 } {
            self.calls += 1;
            let plugin = if self.calls.is_multiple_of(3) {
                Plugin::Killed(format_for(self.calls))
            } else {
                Plugin::Reloaded(format_for(self.calls))
            };
            // Some calls last, so that answers overtake each other, and reloads and kills meet calls.
            let nap_ms = if self.calls.is_multiple_of(25) { 5 } else { 0 };
            let (id, call) = self.send(plugin, nap_ms)?;
            pending.insert(id, call);
        }
        while !pending.is_empty() {
            let answer = self.client.receive()?;
            let Some(call) = pending.remove(&answer.id) else {
                let (id, result) = (answer.id, answer.result);
                ensure!(
                    self.cancelled.remove(&id),
                    "request {id} was answered twice, or never sent: {result}"
                );
                continue;
            };
            let count = match self.host.check(&call, &answer)? {
                Outcome::Answered => &self.tally.answered,
                Outcome::DiedWithItsWorker => &self.tally.died,
            };
            count.fetch_add(1, SeqCst);
        }
        Ok(())
    }

    fn cancel(&mut self) -> Result<()> {
        let format = format_for(self.tally.cancelled.load(SeqCst));
        let (id, call) = self.send(Plugin::Reloaded(format), ENDLESS_MS)?;
        self.ledger.await_start(call.serial)?;
        self.client.cancel(id)?;
        self.cancelled.insert(id);
        self.ledger.await_cancellation(call.serial)?;
        self.tally.cancelled.fetch_add(1, SeqCst);
        Ok(())
    }

    /// Drops its connections in the middle of a call, and comes back as a new client.
    fn vanish(&mut self, port: u16, flavour: Flavour) -> Result<()> {
        let format = format_for(self.tally.vanished.load(SeqCst));
        let (_, call) = self.send(Plugin::Reloaded(format), 200)?;
        self.ledger.await_start(call.serial)?;
        self.client = connect(port, flavour)?;
        self.cancelled.clear();
        self.tally.vanished.fetch_add(1, SeqCst);
        Ok(())
    }

    fn send(&mut self, plugin: Plugin, nap_ms: u64) -> Result<(u64, Call)> {
        let call = self.host.begin(plugin, self.ledger.next_serial()?);
        let params =
            json!({"name": plugin.name(), "arguments": {"serial": call.serial, "nap_ms": nap_ms}});
        Ok((self.client.send("tools/call", params)?, call))
    }
}
