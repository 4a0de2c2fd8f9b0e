//! The limit on open descriptors, and passing a descriptor to another process.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{self, Resource, Rlimit};

const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

static ORIGINAL_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// How many descriptors this process may have open. `None` means that there is no limit.
pub fn descriptor_limit() -> Option<u64> {
    process::getrlimit(Resource::Nofile).current
}

/// Raises the limit as far as is allowed. Each client holds a descriptor, and the usual limit is 1,024.
pub fn raise_descriptor_limit() {
    let limit = process::getrlimit(Resource::Nofile);
    let raised = Rlimit {
        // macOS reports no maximum, and is only sure to grant its `OPEN_MAX`.
        current: (limit.maximum).or(limit.current.map(|current| current.max(10240))),
        ..limit
    };
    if raised != limit && process::setrlimit(Resource::Nofile, raised).is_ok() {
        let _ = ORIGINAL_LIMIT.set(limit);
    }
}

/// Gives `command` the original limit, since programs that use `select` break on a descriptor above 1,023.
pub fn restore_limit_in(command: &mut Command) {
    if let Some(&limit) = ORIGINAL_LIMIT.get() {
        #[allow(unsafe_code, reason = "pre_exec")]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || Ok(process::setrlimit(Resource::Nofile, limit)?))
        };
    }
}

/// Closes the descriptors above 2 that this process was started with. It tells them by their lack of
/// close-on-exec, so call it before any foreign code has run.
pub(crate) fn close_inherited() -> io::Result<()> {
    let numbers = match bx_process::platform::has_proc() {
        true => (std::fs::read_dir("/proc/self/fd")?.flatten())
            .filter_map(|it| it.file_name().to_str()?.parse::<RawFd>().ok())
            .collect(),
        false => Vec::from_iter(bx_process::descriptors::numbers_from(0)),
    };
    for descriptor in numbers.into_iter().filter(|&it| it > 2) {
        #[allow(unsafe_code, reason = "these descriptors have no owner")]
        // SAFETY: every descriptor that this program opens is close-on-exec, so nothing uses this one.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

/// Sends an open file through `socket`.
pub fn send(socket: &UnixStream, file: &File) -> io::Result<()> {
    let (descriptors, mut space) = ([file.as_fd()], [MaybeUninit::uninit(); SPACE]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    // A descriptor travels only with a byte of data.
    sendmsg(
        socket,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// Takes a file that is already waiting in `socket`. Call it while no other thread starts a program,
/// which could inherit the file.
pub fn receive(socket: impl AsFd) -> io::Result<File> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); SPACE]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let data = &mut [IoSliceMut::new(&mut byte)];
    recvmsg(socket, data, &mut control, RecvFlags::DONTWAIT)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let descriptor = descriptor.ok_or(io::ErrorKind::InvalidData)?;
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
    Ok(descriptor.into())
}
