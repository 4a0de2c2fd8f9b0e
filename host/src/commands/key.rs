//! `key`: adds, lists, rotates and revokes API keys.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use bx_core::{Caller, Sets};
use bx_serve::auth::Expiry;
use bx_serve::auth::key_file::{self, Key};
use serde_json::{Value, json};

use crate::config::{self, Config, Flags};

const MAX_NAME_LENGTH: usize = 64;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key and print it; it cannot be shown again
    Add(AddArgs),
    /// List the keys' names and rights
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Replace a key and print the new one; its name, rights, notes and undo history stay
    Rotate {
        name: String,

        /// A new expiry, as for `key add` [default: the old one]
        #[arg(long, value_name = "WHEN", value_parser = Expiry::parse)]
        expires: Option<Expiry>,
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

    /// The folder that its calls work in [default: the server's work dir]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,

    /// Let it use only the tools that change nothing
    #[arg(long)]
    read_only: bool,

    /// When it stops working: a span such as 12h, 30d or 3mo, or a date [default: never]
    #[arg(long, value_name = "WHEN", value_parser = Expiry::parse)]
    expires: Option<Expiry>,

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
        Command::Rotate { name, expires } => rotate(name.trim(), expires),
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
    let (mut key, token) = Key::issue(name, sets)?;
    let work_dir = args.work_dir.map(|it| config::usable_work_dir(Some(it)));
    (key.work_dir, key.read_only, key.expires) =
        (work_dir.transpose()?, args.read_only, args.expires);
    let is_restricted = key.is_restricted();
    key_file::update(&path()?, |keys| {
        if keys.iter().any(|key| is_same(&key.name, name)) {
            bail!("a key named `{name}` already exists; revoke it first, or choose another name");
        }
        keys.push(key);
        Ok(())
    })?;
    writeln!(stdout(), "{}", token.expose())?;
    print_expiry(args.expires)?;
    if flags.sets.is_some() {
        let warning = "Only a server with MCP_REQUIRE_AUTH=2 holds a key to its sets; on any other it opens every tool.";
        writeln!(stderr(), "{warning}")?;
    }
    if is_restricted {
        let warning = "Unless MCP_REQUIRE_AUTH is 1 or 2, a caller on this machine needs no key, and so has none of its limits.";
        writeln!(stderr(), "{warning}")?;
    }
    Ok(())
}

fn list(as_json: bool) -> Result<()> {
    let keys = key_file::read(&path()?)?;
    if as_json {
        let row = |it: &Key| {
            json!({
                "name": it.name,
                "type": it.sets().to_string(),
                "created": it.created,
                "work_dir": it.work_dir,
                "read_only": it.read_only,
                "expires": it.expires,
            })
        };
        let rows = Value::from_iter(keys.iter().map(row));
        return Ok(writeln!(stdout(), "{rows:#}")?);
    }
    let Some(width) = keys.iter().map(|key| key.name.chars().count()).max() else {
        let advice = "There are no keys; make one with `bx-mcp key add NAME`.";
        return Ok(writeln!(stderr(), "{advice}")?);
    };
    for key in &keys {
        let (name, created, rights) = (&key.name, &key.created, rights(key));
        writeln!(stdout(), "{name:width$}  {created}  {rights}")?;
    }
    Ok(())
}

fn rights(key: &Key) -> String {
    let mut parts = vec![match key.sets() {
        Sets::Every => "every set".to_owned(),
        sets => sets.to_string(),
    }];
    parts.extend(key.read_only.then(|| "read-only".to_owned()));
    parts.extend(key.work_dir.iter().map(|it| format!("in {}", it.display())));
    let verb = if key.has_expired() {
        "expired"
    } else {
        "expires"
    };
    parts.extend(key.expires.map(|it| format!("{verb} {it}")));
    parts.join("  ")
}

fn rotate(name: &str, expires: Option<Expiry>) -> Result<()> {
    let token = key_file::new_token()?;
    key_file::update(&path()?, |keys| {
        let index = position(keys, name)?;
        let key = &mut keys[index];
        (key.sha256, key.expires) = (token.sha256(), expires.or(key.expires));
        if key.has_expired() {
            bail!("the key `{name}` has expired; give the new one a life, as with --expires 30d");
        }
        Ok(())
    })?;
    writeln!(stdout(), "{}", token.expose())?;
    print_expiry(expires)
}

/// Whoever types `3m` for months sees at once that it means minutes.
fn print_expiry(expires: Option<Expiry>) -> Result<()> {
    if let Some(time) = expires {
        writeln!(stderr(), "It expires at {time}.")?;
    }
    Ok(())
}

fn revoke(name: &str) -> Result<()> {
    key_file::update(&path()?, |keys| {
        keys.remove(position(keys, name)?);
        Ok(())
    })
}

fn position(keys: &[Key], name: &str) -> Result<usize> {
    let index = keys.iter().position(|key| is_same(&key.name, name));
    // A key that is given here by mistake must not be shown.
    let is_key = name.starts_with(key_file::PREFIX);
    let shown = if is_key { "that" } else { name };
    index.with_context(|| format!("no key is named {shown}; see `bx-mcp key list`"))
}
