//! What every HTTP client of the host shares, whether or not it speaks MCP.

use url::{Host, Url};

/// Starts an HTTP client that speaks HTTPS and names bx-mcp as its user agent. Every HTTP client of
/// the host is made from this.
pub fn http_client_builder() -> reqwest::ClientBuilder {
    // reqwest is built without a TLS provider. Installing one fails only if it is already there.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().user_agent(concat!("bx-mcp/", env!("CARGO_PKG_VERSION")))
}

/// Whether the URL's host is this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
