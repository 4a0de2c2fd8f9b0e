//! `plugin add`.

use std::io::{Write, stderr, stdout};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bx_editors::{PROGRAM, count, escape, is_plaintext_secret, literal};
use serde_json::{Map, Value, json};
use tracing::Level;

use super::check;
use super::server_file::{self, ServerFile};
use crate::commands::with_workers;
use crate::config::{Config, Flags, path_text};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin's name
    name: String,

    /// The command that starts a server on stdio, and its arguments
    #[arg(last = true, required_unless_present = "url", conflicts_with = "url")]
    command: Vec<String>,

    /// A variable for the command; may be repeated. For a token, write 'NAME=${secret:name}'
    #[arg(long, short, value_name = "NAME=VALUE", conflicts_with = "url")]
    env: Vec<String>,

    /// The folder to start the command in [default: the work dir of whoever calls it]
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    cwd: Option<PathBuf>,

    /// The address of a server on Streamable HTTP or legacy SSE
    #[arg(long)]
    url: Option<String>,

    /// A header for --url; may be repeated
    #[arg(
        long,
        short = 'H',
        value_name = "NAME: VALUE",
        conflicts_with = "command"
    )]
    header: Vec<String>,

    /// Put this before the name of each of its tools and prompts
    #[arg(long)]
    prefix: Option<String>,

    /// The one tool set to put it in; it need not exist yet [default: none, so that every type serves it]
    #[arg(long = "type", value_name = "SET")]
    set: Option<String>,

    /// The plugin dir to put it in [env: MCP_PLUGIN_DIR] [default: $XDG_DATA_HOME/bx-mcp/plugins]
    #[arg(long, value_name = "DIR")]
    plugin_dir: Option<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Replace the server of that name, if there is one
    #[arg(long)]
    force: bool,

    /// Write the file without trying the server
    #[arg(long)]
    no_probe: bool,
}

pub fn run(args: Args) -> Result<()> {
    let config = Config::load(&Flags {
        plugin_dirs: Vec::from_iter(args.plugin_dir.clone()),
        config: args.config.clone(),
        ..check::any_type()
    })?;
    let folder = server_file::folder(&config, args.set.as_deref())?;
    let file = ServerFile::new(&folder, &args.name, &config)?;
    let (entry, name, shown) = (args.entry()?, &args.name, file.path.display());
    let is_there = file.holds(&entry);
    ensure!(
        is_there || args.force || !file.exists(),
        "{shown} exists; choose another name, or replace it with --force"
    );
    let mut tools = None;
    if !args.no_probe {
        let tried = with_workers(&config, Level::WARN, async || {
            file.try_entry(&entry, &config).await
        });
        tools = Some(tried.with_context(|| format!("`{name}` was not added"))?);
    }
    if is_there {
        writeln!(stdout(), "`{name}` is already in {shown}")?;
    } else {
        file.write(&entry)?;
        writeln!(stdout(), "Added `{name}` as {shown}")?;
    }
    if let Some(tools) = tools {
        let line = format!("  {}: {}", count(tools.len(), "tool"), tools.join(", "));
        writeln!(stdout(), "{}", escape(line.trim_end_matches([':', ' '])))?;
    }
    warn_of_secrets(&entry);
    Ok(())
}

impl Args {
    fn entry(&self) -> Result<Map<String, Value>> {
        let is_itself = self
            .command
            .first()
            .is_some_and(|it| Path::new(it).ends_with(PROGRAM));
        ensure!(
            !is_itself || self.command.iter().any(|it| it.starts_with("--plugin-dir")),
            "bx-mcp would load itself as its own plugin; give that command another --plugin-dir"
        );
        let words = self.command.iter().enumerate();
        let words = words.map(|(index, word)| anchored(word, index == 0));
        let words = words.collect::<Result<Vec<_>>>()?;
        let entry = [
            ("command", json!(words.first())),
            (
                "args",
                json!(words.get(1..).filter(|args| !args.is_empty())),
            ),
            (
                "env",
                pairs(&self.env, '=').context("--env takes NAME=VALUE")?,
            ),
            ("cwd", json!(self.cwd.as_deref().map(absolute).transpose()?)),
            ("url", json!(self.url)),
            (
                "headers",
                pairs(&self.header, ':').context("--header takes 'Name: value'")?,
            ),
            ("prefix", json!(self.prefix)),
        ];
        let given = entry
            .into_iter()
            .filter(|(_, value)| !value.is_null() && *value != json!({}));
        Ok(given.map(|(key, value)| (key.to_owned(), value)).collect())
    }
}

/// Makes `word` absolute if it names something in the current folder, since the server will be
/// started in each editor's work dir. A plain word such as `run` or `.` is not taken for a path.
fn anchored(word: &str, is_program: bool) -> Result<String> {
    let path = Path::new(word);
    let looks_like_path = word.contains('/') || !is_program && word.contains('.') && path.is_file();
    match looks_like_path && path.is_relative() && path.exists() {
        true => absolute(path),
        false => Ok(word.to_owned()),
    }
}

fn absolute(path: &Path) -> Result<String> {
    match path_text(path)? {
        placeholder if placeholder.starts_with("${") => Ok(placeholder),
        _ => Ok(literal(&path_text(&path::absolute(path)?)?)),
    }
}

/// Gives `None` if an item has no name. No error may quote one, since it may be a secret.
fn pairs(items: &[String], separator: char) -> Option<Value> {
    let pair = |item: &String| {
        let (name, value) = item.split_once(separator)?;
        let value = if separator == ':' {
            value.trim()
        } else {
            value
        };
        (!name.trim().is_empty()).then(|| (name.trim().to_owned(), json!(value)))
    };
    items
        .iter()
        .map(pair)
        .collect::<Option<Map<_, _>>>()
        .map(Value::Object)
}

fn warn_of_secrets(entry: &Map<String, Value>) {
    let maps = entry.values().filter_map(Value::as_object);
    let mut values = maps.flatten().chain(entry);
    if values.any(|(name, value)| {
        value
            .as_str()
            .is_some_and(|it| is_plaintext_secret(name, it))
    }) {
        let advice =
            "store it with `bx-mcp secret set NAME`, and write ${secret:NAME} in its place";
        let _ = writeln!(
            stderr(),
            "warning: the file holds a secret in plain text; {advice}"
        );
    }
}
