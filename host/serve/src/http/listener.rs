//! Sockets, and the limits on what one connection may hold.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::sync::Semaphore;
use url::Host;

use super::{Port, routes};

const MAX_CONNECTIONS: usize = 32_768;
/// Clients never get these, so that workers can always start.
const RESERVED_DESCRIPTORS: usize = 256;
const BACKLOG: u32 = 4096;
const MAX_HEAD: usize = 64 << 10;
/// The time for a request's head to arrive. It also ends a connection that is idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// The kernel drops a client that takes no data for this long.
const READER_TIMEOUT: Duration = Duration::from_secs(60);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

pub fn connection_limit() -> usize {
    let descriptors = bx_os::descriptor_limit().map_or(usize::MAX, |limit| limit as usize);
    (descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2)).min(MAX_CONNECTIONS)
}

impl Listener {
    pub async fn bind(host: &Host, port: u16) -> Result<Self> {
        let unknown = || format!("cannot find the address of the host {host}");
        let addresses = lookup_host(format!("{host}:{port}")).await.ok();
        // `localhost` has an IPv4 and an IPv6 address, and more clients try the first.
        let address = addresses.and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        let address = address.with_context(unknown)?;
        let socket = listen(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "port {port} is already in use on {host}; see `bx-mcp status --port {port}`, or choose another with --port"
            ),
            _ => anyhow!("cannot listen on {address}: {error}"),
        })?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
        })
    }

    pub(super) async fn accept(
        self,
        port: Arc<Port>,
        connections: &GracefulShutdown,
        room: &Arc<Semaphore>,
    ) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_header_size(MAX_HEAD)
            .max_buf_size(MAX_HEAD);
        while let Ok(permit) = room.clone().acquire_owned().await {
            let Ok((stream, peer)) = self.socket.accept().await else {
                tokio::time::sleep(ACCEPT_BACKOFF).await;
                continue;
            };
            // Without it, a reply that is written in two parts waits 40 ms for an acknowledgement.
            let _ = stream.set_nodelay(true);
            let _ = bx_os::set_tcp_user_timeout(&stream, READER_TIMEOUT);
            let port = port.clone();
            let service = service_fn(move |request| {
                // Boxed, so that an idle connection does not hold room for a request's whole state.
                Box::pin(routes::answer(port.clone(), peer.ip(), request).never_error())
            });
            let connection = http.serve_connection(TokioIo::new(stream), service);
            let connection = connections.watch(connection);
            tokio::spawn(async move {
                let _ = connection.await;
                drop(permit);
            });
        }
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
