//! Cuts this process, and all that it starts, off from the network and from other processes.
//!
//! Landlock limits TCP by port and not by address, so it cannot allow "only the proxy". Instead,
//! a seccomp filter lets the process make no internet socket at all. The host's [`Broker`] answers
//! its `socket` calls, with sockets that are already connected to the proxy.

#[cfg(target_os = "linux")]
mod bpf;
#[cfg(target_os = "linux")]
mod broker;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mailbox;
mod request;
#[cfg(target_os = "linux")]
mod rules;
#[cfg(target_os = "linux")]
mod signals;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use serde::{Deserialize, Serialize};

pub use request::{Request, RequestKind};
#[cfg(not(target_os = "linux"))]
pub use unsupported::*;
#[cfg(target_os = "linux")]
pub use {
    broker::{Broker, loopback_socket},
    linux::{enforce, landlock_abi, support},
    mailbox::{BrokerAddress, Mailbox},
};

/// How much of the internet, loopback included, an isolated process can reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Internet {
    Closed,
    /// All of it, by TCP and UDP.
    Open,
    /// Only one proxy. This must be the first isolation that a process is given.
    Proxy(BrokerAddress),
}

/// What this kernel can do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Support {
    /// It can close TCP, UDP, other families of sockets, and other processes' Unix sockets.
    pub sockets: bool,
    /// It can stop signals to other processes. Before Linux 6.12, that takes [`Internet::Proxy`].
    pub signals: bool,
    /// It can tell a process's own Unix sockets from others'. Otherwise all but pairs are closed.
    pub own_unix_sockets: bool,
    /// It can hand out connections to a proxy.
    pub proxy: bool,
}
