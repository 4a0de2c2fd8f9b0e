//! The private hosts that the user lets `fetch_url` connect to.

use bx_net::{HostPattern, parse_host};
use serde::Deserialize;

/// An entry of the `allow_hosts` setting: a host on every port, or `host:port`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct AllowedHost(HostPattern);

impl AllowedHost {
    pub fn matches(&self, host: &str, port: u16) -> bool {
        parse_host(host).is_some_and(|host| self.0.matches(&host, port))
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        match entry.parse() {
            Ok(pattern) if !entry.contains(['*', '/']) => Ok(Self(pattern)),
            _ => Err(format!(
                "{entry:?} is not a host; write it like \"wiki.corp\" or \"localhost:3000\", \
                 with no scheme, path or wildcard"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowed_host_matches_itself_only() {
        let allows = |entry: &str, host, port| {
            AllowedHost::try_from(entry.to_owned())
                .unwrap()
                .matches(host, port)
        };
        assert!(allows("Wiki.Corp", "wiki.corp", 443));
        assert!(allows("localhost:3000", "localhost", 3000));
        assert!(
            allows("::1", "[::1]", 80)
                && allows("[::1]", "[::1]", 80)
                && allows("[::1]:81", "[::1]", 81)
        );
        assert!(!allows("localhost:3000", "localhost", 3001));
        assert!(
            !allows("wiki.corp", "wiki.corp.example", 80)
                && !allows("wiki.corp", "a.wiki.corp", 80)
        );
        for entry in [
            "",
            "http://localhost",
            "*.corp",
            "10.0.0.0/8",
            "localhost:99999",
        ] {
            assert!(AllowedHost::try_from(entry.to_owned()).is_err(), "{entry}");
        }
    }
}
