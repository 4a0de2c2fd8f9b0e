//! Writes the audit file.
//!
//! A thread appends lines in batches. It opens the file anew for each, which is all that log
//! rotation needs. Lines stay in memory until they are written, and while too many do, no call runs.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use bx_core::{CatchUp, Event, Observer, Registry, Subscription};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::watch;

use super::line::Line;

/// With this many bytes unwritten, new calls wait, or are refused if writing has failed.
const MAX_BACKLOG: usize = 1 << 20;
/// With this many, requests that ran nothing are only counted, since they can come without end.
const MAX_BACKLOG_OF_REFUSALS: usize = 16 << 20;
/// The writer rests this long after each batch, so that a busy server wakes it rarely.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping it writes the last lines.
pub struct Audit {
    queue: Arc<Queue>,
    subscription: Option<Subscription>,
    is_turned_off: bool,
}

struct Queue {
    state: Mutex<State>,
    /// Signals the first new line, the request to close, and the writer's end.
    changed: Condvar,
    is_behind: AtomicBool,
    /// Why the latest batch could not be written, if it could not. It is sent after each batch.
    fault: watch::Sender<Option<String>>,
}

#[derive(Default)]
struct State {
    path: PathBuf,
    /// The file before a move, until it has its last line.
    former: Option<PathBuf>,
    /// The batch that is being written, or that could not be.
    batch: Arc<Vec<u8>>,
    lines: Vec<u8>,
    skipped: u64,
    is_closing: bool,
    is_closed: bool,
}

impl State {
    fn backlog(&self) -> usize {
        self.batch.len() + self.lines.len()
    }
}

impl Audit {
    pub fn start(path: &Path) -> io::Result<Self> {
        open(path)?;
        let queue = Arc::new(Queue {
            state: Mutex::new(State {
                path: path.to_owned(),
                ..State::default()
            }),
            changed: Condvar::new(),
            is_behind: AtomicBool::new(false),
            fault: watch::Sender::default(),
        });
        let writer = queue.clone();
        (thread::Builder::new().name("audit".into())).spawn(move || writer.write_until_closed())?;
        queue.push(Line::start(), false);
        let subscription = Some(Registry::global().subscribe(queue.clone()));
        Ok(Self {
            queue,
            subscription,
            is_turned_off: false,
        })
    }

    /// The lines that have not been written go to the new file, so this is a way out of a full disk.
    pub fn move_to(&self, path: &Path) -> io::Result<()> {
        if self.queue.state.lock().path != path {
            open(path)?;
            let mut state = self.queue.state.lock();
            let former = std::mem::replace(&mut state.path, path.to_owned());
            state.former.get_or_insert(former);
            drop(state);
            self.queue.push(Line::start(), false);
        }
        Ok(())
    }

    /// Ends the file with a line that cannot be taken for a shutdown.
    pub fn turn_off(mut self) {
        self.is_turned_off = true;
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        self.subscription = None;
        let cause = self.is_turned_off.then_some("audit_log was turned off");
        self.queue.push(Line::stop(cause), false);
        let (mut state, changed) = (self.queue.state.lock(), &self.queue.changed);
        state.is_closing = true;
        changed.notify_all();
        changed.wait_while_for(&mut state, |state| !state.is_closed, CLOSE_TIMEOUT);
        if state.backlog() > 0 {
            let (path, lines) = (
                state.path.display(),
                [&state.batch[..], &state.lines].concat(),
            );
            let lines = String::from_utf8_lossy(&lines);
            tracing::error!(
                "these lines could not be written to {path}:\n{}",
                lines.trim_end()
            );
        }
        // Calls that wait for the writer have nothing more to wait for.
        self.queue.is_behind.store(false, Relaxed);
        self.queue.fault.send_replace(None);
    }
}

impl Queue {
    fn push(&self, line: Line, ran_nothing: bool) {
        let (line, mut state) = (line.finish(), self.state.lock());
        let backlog = state.backlog();
        if ran_nothing && backlog >= MAX_BACKLOG_OF_REFUSALS {
            state.skipped += 1;
            return;
        }
        state.lines.extend_from_slice(&line);
        if state.backlog() >= MAX_BACKLOG {
            self.is_behind.store(true, Relaxed);
        }
        if backlog == 0 {
            self.changed.notify_all();
        }
    }

