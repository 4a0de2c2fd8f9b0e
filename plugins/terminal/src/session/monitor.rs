//! The thread that records a session's output and end, and enforces its timeout.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bx_process::ExitWatcher;
use encoding_rs::{CoderResult, Decoder};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{GRACE, Session};

const READ_BYTES: usize = 64 << 10;
/// Empties the largest pipe, yet ends if a background job keeps filling it.
const READS_TO_DRAIN: usize = 256;

pub struct Monitor {
    session: Arc<Session>,
    exits: ExitWatcher,
    decoder: Decoder,
    deadline: Option<Instant>,
}

impl Monitor {
    pub fn new(session: Arc<Session>, exits: ExitWatcher, deadline: Option<Instant>) -> Self {
        let decoder = session.encoding.new_decoder();
        Self {
            session,
            exits,
            decoder,
            deadline,
        }
    }

    pub fn run(mut self) {
        let mut buffer = vec![0; READ_BYTES];
        let mut exit = None;
        loop {
            if self.deadline.take_if(|at| *at <= Instant::now()).is_some() {
                self.session.update(|state| state.timed_out = true);
                self.session.terminate(GRACE);
            }
            let has_report = self.wait();
            self.read_output(&mut buffer, if has_report { READS_TO_DRAIN } else { 1 });
            if has_report {
                let Some(report) = self.exits.read() else {
                    break;
                };
                exit = Some(report.status);
                if report.others_remain {
                    self.session.update(|state| state.exit = exit);
                }
            }
        }
        self.record(&[], true);

        // Whoever sees the session finished finds its descriptors closed and no zombie.
        drop((self.session.output.lock().take(), self.exits));
        self.session.processes.kill();
        self.session.update(|state| {
            state.input = None;
            state.exit = exit;
            state.finished = Some(Instant::now());
        });
    }

    /// Sleeps until there is output, a report or a timeout, and returns whether there is a report.
    fn wait(&self) -> bool {
        let output = self.session.output.lock().clone();
        let mut sources = vec![PollFd::new(&self.exits, PollFlags::IN)];
        sources.extend(output.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        let left = self
            .deadline
            .map(|at| at.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        poll(&mut sources, timeout.as_ref()).is_ok() && !sources[0].revents().is_empty()
    }

    fn read_output(&mut self, buffer: &mut [u8], reads: usize) {
        let session = Arc::clone(&self.session);
        let mut output = session.output.lock();
        for _ in 0..reads {
            let Some(mut file) = output.as_deref() else {
                return;
            };
            match file.read(buffer) {
                Ok(count @ 1..) => self.record(&buffer[..count], false),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => *output = None,
            }
        }
    }

    fn record(&mut self, mut bytes: &[u8], last: bool) {
        loop {
            let mut text = String::with_capacity(bytes.len() + 16);
            let (result, read, malformed) = self.decoder.decode_to_string(bytes, &mut text, last);
            bytes = &bytes[read..];
            self.session.update(|state| {
                state.transcript.push(&text);
                if let Some(replies) = state.screen.as_mut().map(|screen| screen.draw(&text))
                    && !replies.is_empty()
                    && let Some(input) = &state.input
                {
                    // If the input queue is full, the program is not waiting for a reply.
                    let _ = input.write(replies.as_bytes(), Duration::ZERO);
                }
                state.last_output = Instant::now();
                if malformed {
                    state.undecodable_until = state.transcript.len();
                }
            });
            if result == CoderResult::InputEmpty {
                return;
            }
        }
    }
}
