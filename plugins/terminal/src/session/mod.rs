//! One command, from its start until its last process has gone.

mod monitor;

use std::fs::File;
use std::io;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bx_process::{ProcessTree, SpawnOptions};
use encoding_rs::Encoding;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::process::Signal;

use self::monitor::Monitor;
use crate::output::{Screen, Transcript, one_line};
use crate::process::{Activity, Channel, Input, activity, is_readable};

/// How long processes get to clean up before SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);
/// The longest that [`Session::terminate`] tries.
pub const TERMINATE_LIMIT: Duration = Duration::from_secs(10);
const KILL_INTERVAL: Duration = Duration::from_millis(50);

/// What to start.
pub struct Launch {
    /// The command as the caller wrote it.
    pub script: String,
    pub command: Command,
    pub tty: bool,
    pub timeout: Option<Duration>,
    pub encoding: &'static Encoding,
}

pub struct Session {
    pub id: u64,
    /// The start of the command, for listings.
    pub label: String,
    pub tty: bool,
    pub encoding: &'static Encoding,
    pub started: Instant,
    pub processes: ProcessTree,
    /// Held for a whole write, so that two are never interleaved.
    pub typing: Mutex<()>,
    /// Held from reading output until it is recorded. `None` once every writer has closed it.
    output: Mutex<Option<Arc<File>>>,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct State {
    pub transcript: Transcript,
    /// Present under `tty`.
    pub screen: Option<Screen>,
    /// The offset of the first byte that no call has returned.
    pub unread_from: usize,
    pub last_output: Instant,
    /// The offset after the last output that held bytes which did not decode.
    pub undecodable_until: usize,
    /// `None` once closed.
    pub input: Option<Arc<Input>>,
    /// How many bytes of a line the terminal holds back until Enter.
    pub unfinished_line: usize,
    /// How the shell ended. Its jobs may outlive it.
    pub exit: Option<ExitStatus>,
    pub exit_was_returned: bool,
    pub timed_out: bool,
    /// Whether the call that started it was cancelled, and the caller has yet to learn its id.
    pub is_unannounced: bool,
    /// When the last process ended.
    pub finished: Option<Instant>,
}

impl State {
    pub fn is_finished(&self) -> bool {
        self.finished.is_some()
    }

    /// The screen, while a full-screen program runs on it.
    pub fn full_screen(&self) -> Option<&Screen> {
        let screen = self.screen.as_ref();
        screen.filter(|screen| screen.is_full_screen() && !self.is_finished())
    }

    /// Whether the command has ended, or its shell has and no call has reported that yet.
    pub fn has_ended(&self) -> bool {
        let shell_just_exited = self.exit.is_some() && !self.exit_was_returned;
        self.is_finished() || (shell_just_exited && !self.timed_out)
    }
}

impl Session {
    pub fn start(id: u64, mut launch: Launch) -> io::Result<Arc<Self>> {
        let transcript = Transcript::new()?;
        let Channel { input, output } = Channel::attach(&mut launch.command, launch.tty)?;
        let output = Arc::new(output);
        let options = SpawnOptions {
            controlling_terminal: launch.tty,
            close_other_descriptors: true,
        };
        let processes = ProcessTree::spawn_with(launch.command, options)?;
        let exits = processes.exit_watcher().ok_or(io::ErrorKind::BrokenPipe)?;
        let started = Instant::now();
        let session = Arc::new(Self {
            id,
            label: one_line(&launch.script),
            tty: launch.tty,
            encoding: launch.encoding,
            started,
            processes,
            typing: Mutex::new(()),
            output: Mutex::new(Some(output)),
            state: Mutex::new(State {
                transcript,
                screen: launch.tty.then(Screen::new),
                unread_from: 0,
                last_output: started,
                undecodable_until: 0,
                input: Some(Arc::new(input)),
                unfinished_line: 0,
                exit: None,
                exit_was_returned: false,
                timed_out: false,
                is_unannounced: false,
                finished: None,
            }),
            changed: Condvar::new(),
        });
        let deadline = launch
            .timeout
            .and_then(|timeout| started.checked_add(timeout));
        let monitor = Monitor::new(Arc::clone(&session), exits, deadline);
        // If this fails, the session is dropped, which ends its processes.
        thread::Builder::new().spawn(|| monitor.run())?;
        Ok(session)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// What the command is doing about its input. Unless it is busy, it has read all that it was
    /// sent, and all that it wrote is in the transcript.
    pub fn activity(&self) -> Activity {
        let output = self.output.lock();
        let Some(input) = self.state().input.clone().filter(|it| !it.has_unread()) else {
            return Activity::Busy;
        };
        let inspect = || activity(&self.processes, &input);
        let found = match inspect() {
            // Threads are inspected in turn, so work may have passed to one that was seen idle.
            Activity::Blocked => inspect(),
            other => other,
        };
        if output.as_ref().is_some_and(is_readable) {
            return Activity::Busy;
        }
        found
    }

    /// Waits until `done` holds or `deadline` passes, and returns whether it holds.
    pub fn wait_until(&self, deadline: Instant, done: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state();
        self.changed
            .wait_while_until(&mut state, |state| !done(state), deadline);
        done(&state)
    }

    /// Ends every process, with SIGKILL once `grace` is over. Returns at once, because the host
    /// replaces a plugin that is slow to leave a cancelled call.
    pub fn terminate(self: &Arc<Self>, grace: Duration) {
        if !grace.is_zero() {
            // A stopped process would not act on SIGTERM.
            self.processes.signal_all(&[Signal::TERM, Signal::CONT]);
        }
        let session = Arc::clone(self);
        if thread::Builder::new()
            .spawn(move || session.kill_after(grace))
            .is_err()
        {
            self.processes.signal_all(&[Signal::KILL]);
        }
    }

    /// Kills in rounds, since a process may fork just before it is hit.
    fn kill_after(&self, grace: Duration) {
        let give_up = Instant::now() + TERMINATE_LIMIT;
        let mut next_round = Instant::now() + grace;
        while next_round < give_up && !self.wait_until(next_round, State::is_finished) {
            self.processes.signal_all(&[Signal::KILL]);
            next_round = Instant::now() + KILL_INTERVAL;
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }
}
