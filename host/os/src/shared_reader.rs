//! A socket that many threads read in turn: the leader/followers pattern.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;

/// With `epoll`, it wakes a thread only when there is input, and then just one. Without, the threads
/// queue for a lock around the socket, and each turn wakes the next of them too.
pub struct SharedReader {
    #[cfg(target_os = "linux")]
    epoll: Option<epoll::Waiters>,
    source: Mutex<BufReader<UnixStream>>,
}

impl SharedReader {
    /// `source` must block, and nothing may be written to it.
    pub fn new(source: UnixStream) -> io::Result<Self> {
        Ok(Self {
            #[cfg(target_os = "linux")]
            epoll: epoll::Waiters::new(&source),
            source: Mutex::new(BufReader::new(source)),
        })
    }

    /// Waits for this thread's turn, which ends when `read` returns.
    pub fn take_turn<T>(
        &self,
        read: impl FnOnce(&mut BufReader<UnixStream>) -> T,
    ) -> io::Result<T> {
        #[cfg(target_os = "linux")]
        if let Some(waiters) = &self.epoll {
            waiters.wait()?;
            let mut source = self.source.lock();
            let (outcome, has_more) = (read(&mut source), !source.buffer().is_empty());
            // The next thread may take this one's core at once, and must not find the lock held.
            drop(source);
            return waiters.admit_next(has_more).map(|()| outcome);
        }
        Ok(read(&mut self.source.lock()))
    }
}

#[cfg(target_os = "linux")]
mod epoll {
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

    const ONCE_READABLE: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

    pub struct Waiters {
        epoll: OwnedFd,
        source: UnixStream,
    }

    impl Waiters {
        pub fn new(source: &UnixStream) -> Option<Self> {
            let epoll =
                (!crate::is_portable()).then(|| epoll::create(CreateFlags::CLOEXEC).ok())??;
            let source = source.try_clone().ok()?;
            epoll::add(&epoll, &source, EventData::new_u64(0), ONCE_READABLE).ok()?;
            Some(Self { epoll, source })
        }

        pub fn wait(&self) -> io::Result<()> {
            let wait = || epoll::wait(&self.epoll, &mut [MaybeUninit::uninit()], None).map(drop);
            Ok(rustix::io::retry_on_intr(wait)?)
        }

        pub fn admit_next(&self, has_buffered_input: bool) -> io::Result<()> {
            // The kernel cannot see what is buffered. Nothing is written to this socket, so waiting
            // for room in it wakes the next thread at once.
            let mut wanted = ONCE_READABLE;
            wanted.set(EventFlags::OUT, has_buffered_input);
            Ok(epoll::modify(
                &self.epoll,
                &self.source,
                EventData::new_u64(0),
                wanted,
            )?)
        }
    }
}
