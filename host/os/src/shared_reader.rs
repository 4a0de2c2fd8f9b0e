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
            let outcome = read(&mut source);
            return waiters.admit_next(&source).map(|()| outcome);
        }
        Ok(read(&mut self.source.lock()))
    }
}

#[cfg(target_os = "linux")]
mod epoll {
    use std::io::{self, BufReader};
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

    const ONCE_READABLE: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

    pub struct Waiters(OwnedFd);

    impl Waiters {
        pub fn new(source: &UnixStream) -> Option<Self> {
            let epoll =
                (!crate::is_portable()).then(|| epoll::create(CreateFlags::CLOEXEC).ok())??;
            epoll::add(&epoll, source, EventData::new_u64(0), ONCE_READABLE).ok()?;
            Some(Self(epoll))
        }

        pub fn wait(&self) -> io::Result<()> {
            let wait = || epoll::wait(&self.0, &mut [MaybeUninit::uninit()], None).map(drop);
            Ok(rustix::io::retry_on_intr(wait)?)
        }

        pub fn admit_next(&self, source: &BufReader<UnixStream>) -> io::Result<()> {
            // The kernel cannot see what is buffered. Nothing is written to this socket, so waiting
            // for room in it wakes the next thread at once.
            let mut wanted = ONCE_READABLE;
            wanted.set(EventFlags::OUT, !source.buffer().is_empty());
            Ok(epoll::modify(
                &self.0,
                source.get_ref(),
                EventData::new_u64(0),
                wanted,
            )?)
        }
    }
}
