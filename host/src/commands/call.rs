//! `call`: runs one tool, with no server.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use bx_authoring::gdb;
use bx_core::{Kind, Request, Session, Sets};
use bx_supervisor::worker::debugging::{self, Mode};
use serde_json::{Map, Value};
use tracing::Level;

use super::{load_plugins, report_start, with_workers};
use crate::config::{Config, Flags};

/// A call that is stopped at a breakpoint must not time out.
const DEBUGGING_TIMEOUT_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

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

    /// Stop in gdb there, as at src/lib.rs:12 or at a function. May be repeated
    #[arg(long = "break", value_name = "LOCATION")]
    breakpoints: Vec<String>,

    /// The gdb to run, such as rust-gdb
    #[arg(
        long,
        value_name = "PROGRAM",
        default_value = "gdb",
        requires = "breakpoints"
    )]
    gdb: PathBuf,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if args.breakpoints.is_empty() {
        debugging::enable(Mode::ReportFaults);
    } else {
        debugging::enable(Mode::AwaitDebugger);
        args.flags.call_timeout = Some(DEBUGGING_TIMEOUT_SECONDS);
    }
    let config = Config::load(&args.flags)?;
    let output = with_workers(&config, Level::WARN, async || {
        let session = session_with(&args.tool, &config).await?;
        let tool = session.item(Kind::Tool, &args.tool);
        let schema = tool.as_ref().map(|it| &it.definition["inputSchema"]);
        let arguments = parse_arguments(&args.arguments, schema.unwrap_or(&Value::Null))?;
        let request = Request::new(Kind::Tool, &args.tool, arguments);
        if args.breakpoints.is_empty() {
            return Ok(session.run(&request, None).await?.0);
        }
        let call = async |notices| session.run(&request, Some(notices)).await;
        Ok(gdb::run(&args.gdb, &args.breakpoints, call).await??.0)
    })?;
    if output.is_input_required() {
        let tool = args.tool;
        bail!("{tool} asks its caller for input, which only an MCP client can give");
    }

    let failed = output.is_error();
    let result = output.into_value();
    match (args.json, failed) {
        (true, _) => writeln!(stdout(), "{result:#}")?,
        (false, true) => print_content(&result, stderr())?,
        (false, false) => print_content(&result, stdout())?,
    }
    Ok(ExitCode::from(u8::from(failed)))
}

/// Looks for the tool in the sets of the type first, and then in every set.
async fn session_with(tool: &str, config: &Config) -> Result<Session> {
    // A server that is slow to start is waited for only as long as the tool is missing.
    let load = async |views: &[Sets]| {
        let patience = config.supervisor.load_timeout.saturating_mul(2);
        let mut supervisor = load_plugins(config, views, patience).await?;
        supervisor.wait_for_tool(tool).await;
        anyhow::Ok(supervisor)
    };
    // Unlike the catalog, the list has the two fixed tools too.
    let offers_it = |session: &Session| session.list(Kind::Tool).iter().any(|it| it.key == tool);
    // A tool is most likely in a type that the user named, and then no other set need be loaded.
    let chosen = [config.sets.clone()];
    let every = [config.sets.clone(), Sets::Every];
    if config.sets_are_chosen {
        let supervisor = load(&chosen).await?;
        let session = config.local_session(&supervisor, &config.sets);
        if offers_it(&session) {
            return report_start(&supervisor).map(|()| session);
        }
    }
    let supervisor = load(&every).await?;
    report_start(&supervisor)?;
    let [of_type, of_every_set] = every.map(|sets| config.local_session(&supervisor, &sets));
    let is_of_type = offers_it(&of_type);
    Ok(if is_of_type { of_type } else { of_every_set })
}

/// Values stay strings, which validation turns into what the schema wants.
fn parse_arguments(pairs: &[String], schema: &Value) -> Result<Map<String, Value>> {
    let mut arguments = Map::new();
    for pair in pairs {
        let (key, value) = (pair.split_once('='))
            .with_context(|| format!("write the argument `{pair}` as key=value"))?;
        let declared = &schema["properties"][key];
        let is_item =
            declared["type"] == "array" && serde_json::from_str::<Vec<Value>>(value).is_err();
        match arguments.get_mut(key) {
            None if is_item => drop(arguments.insert(key.into(), [value].into())),
            None => drop(arguments.insert(key.into(), value.into())),
            Some(Value::Array(items)) if is_item || declared.is_null() => items.push(value.into()),
            // A key that the schema lacks may be the alias of a list.
            Some(first) if declared.is_null() => *first = [first.take(), value.into()].into(),
            Some(_) => bail!("the argument `{key}` is given twice"),
        }
    }
    Ok(arguments)
}

fn print_content(result: &Value, mut output: impl Write) -> Result<()> {
    for block in result["content"].as_array().into_iter().flatten() {
        let texts = [&block["text"], &block["resource"]["text"], &block["uri"]];
        let kind = block["type"].as_str().unwrap_or_default();
        match texts.into_iter().find_map(Value::as_str) {
            Some(text) => writeln!(output, "{}", text.strip_suffix('\n').unwrap_or(text))?,
            None => writeln!(output, "[{kind} content; --json shows it]")?,
        }
    }
    Ok(())
}
