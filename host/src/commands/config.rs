//! `config check` and `config print`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use bx_core::Sets;
use bx_editors::{CheckedFile, EDITORS, Editor, Endpoint};
use bx_process::orphans;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, DEFAULT_PORTS, Flags, path_text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check an editor's MCP config file; exit 1 if it has errors
    Check(Check),
    /// Print an editor's config file with an entry for this bx-mcp
    Print(Print),
}

#[derive(clap::Args)]
pub struct Check {
    /// The file to check [default: the client's usual one]
    file: Option<PathBuf>,
    /// The editor that reads the file [default: told from the path, else devin]
    #[arg(long, value_parser = client_parser(), ignore_case = true)]
    client: Option<&'static Editor>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Start or connect to each server and list its tools. This runs the file's commands
    #[arg(long)]
    probe: bool,
    /// How long each probed server has to answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30, requires = "probe", value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("remote").multiple(true))]
pub struct Print {
    /// The editor to print for
    #[arg(value_parser = client_parser(), ignore_case = true)]
    client: &'static Editor,
    /// The server's name in the editor
    #[arg(long, default_value = "bx-mcp", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// Have the editor start bx-mcp itself (the default)
    #[arg(long, conflicts_with = "remote")]
    stdio: bool,
    /// Connect to a running bx-mcp on this machine, at the type's default port
    #[arg(long, group = "remote")]
    http: bool,
    /// Connect to a running bx-mcp on this machine, at this port
    #[arg(long, group = "remote", conflicts_with = "url", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Connect to a running bx-mcp at this URL
    #[arg(long, group = "remote")]
    url: Option<String>,
    /// Have the editor send the key that it finds in this environment variable
    #[arg(long, value_name = "VARIABLE", requires = "remote")]
    key_env: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

fn client_parser() -> impl TypedValueParser<Value = &'static Editor> {
    PossibleValuesParser::new(EDITORS.iter().map(|client| client.id))
        .try_map(|id| Editor::by_id(&id).ok_or("unknown client"))
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check(check) => check.run(),
        Command::Print(print) => print.run(),
    }
}

impl Check {
    fn run(self) -> anyhow::Result<ExitCode> {
        let mut file = CheckedFile::read(self.file, self.client)?;
        if self.probe {
            probe(&mut file, Duration::from_secs(self.timeout))?;
        }
        let report = file.into_report();
        let text = if self.json {
            format!("{:#}\n", report.to_json())
        } else {
            report.to_string()
        };
        std::io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::from(u8::from(report.error_count() > 0)))
    }
}

/// Probes until done or interrupted. Either way, no process that a server started is left.
fn probe(file: &mut CheckedFile, timeout: Duration) -> anyhow::Result<()> {
    orphans::adopt().context("cannot keep track of the servers' processes")?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! {
            () = file.probe(timeout) => return Ok(()),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        bail!("the probe was interrupted")
    });
    // This waits for servers that are being stopped, but not for a name lookup that is stuck.
    runtime.shutdown_timeout(bx_client::EXIT_GRACE * 2);
    orphans::kill();
    outcome
}

impl Print {
    fn run(self) -> anyhow::Result<ExitCode> {
        let endpoint = match self.url()? {
            Some(url) => Endpoint::Http {
                url,
                key_variable: self.key_env,
            },
            None => Endpoint::Stdio {
                command: path_text(&std::env::current_exe()?)?,
                args: start_args(self.flags)?,
            },
        };
        let text = bx_editors::config_file(self.client, &self.name, &endpoint)?;
        std::io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }

    fn url(&self) -> anyhow::Result<Option<String>> {
        let local = |port| format!("http://127.0.0.1:{port}/mcp");
        let url = match (&self.url, self.port) {
            (Some(url), _) => url.clone(),
            (None, Some(port)) => local(port),
            (None, None) if self.http => local(default_port(&Config::load(&self.flags)?.sets)?),
            (None, None) => return Ok(None),
        };
        let _ = writeln!(
            std::io::stderr(),
            "This entry connects to a running server: give `bx-mcp start` the serving flags."
        );
        Ok(Some(url))
    }
}

fn start_args(flags: Flags) -> anyhow::Result<Vec<String>> {
    let config = Config::load(&flags)?;
    let command = vec!["start".to_owned(), "--stdio".to_owned()];
    Ok([command, flags.into_arguments(&config)?].concat())
}

fn default_port(sets: &Sets) -> anyhow::Result<u16> {
    let name = sets.to_string();
    let found = DEFAULT_PORTS.iter().find(|(other, _)| *other == name);
    found
        .map(|(_, port)| *port)
        .with_context(|| format!("the type `{name}` has no default port; give --port or --url"))
}
