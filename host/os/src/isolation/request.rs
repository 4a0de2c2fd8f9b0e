//! What an isolated process asks its broker for.

use std::ffi::c_int;
use std::net::SocketAddrV4;

/// A system call that waits for its answer.
pub struct Request {
    pub kind: RequestKind,
    #[cfg(target_os = "linux")]
    pub(super) id: u64,
    #[cfg(target_os = "linux")]
    pub(super) socket_flags: c_int,
}

#[derive(Clone, Copy)]
pub enum RequestKind {
    TcpSocket,
    /// A socket for UDP, or for raw packets.
    UdpSocket,
    /// The address is unknown if the process does not let its memory be read.
    Connect(Option<SocketAddrV4>),
    /// A `connect` to another kind of address, as of a Unix socket.
    ConnectOther,
    Bind(SocketAddrV4),
    /// A `bind` to another kind of address. A socket from the broker cannot be bound again.
    BindOther,
    /// A signal from the thread `caller`, to what `kill` would take `target` to mean.
    Signal {
        caller: u32,
        target: c_int,
    },
}
