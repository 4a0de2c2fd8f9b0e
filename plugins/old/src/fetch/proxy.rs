//! Which proxy, if any, a URL is fetched through. Nothing here touches the network.

use std::net::IpAddr;

use serde::Deserialize;
use ureq::{Proxy, ProxyProtocol};
use url::Url;

/// The `proxy` setting. It is off by default, since a proxy weakens the check on addresses.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum ProxySetting {
    #[default]
    Off,
    Environment,
    Fixed(Proxy),
}

impl TryFrom<String> for ProxySetting {
    type Error = String;

    fn try_from(value: String) -> Result<Self, String> {
        match value.trim() {
            "" => Ok(Self::Off),
            "env" => Ok(Self::Environment),
            // The value is not repeated, since it may hold a password.
            url => parse(url)
                .filter(|_| url.contains(':'))
                .map(Self::Fixed)
                .ok_or_else(|| {
                    "write \"env\", or an HTTP proxy's URL such as \"http://proxy.corp:3128\""
                        .into()
                }),
        }
    }
}

impl ProxySetting {
    pub fn for_url(&self, url: &Url) -> Result<Option<Proxy>, String> {
        match self {
            Self::Off => Ok(None),
            Self::Fixed(proxy) => Ok(Some(proxy.clone())),
            Self::Environment => {
                let chosen = from_variables(url, variable).map(|(name, value)| {
                    parse(&value).ok_or_else(|| {
                        format!("{name} is not the URL of an HTTP proxy, such as http://proxy.corp:3128. SOCKS is not supported.")
                    })
                });
                chosen.transpose()
            }
        }
    }

    /// A sentence for a failed connection, if the environment names a proxy that was not used.
    pub fn advice(&self, url: &Url) -> String {
        match (self, from_variables(url, variable)) {
            (Self::Off, Some((name, _))) => format!(
                " {name} is set, but not used. To use it, the user can set proxy = \"env\" under \
                 [plugins.old] in bx-mcp.toml."
            ),
            _ => String::new(),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn parse(url: &str) -> Option<Proxy> {
    let proxy = Proxy::new(url.trim()).ok()?;
    matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https).then_some(proxy)
}

/// The name and value of the variable that applies to `url`.
fn from_variables(url: &Url, read: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    let get = |name: &str| {
        [name.to_owned(), name.to_uppercase()]
            .into_iter()
            .find_map(|name| {
                let value = read(&name).filter(|value| !value.trim().is_empty())?;
                Some((name, value))
            })
    };
    let (_, exempt) = get("no_proxy").unwrap_or_default();
    if exempt.split([',', ' ']).any(|entry| exempts(entry, url)) {
        return None;
    }
    let own = format!("{}_proxy", url.scheme());
    [&own, "all_proxy", "https_proxy"].into_iter().find_map(get)
}

/// Whether an entry of `NO_PROXY` covers `url`. It is `*`, a range such as `10.0.0.0/8`, or a host,
/// which covers its subdomains and may have a port.
fn exempts(entry: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let bare_host = host.trim_matches(['[', ']']);
    if let Some((network, length)) = entry.split_once('/') {
        let bits = |text: &str| match text.parse().ok()? {
            IpAddr::V4(address) => Some((u128::from(address.to_bits()) << 96, 32)),
            IpAddr::V6(address) => Some((address.to_bits(), 128)),
        };
        return matches!(
            (bits(bare_host), bits(network), length.parse::<u32>()),
            (Some((a, size)), Some((b, other)), Ok(length))
                if size == other && (a ^ b).leading_zeros() >= length
        );
    }
    let domain = entry.trim_start_matches(['*', '.']).to_ascii_lowercase();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let covers = |name: &str| {
        let before = name.strip_suffix(&domain);
        before.is_some_and(|before| before.is_empty() || before.ends_with('.'))
    };
    entry == "*" || !domain.is_empty() && [host, bare_host, &with_port].into_iter().any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let read = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        from_variables(&url.parse().unwrap(), read).map(|(_, value)| value)
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let both = [
            ("HTTP_PROXY", "plain"),
            ("https_proxy", ""),
            ("HTTPS_PROXY", "secure"),
        ];
        assert_eq!(chosen("http://a.example", &both).unwrap(), "plain");
        assert_eq!(chosen("https://a.example", &both).unwrap(), "secure");
        assert_eq!(chosen("http://a.example", &both[2..]).unwrap(), "secure");
        assert_eq!(chosen("https://a.example", &both[..1]), None);
    }

    #[test]
    fn no_proxy_exempts_hosts_domains_and_ranges() {
        for (list, url, is_exempt) in [
            ("*", "https://a.example", true),
            ("x, A.Example", "https://b.a.example", true),
            (".a.example", "https://a.example", true),
            ("a.example,", "https://banana.example", false),
            ("a.example:443", "https://a.example", true),
            ("a.example:80", "https://a.example", false),
            ("10.0.0.0/8", "https://10.1.2.3", true),
            ("10.0.0.0/8", "https://11.1.2.3", false),
            ("::1", "https://[::1]:8443", true),
        ] {
            let proxy = chosen(url, &[("ALL_PROXY", "proxy"), ("NO_PROXY", list)]);
            assert_eq!(proxy.is_none(), is_exempt, "{list} {url}");
        }
    }
}
