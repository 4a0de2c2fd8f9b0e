//! The signals that end a server.

use std::io::{IsTerminal, stderr, stdin, stdout};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM and SIGINT, and the SIGHUP of a terminal that has closed. Any other SIGHUP asks for the
/// settings to be read again, and ends nothing.
pub struct Termination {
    signals: [Signal; 3],
    terminals: usize,
}

impl Termination {
    pub fn catch() -> Result<Self> {
        let [terminate, interrupt, hangup] = [
            SignalKind::terminate(),
            SignalKind::interrupt(),
            SignalKind::hangup(),
        ]
        .map(signal);
        Ok(Self {
            signals: [terminate?, interrupt?, hangup?],
            terminals: count_terminals(),
        })
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt, hangup] = &mut self.signals;
        loop {
            tokio::select! {
                _ = terminate.recv() => return,
                _ = interrupt.recv() => return,
                _ = hangup.recv() => {}
            }
            if count_terminals() < self.terminals {
                return;
            }
        }
    }
}

/// A terminal that has hung up no longer answers as one. Under `nohup` there is none from the start.
fn count_terminals() -> usize {
    let streams = [
        stdin().is_terminal(),
        stdout().is_terminal(),
        stderr().is_terminal(),
    ];
    streams.into_iter().filter(|it| *it).count()
}
