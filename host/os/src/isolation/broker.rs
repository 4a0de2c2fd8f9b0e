//! Answers the calls of an isolated process that make sockets or send signals, from outside it.
//!
//! A process can change an address in its memory after the broker has read it. So no address
//! decides what can be reached: it only chooses the call's result, and the words of a refusal.
#![allow(unsafe_code, reason = "seccomp, which rustix does not wrap")]

use std::io;
use std::mem::zeroed;
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use bx_process::Subtree;
use libc::{c_int, c_long, seccomp_notif, sockaddr_in};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::rules::SOCKET_TYPE;
use super::{Request, RequestKind, signals};

/// It is readable when a request is waiting. Once it is dropped, the calls fail.
pub struct Broker {
    listener: OwnedFd,
    landlock_guards_connect: bool,
    /// The processes that may be signalled, where Landlock does not decide that.
    worker: Option<Subtree>,
}

/// Linux 5.14 is the first that gives a process a descriptor and an answer in one step.
pub(super) fn is_supported() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers = release
        .split(['.', '-'])
        .map_while(|it| it.parse::<u32>().ok());
    numbers.ge([5, 14])
}

/// A TCP socket that does not block, and that can never have an address but loopback.
pub fn loopback_socket() -> io::Result<TcpStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
    // With this, `connect` chooses the port. Many short connections would use up those of `bind`.
    let (option, on) = (libc::IP_BIND_ADDRESS_NO_PORT, 1 as c_int);
    let (value, size) = ((&raw const on).cast(), size_of::<c_int>() as u32);
    // SAFETY: the kernel only reads `on`, whose size it is given.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_IP, option, value, size) };
    rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0))?;
    Ok(socket.into())
}

impl Broker {
    pub(super) fn new(listener: OwnedFd, keeper: u32) -> Self {
        Self {
            listener,
            landlock_guards_connect: super::support().own_unix_sockets,
            worker: Subtree::below(keeper),
        }
    }

    /// Takes a request without waiting. It is `None` once all the processes have ended.
    pub fn receive(&self) -> io::Result<Option<Request>> {
        loop {
            // The `ioctl` below would block, whatever the descriptor's flags are.
            let mut watched = [PollFd::new(&self.listener, PollFlags::IN)];
            if retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))? == 0 {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            if watched[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            }
            // SAFETY: the type holds only integers.
            let mut call: seccomp_notif = unsafe { zeroed() };
            // SAFETY: this request takes a `seccomp_notif`.
            match unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                Ok(()) => {
                    return Ok(Some(Request {
                        kind: classify(&call),
                        id: call.id,
                        socket_flags: call.data.args[1] as c_int,
                    }));
                }
                // The caller has been interrupted, or has ended.
                Err(error) if error.raw_os_error() == Some(libc::ENOENT) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Makes `socket` the result of a [`RequestKind::TcpSocket`], or fails that with the error.
    pub fn give(&self, request: Request, socket: io::Result<TcpStream>) {
        let given = socket.and_then(|socket| {
            socket.set_nonblocking(request.socket_flags & libc::SOCK_NONBLOCK != 0)?;
            let mut addition = libc::seccomp_notif_addfd {
                id: request.id,
                flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                srcfd: socket.as_raw_fd().cast_unsigned(),
                newfd: 0,
                newfd_flags: (request.socket_flags & libc::SOCK_CLOEXEC).cast_unsigned(),
            };
            // SAFETY: this request takes a `seccomp_notif_addfd`.
            unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
        });
        if let Err(error) = given {
            self.answer(request, error.raw_os_error().unwrap_or(libc::EMFILE), 0);
        }
    }

    /// Has the call return success, and do nothing.
    pub fn confirm(&self, request: Request) {
        self.answer(request, 0, 0);
    }

    /// Has the call fail with "Permission denied".
    pub fn refuse(&self, request: Request) {
        self.answer(request, libc::EACCES, 0);
    }

    /// Leaves the call to the kernel if that is safe whatever its memory holds, and else refuses it.
    pub fn pass(&self, request: Request) {
        let verdict = match request.kind {
            RequestKind::BindOther => Ok(()),
            RequestKind::ConnectOther if self.landlock_guards_connect => Ok(()),
            RequestKind::Signal { caller, target } => {
                signals::check(self.worker.as_ref(), caller, target)
            }
            _ => Err(libc::EACCES),
        };
        match verdict {
            Ok(()) => self.answer(request, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(errno) => self.answer(request, errno, 0),
        }
    }

    fn answer(&self, request: Request, errno: c_int, flags: u32) {
        let mut response = libc::seccomp_notif_resp {
            id: request.id,
            val: 0,
            error: -errno,
            flags,
        };
        // It fails only if the caller no longer waits.
        // SAFETY: this request takes a `seccomp_notif_resp`.
        let _ = unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// # Safety
    /// `T` must be the type that `request` takes.
    unsafe fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the caller vouches for the type, and the reference is valid and exclusive.
        match unsafe { libc::ioctl(self.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl AsRawFd for Broker {
    fn as_raw_fd(&self) -> RawFd {
        self.listener.as_raw_fd()
    }
}

fn classify(call: &seccomp_notif) -> RequestKind {
    let [first, second, third, ..] = call.data.args;
    let number = c_long::from(call.data.nr);
    if signals::CALLS.contains(&number) {
        let (caller, target) = (call.pid, first as c_int);
        return RequestKind::Signal { caller, target };
    }
    if number == libc::SYS_socket {
        return match second as c_int & SOCKET_TYPE {
            libc::SOCK_STREAM => RequestKind::TcpSocket,
            _ => RequestKind::UdpSocket,
        };
    }
    let address = read_address(call.pid, second);
    let family = address.map(|address| c_int::from(address.sin_family));
    let ipv4 = address.filter(|_| family == Some(libc::AF_INET)).map(|it| {
        let ip = Ipv4Addr::from(u32::from_be(it.sin_addr.s_addr));
        SocketAddrV4::new(ip, u16::from_be(it.sin_port))
    });
    if number == libc::SYS_bind {
        return ipv4.map_or(RequestKind::BindOther, RequestKind::Bind);
    }
    match family {
        Some(libc::AF_INET) => RequestKind::Connect(ipv4),
        None if third as u32 as usize == size_of::<sockaddr_in>() => RequestKind::Connect(None),
        // This would disconnect a socket from the proxy, after which it could listen.
        Some(libc::AF_UNSPEC) => RequestKind::Connect(None),
        _ => RequestKind::ConnectOther,
    }
}

fn read_address(thread: u32, pointer: u64) -> Option<sockaddr_in> {
    // SAFETY: the type holds only integers.
    let mut address: sockaddr_in = unsafe { zeroed() };
    let [ours, theirs] =
        [(&raw mut address).cast(), pointer as *mut _].map(|iov_base| libc::iovec {
            iov_base,
            iov_len: size_of::<sockaddr_in>(),
        });
    // SAFETY: the kernel writes at most the size of `address`, and checks the other pointer itself.
    let read = unsafe { libc::process_vm_readv(thread.cast_signed(), &ours, 1, &theirs, 1, 0) };
    (read == size_of::<sockaddr_in>() as isize).then_some(address)
}
