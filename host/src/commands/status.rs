//! `status`: asks running servers how they are.

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use bx_protocol::DENIED;
use bx_serve::auth::Token;
use bx_serve::http::Status;
use futures::future::join_all;
use reqwest::{Client, RequestBuilder, redirect};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::runtime::Builder;

use crate::config::{DEFAULT_HOST, DEFAULT_PORTS, parse_host};

/// How long a port has to answer.
const TIMEOUT: Duration = Duration::from_secs(3);
/// With a token, the server may first have to ask Forgejo.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: u64 = 1 << 20;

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
    Serving(Status),
    Refusing { refusal: String },
    Foreign { note: &'static str },
    Down {},
}

pub fn run(args: Args) -> Result<ExitCode> {
    let host = parse_host(&args.host)?;
    let token = args.token_file.as_ref().map(|path| {
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Token::new(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is empty", path.display()))
    });
    let token = token.transpose()?;
    let ports = if args.ports.is_empty() {
        DEFAULT_PORTS.map(|(_, port)| port).into()
    } else {
        args.ports
    };
    // The servers speak no TLS, so the client need not load the system's certificates.
    let client = bx_client::http_client_builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(redirect::Policy::none())
        .build()?;
    let reports = ports.into_iter().map(async |port| {
        let finding = examine(
            &client,
            &format!("http://{host}:{port}/status"),
            token.as_ref(),
        )
        .await;
        Report {
            port,
            up: matches!(finding, Finding::Serving(_) | Finding::Refusing { .. }),
            finding,
        }
    });
    let reports = Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(join_all(reports));
    if args.json {
        writeln!(stdout(), "{:#}", json!(reports))?;
    } else {
        for Report { port, up, finding } in reports {
            let line = format!(
                "{port}  {:4}  {}",
                if up { "up" } else { "down" },
                finding.describe(token.is_some())
            );
            writeln!(
                stdout(),
                "{}",
                line.trim_end().replace(char::is_control, " ")
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The token goes only to a server that has asked for one as bx-mcp does.
async fn examine(client: &Client, url: &str, token: Option<&Token>) -> Finding {
    match (ask(client.get(url).timeout(TIMEOUT)).await, token) {
        (Finding::Refusing { .. }, Some(token)) => {
            ask(client
                .get(url)
                .timeout(TOKEN_TIMEOUT)
                .bearer_auth(token.expose()))
            .await
        }
        (finding, _) => finding,
    }
}

async fn ask(request: RequestBuilder) -> Finding {
    let body = match request.send().await {
        Err(error) if error.is_connect() => return Finding::Down {},
        Err(error) if error.is_timeout() => {
            return Finding::Foreign {
                note: "something holds the port, and does not answer",
            };
        }
        Ok(reply) if reply.content_length().is_some_and(|size| size <= MAX_REPLY) => {
            reply.json().await.unwrap_or_default()
        }
        _ => Value::Null,
    };
    match body["error"]["message"].as_str() {
        Some(refusal) if body["error"]["code"] == DENIED.0 => Finding::Refusing {
            refusal: refusal.into(),
        },
        _ => serde_json::from_value(body).map_or(
            Finding::Foreign {
                note: "another program holds the port",
            },
            Finding::Serving,
        ),
    }
}

impl Finding {
    fn describe(self, has_token: bool) -> String {
        match self {
            Self::Serving(status) => {
                let (seconds, plugins) = (
                    status.uptime_seconds,
                    Vec::from_iter(status.plugins).join(", "),
                );
                let uptime = format!(
                    "{}:{:02}:{:02}",
                    seconds / 3600,
                    seconds / 60 % 60,
                    seconds % 60
                );
                let problems = (status.health.into_iter()).filter_map(|(name, health)| {
                    Some(format!("; {name} is sick: {}", health.problem?))
                });
                let (sets, tools, problems) =
                    (status.sets, status.tools, String::from_iter(problems));
                format!("type {sets}, {tools} tools, uptime {uptime}, plugins: {plugins}{problems}")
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
