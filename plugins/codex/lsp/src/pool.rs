//! Keeps servers warm between calls, replaces those that fail, and stops those that are idle.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use bx_plugin_kit::Root;
use parking_lot::{Mutex, MutexGuard};

use crate::server::Server;
use crate::{Config, Deadline, Error, Result};

/// After this many failures in a row, a server is not started again for `RETRY_AFTER`.
const MAX_FAILURES: u32 = 3;
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// A work dir and a command.
type Key = (PathBuf, Vec<String>);

/// The settings name only a few commands, so a slot is never freed.
static SLOTS: Mutex<BTreeMap<Key, &'static Mutex<Slot>>> = Mutex::new(BTreeMap::new());

/// The place of one server. A session holds its lock.
struct Slot {
    server: Option<Server>,
    last_use: Instant,
    has_idle_timer: bool,
    failures: u32,
    last_failure: Option<(Instant, Error)>,
}

/// The sole use of a server, which goes back to its slot when this is dropped.
pub struct Checkout {
    // `Option` lets `drop` move it out.
    server: Option<Server>,
    slot: MutexGuard<'static, Slot>,
    failure: Option<Error>,
}

impl Checkout {
    /// Waits for other sessions to end, and starts the server if it is not running.
    pub fn new(config: &Config, root: &Root, deadline: Deadline<'_>) -> Result<Self> {
        let key = (root.path().to_owned(), config.command.clone());
        let shared = *SLOTS.lock().entry(key).or_insert_with(|| {
            Box::leak(Box::new(Mutex::new(Slot {
                server: None,
                last_use: Instant::now(),
                has_idle_timer: false,
                failures: 0,
                last_failure: None,
            })))
        });
        let mut slot = loop {
            if let Some(slot) = shared.try_lock_for(deadline.next_wait()?) {
                break slot;
            }
        };
        if let Some((when, error)) = &slot.last_failure
            && slot.failures >= MAX_FAILURES
            && when.elapsed() < RETRY_AFTER
        {
            return Err(error.clone());
        }
        let server = match slot.server.take().filter(Server::is_usable) {
            Some(server) => server,
            None => Server::start(config, root, deadline)?,
        };
        if !slot.has_idle_timer {
            let timeout = config.idle_timeout;
            let timer = thread::Builder::new().spawn(move || stop_when_idle(shared, timeout));
            slot.has_idle_timer = timer.is_ok();
        }
        Ok(Self {
            server: Some(server),
            slot,
            failure: None,
        })
    }

    /// Runs `work` on the server. If the server fails, the next session gets a new one.
    pub fn with<T>(&mut self, work: impl FnOnce(&mut Server) -> Result<T>) -> Result<T> {
        let server = match (&self.failure, &mut self.server) {
            (None, Some(server)) => server,
            (failure, _) => return Err(failure.clone().unwrap_or(Error::NotReady)),
        };
        let result = work(server);
        if let Err(error @ Error::Failed(_)) = &result {
            self.failure = Some(error.clone());
        }
        result
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let slot = &mut self.slot;
        slot.last_use = Instant::now();
        match (self.failure.take(), self.server.take()) {
            (None, Some(mut server)) => {
                server.documents.close_least_used(&server.connection);
                (slot.server, slot.failures) = (Some(server), 0);
            }
            (failure, _) => {
                slot.failures += 1;
                slot.last_failure = failure.map(|error| (Instant::now(), error));
            }
        }
    }
}

fn stop_when_idle(shared: &Mutex<Slot>, timeout: Duration) {
    loop {
        let mut slot = shared.lock();
        let left = timeout.saturating_sub(slot.last_use.elapsed());
        if left.is_zero() || slot.server.is_none() {
            slot.has_idle_timer = false;
            let server = slot.server.take();
            // Stopping takes a moment, which no caller should wait for.
            drop(slot);
            return drop(server);
        }
        drop(slot);
        thread::sleep(left);
    }
}
