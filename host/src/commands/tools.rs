//! `tools`: lists the tools of a type.

use std::io::{Write, stdout};
use std::slice;
use std::time::Duration;

use anyhow::Result;
use bx_core::Kind;
use serde_json::Value;
use tracing::Level;

use super::{load_plugins, report_start, with_workers};
use crate::config::{Config, Flags};

#[derive(clap::Args)]
pub struct Args {
    /// Print the tools' definitions, as a JSON list
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<()> {
    let config = Config::load(&args.flags)?;
    let mut tools = with_workers(&config, Level::WARN, async || {
        let sets = &config.sets;
        let supervisor = load_plugins(&config, slice::from_ref(sets), Duration::MAX).await?;
        report_start(&supervisor)?;
        Ok(config.local_session(&supervisor, sets).list(Kind::Tool))
    })?;
    tools.retain(|tool| tool.is_late_tool() || !config.calls.late_tools_only);
    if args.json {
        let definitions = tools.iter().map(|tool| tool.definition.clone());
        writeln!(stdout(), "{:#}", Value::from_iter(definitions))?;
        return Ok(());
    }
    let width = tools.iter().map(|tool| tool.key.len()).max().unwrap_or(0);
    for tool in &tools {
        let summary = first_sentence(&tool.definition["description"]);
        writeln!(stdout(), "{:width$}  {summary}", tool.key)?;
    }
    Ok(())
}

fn first_sentence(description: &Value) -> String {
    let words = description.as_str().unwrap_or_default().split_whitespace();
    let text = Vec::from_iter(words).join(" ");
    let first = text.split_inclusive(". ").next();
    first.unwrap_or_default().trim_end().to_owned()
}
