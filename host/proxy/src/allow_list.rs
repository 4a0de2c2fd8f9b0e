//! Decides whether a plugin may reach a host, and at which addresses.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bx_net::{HostPattern, address_of, host_of, is_local_name, parse_host, restriction};
use url::{Host, Url};

use crate::ProxyError;
use crate::lookup::{Resolver, is_localhost};

const LOOKUP_LIMIT: Duration = Duration::from_secs(30);
/// Where a proxy is the only way out, DNS may never answer.
const LOOKUP_LIMIT_WITH_UPSTREAM: Duration = Duration::from_secs(3);

/// Where a request wants to go.
pub struct Target {
    pub host: Host,
    pub port: u16,
    /// Whether to take it as HTTPS when choosing among the user's proxies.
    pub is_secure: bool,
}

impl Target {
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self {
            host: parse_host(url.host_str()?)?,
            port: url.port_or_known_default()?,
            is_secure: url.scheme() == "https",
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// The hosts that one plugin may reach.
#[derive(Clone)]
pub struct AllowList {
    pub(crate) plugin: String,
    given: Option<Vec<HostPattern>>,
    pub(crate) declared: Option<Vec<HostPattern>>,
    pub(crate) resolver: Resolver,
    /// Reads a variable of the host's environment.
    pub(crate) variable: fn(&str) -> Option<String>,
}

impl AllowList {
    /// `given` is the user's list and `declared` the manifest's. A host must be in each that exists.
    pub fn new(
        plugin: &str,
        given: Option<Vec<HostPattern>>,
        declared: Option<Vec<HostPattern>>,
    ) -> Self {
        Self {
            plugin: plugin.to_owned(),
            given,
            declared,
            resolver: Resolver::system(),
            variable: |name| std::env::var(name).ok(),
        }
    }

    /// Checks a URL that the host itself will connect to, and returns the addresses to use.
    /// There are none if only the user's own proxy can look the name up.
    pub async fn check_url(&self, url: &Url) -> Result<Vec<SocketAddr>, ProxyError> {
        match Target::of(url) {
            Some(target) => self.check(&target).await,
            None => Err(ProxyError::Unreachable(
                "The URL names no valid host.".into(),
            )),
        }
    }

    /// Returns the addresses that were checked. To connect by name would let the name change its answer.
    pub(crate) async fn check(&self, target: &Target) -> Result<Vec<SocketAddr>, ProxyError> {
        // This comes before the lookup, since a name can itself carry data out.
        self.check_name(target)?;
        let addresses = self.addresses(target).await?;
        if !matches!(&target.host, Host::Domain(name) if is_local_name(name)) {
            self.check_addresses(target, &addresses)?;
        }
        let with_port = |address| SocketAddr::new(address, target.port);
        Ok(addresses.into_iter().map(with_port).collect())
    }

    fn check_name(&self, target: &Target) -> Result<(), ProxyError> {
        let lacks = |list: &Option<Vec<HostPattern>>| {
            (list.as_deref()).is_some_and(|list| !has(list, &target.host, target.port))
        };
        let denied = |why| format!("The plugin {} may not reach {target}{why}", self.plugin);
        if lacks(&self.declared) {
            let why = ", which is not among the `needs` that its manifest declares. \
                       No setting can add to those.";
            return Err(ProxyError::Denied(denied(why.to_owned())));
        }
        if lacks(&self.given) {
            let entry = match target.port {
                80 | 443 if is_public(&target.host) => target.host.to_string(),
                _ => target.to_string(),
            };
            return Err(ProxyError::Denied(denied(self.advice(vec![entry]))));
        }
        Ok(())
    }

    /// A private address must be listed itself: whoever owns a public name can point it anywhere.
    fn check_addresses(&self, target: &Target, addresses: &[IpAddr]) -> Result<(), ProxyError> {
        let list = self.given.as_deref().or(self.declared.as_deref());
        let is_listed = |address| has(list.unwrap_or_default(), &host_of(address), target.port);
        let unlisted = addresses.iter().filter(|&&address| !is_listed(address));
        let refused = Vec::from_iter(unlisted.filter_map(|&it| Some((it, restriction(it)?))));
        let Some((address, kind)) = refused.first() else {
            return Ok(());
        };
        let entry = |&(address, _)| format!("{}:{}", host_of(address), target.port);
        Err(ProxyError::Denied(format!(
            "The plugin {} may not reach {target}, which leads to {address}, and that is not a \
             public address ({kind}){}",
            self.plugin,
            self.advice(refused.iter().map(entry).collect())
        )))
    }

    async fn addresses(&self, target: &Target) -> Result<Vec<IpAddr>, ProxyError> {
        let Host::Domain(name) = &target.host else {
            return Ok(Vec::from_iter(address_of(&target.host)));
        };
        let has_upstream = self.upstream_variable(target).is_some();
        let limit = match has_upstream {
            true => LOOKUP_LIMIT_WITH_UPSTREAM,
            false => LOOKUP_LIMIT,
        };
        let found = tokio::time::timeout(limit, self.resolver.look_up(name)).await;
        match found.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(addresses) if !addresses.is_empty() => Ok(addresses),
            _ if has_upstream => Ok(Vec::new()),
            Ok(_) => Err(self.unreachable(target, &"the name has no address")),
            Err(error) => Err(self.unreachable(target, &error)),
        }
    }

    /// The name and value of the variable that names the user's own proxy for `target`.
    pub(crate) fn upstream_variable(&self, target: &Target) -> Option<(String, String)> {
        let is_this_machine = match &target.host {
            Host::Domain(name) => is_localhost(name),
            address => address_of(address).is_some_and(|address| address.is_loopback()),
        };
        let scheme = if target.is_secure { "https" } else { "http" };
        let url = format!("{scheme}://{target}").parse().ok()?;
        bx_net::proxy_for(&url, self.variable).filter(|_| !is_this_machine)
    }

    pub(crate) fn is_empty(&self) -> bool {
        [&self.given, &self.declared]
            .into_iter()
            .flatten()
            .any(Vec::is_empty)
    }

    pub(crate) fn unreachable(&self, target: &Target, cause: &dyn fmt::Display) -> ProxyError {
        let plugin = &self.plugin;
        ProxyError::Unreachable(format!(
            "The plugin {plugin} may reach {target}, but the connection failed: {cause}."
        ))
    }

    /// Explains the refusal of a program that did `what`, and so did not use the proxy.
    pub(crate) fn bypass(&self, what: &str) -> String {
        let remedy = match (&self.declared, self.is_empty()) {
            (Some(_), _) => "Its manifest asks for that, so no setting can lift it".to_owned(),
            (None, true) => format!(
                "To open the whole network, set network = true {}",
                self.place()
            ),
            (None, false) => format!(
                "To open the whole network, replace `hosts` with network = true {}",
                self.place()
            ),
        };
        format!(
            "The plugin {} may not {what}: it can reach hosts only through the proxy in \
             HTTPS_PROXY and HTTP_PROXY. {remedy}.",
            self.plugin
        )
    }

    /// Ends a sentence, and adds one with the line of settings that has these entries too.
    fn advice(&self, additions: Vec<String>) -> String {
        let list = self.given.as_deref().or(self.declared.as_deref());
        let present = list.unwrap_or_default().iter().map(ToString::to_string);
        let entries = Vec::from_iter(present.chain(additions));
        format!(". To allow it, set hosts = {entries:?} {}.", self.place())
    }

    fn place(&self) -> String {
        let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        match self.plugin.bytes().all(is_bare) {
            true => format!("under [limits.{}] in bx-mcp.toml", self.plugin),
            false => format!("under [limits.{:?}] in bx-mcp.toml", self.plugin),
        }
    }
}

/// `*` stands for the public internet only.
fn has(list: &[HostPattern], host: &Host, port: u16) -> bool {
    let mut matching = list.iter().filter(|pattern| pattern.matches(host, port));
    matching.any(|pattern| !pattern.is_catch_all() || is_public(host))
}

fn is_public(host: &Host) -> bool {
    match host {
        Host::Domain(name) => !is_local_name(name),
        address => address_of(address).and_then(restriction).is_none(),
    }
}
