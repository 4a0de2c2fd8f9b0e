//! Looks names up without holding up the host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::sync::Arc;
use std::{io, thread};

use tokio::sync::{Semaphore, oneshot};

/// How many lookups of one plugin may run at once. Each takes a thread.
const MAX_LOOKUPS: usize = 8;

#[derive(Clone)]
pub struct Resolver {
    find: fn(&str) -> io::Result<Vec<IpAddr>>,
    threads: Arc<Semaphore>,
}

impl Resolver {
    pub fn system() -> Self {
        Self::new(|name| Ok((name, 0).to_socket_addrs()?.map(|it| it.ip()).collect()))
    }

    pub fn new(find: fn(&str) -> io::Result<Vec<IpAddr>>) -> Self {
        let threads = Arc::new(Semaphore::new(MAX_LOOKUPS));
        Self { find, threads }
    }

    pub async fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if is_localhost(name) {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let permit = self.threads.clone().acquire_owned().await;
        let (find, name) = (self.find, name.to_owned());
        let (sender, receiver) = oneshot::channel();
        // A lookup cannot be cancelled, and the runtime would wait for one of its own threads at exit.
        thread::Builder::new().spawn(move || drop((sender.send(find(&name)), permit)))?;
        receiver.await.map_err(io::Error::other)?
    }
}

/// These names always mean this machine (RFC 6761).
pub fn is_localhost(name: &str) -> bool {
    name.rsplit('.').next() == Some("localhost")
}
