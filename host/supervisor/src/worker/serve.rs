//! Answers the host's requests, each on a thread of its own.

use std::collections::HashMap;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread;

use bx_os::SharedReader;
use bx_os::keeper::CriticalSections;
use bx_os::sandbox::Policy;
use bx_plugin_abi::{BxCall, Entry, kind};
use parking_lot::{Mutex, RwLock};
use rustix::pipe::PIPE_BUF;

use super::debugging::Debugging;
use super::trim;
use super::unsent::ResultFrame;
use crate::frame::{self, Kind, MAX_NOTICE};
use crate::library::Exports;

/// This is what a main thread has, so that plugins can recurse as deeply as programs do.
const STACK_SIZE: usize = 8 << 20;
const MAX_IDLE_THREADS: usize = 32;

/// Idle threads queue for the socket. The one that reads a call also runs it, so no hand-over
/// lies between a request and its result.
struct ThreadPool {
    exports: Result<Exports, String>,
    requests: SharedReader,
    replies: RwLock<PipeWriter>,
    cancel_flags: Mutex<HashMap<u64, Arc<AtomicBool>>>,
    idle_threads: AtomicUsize,
    sections: CriticalSections,
}

struct Call {
    id: u64,
    kind: Kind,
    request: Vec<u8>,
    cancelled: Arc<AtomicBool>,
}

/// Applies the policy in `request` to this thread and those that it starts, and reports the outcome.
pub fn confine(
    mut replies: impl Write,
    id: u64,
    request: &[u8],
    own_files: &[PathBuf],
) -> io::Result<()> {
    let policy: Policy = serde_json::from_slice(request)?;
    let unenforced = policy.enforce(own_files).inspect_err(|error| {
        let cause = format!("it cannot be confined: {error}");
        let _ = replies.write_all(&frame::encode(Kind::Failure, id, cause.as_bytes()));
    })?;
    let report = serde_json::to_vec(&unenforced)?;
    replies.write_all(&frame::encode(Kind::Result, id, &report))?;
    if policy.required && unenforced.any() {
        let cause = "this kernel cannot enforce the plugin's limits";
        return Err(io::Error::other(cause));
    }
    Ok(())
}

pub(super) fn run(
    requests: UnixStream,
    replies: PipeWriter,
    exports: Result<Exports, String>,
    sections: CriticalSections,
    debugging: Option<Debugging>,
) -> io::Result<()> {
    bx_os::memory::limit_heap_slack();
    let pool = Arc::new(ThreadPool {
        exports,
        requests: SharedReader::new(requests)?,
        replies: RwLock::new(replies),
        cancel_flags: Mutex::default(),
        idle_threads: AtomicUsize::new(1),
        sections,
    });
    // No second thread starts before the first call, so the manifest's needs bind them all.
    while let Ok(call) = pool.next_call() {
        if call.kind == Kind::Call {
            if let Some(debugging) = debugging {
                debugging.before_first_call(&pool.replies.write(), call.id);
            }
            pool.answer_while_another_reads(&call);
            break;
        }
        pool.answer(&call);
    }
    // The end of the main thread is the end of the process, so it stays until the host hangs up,
    // and then until no call is in a critical section.
    pool.work(usize::MAX);
    sections.close(|time| {
        thread::sleep(time);
        true
    });
    Ok(())
}

impl ThreadPool {
    fn work(self: &Arc<Self>, max_idle: usize) {
        while let Ok(call) = self.next_call() {
            self.answer_while_another_reads(&call);
            let leave = |idle: usize| (idle > max_idle).then(|| idle - 1);
            let departure = self.idle_threads.fetch_update(Relaxed, Relaxed, leave);
            if departure.is_ok() {
                return;
            }
        }
        // The host has hung up. A call in a critical section learns of that here, and can roll back.
        for flag in self.cancel_flags.lock().values() {
            flag.store(true, Relaxed);
        }
    }

    fn next_call(&self) -> io::Result<Call> {
        loop {
            let turn = self.requests.take_turn(|source| self.read_request(source));
            if let Some(call) = turn?? {
                return Ok(call);
            }
        }
    }

