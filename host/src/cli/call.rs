use std::io::{Write, stderr, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use tokio::runtime::Builder;
use tracing::Level;

use crate::catalog::Kind;
use crate::config::{Config, Flags, Sets};
use crate::dispatch::{Caller, Dispatcher, Request};
use crate::supervisor::Supervisor;

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name
    tool: String,

    /// Its arguments. For a list, repeat the key or give JSON
    #[arg(value_name = "KEY=VALUE")]
    arguments: Vec<String>,

    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let output = super::with_workers(
        Config::load(&args.flags)?,
        Level::WARN,
        Builder::new_current_thread(),
        async |config| {
            let supervisor = Supervisor::load(
                config.clone(),
                [config.sets.clone(), Sets::Every],
                Duration::MAX,
            )
            .await;
            supervisor.report_start()?;
            // Where sets share a name, the chosen type says which is meant.
            let is_chosen = supervisor
                .catalog(&config.sets)
                .borrow()
                .get(Kind::Tool, &args.tool)
                .is_some();
            let dispatcher = Dispatcher::new(
                config.clone(),
                supervisor.catalog(if is_chosen {
                    &config.sets
                } else {
                    &Sets::Every
                }),
            );
            let catalog = dispatcher.catalog();
            let schema = catalog
                .get(Kind::Tool, &args.tool)
                .map_or(&Value::Null, |entry| &entry.item.definition["inputSchema"]);
            let request = Request::new(
                Kind::Tool,
                &args.tool,
                parse_arguments(&args.arguments, schema)?,
            );
            Ok(dispatcher.run(&Caller::LOCAL, request, None).await?)
        },
    )?;
    ensure!(
        !output.is_input_required(),
        "{} asks its caller for input, which only an MCP client can give",
        args.tool
    );

    let failed = output.is_error();
    let result = output.into_value();
    match (args.json, failed) {
        (true, _) => writeln!(stdout(), "{result:#}")?,
        (false, true) => print_content(&result, stderr())?,
        (false, false) => print_content(&result, stdout())?,
    }
    Ok(if failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Values stay strings, which validation turns into what the schema wants.
fn parse_arguments(pairs: &[String], schema: &Value) -> Result<Map<String, Value>> {
    let mut arguments = Map::new();
    for pair in pairs {
        let (key, value) = pair
            .split_once('=')
            .with_context(|| format!("write the argument `{pair}` as key=value"))?;
        let is_list_item = schema["properties"][key]["type"] == "array"
            && serde_json::from_str::<Vec<Value>>(value).is_err();
        match arguments.get_mut(key) {
            Some(Value::Array(items)) if is_list_item => items.push(value.into()),
            earlier => {
                ensure!(earlier.is_none(), "the argument `{key}` is given twice");
                arguments.insert(
                    key.into(),
                    if is_list_item {
                        vec![value].into()
                    } else {
                        value.into()
                    },
                );
            }
        }
    }
    Ok(arguments)
}

fn print_content(result: &Value, mut output: impl Write) -> Result<()> {
    for block in result["content"].as_array().into_iter().flatten() {
        match block["text"]
            .as_str()
            .or(block["resource"]["text"].as_str())
            .or(block["uri"].as_str())
        {
            Some(text) => writeln!(output, "{}", text.strip_suffix('\n').unwrap_or(text))?,
            None => writeln!(
                output,
                "[{} content; --json shows it]",
                block["type"].as_str().unwrap_or_default()
            )?,
        }
    }
    Ok(())
}
