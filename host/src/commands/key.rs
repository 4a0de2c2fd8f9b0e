//! `key`: adds, lists and revokes API keys.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use bx_core::{Caller, Sets};
use bx_serve::auth::key_file::{self, Key};
use serde_json::{Value, json};

use crate::config::{self, Config, Flags};

const MAX_NAME_LENGTH: usize = 64;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key and print it; it cannot be shown again
    Add(AddArgs),
    /// List the keys' names
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Withdraw a key, also from running servers
    Revoke { name: String },
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// Whose key it is, for the log and for plugins
    name: String,

    /// The tool sets that it opens under MCP_REQUIRE_AUTH=2, with commas [default: every set]
    #[arg(long = "type", value_name = "SETS")]
    sets: Option<String>,

    /// A folder of plugins whose sets --type may name; may be repeated [env: MCP_PLUGIN_DIR]
    #[arg(long = "plugin-dir", value_name = "DIR")]
    plugin_dirs: Vec<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Add(args) => add(args),
        Command::List { json } => list(json),
        Command::Revoke { name } => revoke(name.trim()),
    }
}

fn path() -> Result<PathBuf> {
    Ok(key_file::path(&config::data_dir()?))
}

fn is_same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

fn add(args: AddArgs) -> Result<()> {
    let name = args.name.trim();
    if !(1..=MAX_NAME_LENGTH).contains(&name.chars().count()) || name.contains(char::is_control) {
        bail!(
            "a key's name has from 1 to {MAX_NAME_LENGTH} characters, none of them a control character"
        );
    }
    if is_same(name, Caller::LOCAL.name()) {
        bail!("`{name}` is the log's name for callers with no key; choose another");
    }
    let flags = Flags {
        sets: args.sets,
        plugin_dirs: args.plugin_dirs,
        config: args.config,
        ..Flags::default()
    };
    let sets = match flags.sets {
        Some(_) => Config::load(&flags)?.sets,
        None => Sets::Every,
    };
    let (key, token) = Key::issue(name, sets)?;
    key_file::update(&path()?, |keys| {
        if keys.iter().any(|key| is_same(&key.name, name)) {
            bail!("a key named `{name}` already exists; revoke it first, or choose another name");
        }
        keys.push(key);
        Ok(())
    })?;
    writeln!(stdout(), "{}", token.expose())?;
    if flags.sets.is_some() {
        let warning = "Only a server with MCP_REQUIRE_AUTH=2 holds a key to its sets; on any other it opens every tool.";
        writeln!(stderr(), "{warning}")?;
    }
    Ok(())
}

fn list(as_json: bool) -> Result<()> {
    let keys = key_file::read(&path()?)?;
    if as_json {
        let row = |it: &Key| json!({"name": it.name, "type": it.sets().to_string(), "created": it.created});
        let rows = Value::from_iter(keys.iter().map(row));
        return Ok(writeln!(stdout(), "{rows:#}")?);
    }
    let Some(width) = keys.iter().map(|key| key.name.chars().count()).max() else {
        let advice = "There are no keys; make one with `bx-mcp key add NAME`.";
        return Ok(writeln!(stderr(), "{advice}")?);
    };
    for key in &keys {
        let sets = match key.sets() {
            Sets::Every => "every set".to_owned(),
            sets => sets.to_string(),
        };
        writeln!(stdout(), "{:width$}  {}  {sets}", key.name, key.created)?;
    }
    Ok(())
}

fn revoke(name: &str) -> Result<()> {
    key_file::update(&path()?, |keys| {
        let place = keys.iter().position(|key| is_same(&key.name, name));
        // A key that is given here by mistake must not be shown.
        let is_key = name.starts_with(key_file::PREFIX);
        let shown = if is_key { "that" } else { name };
        let unknown = || format!("no key is named {shown}; see `bx-mcp key list`");
        keys.remove(place.with_context(unknown)?);
        Ok(())
    })
}
