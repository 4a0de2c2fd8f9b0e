//! An entry in a list of hosts.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::Deserialize;
use url::Host;

const MAX_NAME_LENGTH: usize = 253;

/// A host, the names below a domain, or every host, on one port or on all; or a range of addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Hosts {
    All,
    One(Host),
    /// The names that end in this, which starts with a dot.
    Below(String),
    /// The addresses that share so many leading bits with this one.
    Range(IpAddr, u32),
}

/// Reads a host into the one form in which hosts are compared: lower case, Punycode, no trailing
/// dot, and an IPv4 address as four numbers however it was written.
pub fn parse_host(text: &str) -> Option<Host> {
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
            let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_plain);
            (name.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label))
                .then(|| Host::Domain(name.to_owned()))
        }
        address => address_of(&address).map(host_of),
    }
}

/// The address that `host` is, unless it is a name.
pub fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

/// An address in the form that [`parse_host`] gives it.
pub fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

impl HostPattern {
    /// `host` comes from [`parse_host`].
    pub fn matches(&self, host: &Host, port: u16) -> bool {
        let has_host = match &self.hosts {
            Hosts::All => true,
            Hosts::One(only) => only == host,
            Hosts::Below(suffix) => matches!(host, Host::Domain(name) if name.ends_with(suffix)),
            Hosts::Range(network, length) => match (network, host) {
                (IpAddr::V4(a), Host::Ipv4(b)) => {
                    (a.to_bits() ^ b.to_bits()).leading_zeros() >= *length
                }
                (IpAddr::V6(a), Host::Ipv6(b)) => {
                    (a.to_bits() ^ b.to_bits()).leading_zeros() >= *length
                }
                _ => false,
            },
        };
        has_host && self.port.is_none_or(|only| only == port)
    }

    /// Whether it is `*`, and so names no host in particular.
    pub fn is_catch_all(&self) -> bool {
        self.hosts == Hosts::All
    }

    fn parse(entry: &str) -> Option<Self> {
        let on_every_port = |hosts| Some(Self { hosts, port: None });
        if let Ok(address) = entry.parse() {
            return on_every_port(Hosts::One(host_of(address)));
        }
        if let Some((network, length)) = entry.split_once('/') {
            let network: IpAddr = network.parse().ok()?;
            let bits = if network.is_ipv4() { 32 } else { 128 };
            let length = length.parse().ok().filter(|&length| length <= bits)?;
            return on_every_port(Hosts::Range(network, length));
        }
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) if !entry.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (entry, None),
        };
        let hosts = match host.strip_prefix("*.").map(parse_host) {
            Some(Some(Host::Domain(name))) => Hosts::Below(format!(".{name}")),
            Some(_) => return None,
            None if host == "*" => Hosts::All,
            None => Hosts::One(parse_host(host)?),
        };
        Some(Self { hosts, port })
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(entry: &str) -> Result<Self, String> {
        Self::parse(entry.trim()).ok_or_else(|| {
            format!(
                "{entry:?} is not a host; write it like \"api.github.com\", \"*.example.com\", \
                 \"localhost:8080\" or \"10.0.0.0/8\", with no scheme or path"
            )
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        entry.parse()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::All => write!(formatter, "*"),
            Hosts::One(host) => write!(formatter, "{host}"),
            Hosts::Below(suffix) => write!(formatter, "*{suffix}"),
            Hosts::Range(network, length) => write!(formatter, "{network}/{length}"),
        }?;
        self.port
            .map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_its_hosts_however_they_are_written() {
        for (entry, inside, outside) in [
            (
                " API.Example.com. ",
                "api.example.com Api.Example.COM.",
                "example.com a.api.example.com",
            ),
            (
                "*.example.com",
                "a.example.com a.b.example.com.",
                "example.com badexample.com",
            ),
            (
                "例子.example",
                "xn--fsqu00a.example 例子。example。",
                "例.example",
            ),
            ("*.例子.example", "a.xn--fsqu00a.example", "例子.example"),
            (
                "127.0.0.1",
                "127.1 0x7f000001 [::ffff:127.0.0.1]",
                "127.0.0.2 localhost [::1]",
            ),
            ("::1", "[::1] [0:0::1]", "[::2] 127.0.0.1"),
            ("[::1]:443", "[::1]", "[::2]"),
            (
                "10.0.0.0/8",
                "10.0.0.0 10.255.255.255",
                "11.0.0.0 [a00::] 10.example",
            ),
            ("fd00::/8", "[fdff::1]", "[fc00::1] 253.0.0.1"),
        ] {
            let pattern: HostPattern = entry.parse().unwrap();
            assert_eq!(pattern.to_string().parse(), Ok(pattern.clone()));
            for (hosts, expected) in [(inside, true), (outside, false)] {
                for host in hosts.split(' ') {
                    let matches = pattern.matches(&parse_host(host).unwrap(), 443);
                    assert_eq!(matches, expected, "{entry} {host}");
                }
            }
        }
    }

    #[test]
    fn a_port_limits_a_pattern() {
        let host = parse_host("a.example").unwrap();
        for entry in ["a.example:8080", "*.example:8080", "*:8080"] {
            let pattern: HostPattern = entry.parse().unwrap();
            assert!(pattern.matches(&host, 8080) && !pattern.matches(&host, 80));
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        let entries = "|https://a.example|a.example/path|a.*.example|*example.com|*.|*.1.2.3.4|\
                       .example|a..example|a b|a\"b|a:99999|a:|me@a.example|10.0.0.0/33|a.example,b";
        for entry in entries.split('|') {
            assert!(entry.parse::<HostPattern>().is_err(), "{entry}");
        }
    }
}
