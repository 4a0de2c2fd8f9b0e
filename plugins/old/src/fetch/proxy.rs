//! Which proxy, if any, a URL is fetched through. Nothing here touches the network.

use bx_net::{HOST_PROXY_VARIABLE, proxy_for};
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
    /// bx-mcp's own proxy, which is the only way out under `hosts`. No setting chooses it.
    Host(Proxy),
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
    /// This setting, unless the plugin's limits leave it only bx-mcp's own proxy.
    pub fn or_host(self) -> Self {
        let proxy = variable(HOST_PROXY_VARIABLE).and_then(|url| parse(&url));
        proxy.map_or(self, Self::Host)
    }

    pub fn for_url(&self, url: &Url) -> Result<Option<Proxy>, String> {
        match self {
            Self::Off => Ok(None),
            Self::Fixed(proxy) | Self::Host(proxy) => Ok(Some(proxy.clone())),
            Self::Environment => {
                let chosen = proxy_for(url, variable).map(|(name, value)| {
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
        match (self, proxy_for(url, variable)) {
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
