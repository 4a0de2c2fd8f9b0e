//! Checks Host and Origin, so that no web page can reach the tools, and finds out whether a caller is
//! on this machine.

use std::net::{IpAddr, SocketAddr};

use hyper::http::HeaderMap;
use hyper::http::header::{AsHeaderName, HOST, ORIGIN};
use hyper::http::uri::Authority;
use url::{Host, Url};

use super::response::HttpError;

/// The headers that a proxy adds, besides those that start with `x-forwarded`.
const FORWARDING_HEADERS: [&str; 9] = [
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "x-original-forwarded-for",
    "x-envoy-external-address",
    "cf-connecting-ip",
    "fastly-client-ip",
    "true-client-ip",
];

pub struct Guard<'a> {
    pub address: SocketAddr,
    pub hosts: &'a [Host],
    pub origins: &'a [String],
}

impl Guard<'_> {
    /// Returns whether the caller is local.
    pub fn check(&self, peer: IpAddr, headers: &HeaderMap) -> Result<bool, HttpError> {
        let Some((host, authority)) = only(headers, HOST).and_then(parse_host) else {
            let cause = "The request needs one valid Host header";
            return Err(HttpError::bad_request(cause));
        };
        let site = only(headers, "sec-fetch-site");
        if !self.allows_host(&host) {
            return Err(HttpError::forbidden(format!(
                "The Host {host} is not allowed; start the server with --allow-host {host}"
            )));
        }
        if headers.contains_key(ORIGIN) {
            let origin = only(headers, ORIGIN).unwrap_or_default();
            if !self.allows_origin(origin, &authority) {
                return Err(HttpError::forbidden(format!(
                    "The Origin {origin} is not allowed; see the server's --allow-origin"
                )));
            }
        } else if matches!(site, Some("cross-site" | "same-site")) {
            // Browsers send no Origin for an image or a link.
            let cause = "A page of another origin may not make this request";
            return Err(HttpError::forbidden(cause));
        }
        let is_forwarded = headers.keys().any(|name| {
            name.as_str().starts_with("x-forwarded") || FORWARDING_HEADERS.contains(&name.as_str())
        });
        // A proxy that adds no header of its own may still pass on the public name in `Host`.
        Ok(peer.to_canonical().is_loopback() && !is_forwarded && is_this_machine(&host))
    }

    /// DNS rebinding needs a name, so a server that listens on the network can answer to any address.
    fn allows_host(&self, host: &Host) -> bool {
        is_this_machine(host)
            || self.hosts.contains(host)
            || !matches!(host, Host::Domain(_)) && !self.address.ip().is_loopback()
    }

    /// Another port of this machine belongs to another program, which may serve anybody's pages.
    fn allows_origin(&self, origin: &str, host: &Authority) -> bool {
        let is_own = |url: Url| {
            let is_on_this_port = url.port_or_known_default() == Some(self.address.port());
            let is_here = url.host().is_some_and(|it| is_this_machine(&it.to_owned()));
            url.scheme() == "http"
                && (url.authority() == host.as_str() || is_here && is_on_this_port)
        };
        let is_named = |it: &String| it.eq_ignore_ascii_case(origin);
        self.origins.iter().any(is_named) || Url::parse(origin).is_ok_and(is_own)
    }
}

fn parse_host(header: &str) -> Option<(Host, Authority)> {
    let authority: Authority = header.parse().ok().filter(|_| !header.contains('@'))?;
    Some((Host::parse(authority.host()).ok()?, authority))
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
    }
}

/// `None` for a header that is missing, repeated or not text.
fn only(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    let first = values.next()?.to_str().ok();
    first.filter(|_| values.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` if the request is refused, and else whether it is local.
    fn check(listening: &str, peer: &str, host: &str) -> Option<bool> {
        let guard = Guard {
            address: listening.parse().unwrap(),
            hosts: &[],
            origins: &[],
        };
        let headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
        guard.check(peer.parse().unwrap(), &headers).ok()
    }

    #[test]
    fn only_a_loopback_peer_is_local_whatever_host_it_names() {
        for (peer, is_local) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("::ffff:127.0.0.1", true),
            ("192.0.2.7", false),
            ("::ffff:192.0.2.7", false),
            ("2001:db8::1", false),
        ] {
            assert_eq!(
                check("[::]:9191", peer, "localhost:9191"),
                Some(is_local),
                "{peer}"
            );
        }
    }

    #[test]
    fn a_server_on_the_network_answers_to_addresses_and_not_to_unknown_names() {
        assert_eq!(
            check("0.0.0.0:9191", "192.0.2.7", "192.0.2.1:9191"),
            Some(false)
        );
        assert_eq!(
            check("[::]:9191", "2001:db8::7", "[2001:db8::1]:9191"),
            Some(false)
        );
        assert_eq!(
            check("0.0.0.0:9191", "192.0.2.7", "rebound.example:9191"),
            None
        );
        assert_eq!(check("127.0.0.1:9191", "127.0.0.1", "192.0.2.1:9191"), None);
    }
}
