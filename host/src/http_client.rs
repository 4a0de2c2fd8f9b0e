//! The one way that the host makes an HTTP client.

/// Starts a client that can speak HTTPS and says who it is.
pub fn builder() -> reqwest::ClientBuilder {
    // reqwest is built without a TLS provider. Installing fails only when one is already there.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().user_agent(concat!("bx-mcp/", env!("CARGO_PKG_VERSION")))
}
