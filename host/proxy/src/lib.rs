//! The HTTP proxy through which a plugin reaches the hosts that its limits allow.
//!
//! Each worker has a [`Proxy`] of its own. `sockets` gives the worker its connections to it, `http`
//! serves them, and the [`AllowList`] decides where a request may go. `upstream` is the user's own
//! proxy, and `journal` keeps refusals for the error of the call that met them.
//!
//! This crate must not know MCP, manifests, or how a plugin is started.

mod allow_list;
mod error;
mod http;
mod journal;
mod lookup;
mod sockets;
#[cfg(test)]
mod tests;
mod upstream;

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use bx_os::isolation::{BrokerAddress, Internet, Mailbox};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;

pub use allow_list::AllowList;
pub use bx_net::HostPattern;
pub use error::ProxyError;
use journal::Journal;

/// The variables that name the proxy, in both letter cases. They replace the user's own, which may
/// hold a password. npm's come before a proxy in an `.npmrc`.
const URL_VARIABLES: [&str; 6] = [
    "https_proxy",
    "http_proxy",
    "all_proxy",
    "ftp_proxy",
    "npm_config_https_proxy",
    "npm_config_proxy",
];
/// A program would connect by itself to the hosts in these, and so reach none of them.
const EXEMPTIONS: [&str; 2] = ["no_proxy", "npm_config_noproxy"];

/// Dropping it closes all its connections.
pub struct Proxy {
    shared: Arc<Shared>,
    /// It is `None` on the portable back end, which cannot hold a worker to a proxy.
    server: Option<Server>,
}

struct Server {
    address: SocketAddr,
    broker: BrokerAddress,
    task: AbortHandle,
}

/// What a proxy shares with its connections.
struct Shared {
    list: Mutex<Arc<AllowList>>,
    journal: Journal,
}

impl Shared {
    fn new(list: AllowList) -> Arc<Self> {
        Arc::new(Self {
            list: Mutex::new(Arc::new(list)),
            journal: Journal::default(),
        })
    }

    fn list(&self) -> Arc<AllowList> {
        self.list.lock().clone()
    }
}

impl Proxy {
    /// Starts a proxy for one worker. Call it inside the runtime.
    pub fn start(list: AllowList) -> io::Result<Self> {
        let (mailbox, mut broker) = match Mailbox::open() {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                let (shared, server) = (Shared::new(list), None);
                return Ok(Self { shared, server });
            }
            opened => opened?,
        };
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
        // With no host to reach, the proxy is only there to explain refusals.
        broker.is_required = !list.is_empty();
        let shared = Shared::new(list);
        let task = tokio::spawn(sockets::run(mailbox, listener, shared.clone()));
        let server = Some(Server {
            address,
            broker,
            task: task.abort_handle(),
        });
        Ok(Self { shared, server })
    }

    /// What the worker must enforce on itself to be served by this proxy.
    pub fn internet(&self) -> Internet {
        match &self.server {
            Some(server) => Internet::Proxy(server.broker.clone()),
            None => Internet::Closed,
        }
    }

    /// The variables to set or, with `None`, to remove, after all other changes to the worker's
    /// environment.
    pub fn variables(&self) -> Vec<(OsString, Option<OsString>)> {
        let Some(Server { address, .. }) = &self.server else {
            return Vec::new();
        };
        let url = format!("http://{address}");
        let mut changes = Vec::new();
        for (names, value) in [(&URL_VARIABLES[..], Some(&url)), (&EXEMPTIONS[..], None)] {
            for name in names {
                let cases = [name.to_lowercase(), name.to_uppercase()];
                changes.extend(cases.map(|name| (OsString::from(name), value.map(OsString::from))));
            }
        }
        changes.push((bx_net::HOST_PROXY_VARIABLE.into(), Some(url.into())));
        // Without this, Node's `fetch` and `http` ignore the variables.
        changes.push(("NODE_USE_ENV_PROXY".into(), Some("1".into())));
        changes
    }

    /// Also holds the worker to the hosts that its manifest declares. Landlock cannot do that, even
    /// for an empty list, since the worker makes no connection itself.
    pub fn narrow(&self, declared: Vec<HostPattern>) {
        Arc::make_mut(&mut self.shared.list.lock()).declared = Some(declared);
    }

    /// Sentences on what was refused since `start`, and on the settings that would allow it.
    pub fn refusals_since(&self, start: Instant) -> Option<String> {
        self.shared.journal.since(start)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
