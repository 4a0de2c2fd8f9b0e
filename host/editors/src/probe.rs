//! Connects to each server as the editor would, and asks for its tools.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use bx_client::{Client, ClientError, Endpoint, Url};
use futures::{StreamExt, stream};

use self::ProbeError::{Failed, Inconclusive, Skipped};
use crate::editor::Transport;
use crate::expand::Expander;
use crate::report::Report;
use crate::scrub::Scrubber;
use crate::server::{Local, Remote, Server, Target};

const MAX_CONCURRENT_SERVERS: usize = 8;

/// Why a server's tools were not listed.
enum ProbeError {
    /// The editor would not start the server from this file.
    Skipped,
    /// The editor may get further than the probe can, for this reason.
    Inconclusive(String),
    Failed {
        cause: String,
        /// What the server or a library said, which may hold secrets.
        output: String,
        fix: &'static str,
    },
}

fn failed(cause: impl ToString, fix: &'static str) -> ProbeError {
    let (cause, output) = (cause.to_string(), String::new());
    Failed { cause, output, fix }
}

/// Adds to `report` the tools that the editor would offer from each server, or why it would not.
pub async fn probe_all(
    servers: &[Server],
    expander: &Expander,
    timeout: Duration,
    report: &mut Report,
) {
    let probes = stream::iter(servers).map(|server| list_tools(server, expander, timeout));
    let outcomes: Vec<_> = probes.buffered(MAX_CONCURRENT_SERVERS).collect().await;
    let mut total = 0;
    for (index, (server, outcome)) in servers.iter().zip(outcomes).enumerate() {
        let scrubber = Scrubber::new(server, expander);
        report.about(&server.name, |report| match outcome {
            Ok(mut tools) => {
                tools.retain(|tool| server.offers(tool));
                total += tools.len();
                let names = tools.iter().map(|tool| scrubber.name(tool));
                report.servers[index].tools = Some(names.collect());
            }
            Err(Skipped) => {}
            Err(Inconclusive(cause)) => {
                let fix = "check this server in the editor";
                report.warning(server.line, &format!("not probed: {cause}"), fix);
            }
            Err(Failed { cause, output, fix }) => {
                let output = scrubber.excerpt(&output);
                let separator = if output.is_empty() { "" } else { ": " };
                let message = format!("the probe failed: {cause}{separator}{output}");
                report.error(server.line, &message, fix);
            }
        });
    }
    report.is_probed = true;
    let (editor, title) = (expander.editor, expander.editor.title);
    if let Some(limit) = editor.tool_limit.filter(|limit| total > *limit) {
        let place = editor.disabled_tools_key.map(|key| format!("`{key}`"));
        let place = place.as_deref().unwrap_or("the editor");
        let message = format!("the servers offer {total} tools, over {title}'s limit of {limit}");
        let fix = format!("remove a server, or turn tools off in {place}");
        report.warning(None, &message, &fix);
    }
}

async fn list_tools(
    server: &Server,
    expander: &Expander,
    timeout: Duration,
) -> Result<Vec<String>, ProbeError> {
    if server.is_disabled || server.has_errors {
        return Err(Skipped);
    }
    if let Some(placeholder) = &server.substitutions.editor_only {
        let cause = format!("only the editor has the value of {placeholder}");
        return Err(Inconclusive(cause));
    }
    let endpoint = match &server.target {
        Target::Local(local) => local_endpoint(local, expander)?,
        Target::Remote(remote) => remote_endpoint(remote)?,
        Target::External => return Err(Skipped),
    };
    let mut client = Client::new(endpoint).map_err(|error| failed(&error, fix_for(&error)))?;
    let outcome = tokio::time::timeout(timeout, client.list_tools()).await;
    let exit = client.close().await;
    let mut output = exit.stderr;
    let (cause, fix) = match (outcome, exit.status) {
        (Ok(Ok(tools)), _) => return Ok(tools.into_iter().map(|it| it.name.into()).collect()),
        (Ok(Err(error @ ClientError::SignInRequired)), _) => {
            return Err(Inconclusive(error.to_string()));
        }
        (Ok(Err(error @ ClientError::OutputClosed)), Some(status)) => {
            (format!("{error} (it {status})"), fix_for(&error))
        }
        (Ok(Err(error)), _) => {
            output = error.detail().map_or(output, str::to_owned);
            (error.to_string(), fix_for(&error))
        }
        (Err(_), _) => (
            format!("it timed out after {} s", timeout.as_secs()),
            "check that it speaks MCP over this transport, or raise --timeout",
        ),
    };
    Err(Failed { cause, output, fix })
}

fn local_endpoint(local: &Local, expander: &Expander) -> Result<Endpoint<'static>, ProbeError> {
    let (Local { words, env, cwd }, editor) = (local, expander.editor);
    if !cwd.is_dir() {
        let fix = "create the folder, or correct `cwd`";
        return Err(failed("its working folder does not exist", fix));
    }
    let mut words = words.iter().map(|word| match Path::new(&word.value) {
        path if editor.expands_tilde && path.starts_with("~") => expander.resolve_path(&word.value),
        path => path.to_owned(),
    });
    let mut command = Command::new(words.next().unwrap_or_default());
    if let Some(inherited) = &expander.inherited {
        command.env_clear().envs(inherited);
    }
    command.envs(editor.project_variable.map(|name| (name, cwd)));
    command.args(words).envs(env).current_dir(cwd);
    Ok(Endpoint::Stdio(command.into()))
}

fn remote_endpoint(remote: &Remote) -> Result<Endpoint<'_>, ProbeError> {
    let url = Url::parse(&remote.url.value).map_err(|error| {
        let fix = "give its placeholders values";
        failed(format!("the URL is not valid: {error}"), fix)
    })?;
    match (url.scheme(), remote.transport) {
        ("http" | "https", Transport::Http(kind)) => Ok(Endpoint::Http(url, &remote.headers, kind)),
        _ => Err(Inconclusive("the probe speaks only stdio and HTTP".into())),
    }
}

fn fix_for(error: &ClientError) -> &'static str {
    use ClientError::*;
    let check_url = "check the URL's path, and that `type` matches the server's transport";
    match error {
        CommandNotFound => "install it, or give its absolute path",
        Spawn(_) => "check that it is an executable program",
        OutputClosed => "run its command in a terminal to see why",
        InvalidHeader => "remove line breaks from values, and spaces from names",
        Connect { is_https: true, .. } => {
            "check the URL's host and port, and that the server speaks HTTPS there with a trusted certificate"
        }
        Connect { .. } => "check that the server is running, and the URL's host and port",
        HttpStatus(status) => match status.as_u16() {
            401 | 403 => "check the credentials in the entry's headers",
            300..400 => "it redirects to another origin: write the final URL",
            400..500 => check_url,
            _ => "see the server's log",
        },
        ForeignEndpoint => "use the server's own address, or correct its base URL",
        BrokenResponse => "see the server's log",
        EmptyResponse | NotJsonRpc => check_url,
        TooMuchData | InvalidResult(_) | UnknownRevision => "check that it is an MCP server",
        Rpc(..) | SignInRequired | Login(_) => "check the server's settings and credentials",
    }
}
