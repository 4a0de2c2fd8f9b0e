//! One GET, through its redirects, within the caps on address, time and size.

use std::io::{self, Read};
use std::time::Instant;

use bx_plugin::{Result, bail};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use mime::Mime;
use ureq::config::Config;
use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Body};
use url::Url;

use super::address::{AllowedHost, restriction};

const MAX_REDIRECTS: usize = 10;
const MAX_BODY_MIB: usize = 5;
const TIMED_OUT: &str = "the time limit passed (setting fetch_timeout_seconds)";

pub struct Download {
    /// Where the redirects ended.
    pub url: Url,
    pub status: StatusCode,
    pub media_type: Option<Mime>,
    response: Response<Body>,
}

pub struct Content {
    pub bytes: Vec<u8>,
    /// Why `bytes` is only the start of the body.
    pub cut: Option<String>,
}

impl Download {
    /// Follows redirects here and not in ureq, which refuses a `Location` with Chinese text in it.
    pub fn start(mut url: Url, allow_hosts: Vec<AllowedHost>, deadline: Instant) -> Result<Self> {
        let agent = agent(allow_hosts);
        for _ in 0..=MAX_REDIRECTS {
            if !matches!(url.scheme(), "http" | "https") {
                bail!(
                    "Only http and https URLs can be fetched, not {}:.",
                    url.scheme()
                );
            }
            url.set_fragment(None);
            let response = agent
                .get(url.as_str())
                .config()
                .timeout_global(Some(deadline.saturating_duration_since(Instant::now())))
                .build()
                .call()
                .map_err(|error| {
                    format!(
                        "Cannot fetch from {}: {}.",
                        url.origin().ascii_serialization(),
                        explain(error)
                    )
                })?;
            let status = response.status();
            match header(&response, "location") {
                Some(location) if matches!(status.as_u16(), 301..=303 | 307 | 308) => {
                    url = url.join(&location).map_err(|error| {
                        format!("The server redirected to an invalid URL: {error}.")
                    })?;
                }
                _ => {
                    let media_type = header(&response, "content-type").and_then(parse_media_type);
                    return Ok(Self {
                        url,
                        status,
                        media_type,
                        response,
                    });
                }
            }
        }
        bail!("Stopped after {MAX_REDIRECTS} redirects. The page may need a login or cookies.")
    }

    pub fn declared_bytes(&self) -> Option<u64> {
        self.response.body().content_length()
    }

    /// Reads the body until it ends, breaks off or, once decompressed, reaches the cap.
    pub fn content(&mut self) -> Result<Content> {
        let compression = header(&self.response, "content-encoding").unwrap_or_default();
        let body = self.response.body_mut().as_reader();
        // ureq has already undone plain `gzip` and `br`, and removed the header.
        let body: Box<dyn Read> = match compression.to_ascii_lowercase().as_str() {
            "" | "identity" => Box::new(body),
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
            "deflate" => Box::new(ZlibDecoder::new(body)),
            other => bail!(
                "The body is compressed with {other:?}; only gzip, deflate and br can be read."
            ),
        };
        let cap = MAX_BODY_MIB << 20;
        let mut bytes = Vec::new();
        let cut = match body.take(cap as u64 + 1).read_to_end(&mut bytes) {
            Ok(length) if length > cap => {
                Some(format!("the body passed the limit of {MAX_BODY_MIB} MiB"))
            }
            Ok(_) => None,
            Err(error) => Some(explain(error.into())),
        };
        bytes.truncate(cap);
        match cut {
            Some(reason) if bytes.is_empty() => bail!("Cannot read the body: {reason}."),
            cut => Ok(Content { bytes, cut }),
        }
    }
}

fn header(response: &Response<Body>, name: &str) -> Option<String> {
    let value = response.headers().get(name)?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// Stray spaces or a bad parameter do not lose the type.
fn parse_media_type(value: String) -> Option<Mime> {
    let value = value.replace([' ', '\t'], "");
    value
        .parse()
        .ok()
        .or_else(|| value.split([';', ',']).next()?.parse().ok())
}

fn explain(error: ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => TIMED_OUT.to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}

fn agent(allow_hosts: Vec<AllowedHost>) -> Agent {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let cryptography = rustls::crypto::ring::default_provider();
    let config = Config::builder()
        // A proxy would resolve names itself, out of the guard's sight.
        .proxy(None)
        .max_redirects(0)
        .max_idle_connections(0)
        .http_status_as_error(false)
        .user_agent(concat!("bx-mcp/", env!("CARGO_PKG_VERSION")))
        .accept("text/markdown, text/html;q=0.9, */*;q=0.8")
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .unversioned_rustls_crypto_provider(cryptography.into())
                .build(),
        )
        .build();
    Agent::with_parts(config, DefaultConnector::default(), Guard { allow_hosts })
}

/// Judges the very addresses that are then connected to, so a name cannot change its answer
/// between the check and the connection.
#[derive(Debug)]
struct Guard {
    allow_hosts: Vec<AllowedHost>,
}

impl Resolver for Guard {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        let host = uri.host().unwrap_or_default();
        for address in addresses.iter() {
            let (ip, port) = (address.ip(), address.port());
            if let Some(kind) = restriction(ip)
                && !self
                    .allow_hosts
                    .iter()
                    .any(|allowed| allowed.matches(host, port))
            {
                return Err(ureq::Error::Io(io::Error::other(format!(
                    "{ip} is not a public address ({kind}). To allow it, the user can add \
                     \"{host}:{port}\" to allow_hosts under [plugins.old] in bx-mcp.toml"
                ))));
            }
        }
        Ok(addresses)
    }
}
