//! One bx-mcp process, and the rules that its answers must keep.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use bx_bench::{Answer, Server};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Library,
    /// Another MCP server, mounted by a `.mcp.json` file.
    Server,
}

pub const FORMATS: [Format; 2] = [Format::Library, Format::Server];

/// Each has one tool, of its own name.
#[derive(Clone, Copy)]
pub enum Plugin {
    Reloaded(Format),
    Killed(Format),
}

impl Plugin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reloaded(Format::Library) => "reloaded",
            Self::Reloaded(Format::Server) => "reloaded_server",
            Self::Killed(Format::Library) => "killed",
            Self::Killed(Format::Server) => "killed_server",
        }
    }

    fn format(self) -> Format {
        let (Self::Reloaded(format) | Self::Killed(format)) = self;
        format
    }
}

pub struct Host {
    pub server: Server,
    /// For each format, the newest edition of the reloaded plugin that has answered.
    editions: [AtomicU64; 2],
    victims: [Mutex<Victim>; 2],
}

/// The plugin whose worker gets killed.
#[derive(Default)]
struct Victim {
    /// `None` from a kill until another worker has answered.
    worker: Option<u32>,
    last_killed: Option<u32>,
    kills: u64,
    /// The kills after which another worker has answered.
    recoveries: u64,
}

/// A call under way, with what was known when it was sent.
pub struct Call {
    pub plugin: Plugin,
    pub serial: u64,
    edition: u64,
    recoveries: u64,
}

pub enum Outcome {
    Answered,
    DiedWithItsWorker,
}

impl Host {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            editions: Default::default(),
            victims: Default::default(),
        }
    }

    pub fn edition(&self, format: Format) -> u64 {
        self.editions[format as usize].load(SeqCst)
    }

    pub fn has_worker(&self, format: Format) -> bool {
        self.victim(format).worker.is_some()
    }

    pub fn kill_worker(&self, format: Format) -> Result<()> {
        let mut victim = self.victim(format);
        let Some(worker) = victim.worker.take() else {
            bail!("no worker has answered")
        };
        victim.last_killed = Some(worker);
        victim.kills += 1;
        self.server.kill_worker(worker)
    }

    pub fn begin(&self, plugin: Plugin, serial: u64) -> Call {
        Call {
            plugin,
            serial,
            edition: self.edition(plugin.format()),
            recoveries: self.victim(plugin.format()).recoveries,
        }
    }

    pub fn check(&self, call: &Call, answer: &Answer) -> Result<Outcome> {
        if let Plugin::Killed(format) = call.plugin
            && answer.is_error()
        {
            let error = answer.result.to_string();
            ensure!(
                self.victim(format).kills > call.recoveries,
                "a call met no kill, yet failed: {error}"
            );
            ensure!(
                error.contains("SIGKILL"),
                "an error does not name the signal: {error}"
            );
            return Ok(Outcome::DiedWithItsWorker);
        }
        let text = answer.text()?;
        let words: Vec<_> = text.split([' ', '-']).collect();
        let ["EDITION", edition, worker, serial] = words[..] else {
            bail!("the answer is {text:?}")
        };
        let (edition, worker): (u64, u32) = (edition.parse()?, worker.parse()?);
        ensure!(
            serial == call.serial.to_string(),
            "call {} got the answer to call {serial}",
            call.serial
        );
        match call.plugin {
            Plugin::Reloaded(format) => {
                ensure!(
                    edition >= call.edition,
                    "edition {edition} answered after {} had",
                    call.edition
                );
                self.editions[format as usize].fetch_max(edition, SeqCst);
            }
            Plugin::Killed(format) => self.victim(format).note_answer(call, worker)?,
        }
        Ok(Outcome::Answered)
    }

    fn victim(&self, format: Format) -> MutexGuard<'_, Victim> {
        self.victims[format as usize]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Victim {
    fn note_answer(&mut self, call: &Call, worker: u32) -> Result<()> {
        // An answer may be read long after its worker sent it.
        if call.recoveries == self.recoveries && Some(worker) != self.last_killed {
            let known = *self.worker.get_or_insert(worker);
            ensure!(
                known == worker,
                "worker {worker} replaced {known}, which was not killed"
            );
            self.recoveries = self.kills;
        }
        Ok(())
    }
}
