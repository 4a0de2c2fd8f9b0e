//! The log, which goes to stderr and nowhere else.
//!
//! A thread writes it, so that a client that never reads stderr cannot stall the server.
//! `tracing-appender` would do that too, but it reports dropped lines on stdout, which carries the protocol.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, fmt, registry};

/// Lines that find this many bytes waiting are dropped, and counted.
const MAX_BACKLOG: usize = 4 << 20;
/// The writer rests this long after each write, so that a busy server wakes it rarely.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog {
    text: Vec::new(),
    dropped: 0,
});
static LEVEL: Mutex<Level> = Mutex::new(Level::INFO);
static LINE_ADDED: Condvar = Condvar::new();
/// Held from taking lines to having written them, which keeps them in order.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Default)]
struct Backlog {
    text: Vec<u8>,
    dropped: usize,
}

struct Appender;

struct Filter;

/// Writes out the backlog when dropped.
pub struct Flush;

pub fn start(level: Level) -> io::Result<Flush> {
    thread::Builder::new().name("log".into()).spawn(|| {
        loop {
            LINE_ADDED.wait_while(&mut BACKLOG.lock(), |backlog| backlog.text.is_empty());
            write_backlog();
            thread::sleep(BATCH_INTERVAL);
        }
    })?;
    *LEVEL.lock() = level;
    let format = fmt::layer().with_target(false).with_writer(|| Appender);
    registry().with(format).with(Filter).init();
    Ok(Flush)
}

pub fn set_level(level: Level) {
    *LEVEL.lock() = level;
    tracing::callsite::rebuild_interest_cache();
}

/// `tracing` keeps each answer until the level is set again, so a line that is logged takes no lock here.
impl<S: Subscriber> Layer<S> for Filter {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        match is_own(metadata) && *metadata.level() <= *LEVEL.lock() {
            true => Interest::always(),
            false => Interest::never(),
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        is_own(metadata) && *metadata.level() <= LevelFilter::current()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some((*LEVEL.lock()).into())
    }
}

/// Only the host's own crates may log. Libraries log whole requests, which can hold tokens.
fn is_own(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("bx_")
}

fn write_backlog() {
    let _writing = WRITING.lock();
    let Backlog { mut text, dropped } = std::mem::take(&mut *BACKLOG.lock());
    if dropped > 0 {
        let cause = "because stderr was read too slowly";
        let _ = writeln!(text, "{dropped} log lines were dropped, {cause}");
    }
    let _ = io::stderr().write_all(&text);
}

impl Write for Appender {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // The formatter hands over each event whole, so no secret is split between two writes.
        let redacted = bx_supervisor::secrets::redact_bytes(line);
        let mut backlog = BACKLOG.lock();
        if backlog.text.len() < MAX_BACKLOG {
            backlog.text.extend_from_slice(&redacted);
        } else {
            backlog.dropped += 1;
        }
        LINE_ADDED.notify_one();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        let (done, written) = std::sync::mpsc::channel::<()>();
        let _ = thread::Builder::new().spawn(move || {
            write_backlog();
            drop(done);
        });
        let _ = written.recv_timeout(FLUSH_TIMEOUT);
    }
}
