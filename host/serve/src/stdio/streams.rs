//! Stdin and stdout as async streams.
//!
//! tokio's own go through a thread for each read and write, which would be most of a call's time.
//! Pipes and sockets can be polled instead; files and terminals cannot, or must not be.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Other processes can share the descriptors, so their blocking mode is put back on drop.
pub struct Modes([OFlags; 2]);

impl Drop for Modes {
    fn drop(&mut self) {
        let _ = fcntl_setfl(io::stdin(), self.0[0]);
        let _ = fcntl_setfl(io::stdout(), self.0[1]);
    }
}

pub fn open() -> io::Result<(Input, Output, Modes)> {
    let modes = Modes([fcntl_getfl(io::stdin())?, fcntl_getfl(io::stdout())?]);
    let input: Input = match duplicate(io::stdin().as_fd())? {
        (FileType::Fifo, descriptor) => Box::new(pipe::Receiver::from_owned_fd(descriptor)?),
        (FileType::Socket, descriptor) => Box::new(socket(descriptor)?),
        _ => Box::new(tokio::io::stdin()),
    };
    let output: Output = match duplicate(io::stdout().as_fd())? {
        (FileType::Fifo, descriptor) => Box::new(pipe::Sender::from_owned_fd(descriptor)?),
        (FileType::Socket, descriptor) => Box::new(socket(descriptor)?),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((input, output, modes))
}

fn duplicate(descriptor: BorrowedFd<'_>) -> io::Result<(FileType, OwnedFd)> {
    let file_type = FileType::from_raw_mode(fstat(descriptor)?.st_mode);
    Ok((file_type, descriptor.try_clone_to_owned()?))
}

fn socket(descriptor: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(descriptor);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
