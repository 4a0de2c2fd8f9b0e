//! `status`: asks running servers how they are.

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bx_core::report::State;
use bx_protocol::DENIED;
use bx_serve::auth::Token;
use bx_serve::http::Status;
use bx_serve::shared;
use futures::future::join_all;
use reqwest::{Client, RequestBuilder, redirect};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Builder;

use crate::config::{DEFAULT_HOST, DEFAULT_PORTS, parse_host, socket_folder};

/// How long a port has to answer.
const TIMEOUT: Duration = Duration::from_secs(3);
/// With a token, the server may first have to ask Forgejo.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: u64 = 1 << 20;
const SILENT: &str = "something holds the port, and does not answer";
const OTHER: &str = "another program holds the port";

#[derive(clap::Args)]
pub struct Args {
    /// A port to ask; may be repeated [default: 9191 to 9196]
    #[arg(long = "port", value_name = "N", value_delimiter = ',')]
    ports: Vec<u16>,

    /// The address that the server listens on
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_HOST)]
    host: String,

    /// A file that holds an API key or a Forgejo token, for a server that asks for one
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Ask this user's shared servers, and no port
    #[arg(long, conflicts_with_all = ["ports", "host", "token_file"])]
    shared: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    port: u16,
    up: bool,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Finding {
    Serving(Box<Status>),
    Refusing { refusal: String },
    Foreign { note: &'static str },
    Down {},
}

pub fn run(args: Args) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    if args.shared {
        let servers = runtime.block_on(shared::running_servers(&socket_folder()?));
        return print_shared(&servers, args.json);
    }
    let host = parse_host(&args.host)?;
    let token = args.token_file.as_deref().map(read_token).transpose()?;
    let mut ports = args.ports;
    if ports.is_empty() {
        ports = DEFAULT_PORTS.map(|(_, port)| port).into();
    }
    // The servers speak no TLS, so the client need not load the system's certificates.
    let client = bx_client::http_client_builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(redirect::Policy::none())
        .build()?;
    let reports = ports.into_iter().map(async |port| {
        let url = format!("http://{host}:{port}/status");
        let finding = examine(&client, &url, token.as_ref()).await;
        let up = matches!(finding, Finding::Serving(_) | Finding::Refusing { .. });
        Report { port, up, finding }
    });
    let reports = runtime.block_on(join_all(reports));
    if args.json {
        writeln!(stdout(), "{:#}", json!(reports))?;
        return Ok(());
    }
    for Report { port, up, finding } in reports {
        let state = if up { "up" } else { "down" };
        let line = format!("{port}  {state:4}  {}", finding.describe(token.is_some()));
        let line = line.trim_end().replace(char::is_control, " ");
        writeln!(stdout(), "{line}")?;
    }
    Ok(())
}

fn print_shared(servers: &[shared::Status], as_json: bool) -> Result<()> {
    if as_json {
        return Ok(writeln!(stdout(), "{:#}", json!(servers))?);
    }
    if servers.is_empty() {
        writeln!(stdout(), "No shared server is running.")?;
    }
    for server in servers {
        let (pid, relays, log) = (server.pid, server.relays, server.log.display());
        writeln!(stdout(), "process {pid}\n  relays: {relays}\n  log: {log}")?;
        for work_dir in &server.work_dirs {
            writeln!(stdout(), "  work dir: {}", work_dir.display())?;
        }
    }
    Ok(())
}

fn read_token(path: &Path) -> Result<Token> {
    let shown = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {shown}"))?;
    Token::new(text.trim_start_matches('\u{feff}')).with_context(|| format!("{shown} is empty"))
}

/// The token goes only to a server that has asked for one as bx-mcp does.
async fn examine(client: &Client, url: &str, token: Option<&Token>) -> Finding {
    match (ask(client.get(url).timeout(TIMEOUT)).await, token) {
        (Finding::Refusing { .. }, Some(token)) => {
            let request = client.get(url).timeout(TOKEN_TIMEOUT);
            ask(request.bearer_auth(token.expose())).await
        }
        (finding, _) => finding,
    }
}

async fn ask(request: RequestBuilder) -> Finding {
    let body = match request.send().await {
        Err(error) if error.is_connect() => return Finding::Down {},
        Err(error) if error.is_timeout() => return Finding::Foreign { note: SILENT },
        Ok(reply) if reply.content_length().is_some_and(|size| size <= MAX_REPLY) => {
            reply.json().await.unwrap_or_default()
        }
        _ => Value::Null,
    };
    match body["error"]["message"].as_str() {
        Some(refusal) if body["error"]["code"] == DENIED.0 => Finding::Refusing {
            refusal: refusal.into(),
        },
        _ => Box::deserialize(&body).map_or(Finding::Foreign { note: OTHER }, Finding::Serving),
    }
}

impl Finding {
    fn describe(self, has_token: bool) -> String {
        match self {
            Self::Serving(status) => {
                let status = *status;
                let Status { sets, tools, .. } = status;
                let (minutes, seconds) = (status.uptime_seconds / 60, status.uptime_seconds % 60);
                let uptime = format!("{}:{:02}:{seconds:02}", minutes / 60, minutes % 60);
                let titles = status.plugins.into_iter().map(|name| {
                    let version = status.versions.get(&name);
                    version.map(|it| format!("{name} {it}")).unwrap_or(name)
                });
                let mut plugins = Vec::from_iter(titles).join(", ");
                for (name, _) in status.states.iter().filter(|it| *it.1 == State::Failed) {
                    plugins += &format!("; {name} did not load");
                }
                for name in status.outdated {
                    plugins += &format!("; {name} is served in its last good version");
                }
                for (name, health) in status.health {
                    plugins.extend(health.problem.map(|it| format!("; {name} is sick: {it}")));
                }
                format!("type {sets}, {tools} tools, uptime {uptime}, plugins: {plugins}")
            }
            Self::Refusing { refusal } if has_token => refusal,
            Self::Refusing { .. } => {
                "authentication required; pass --token-file for details".into()
            }
            Self::Foreign { note } => note.into(),
            Self::Down {} => String::new(),
        }
    }
}
