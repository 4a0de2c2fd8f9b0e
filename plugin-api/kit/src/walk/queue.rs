//! The jobs that a walk's threads share.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

pub(super) struct WorkQueue<J> {
    state: Mutex<State<J>>,
    changed: Condvar,
}

struct State<J> {
    jobs: VecDeque<J>,
    /// The number of jobs in progress. Each may still add more jobs.
    running: usize,
}

/// Counts a job as running until this guard is dropped, so that a panic cannot leave other threads
/// waiting.
pub(super) struct JobGuard<'q, J>(&'q WorkQueue<J>);

impl<J> WorkQueue<J> {
    pub(super) fn new() -> Self {
        Self {
            state: Mutex::new(State {
                jobs: VecDeque::new(),
                running: 0,
            }),
            changed: Condvar::new(),
        }
    }

    pub(super) fn add(&self, urgent: Vec<J>, later: Vec<J>) {
        let mut state = self.state.lock();
        urgent
            .into_iter()
            .for_each(|job| state.jobs.push_front(job));
        state.jobs.extend(later);
        self.changed.notify_all();
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().jobs.len()
    }

    /// Waits for a job. Returns `None` once the queue is empty and no job is running.
    pub(super) fn take(&self) -> Option<(J, JobGuard<'_, J>)> {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                state.running += 1;
                return Some((job, JobGuard(self)));
            }
            if state.running == 0 {
                return None;
            }
            self.changed.wait(&mut state);
        }
    }
}

impl<J> Drop for JobGuard<'_, J> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.running -= 1;
        if state.running == 0 {
            self.0.changed.notify_all();
        }
    }
}
