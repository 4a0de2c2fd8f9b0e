//! What the tests share: a sandbox, a client, plugins to load, and ways to wait.

mod client;
pub mod forgejo;
pub mod http;
pub mod plugins;
pub mod processes;
mod sandbox;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use client::{Client, Log};
pub use sandbox::{Finished, Sandbox};

/// How long a test waits for what should come at once. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
