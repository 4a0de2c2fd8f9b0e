//! A socket that many threads read in turn: the leader/followers pattern, on `epoll`.

use std::io::{self, BufReader};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

const ONCE_READABLE: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

/// Unlike a lock around the socket, it wakes a thread only when there is input, and then just one.
pub struct SharedReader {
    epoll: OwnedFd,
    source: Mutex<BufReader<UnixStream>>,
}

impl SharedReader {
    /// Nothing may be written to `source`.
    pub fn new(source: UnixStream) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, &source, EventData::new_u64(0), ONCE_READABLE)?;
        let source = Mutex::new(BufReader::new(source));
        Ok(Self { epoll, source })
    }

    /// Waits for input and for this thread's turn, which ends when `read` returns.
    pub fn take_turn<T>(
        &self,
        read: impl FnOnce(&mut BufReader<UnixStream>) -> T,
    ) -> io::Result<T> {
        rustix::io::retry_on_intr(|| {
            epoll::wait(&self.epoll, &mut [MaybeUninit::uninit()], None).map(drop)
        })?;
        let mut source = self.source.lock();
        let outcome = read(&mut source);
        // The kernel cannot see what is buffered. Nothing is written to this socket, so waiting for
        // room in it wakes the next thread at once.
        let mut wanted = ONCE_READABLE;
        wanted.set(EventFlags::OUT, !source.buffer().is_empty());
        epoll::modify(&self.epoll, source.get_ref(), EventData::new_u64(0), wanted)?;
        Ok(outcome)
    }
}
