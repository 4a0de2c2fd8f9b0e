//! A small, blocking client of language servers.
//!
//! [`Session::begin`] starts a server or takes the warm one, and tells it what has changed on disk.
//! A session speaks in paths and byte offsets: URIs, position encodings and the differences between
//! servers stay in this crate. Every wait ends at the session's deadline, and the client never
//! writes a file. It must not know about tools, syntax trees or MCP.

#![warn(missing_docs)]

mod connection;
mod diagnostics;
mod disk;
mod documents;
mod pool;
mod position;
mod protocol;
mod server;
mod session;

use std::fmt;
use std::time::{Duration, Instant};

pub use disk::is_dependency;
pub use session::{Diagnostic, FileEdit, Location, Session};

/// How to run one server.
pub struct Config {
    /// The program and its arguments. It runs in the work dir, with no shell.
    pub command: Vec<String>,
    /// How long it stays after its last session.
    pub idle_timeout: Duration,
}

impl Config {
    /// The program's file name, by which results call the server.
    pub fn name(&self) -> &str {
        let program = self.command.first().map_or("", String::as_str);
        program.rsplit('/').next().unwrap_or(program)
    }
}

/// When a session stops waiting.
#[derive(Clone, Copy)]
pub struct Deadline<'a> {
    /// The last moment.
    pub at: Instant,
    /// Whether the caller has given up.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Deadline<'_> {
    /// How long to wait before asking again, or an error if the wait is over.
    fn next_wait(&self) -> Result<Duration> {
        match self.at.checked_duration_since(Instant::now()) {
            Some(left) if !(self.is_cancelled)() => Ok(left.min(Duration::from_millis(50))),
            _ => Err(Error::NotReady),
        }
    }
}

/// Why a server gave no answer. It displays as the rest of a sentence that starts with its name.
#[derive(Debug, Clone)]
pub enum Error {
    /// The deadline passed. The server goes on working.
    NotReady,
    /// It did not start, it ended, or it answered with something that cannot be used.
    Failed(String),
    /// It does not have the feature.
    Unsupported,
    /// It understood and said no, or it asked for an edit that is not allowed.
    Refused(String),
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady => formatter.write_str("was not ready in time"),
            Self::Unsupported => formatter.write_str("does not support this"),
            Self::Failed(what) | Self::Refused(what) => formatter.write_str(what),
        }
    }
}

impl std::error::Error for Error {}

/// The result of asking a server.
pub type Result<T, E = Error> = std::result::Result<T, E>;
