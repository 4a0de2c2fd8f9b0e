//! Isolation on a system that has none. No mailbox can be opened, so no broker can ever exist.

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};

use serde::{Deserialize, Serialize};

use super::{Internet, Request, Support};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BrokerAddress {
    pub is_required: bool,
}

pub struct Mailbox(Never);

pub struct Broker(Never);

enum Never {}

pub fn support() -> Support {
    Support::default()
}

pub fn enforce(_: &Internet) -> io::Result<bool> {
    Ok(false)
}

pub fn landlock_abi() -> u32 {
    0
}

pub fn loopback_socket() -> io::Result<TcpStream> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Mailbox {
    pub fn open() -> io::Result<(Self, BrokerAddress)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn receive(&self) -> io::Result<Option<Broker>> {
        match self.0 {}
    }
}

impl AsRawFd for Mailbox {
    fn as_raw_fd(&self) -> RawFd {
        match self.0 {}
    }
}

impl Broker {
    pub fn receive(&self) -> io::Result<Option<Request>> {
        match self.0 {}
    }

    pub fn give(&self, _: Request, _: io::Result<TcpStream>) {}

    pub fn confirm(&self, _: Request) {}

    pub fn refuse(&self, _: Request) {}

    pub fn pass(&self, _: Request) {}
}

impl AsRawFd for Broker {
    fn as_raw_fd(&self) -> RawFd {
        match self.0 {}
    }
}
