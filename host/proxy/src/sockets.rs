//! Gives a worker its connections to the proxy.
//!
//! The host makes both ends of each, and the listener accepts no other. So neither another plugin
//! nor another user can use a proxy, and no password is needed.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bx_os::isolation::{Broker, Mailbox, Request, RequestKind, loopback_socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::task::coop::consume_budget;

use crate::{Shared, http};

const MAX_CONNECTIONS: usize = 256;

struct Sockets {
    listener: TcpListener,
    connections: JoinSet<()>,
    shared: Arc<Shared>,
}

pub async fn run(mailbox: Mailbox, listener: TcpListener, shared: Arc<Shared>) {
    let mut sockets = Sockets {
        listener,
        connections: JoinSet::new(),
        shared,
    };
    if let Err(error) = sockets.serve(mailbox).await {
        let plugin = &sockets.shared.list().plugin;
        tracing::error!("the proxy of the plugin {plugin} has stopped: {error}");
    }
}

#[allow(unsafe_code, reason = "tokio has no safe way to watch a descriptor")]
async fn wait_for_broker(mailbox: Mailbox) -> io::Result<AsyncFd<Broker>> {
    // SAFETY: a mailbox owns its descriptor, and keeps it open until it is dropped.
    let mailbox = unsafe { AsyncFd::register_with_interest(mailbox, Interest::READABLE) }?;
    loop {
        if let Some(broker) = mailbox
            .async_io(Interest::READABLE, Mailbox::receive)
            .await?
        {
            // SAFETY: a broker owns its descriptor, and keeps it open until it is dropped.
            return Ok(unsafe { AsyncFd::register_with_interest(broker, Interest::READABLE) }?);
        }
        consume_budget().await;
    }
}

impl Sockets {
    async fn serve(&mut self, mailbox: Mailbox) -> io::Result<()> {
        let broker = wait_for_broker(mailbox).await?;
        let address = self.listener.local_addr()?;
        loop {
            tokio::select! {
                request = broker.async_io(Interest::READABLE, Broker::receive) => match request? {
                    Some(request) => self.answer(broker.get_ref(), request, address).await,
                    None => return Ok(()),
                },
                Ok(stranger) = self.listener.accept() => drop(stranger),
            }
            // A plugin that makes sockets without end must not starve calls.
            consume_budget().await;
        }
    }

    async fn answer(&mut self, broker: &Broker, request: Request, proxy: SocketAddr) {
        let what = match request.kind {
            RequestKind::TcpSocket => return broker.give(request, self.open(proxy).await),
            RequestKind::ConnectOther | RequestKind::BindOther | RequestKind::Signal { .. } => {
                return broker.pass(request);
            }
            RequestKind::Bind(address) => format!("listen on {address}"),
            RequestKind::UdpSocket => "use UDP or look names up".to_owned(),
            RequestKind::Connect(Some(address)) if proxy != SocketAddr::V4(address) => {
                format!("connect to {address} by itself")
            }
            // Its socket has been connected to the proxy from the start.
            RequestKind::Connect(_) => return broker.confirm(request),
        };
        self.shared.journal.record(self.shared.list().bypass(&what));
        broker.refuse(request);
    }

    /// Makes a connection, serves one end of it, and returns the other.
    async fn open(&mut self, proxy: SocketAddr) -> io::Result<std::net::TcpStream> {
        while self.connections.try_join_next().is_some() {}
        if self.connections.len() >= MAX_CONNECTIONS {
            let plugin = &self.shared.list().plugin;
            self.shared.journal.record(format!(
                "The plugin {plugin} may not have more than {MAX_CONNECTIONS} connections open."
            ));
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let theirs = TcpSocket::from_std_stream(loopback_socket()?);
        let theirs = theirs.connect(proxy).await?;
        let ours = self.accept_from(theirs.local_addr()?).await?;
        self.connections
            .spawn(http::serve(ours, self.shared.clone()));
        theirs.into_std()
    }

    async fn accept_from(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        loop {
            match self.listener.accept().await? {
                (stream, address) if address == peer => return Ok(stream),
                stranger => drop(stranger),
            }
        }
    }
}