    fn write_until_closed(&self) {
        let mut state = self.state.lock();
        while !state.is_closed {
            self.changed
                .wait_while(&mut state, |it| it.backlog() == 0 && !it.is_closing);
            let is_last = state.is_closing;
            let is_written = self.write_batch(&mut state, is_last);
            state.is_closed = is_last;
            if !is_written {
                (self.changed).wait_while_for(&mut state, |it| !it.is_closing, RETRY_INTERVAL);
            } else if !is_last {
                // Unlike a wait, a sleep is not ended by the next line.
                MutexGuard::unlocked(&mut state, || thread::sleep(BATCH_INTERVAL));
            }
        }
        self.changed.notify_all();
    }

    /// Returns whether it was written.
    fn write_batch(&self, state: &mut MutexGuard<'_, State>, is_last: bool) -> bool {
        if let Some(former) = state.former.take() {
            let cause = format!("audit_log was changed to {}", state.path.display());
            let line = Line::stop(Some(&cause)).finish();
            // The move may be away from a file that cannot be written.
            let _ = MutexGuard::unlocked(state, || append(&former, &line, true));
        }
        let mut lines = std::mem::take(&mut state.lines);
        if state.skipped > 0 && (state.batch.is_empty() || is_last) {
            let count = std::mem::take(&mut state.skipped);
            lines.extend(Line::new("skipped").with("count", count).finish());
        }
        Arc::make_mut(&mut state.batch).append(&mut lines);
        let (path, batch) = (state.path.clone(), state.batch.clone());
        let written = MutexGuard::unlocked(state, || append(&path, &batch, is_last));
        if written.is_ok() {
            state.batch = Arc::default();
        }
        self.is_behind
            .store(state.backlog() >= MAX_BACKLOG, Relaxed);
        let fault = written.err().map(|error| error.to_string());
        match (self.fault.send_replace(fault.clone()), &fault) {
            (None, Some(cause)) => tracing::error!(
                "cannot write the audit_log {}: {cause}; its lines wait in memory, and past 1 MiB calls are refused",
                path.display()
            ),
            (Some(_), None) => tracing::warn!("the audit_log is written again"),
            _ => {}
        }
        fault.is_none()
    }
}

impl Observer for Queue {
    fn observe(&self, event: Event<'_>) {
        let ran_nothing = match event {
            Event::CallEnded(ended) => !ended.call.is_running(),
            event => matches!(event, Event::Refused { .. }),
        };
        if let Some(line) = Line::of(event) {
            self.push(line, ran_nothing);
        }
    }

    fn catch_up(&self) -> Option<CatchUp> {
        if !self.is_behind.load(Relaxed) {
            return None;
        }
        let mut fault = self.fault.subscribe();
        // The writer may have caught up just before that subscription.
        self.is_behind.load(Relaxed).then(|| -> CatchUp {
            Box::pin(async move {
                if fault.borrow().is_none() {
                    let _ = fault.changed().await;
                }
                match &*fault.borrow() {
                    Some(cause) => Err(format!(
                        "The call was not run, since the server cannot write its audit_log: {cause}."
                    )),
                    None => Ok(()),
                }
            })
        })
    }
}

/// Opens the file, or creates it for this user alone.
fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600);
    let file = match (options.open(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            options.open(path)?
        }
        (opened, _) => opened?,
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // A group's right is left, since that is how a log shipper is let in.
    let mode = metadata.permissions().mode();
    if mode & 0o007 != 0 {
        file.set_permissions(Permissions::from_mode(mode & 0o770))?;
    }
    Ok(file)
}

/// Appends all of `lines` or none. The lock keeps other servers' lines out of them.
fn append(path: &Path, lines: &[u8], must_sync: bool) -> io::Result<()> {
    let mut file = open(path)?;
    file.lock()?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    file.read_at(&mut last, length.saturating_sub(1))?;
    // A server that was killed may have left half a line.
    let separator: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
    let written = file
        .write_all(separator)
        .and_then(|()| file.write_all(lines));
    if written.is_err() && file.metadata().is_ok_and(|it| it.len() > length) {
        let _ = file.set_len(length);
    }
    if written.is_ok() && must_sync {
        let _ = file.sync_data();
    }
    // A worker that is being started shares the descriptor, so closing it might not unlock it.
    let _ = file.unlock();
    written
}
