//! The entry that makes an editor use this bx-mcp, and `config print`.

use std::env;
use std::io::{Write, stderr, stdout};
use std::path::{self, Path};

use anyhow::{Context, Result};
use bx_core::Sets;
use bx_editors::{Editor, Endpoint, Launch, PROGRAM, ProjectHint, WORKSPACE_FOLDER};
use clap::builder::NonEmptyStringValueParser;

use super::client_parser;
use crate::config::{Config, DEFAULT_PORTS, Flags, path_text, text_variable};

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("remote").multiple(true).conflicts_with("shared"))]
pub struct Args {
    /// The editor
    #[arg(value_parser = client_parser(), ignore_case = true)]
    pub client: &'static Editor,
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
    pub entry: EntryFlags,
}

#[derive(clap::Args)]
pub struct EntryFlags {
    /// The name of bx-mcp's entry in the editor
    #[arg(long, default_value = PROGRAM, value_parser = NonEmptyStringValueParser::new())]
    pub name: String,
    /// Have all editors and windows with this entry share one background server
    #[arg(long)]
    pub shared: bool,
    #[command(flatten)]
    pub flags: Flags,
}

pub fn print(args: &Args) -> Result<()> {
    let text = bx_editors::config_file(args.client, &args.entry.name, &args.endpoint(None)?)?;
    Ok(stdout().write_all(text.as_bytes())?)
}

impl Args {
    /// `file` is the one that the entry goes into, if that is known.
    pub fn endpoint(&self, file: Option<&Path>) -> Result<Endpoint> {
        let local = |port| format!("http://127.0.0.1:{port}/mcp");
        let url = match (&self.url, self.port) {
            (Some(url), _) => url.clone(),
            (None, Some(port)) => local(port),
            (None, None) if self.http => {
                local(default_port(&Config::load(&self.entry.flags)?.sets)?)
            }
            (None, None) => return Ok(Endpoint::Stdio(self.entry.launch(self.client, file)?)),
        };
        let _ = writeln!(
            stderr(),
            "This entry connects to a running server: give `bx-mcp start` the serving flags."
        );
        let key_variable = self.key_env.clone();
        Ok(Endpoint::Http { url, key_variable })
    }
}

impl EntryFlags {
    /// Unless the user has chosen a work dir, a project's file gets that project. A user-wide file
    /// gets whichever project is open, if the editor can tell.
    pub fn launch(&self, editor: &Editor, file: Option<&Path>) -> Result<Launch> {
        let mut flags = self.flags.clone();
        let mut config = Config::load(&flags)?;
        let is_current_folder = config.supervisor.work_dir == env::current_dir()?;
        let is_chosen = flags.work_dir.is_some()
            || text_variable("MCP_WORK_DIR").is_some()
            || !is_current_folder;
        let file = file
            .filter(|_| !is_chosen)
            .map(path::absolute)
            .transpose()?;
        let project = file.as_ref().and_then(|file| editor.project_of(file));
        if let Some(project) = project.filter(|it| it.is_dir()) {
            flags.work_dir = Some(project);
            config = Config::load(&flags)?;
        }
        let mut args = vec!["start".to_owned(), "--stdio".to_owned()];
        args.extend(self.shared.then(|| "--shared".to_owned()));
        args.extend(flags.into_arguments(&config)?);
        let is_user_wide = file.is_some_and(|file| editor.is_user_wide(&file));
        if let Some(flag) = args
            .iter()
            .position(|it| it == "--work-dir")
            .filter(|_| is_user_wide)
        {
            match editor.project_hint {
                ProjectHint::CurrentFolder => drop(args.drain(flag..flag + 2)),
                ProjectHint::Placeholder => args[flag + 1] = WORKSPACE_FOLDER.to_owned(),
                ProjectHint::None => {}
            }
        }
        let command = path_text(&bx_os::installed_program()?)?;
        Ok(Launch {
            command,
            args,
            ..Launch::default()
        })
    }
}

/// Tells the user what the editor will run.
pub fn describe(endpoint: &Endpoint) -> String {
    match endpoint {
        Endpoint::Stdio(launch) => format!("{PROGRAM} {}", launch.args.join(" ")),
        Endpoint::Http { url, .. } => url.clone(),
    }
}

fn default_port(sets: &Sets) -> Result<u16> {
    let name = sets.to_string();
    let found = DEFAULT_PORTS.iter().find(|(other, _)| *other == name);
    found
        .map(|(_, port)| *port)
        .with_context(|| format!("the type `{name}` has no default port; give --port or --url"))
}
