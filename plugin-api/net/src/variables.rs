//! Which proxy, if any, the environment names for a URL.

use url::Url;

use crate::{HostPattern, parse_host};

/// The variable that holds the URL of bx-mcp's own proxy, for a plugin that can reach nothing else.
pub const HOST_PROXY_VARIABLE: &str = "BX_MCP_PROXY";

/// The name and value of the variable that applies to `url`. `read` looks a variable up.
pub fn proxy_for(url: &Url, read: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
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
    if entry.contains('/') {
        let range = entry.parse::<HostPattern>().ok().zip(parse_host(host));
        return range.is_some_and(|(range, host)| range.matches(&host, 0));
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
        proxy_for(&url.parse().unwrap(), read).map(|(_, value)| value)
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