    /// Returns the request if it is for the plugin. Any other is dealt with here.
    fn read_request(&self, source: &mut impl Read) -> io::Result<Option<Call>> {
        let (header, request) = frame::read(source)?;
        match header.kind {
            Kind::Confine => confine(&*self.replies.write(), header.id, &request, &[])?,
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

    /// Answers while another thread waits on the socket, for the next call or this one's cancellation.
    fn answer_while_another_reads(self: &Arc<Self>, call: &Call) {
        let was_last_reader = self.idle_threads.fetch_sub(1, Relaxed) == 1;
        let added = was_last_reader.then(|| self.add_thread());
        match added.unwrap_or(Ok(())) {
            Ok(()) => self.answer(call),
            Err(error) => self.finish(call, Err(format!("it cannot start a thread: {error}"))),
        }
        self.idle_threads.fetch_add(1, Relaxed);
        trim::schedule();
    }

    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let pool = self.clone();
        self.idle_threads.fetch_add(1, Relaxed);
        let builder = thread::Builder::new().stack_size(STACK_SIZE);
        let thread = builder.spawn(move || pool.work(MAX_IDLE_THREADS));
        thread.map(drop).inspect_err(|_| {
            self.idle_threads.fetch_sub(1, Relaxed);
        })
    }

    fn answer(&self, call: &Call) {
        let outcome = self.exports.clone().and_then(|exports| match call.kind {
            Kind::Describe => self.enter(exports.describe, call),
            _ => self.enter(exports.handle, call),
        });
        self.finish(call, outcome);
    }

    /// Returns the result's frame. It is held until the plugin returns, so that the host sees a call
    /// as running for as long as its code is.
    fn enter(&self, entry: Entry, call: &Call) -> Result<ResultFrame, String> {
        let request = str::from_utf8(&call.request).map_err(|error| error.to_string())?;
        let (result, open_sections) = (OnceLock::new(), Mutex::new(0_u32));
        let status = BxCall::enter(entry, request, &|kind, json| {
            match kind {
                kind::IS_CANCELLED => return call.cancelled.load(Relaxed).into(),
                kind::ENTER_CRITICAL => {
                    let mut open = open_sections.lock();
                    // The keeper counts calls, so only a call's outermost section is passed on.
                    if call.cancelled.load(Relaxed) || *open == 0 && !self.sections.enter() {
                        return 1;
                    }
                    *open = open.saturating_add(1);
                }
                kind::LEAVE_CRITICAL => {
                    let mut open = open_sections.lock();
                    if *open == 1 {
                        self.sections.leave();
                    }
                    *open = open.saturating_sub(1);
                }
                kind::RESULT => {
                    result.get_or_init(|| ResultFrame::new(call.id, json, &call.cancelled));
                }
                kind::PROGRESS | kind::LOG | kind::SERVER_LOG if json.len() > MAX_NOTICE => {}
                kind::PROGRESS => self.send(&frame::encode(Kind::Progress, call.id, json)),
                kind::LOG => self.send(&frame::encode(Kind::Log, call.id, json)),
                kind::SERVER_LOG => self.send(&frame::encode(Kind::Log, frame::NO_CALL, json)),
                _ => return kind::UNKNOWN,
            }
            0
        });
        if open_sections.into_inner() > 0 {
            self.sections.leave();
        }
        let no_result = || Err(format!("it returned status {status} and sent no result"));
        result.into_inner().unwrap_or_else(no_result)
    }

    fn finish(&self, call: &Call, outcome: Result<ResultFrame, String>) {
        self.cancel_flags.lock().remove(&call.id);
        match outcome {
            Ok(result) => self.send(&result.bytes),
            Err(cause) => self.send(&frame::encode(Kind::Failure, call.id, cause.as_bytes())),
        }
    }

    fn send(&self, frame: &[u8]) {
        // This fails only once the host has hung up, and then the keeper is ending this process.
        let _ = match frame.len() {
            // A write of this size to a pipe is atomic, so small frames need not wait for each other.
            0..=PIPE_BUF => (&*self.replies.read()).write_all(frame),
            _ => self.replies.write().write_all(frame),
        };
    }
}
