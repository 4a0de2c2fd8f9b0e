//! Waiting on a session on behalf of a call.

mod goal;
mod search;

use std::time::{Duration, Instant};

use bx_plugin::{Context, Result};

pub use self::goal::{Goal, Stop};
use self::search::Search;
pub use self::search::pattern;
use crate::output::{one_line, render};
use crate::session::{Session, State};

/// The wait of a call that gives no `wait_ms`.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// Below the host's default limit on a call, so that the caller gets a result.
const MAX_WAIT: Duration = Duration::from_secs(240);
/// Cancellation is a flag, so it is polled. Output and exits wake a waiter at once.
pub const CANCEL_POLL: Duration = Duration::from_millis(50);
/// A quiet command is inspected this often at first, and more seldom the longer it stays quiet.
const MIN_INSPECT_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INSPECT_INTERVAL: Duration = Duration::from_millis(250);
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
        while !self.pause(CANCEL_POLL, &done)? && !self.is_over() {}
        Ok(())
    }

    /// Returns once the command ends, reaches `goal` or waits for input, or the deadline has
    /// passed. Fails if the call is cancelled.
    pub fn reach(&mut self, goal: &Goal) -> Result<Stop> {
        let session = self.session;
        let echo = goal.echo.unwrap_or_default();
        let mut search = goal.pattern.map(|it| Search::new(it, goal.from, echo));
        // A background job can still print the match after its shell has exited.
        let has_ended = match search {
            Some(_) => State::is_finished,
            None => State::has_ended,
        };
        let mut searched = None;
        let mut inspected = Instant::now();
        loop {
            let last_output = session.state().last_output;
            let quiet = last_output.max(self.began).elapsed();
            let interval = (quiet / 4).clamp(MIN_INSPECT_INTERVAL, MAX_INSPECT_INTERVAL);
            let mut stop = None;
            if goal.ends_at_prompt(session) && quiet.min(inspected.elapsed()) >= interval {
                stop = goal.judge(session, quiet);
                inspected = Instant::now();
            }
            // The search comes last, so that it covers all output from before the stop.
            let written = {
                let state = session.state();
                stop = has_ended(&state).then_some(Stop::Ended).or(stop);
                state.transcript.len()
            };
            if searched.replace(written) != Some(written)
                && search.as_mut().is_some_and(|it| it.finds(session))
            {
                return Ok(Stop::Matched);
            }
            if let Some(stop) = stop.or(self.is_over().then_some(Stop::Deadline)) {
                return Ok(stop);
            }
            self.pause(interval.min(CANCEL_POLL), |state| {
                has_ended(state) || (search.is_some() && state.transcript.len() > written)
            })?;
        }
    }

    /// Sleeps for up to `longest`, and returns whether `done` holds.
    fn pause(&mut self, longest: Duration, done: impl Fn(&State) -> bool) -> Result<bool> {
        let end = self.deadline.min(Instant::now() + longest);
        let is_done = self.session.wait_until(end, done);
        self.context.check_cancelled()?;
        self.report_progress();
        Ok(is_done)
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
