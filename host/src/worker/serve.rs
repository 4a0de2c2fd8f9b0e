//! Answers the host's requests, each on a thread of its own.

use std::collections::HashMap;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use anyhow::{Result, ensure};
use bx_plugin_abi::{BxCall, Entry, kind};
use parking_lot::Mutex;

use super::confine::Policy;
use super::frame::{self, Kind, MAX_NOTICE, MAX_RESULT};
use super::library::Exports;
use super::turnstile::Turnstile;

/// What a main thread has, so that plugins can recurse as programs do.
const STACK_SIZE: usize = 8 << 20;
const MAX_IDLE_THREADS: usize = 32;

/// Idle threads queue for the socket. The one that reads a call also runs it, so no hand-over
/// lies between a request and its result.
struct Pool {
    exports: Result<Exports, String>,
    requests: Turnstile,
    replies: Mutex<PipeWriter>,
    cancel_flags: Mutex<HashMap<u64, Arc<AtomicBool>>>,
    idle_threads: AtomicUsize,
}

struct Call {
    id: u64,
    kind: Kind,
    request: Vec<u8>,
    cancelled: Arc<AtomicBool>,
}

/// Applies the policy in `request` to this thread and those that it starts, and reports the outcome.
pub fn confine(mut replies: &PipeWriter, id: u64, request: &[u8]) -> Result<()> {
    let policy: Policy = serde_json::from_slice(request)?;
    let gaps = policy.enforce();
    replies.write_all(&frame::encode(
        Kind::Result,
        id,
        &serde_json::to_vec(&gaps)?,
    ))?;
    ensure!(
        !(policy.required && gaps.any()),
        "this kernel cannot enforce the plugin's limits"
    );
    Ok(())
}

pub fn run(
    requests: UnixStream,
    replies: PipeWriter,
    exports: Result<Exports, String>,
) -> Result<()> {
    let pool = Arc::new(Pool {
        exports,
        requests: Turnstile::new(requests)?,
        replies: Mutex::new(replies),
        cancel_flags: Mutex::default(),
        idle_threads: AtomicUsize::new(1),
    });
    // No second thread starts before the first call, so the manifest's needs bind them all.
    while let Ok(call) = pool.next_call() {
        if call.kind == Kind::Call {
            pool.answer_beside_a_reader(&call);
            break;
        }
        pool.answer(&call);
    }
    // The main thread may not leave the pool: its end would be the end of the process.
    pool.work(usize::MAX);
    Ok(())
}

impl Pool {
    fn work(self: &Arc<Self>, max_idle: usize) {
        while let Ok(call) = self.next_call() {
            self.answer_beside_a_reader(&call);
            let leave = |idle: usize| (idle > max_idle).then(|| idle - 1);
            if self
                .idle_threads
                .fetch_update(Relaxed, Relaxed, leave)
                .is_ok()
            {
                return;
            }
        }
    }

    fn next_call(&self) -> Result<Call> {
        loop {
            if let Some(call) = self
                .requests
                .take_turn(|source| self.read_request(source))??
            {
                return Ok(call);
            }
        }
    }

    /// Deals at once with all that is no call.
    fn read_request(&self, source: &mut impl Read) -> Result<Option<Call>> {
        let (header, request) = frame::read(source)?;
        match header.kind {
            Kind::Confine => confine(&self.replies.lock(), header.id, &request)?,
            Kind::Cancel => {
                if let Some(flag) = self.cancel_flags.lock().get(&header.id) {
                    flag.store(true, Relaxed);
                }
            }
            kind => {
                let (id, cancelled) = (header.id, Arc::<AtomicBool>::default());
                self.cancel_flags.lock().insert(id, cancelled.clone());
                return Ok(Some(Call {
                    id,
                    kind,
                    request,
                    cancelled,
                }));
            }
        }
        Ok(None)
    }

    /// Keeps one thread on the socket meanwhile, for the next call or this one's cancellation.
    fn answer_beside_a_reader(self: &Arc<Self>, call: &Call) {
        let was_last_reader = self.idle_threads.fetch_sub(1, Relaxed) == 1;
        match if was_last_reader {
            self.add_thread()
        } else {
            Ok(())
        } {
            Ok(()) => self.answer(call),
            Err(error) => self.finish(call, Err(format!("it cannot start a thread: {error}"))),
        }
        self.idle_threads.fetch_add(1, Relaxed);
    }

    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let pool = self.clone();
        self.idle_threads.fetch_add(1, Relaxed);
        let thread = thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn(move || pool.work(MAX_IDLE_THREADS));
        thread.map(drop).inspect_err(|_| {
            self.idle_threads.fetch_sub(1, Relaxed);
        })
    }

    fn answer(&self, call: &Call) {
        let entry = |exports: Exports| {
            if call.kind == Kind::Describe {
                exports.describe
            } else {
                exports.handle
            }
        };
        self.finish(
            call,
            self.exports
                .clone()
                .and_then(|exports| self.enter(entry(exports), call)),
        );
    }

    /// Returns the result's frame. It is held until the plugin returns, so that the host sees a call
    /// as running for as long as its code is.
    fn enter(&self, entry: Entry, call: &Call) -> Result<Vec<u8>, String> {
        let request = str::from_utf8(&call.request).map_err(|error| error.to_string())?;
        let result = Mutex::new(None);
        let status = BxCall::enter(entry, request, &|kind, json| {
            match kind {
                kind::IS_CANCELLED => return call.cancelled.load(Relaxed).into(),
                kind::RESULT => drop(
                    result
                        .lock()
                        .get_or_insert_with(|| result_frame(call.id, json)),
                ),
                kind::PROGRESS | kind::LOG if json.len() > MAX_NOTICE => {}
                kind::PROGRESS => self.send(&frame::encode(Kind::Progress, call.id, json)),
                kind::LOG => self.send(&frame::encode(Kind::Log, call.id, json)),
                _ => return kind::UNKNOWN,
            }
            0
        });
        result
            .into_inner()
            .unwrap_or_else(|| Err(format!("it returned status {status} and sent no result")))
    }

    fn finish(&self, call: &Call, outcome: Result<Vec<u8>, String>) {
        self.cancel_flags.lock().remove(&call.id);
        self.send(
            &outcome
                .unwrap_or_else(|cause| frame::encode(Kind::Failure, call.id, cause.as_bytes())),
        );
    }

    fn send(&self, frame: &[u8]) {
        // This fails only once the host has hung up, and then the keeper is ending this process.
        let _ = self.replies.lock().write_all(frame);
    }
}

fn result_frame(id: u64, json: &[u8]) -> Result<Vec<u8>, String> {
    if json.len() > MAX_RESULT {
        return Err(format!(
            "its result of {} bytes is over the limit of {} MiB",
            json.len(),
            MAX_RESULT >> 20
        ));
    }
    Ok(frame::encode(Kind::Result, id, json))
}
