//! `plugin add`.

use std::io::{Write, stderr, stdout};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use bx_core::{Kind, Sets};
use bx_editors::{CodeSource, PROGRAM, count, escape, is_plaintext_secret, literal};
use bx_supervisor::{ErrorKind, PluginError};
use serde_json::{Map, Value, json};
use tracing::Level;

use super::check;
use super::server_file::{self, ServerFile};
use crate::commands::{load_plugins, with_workers};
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

    /// The folder to start the command in [default: the work dir of whoever calls it, or the current folder if the command takes code from there]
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
    let words = args.command.iter().enumerate();
    let words = words.map(|(index, word)| anchored(word, index == 0));
    let words = words.collect::<Result<Vec<_>>>()?;
    let (entry, name, shown) = (args.entry(&words)?, &args.name, file.path.display());
    let is_there = file.holds(&entry);
    ensure!(
        is_there || args.force || !file.exists(),
        "{shown} exists; choose another name, or replace it with --force"
    );
    with_workers(&config, Level::WARN, async || {
        let (mut tools, mut needs_login) = (None, false);
        if !args.no_probe {
            let kind_of = |error: &Error| error.downcast_ref().map(|it: &PluginError| it.kind);
            match file.try_entry(&entry, &config).await {
                Err(error) if kind_of(&error) == Some(ErrorKind::SignIn) => needs_login = true,
                tried => tools = Some(tried.with_context(|| format!("`{name}` was not added"))?),
            }
        }
        if is_there {
            writeln!(stdout(), "`{name}` is already in {shown}")?;
        } else {
            file.write(&entry)?;
            writeln!(stdout(), "Added `{name}` as {shown}")?;
        }
        if needs_login {
            writeln!(
                stdout(),
                "  It needs a sign-in: run `bx-mcp plugin login {name}`"
            )?;
        }
        match tools {
            Some(tools) => print_tools(name, tools, &config).await,
            None => Ok(()),
        }
    })?;
    match CodeSource::of(&words) {
        CodeSource::CurrentFolder if args.cwd.is_none() => writeln!(
            stdout(),
            "  It always starts in this folder, since its command can run code of the folder that it starts in.\n  To start it in each project, and trust them all, give --cwd '${{workspaceFolder}}'."
        )?,
        CodeSource::WorkDir => writeln!(
            stderr(),
            "warning: it runs code of whichever project is open, even a stranger's; give an absolute path, or a --plugin-dir that only trusted projects use"
        )?,
        _ => {}
    }
    warn_of_secrets(&entry);
    Ok(())
}

/// Prints the `tools` of the plugin `name` as they are served beside all other plugins.
async fn print_tools(name: &str, mut tools: Vec<String>, config: &Config) -> Result<()> {
    let patience = config.supervisor.load_timeout;
    let supervisor = load_plugins(config, &[Sets::Every], patience).await?;
    let catalog = supervisor.catalog(&Sets::Every).borrow().clone();
    let mut is_renamed = false;
    if let Some(plugin) = catalog.plugins.iter().find(|it| it.name == name) {
        let items = plugin.manifest.items.iter();
        tools.clear();
        for item in items.filter(|it| it.kind == Kind::Tool) {
            let served = catalog.served_as(plugin, item).unwrap_or(&item.key);
            is_renamed |= served != item.key;
            tools.push(served.to_owned());
        }
    }
    let line = format!("  {}: {}", count(tools.len(), "tool"), tools.join(", "));
    writeln!(stdout(), "{}", escape(line.trim_end_matches([':', ' '])))?;
    if is_renamed {
        writeln!(
            stdout(),
            "  A name that another plugin has gets `{name}_`, under each type that serves both. With --prefix, names never vary."
        )?;
    }
    Ok(())
}

impl Args {
    fn entry(&self, words: &[String]) -> Result<Map<String, Value>> {
        let is_itself = self
            .command
            .first()
            .is_some_and(|it| Path::new(it).ends_with(PROGRAM));
        ensure!(
            !is_itself || self.command.iter().any(|it| it.starts_with("--plugin-dir")),
            "bx-mcp would load itself as its own plugin; give that command another --plugin-dir"
        );
        let cwd = match &self.cwd {
            Some(cwd) => Some(typed_folder(cwd)?),
            // Otherwise it would run the files of every project that the user opens.
            None if CodeSource::of(words) == CodeSource::CurrentFolder => {
                Some(absolute(Path::new("."))?)
            }
            None => None,
        };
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
            ("cwd", json!(cwd)),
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
    Ok(literal(&path_text(&path::absolute(path)?)?))
}

/// Makes `--cwd` absolute. Its `~` and its placeholders are left for the plugin to expand.
fn typed_folder(path: &Path) -> Result<String> {
    let typed = path_text(path)?;
    if path.is_absolute() || path.starts_with("~") || typed.starts_with("${") {
        Ok(typed)
    } else if typed.contains("${") {
        Ok(format!("{}/{typed}", absolute(Path::new("."))?))
    } else {
        absolute(path)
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
