//! The jobs that a walk's threads share.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

pub(super) struct Queue<J> {
    state: Mutex<State<J>>,
    changed: Condvar,
}

struct State<J> {
    jobs: VecDeque<J>,
    /// Jobs that were taken, and may yet add others.
    running: usize,
}

/// Marks a job as running until it is dropped, which a panic does too.
pub(super) struct Running<'q, J>(&'q Queue<J>);

impl<J> Queue<J> {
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

    /// Waits for a job, or gives `None` once there can be no more.
    pub(super) fn take(&self) -> Option<(J, Running<'_, J>)> {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                state.running += 1;
                return Some((job, Running(self)));
            }
            if state.running == 0 {
                return None;
            }
            self.changed.wait(&mut state);
        }
    }
}

impl<J> Drop for Running<'_, J> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.running -= 1;
        if state.running == 0 {
            self.0.changed.notify_all();
        }
    }
}
