//! One GET, through its redirects, within the caps on address, time and size.

use std::io::Read;
use std::time::{Duration, Instant};

use bx_plugin::{Result, bail};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use mime::Mime;
use ureq::config::Config;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Body, Proxy};
use url::Url;

use super::guard::Guard;
use super::proxy::ProxySetting;
use crate::settings::Settings;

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

/// Makes the requests of one call, which share a time limit and a count of redirects.
pub struct Client {
    guard: Guard,
    proxy: ProxySetting,
    /// The last agent and its proxy. Making an agent reads the system's certificates.
    agent: Option<(Option<Proxy>, Agent)>,
    deadline: Instant,
    requests: usize,
}

impl Client {
    pub fn new(settings: Settings) -> Self {
        let time_limit = Duration::from_secs(settings.fetch_timeout_seconds.get().into());
        Self {
            guard: Guard::new(settings.allow_hosts),
            proxy: settings.proxy.or_host(),
            agent: None,
            deadline: Instant::now() + time_limit,
            requests: 0,
        }
    }

    /// Follows redirects here and not in ureq, which refuses a `Location` with Chinese text in it.
    pub fn get(&mut self, mut url: Url) -> Result<Download> {
        while self.requests <= MAX_REDIRECTS {
            self.requests += 1;
            if !matches!(url.scheme(), "http" | "https") {
                bail!(
                    "Only http and https URLs can be fetched, not {}:.",
                    url.scheme()
                );
            }
            url.set_fragment(None);
            let response = self.request(&url)?;
            let status = response.status();
            match header(&response, "location") {
                Some(location) if matches!(status.as_u16(), 301..=303 | 307 | 308) => {
                    url = url.join(&location).map_err(|error| {
                        format!("The server redirected to an invalid URL: {error}.")
                    })?;
                }
                _ => {
                    let media_type = header(&response, "content-type").and_then(parse_media_type);
                    return Ok(Download {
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

    fn request(&mut self, url: &Url) -> Result<Response<Body>> {
        let origin = url.origin().ascii_serialization();
        let proxy = self.proxy.for_url(url)?;
        if proxy.is_some() {
            // bx-mcp's own proxy checks where a name leads, and DNS is closed beside it.
            let can_look_up = !matches!(self.proxy, ProxySetting::Host(_));
            let checked = self.guard.check_for_proxy(url, can_look_up);
            checked.map_err(|reason| format!("Cannot fetch from {origin}: {reason}."))?;
        }
        self.agent.take_if(|(last, _)| *last != proxy);
        let (_, agent) = self
            .agent
            .get_or_insert_with(|| (proxy.clone(), agent(&self.guard, proxy.clone())));
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let request = agent
            .get(url.as_str())
            .config()
            .timeout_global(Some(time_left));
        request.build().call().or_else(|error| {
            let route = proxy.map(|it| format!(" through the proxy {}:{}", it.host(), it.port()));
            let advice = match &error {
                ureq::Error::Other(_) => String::new(),
                _ => self.proxy.advice(url),
            };
            bail!(
                "Cannot fetch from {origin}{}: {}.{advice}",
                route.unwrap_or_default(),
                explain(error)
            )
        })
    }
}

impl Download {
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
        ureq::Error::Other(error) => error.to_string(),
        other => other.to_string(),
    }
}

fn agent(guard: &Guard, proxy: Option<Proxy>) -> Agent {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let cryptography = rustls::crypto::ring::default_provider();
    let config = Config::builder()
        .proxy(proxy.clone())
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
    let connector = DefaultConnector::default();
    match proxy {
        // This agent looks up only the proxy, which is the user's choice and is often private.
        Some(_) => Agent::with_parts(config, connector, DefaultResolver::default()),
        None => Agent::with_parts(config, connector, guard.clone()),
    }
}
