use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::runtime::Builder;
use tracing::Level;

use crate::catalog::Kind;
use crate::config::{Config, Flags};
use crate::dispatch::{Caller, Dispatcher};
use crate::supervisor::Supervisor;

#[derive(clap::Args)]
pub struct Args {
    /// Print the tools' definitions, as a JSON list
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    super::with_workers(
        Config::load(&args.flags)?,
        Level::WARN,
        Builder::new_current_thread(),
        async |config| {
            let supervisor =
                Supervisor::load(config.clone(), [config.sets.clone()], Duration::MAX).await;
            supervisor.report_start()?;
            let tools = Dispatcher::new(config.clone(), supervisor.catalog(&config.sets))
                .list(Kind::Tool, &Caller::LOCAL);
            if args.json {
                writeln!(
                    stdout(),
                    "{:#}",
                    tools
                        .iter()
                        .map(|tool| tool.definition.clone())
                        .collect::<Value>()
                )?;
                return Ok(ExitCode::SUCCESS);
            }
            let width = tools.iter().map(|tool| tool.key.len()).max().unwrap_or(0);
            for tool in &tools {
                writeln!(
                    stdout(),
                    "{:width$}  {}",
                    tool.key,
                    first_sentence(&tool.definition["description"])
                )?;
            }
            Ok(ExitCode::SUCCESS)
        },
    )
}

fn first_sentence(description: &Value) -> String {
    let text = description
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    text.split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim_end()
        .to_owned()
}
