//! Where the HTTP server listens, and which names and pages may reach it.

use anyhow::{Context, Result, bail, ensure};
use bx_core::Sets;
use bx_serve::auth::{AuthConfig, AuthMethod, KeyRule};
use bx_serve::http::Settings;
use url::{Host, Url};

use super::flags::words;
use super::{Config, auth, parse_sets, text_variable, timeout};

pub const DEFAULT_HOST: &str = "127.0.0.1";
pub const DEFAULT_PORTS: [(&str, u16); 6] = [
    ("all", 9191),
    ("codex", 9192),
    ("old", 9193),
    ("terminal", 9194),
    ("git", 9195),
    ("todo", 9196),
];
/// The types that `all` opens when no port is named.
const OPENED_BY_ALL: [&str; 3] = ["all", "codex", "old"];
const DEFAULT_MAX_SESSIONS: usize = 10_000;
const DAY: f64 = 24.0 * 60.0 * 60.0;

#[derive(Default, clap::Args)]
#[group(id = "http")]
pub struct HttpFlags {
    /// The port; 0 takes a free one [default: all 9191 to 9193, codex 9192, old 9193, terminal 9194, git 9195, todo 9196]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,

    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    pub host: Option<String>,

    /// A further name by which clients may reach the server; may be repeated
    #[arg(long = "allow-host", value_name = "NAME", value_delimiter = ',')]
    pub allowed_hosts: Vec<String>,

    /// A web origin whose pages may use the server; may be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN", value_delimiter = ',')]
    pub allowed_origins: Vec<String>,

    /// The URL at which a reverse proxy offers the server
    #[arg(long, value_name = "URL")]
    pub public_url: Option<String>,
}

impl HttpFlags {
    /// The keys of `bx-mcp.toml` that these flags take the place of, and that need no restart.
    pub fn overridden_keys(&self) -> Vec<&'static str> {
        Vec::from_iter(self.public_url.is_some().then_some("public_url"))
    }

    /// The arguments that gave these flags.
    pub fn into_arguments(self) -> Vec<String> {
        let Self {
            port,
            host,
            allowed_hosts,
            allowed_origins,
            public_url,
        } = self;
        let mut valued = Vec::from_iter(host.map(|it| ("--host", it)));
        valued.extend(port.map(|it| ("--port", it.to_string())));
        valued.extend(allowed_hosts.into_iter().map(|it| ("--allow-host", it)));
        valued.extend(allowed_origins.into_iter().map(|it| ("--allow-origin", it)));
        valued.extend(public_url.map(|it| ("--public-url", it)));
        words(valued)
    }
}

pub struct HttpConfig {
    pub host: Host,
    /// `settings` has the sets of each.
    pub ports: Vec<u16>,
    /// Whether the type has chosen the ports.
    pub has_default_ports: bool,
    pub settings: Settings,
    pub auth: AuthConfig,
}

impl HttpConfig {
    pub fn load(config: &Config, http: &HttpFlags) -> Result<Self> {
        let file = &*config.file;
        let host = http.host.as_ref().or(file.host.as_ref());
        let host = parse_host(host.map_or(DEFAULT_HOST, String::as_str))?;
        let chosen_port = http.port.or(file.port);
        let (sets, ports): (Vec<_>, Vec<_>) = ports(&config.sets, chosen_port)?.into_iter().unzip();
        let public_url = http.public_url.as_ref().or(file.public_url.as_ref());
        let public_url = public_url.map(|url| base_url("public_url", url));
        let public_url = public_url.transpose()?;
        let (mut allowed_hosts, mut allowed_origins) = (vec![host.clone()], Vec::new());
        if let Some(url) = &public_url {
            if ports.len() > 1 {
                bail!(
                    "`public_url` stands for one port, and the type `all` opens three; pass --port"
                );
            }
            allowed_hosts.extend(url.host().map(|host| host.to_owned()));
            allowed_origins.push(url.origin().ascii_serialization());
        }
        for name in http.allowed_hosts.iter().chain(&file.allowed_hosts) {
            allowed_hosts.push(parse_host(name)?);
        }
        for origin in http.allowed_origins.iter().chain(&file.allowed_origins) {
            allowed_origins.push(parse_origin(origin)?);
        }

        let max_sessions = file.max_sessions.unwrap_or(DEFAULT_MAX_SESSIONS);
        ensure!(max_sessions > 0, "`max_sessions` must be at least 1");
        let auth = auth::load(file, public_url.as_ref())?;
        let settings = Settings {
            work_dir: config.supervisor.work_dir.as_path().into(),
            sets,
            public_url,
            allowed_hosts,
            allowed_origins,
            strict_auth: file.strict_auth || auth.implies_strict_auth(),
            max_sessions,
            session_idle_timeout: timeout("session idle", file.session_idle_timeout, DAY)?,
            upload_timeout: timeout("upload", file.upload_timeout, 60.0)?,
            shutdown_timeout: timeout("shutdown", file.shutdown_timeout, 10.0)?,
        };
        Ok(Self {
            host,
            ports,
            has_default_ports: chosen_port.is_none(),
            settings,
            auth,
        })
    }

    pub fn warn_of_weak_auth(&self) {
        let AuthMethod::Keys(rule) = self.auth.method else {
            return;
        };
        if text_variable("MCP_FORGEJO_SERVER").is_some() {
            tracing::warn!("MCP_FORGEJO_SERVER has no effect without MCP_AUTH_METHOD=forgejo");
        }
        if rule == KeyRule::UnlessLocal && self.settings.public_url.is_some() {
            tracing::warn!(
                "a proxy on this machine that adds no forwarding header lets everyone in as local; set MCP_REQUIRE_AUTH=1"
            );
        }
    }
}

fn ports(sets: &Sets, chosen: Option<u16>) -> Result<Vec<(Sets, u16)>> {
    if let Some(port) = chosen {
        return Ok(vec![(sets.clone(), port)]);
    }
    let (name, mut ports) = (sets.to_string(), Vec::new());
    for (other, port) in DEFAULT_PORTS {
        if other == name || name == "all" && OPENED_BY_ALL.contains(&other) {
            ports.push((parse_sets(other, &[])?, port));
        }
    }
    if ports.is_empty() {
        bail!("the type `{name}` has no default port; pass --port, or --stdio");
    }
    Ok(ports)
}

/// Takes an IPv6 address with or without its brackets.
pub fn parse_host(name: &str) -> Result<Host> {
    let name = name.trim();
    let host = name.parse().map(Host::Ipv6).or_else(|_| Host::parse(name));
    host.ok().filter(|_| !name.contains('*')).with_context(|| {
        format!(
            "`{name}` is not a host; give one name or address, with no scheme, port or wildcard"
        )
    })
}

fn parse_origin(text: &str) -> Result<String> {
    let origin = Url::parse(text).ok().filter(|url| {
        url.has_host() && matches!(url.path(), "" | "/") && !text.contains(['*', '?', '#', '@'])
    });
    let origin = origin.with_context(|| {
        format!("`{text}` is not an origin; write it like https://app.example.com:8443, with no path or wildcard")
    })?;
    Ok(origin.as_str().trim_end_matches('/').to_owned())
}

/// Ends the path with a slash, so that joining keeps it. An error never shows the URL, which could hold a secret.
pub(super) fn base_url(setting: &str, text: &str) -> Result<Url> {
    let mut url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => bail!("{setting} must be a URL that starts with https:// or http://"),
    };
    if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
        bail!("{setting} must be a URL with no user name, password, query or fragment");
    }
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}
