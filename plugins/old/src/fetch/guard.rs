//! Keeps requests away from addresses that are not public.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use bx_net::{is_local_name, restriction};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use url::{Host, Url};

use super::address::AllowedHost;

/// Where a proxy is the only way out, DNS may never answer.
const LOOKUP_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Guard {
    allow_hosts: Vec<AllowedHost>,
}

impl Guard {
    pub fn new(allow_hosts: Vec<AllowedHost>) -> Self {
        Self { allow_hosts }
    }

    /// Checks what can be known here of a host that a proxy will look up and connect to.
    pub fn check_for_proxy(&self, url: &Url, can_look_up: bool) -> Result<(), String> {
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        if self.allows(host, port) {
            return Ok(());
        }
        let addresses = match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            _ if is_local_name(host) => {
                return Err(refusal(
                    &format!("{host} is a name on a local network"),
                    host,
                    port,
                ));
            }
            _ if can_look_up => look_up(host),
            _ => Vec::new(),
        };
        addresses
            .into_iter()
            .try_for_each(|ip| self.check(host, port, ip))
    }

    fn check(&self, host: &str, port: u16, ip: IpAddr) -> Result<(), String> {
        match restriction(ip) {
            Some(kind) if !self.allows(host, port) => Err(refusal(
                &format!("{ip} is not a public address ({kind})"),
                host,
                port,
            )),
            _ => Ok(()),
        }
    }

    fn allows(&self, host: &str, port: u16) -> bool {
        self.allow_hosts.iter().any(|it| it.matches(host, port))
    }
}

/// Without a proxy, the guard checks the very addresses that are then connected to, so a name cannot
/// change its answer between the check and the connection.
impl Resolver for Guard {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        for address in addresses.iter() {
            self.check(uri.host().unwrap_or_default(), address.port(), address.ip())
                .map_err(|reason| ureq::Error::Other(reason.into()))?;
        }
        Ok(addresses)
    }
}

fn refusal(cause: &str, host: &str, port: u16) -> String {
    format!(
        "{cause}. To allow it, the user can add \"{host}:{port}\" to allow_hosts under \
         [plugins.old] in bx-mcp.toml"
    )
}

/// The addresses of `host`, or none if this machine cannot find them in time.
fn look_up(host: &str) -> Vec<IpAddr> {
    let (sender, receiver) = mpsc::channel();
    let host = host.to_owned();
    let _ = thread::Builder::new().spawn(move || sender.send((host, 0).to_socket_addrs()).is_ok());
    let found = receiver.recv_timeout(LOOKUP_LIMIT).into_iter().flatten();
    found.flatten().map(|address| address.ip()).collect()
}
