//! Connects to each server as the editor would, and asks for its tools.

mod http;
mod scrub;
mod session;
mod stdio;

use std::time::Duration;

use anyhow::{Context, bail};
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use self::scrub::Scrubber;
use super::clients::Client;
use super::report::Findings;
use super::server::Server;
use super::target::Target;
use super::variables::Scope;
use crate::linux;

const AT_ONCE: usize = 8;
/// The most that one server may send.
const MAX_BYTES: usize = 16 << 20;

/// Why a server's tools could not be listed.
struct Failure {
    /// In the checker's own words.
    cause: String,
    /// What the server or a library said, which may hold secrets.
    quoted: String,
    fix: &'static str,
    /// False when the editor may get further than the probe can.
    is_certain: bool,
}

impl Failure {
    fn new(cause: impl Into<String>, fix: &'static str) -> Self {
        Self {
            cause: cause.into(),
            quoted: String::new(),
            fix,
            is_certain: true,
        }
    }

    fn inconclusive(cause: impl Into<String>) -> Self {
        Self {
            is_certain: false,
            ..Self::new(cause, "check this server in the editor")
        }
    }

    fn too_much() -> Self {
        Self::new(
            format!("the server sent over {} MiB", MAX_BYTES >> 20),
            "check that it is an MCP server",
        )
    }

    fn quoting(self, quoted: impl Into<String>) -> Self {
        Self {
            quoted: quoted.into(),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    allowed: Duration,
}

impl Deadline {
    async fn bound<T>(self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::time::timeout_at(self.at, work)
            .await
            .unwrap_or_else(|_| {
                let cause = format!("it timed out after {} s", self.allowed.as_secs());
                Err(Failure::new(
                    cause,
                    "check that it speaks MCP over this transport, or raise --timeout",
                ))
            })
    }
}

/// Returns, for each server, the tools that the editor would offer, if the probe got that far.
pub fn all(
    servers: &[Server],
    scope: &Scope,
    timeout: Duration,
    findings: &mut Findings,
) -> anyhow::Result<Vec<Option<Vec<String>>>> {
    linux::adopt_orphans().context("cannot keep track of the servers' processes")?;
    // A shell can hand children over, with `exec` or `>(…)`. They are not the probe's to end.
    let earlier_children = linux::children();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcomes = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let probes = futures::stream::iter(servers).map(|server| one(server, scope, timeout));
        tokio::select! {
            outcomes = probes.buffered(AT_ONCE).collect::<Vec<_>>() => return Ok(outcomes),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        bail!("the probe was interrupted")
    });
    // A stuck name lookup must not outlast the timeout.
    runtime.shutdown_background();
    linux::kill_children(|child| earlier_children.contains(&child));

    let record = |(server, outcome): (&Server, Option<_>)| {
        findings.about(&server.name, |findings| {
            record(server, outcome?, scope, findings)
        })
    };
    let listed: Vec<_> = servers.iter().zip(outcomes?).map(record).collect();
    check_total(
        listed.iter().flatten().map(Vec::len).sum(),
        scope.client,
        findings,
    );
    Ok(listed)
}

/// `None` for a server that the editor would not start from this file.
async fn one(
    server: &Server,
    scope: &Scope,
    timeout: Duration,
) -> Option<Result<Vec<String>, Failure>> {
    if server.is_disabled || server.has_errors {
        return None;
    }
    if let Some(placeholder) = &server.unknowable {
        return Some(Err(Failure::inconclusive(format!(
            "only the editor has the value of {placeholder}"
        ))));
    }
    let deadline = Deadline {
        at: Instant::now() + timeout,
        allowed: timeout,
    };
    match &server.target {
        Target::Local(local) => Some(stdio::list_tools(local, scope, deadline).await),
        Target::Remote(remote) => Some(http::list_tools(remote, deadline).await),
        Target::External => None,
    }
}

fn record(
    server: &Server,
    outcome: Result<Vec<String>, Failure>,
    scope: &Scope,
    findings: &mut Findings,
) -> Option<Vec<String>> {
    let scrubber = Scrubber::new(server, &scope.environment);
    match outcome {
        Ok(tools) => {
            let is_offered = |tool: &&String| {
                !server.disabled_tools.contains(tool)
                    && server
                        .enabled_tools
                        .as_ref()
                        .is_none_or(|only| only.contains(tool))
            };
            return Some(
                tools
                    .iter()
                    .filter(is_offered)
                    .map(|tool| scrubber.name(tool))
                    .collect(),
            );
        }
        Err(Failure {
            cause,
            fix,
            is_certain: false,
            ..
        }) => findings.warning(server.line, format!("not probed: {cause}"), fix),
        Err(Failure {
            cause, quoted, fix, ..
        }) => {
            let quoted = scrubber.excerpt(&quoted);
            let separator = if quoted.is_empty() { "" } else { ": " };
            findings.error(
                server.line,
                format!("the probe failed: {cause}{separator}{quoted}"),
                fix,
            );
        }
    }
    None
}

fn check_total(total: usize, client: &Client, findings: &mut Findings) {
    if let Some(limit) = client.tool_limit.filter(|limit| total > *limit) {
        let place = client
            .disabled_tools_key
            .map_or("the editor".to_owned(), |key| format!("`{key}`"));
        let message = format!(
            "the servers offer {total} tools, over {}'s limit of {limit}",
            client.title
        );
        findings.warning(
            None,
            message,
            format!("remove a server, or turn tools off in {place}"),
        );
    }
}
