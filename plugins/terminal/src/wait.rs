//! Waiting on a session on behalf of a call.

use std::time::{Duration, Instant};

use bx_plugin::{Context, Result};

use crate::output::{one_line, render};
use crate::session::{Session, State};

/// Below the host's default limit on a call, which cancels it and so would kill the command.
const MAX_WAIT: Duration = Duration::from_secs(240);
/// Cancellation is a flag, so it is polled. Output and exits wake a waiter at once.
pub const CANCEL_POLL: Duration = Duration::from_millis(50);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const PROGRESS_LOOK_BACK: usize = 1024;

/// One call's wait: it has a deadline, reports progress and notices cancellation.
pub struct Wait<'a> {
    context: &'a Context<'a>,
    session: &'a Session,
    began: Instant,
    last_progress: Instant,
    pub deadline: Instant,
}

impl<'a> Wait<'a> {
    pub fn new(context: &'a Context<'a>, session: &'a Session, patience: Duration) -> Self {
        let began = Instant::now();
        let deadline = began + patience.min(MAX_WAIT);
        Self {
            context,
            session,
            began,
            last_progress: began,
            deadline,
        }
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Returns once `done` holds or the deadline has passed. Fails if the call is cancelled.
    pub fn until(&mut self, done: impl Fn(&State) -> bool) -> Result<()> {
        loop {
            let pause = self.deadline.min(Instant::now() + CANCEL_POLL);
            let is_done = self.session.wait_until(pause, &done);
            self.context.check_cancelled()?;
            self.report_progress();
            if is_done || self.is_over() {
                return Ok(());
            }
        }
    }

    fn report_progress(&mut self) {
        if self.last_progress.elapsed() < PROGRESS_INTERVAL {
            return;
        }
        self.last_progress = Instant::now();
        let recent = {
            let transcript = &self.session.state().transcript;
            transcript.since(transcript.len().saturating_sub(PROGRESS_LOOK_BACK))
        };
        let last_line = render(&recent.tail.text)
            .trim_end()
            .lines()
            .next_back()
            .map(one_line);
        let seconds = self.began.elapsed().as_secs_f64().floor();
        self.context.progress(seconds, None, last_line.as_deref());
    }
}
