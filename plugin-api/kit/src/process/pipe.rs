use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::ioctl_fionread;

/// The read end of the child's stdout or stderr. It is closed as soon as it has been read to the
/// end.
pub(super) struct Pipe {
    file: Option<io::Take<File>>,
}

impl Pipe {
    pub(super) fn new(end: Option<impl Into<OwnedFd>>) -> Self {
        Self {
            file: end.map(|end| File::from(end.into()).take(u64::MAX)),
        }
    }

    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(|file| file.get_ref().as_fd())
    }

    /// Limits further reads to what is in the pipe now. Once the child has exited, any later output
    /// comes from a daemon that it started.
    pub(super) fn end_after_buffered(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            file.set_limit(ioctl_fionread(file.get_ref())?);
        }
        Ok(())
    }

    pub(super) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(file) = &mut self.file else {
            return Ok(0);
        };
        let count = file.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            self.file = None;
        }
        Ok(count)
    }
}
