//! Carries a seccomp listener from the process that has isolated itself to the host.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::Broker;

const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

/// Where a process finds its [`Mailbox`]. It must reach that process by a private channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BrokerAddress {
    name: String,
    /// Anyone can write to the mailbox. This keeps another plugin from claiming the proxy.
    token: [u8; 16],
    /// Whether to fail, rather than have no network, where the kernel cannot ask a broker.
    pub is_required: bool,
}

/// The host's end, which is an abstract Unix socket.
pub struct Mailbox {
    socket: UnixDatagram,
    token: [u8; 16],
}

impl BrokerAddress {
    pub(super) fn connect(&self) -> io::Result<UnixDatagram> {
        let socket = UnixDatagram::unbound()?;
        socket.connect_addr(&SocketAddr::from_abstract_name(&self.name)?)?;
        Ok(socket)
    }

    pub(super) fn send(
        &self,
        socket: &UnixDatagram,
        listener: OwnedFd,
        keeper: Option<Pid>,
    ) -> io::Result<()> {
        let (descriptors, mut space) = ([listener.as_fd()], [MaybeUninit::uninit(); SPACE]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let keeper = Pid::as_raw(keeper).to_ne_bytes();
        let data = [IoSlice::new(&self.token), IoSlice::new(&keeper)];
        sendmsg(socket, &data, &mut control, SendFlags::empty())?;
        Ok(())
    }
}

impl Mailbox {
    /// On the portable back end it fails with [`io::ErrorKind::Unsupported`].
    pub fn open() -> io::Result<(Self, BrokerAddress)> {
        if crate::is_portable() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(io::Error::other)?;
        let name = format!("bx-mcp-{:x}", getrandom::u64().map_err(io::Error::other)?);
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let address = BrokerAddress {
            name,
            token,
            is_required: true,
        };
        Ok((Self { socket, token }, address))
    }

    /// Takes one message without waiting. It is `None` if that came from a stranger.
    pub fn receive(&self) -> io::Result<Option<Broker>> {
        let (mut token, mut space) = ([0; 16], [MaybeUninit::uninit(); SPACE]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let mut keeper = [0; size_of::<u32>()];
        let data = &mut [IoSliceMut::new(&mut token), IoSliceMut::new(&mut keeper)];
        recvmsg(&self.socket, data, &mut control, flags)?;
        let listener = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let listener = listener.filter(|_| token == self.token);
        Ok(listener.map(|listener| Broker::new(listener, u32::from_ne_bytes(keeper))))
    }
}

impl AsRawFd for Mailbox {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn only_the_holder_of_the_token_is_heard() {
        if bx_test_support::skip_if_portable("broker") {
            return;
        }
        let (mailbox, address) = Mailbox::open().unwrap();
        let stranger = BrokerAddress {
            token: [0; 16],
            ..address.clone()
        };
        for (sender, is_heard) in [(stranger, false), (address, true)] {
            let descriptor = File::open("/dev/null").unwrap().into();
            sender
                .send(&sender.connect().unwrap(), descriptor, None)
                .unwrap();
            assert_eq!(mailbox.receive().unwrap().is_some(), is_heard);
        }
    }
}
