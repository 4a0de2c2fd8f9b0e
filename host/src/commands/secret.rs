//! `secret`: sets, lists and removes the secrets that plugins' settings refer to.

use std::ffi::OsString;
use std::io::{IsTerminal, Read, Write, stderr, stdin, stdout};

use anyhow::{Context, Result, ensure};
use bx_supervisor::secrets::{MAX_VALUE_BYTES, MIN_REDACTED_BYTES, SecretName, Store};
use serde_json::{Value, json};

use crate::config;

/// Enough for the longest value, with a BOM and a line ending. Endless input stops here.
const MAX_INPUT_BYTES: usize = MAX_VALUE_BYTES + 8;

// Names are parsed here and not by clap, whose errors would repeat a value typed in a name's place.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, read from stdin; settings refer to it as ${secret:NAME}
    Set {
        /// Letters, digits, `_`, `-` or `.`
        name: String,
        #[arg(hide = true, allow_hyphen_values = true)]
        stray: Vec<OsString>,
    },
    /// List the secrets' names, and when each was set
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a secret; running servers stop serving the plugins that need it
    Remove { name: String },
}

pub fn run(command: Command) -> Result<()> {
    let store = Store::in_dir(&config::data_dir()?);
    match command {
        Command::Set { name, stray } => {
            ensure!(
                stray.is_empty() && !name.contains('='),
                "the value is read from stdin, since other users can see a command's arguments; run `bx-mcp secret set NAME` and paste it"
            );
            set(&store, &name.parse()?)
        }
        Command::List { json } => list(&store, json),
        Command::Remove { name } => remove(&store, &name.parse()?),
    }
}

fn set(store: &Store, name: &SecretName) -> Result<()> {
    // Nobody should type a value that cannot be kept.
    let is_new = store.read()?.get(name).is_none();
    let value = decode(&read_input(name).context("cannot read the value")?)?;
    store.set(name, &value)?;
    let (verb, placeholder) = (if is_new { "Set" } else { "Replaced" }, name.placeholder());
    let mut report = format!("{verb} the secret `{name}`. Settings refer to it as {placeholder}.");
    if value.trim().len() < MIN_REDACTED_BYTES {
        report += "\nIt is too short to be hidden in logs.";
    }
    Ok(writeln!(stderr(), "{report}")?)
}

fn read_input(name: &SecretName) -> Result<Vec<u8>> {
    if stdin().is_terminal() {
        let prompt = format!("Value of `{name}` (it will not be shown): ");
        return Ok(bx_os::terminal::read_hidden(&prompt, MAX_INPUT_BYTES)?);
    }
    let mut input = Vec::new();
    stdin()
        .take(MAX_INPUT_BYTES as u64)
        .read_to_end(&mut input)?;
    Ok(input)
}

/// Takes off what `echo` and editors put around a value: a BOM, and line endings after it.
fn decode(input: &[u8]) -> Result<String> {
    ensure!(
        input.len() < MAX_INPUT_BYTES,
        "the value is longer than 64 KiB"
    );
    let text = str::from_utf8(input).ok();
    let text = text
        .context("the value is not UTF-8 text; convert it, or encode a binary key with base64")?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

fn list(store: &Store, as_json: bool) -> Result<()> {
    let secrets = store.read()?;
    if as_json {
        let row = |(name, updated): (&str, &str)| json!({"name": name, "updated": updated});
        let rows = Value::from_iter(secrets.list().map(row));
        return Ok(writeln!(stdout(), "{rows:#}")?);
    }
    let Some(width) = secrets.list().map(|(name, _)| name.chars().count()).max() else {
        let advice = "There are no secrets; store one with `bx-mcp secret set NAME`.";
        return Ok(writeln!(stderr(), "{advice}")?);
    };
    for (name, updated) in secrets.list() {
        writeln!(stdout(), "{name:width$}  {updated}")?;
    }
    Ok(())
}

fn remove(store: &Store, name: &SecretName) -> Result<()> {
    store.update(|secrets| {
        // A value that is given here by mistake must not be shown.
        let is_value = bx_editors::is_plaintext_secret("", &name.to_string());
        let shown = if is_value {
            "that".into()
        } else {
            format!("`{name}`")
        };
        ensure!(
            secrets.remove(name),
            "no secret is named {shown}; see `bx-mcp secret list`"
        );
        Ok(())
    })
}
