//! `config import`.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bx_editors::{Candidate, CheckedFile, Draft, Editor, Endpoint, Inherits, Plugin, Role, count};
use bx_supervisor::secrets::Store;
use tracing::Level;

use super::entry::{self, EntryFlags};
use super::vault::Vault;
use super::{client_parser, edit, own_entry, say};
use crate::commands::plugin::server_file::{self, ServerFile};
use crate::commands::with_workers;
use crate::config::{Config, DEFAULT_PORTS, text_variable};

#[derive(clap::Args)]
pub struct Args {
    /// An editor's MCP config file
    file: PathBuf,
    /// The editor that reads the file [default: told from the path, else from its keys]
    #[arg(long, value_parser = client_parser(), ignore_case = true)]
    client: Option<&'static Editor>,
    /// Take the imported servers out of the file, and leave one entry for bx-mcp in their place
    #[arg(long)]
    replace: bool,
    /// Move secrets that are in plain text to the secret store, without asking
    #[arg(long)]
    move_secrets: bool,
    /// Leave such secrets in the plugins' files, without asking
    #[arg(long, conflicts_with = "move_secrets")]
    keep_secrets: bool,
    /// Import only servers that start as plugins. This runs the file's commands
    #[arg(long)]
    probe: bool,
    #[command(flatten, next_help_heading = "The entry that --replace writes")]
    entry: EntryFlags,
}

struct Import<'a> {
    args: &'a Args,
    editor: &'static Editor,
    config: &'a Config,
    folder: PathBuf,
    store: Store,
    /// The file's entry for bx-mcp, which `--replace` keeps.
    own: Option<&'a Candidate<'a>>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.file.is_file(),
        "there is no file {}",
        args.file.display()
    );
    let editor = Editor::for_import(&path::absolute(&args.file)?, args.client);
    let file = CheckedFile::read_as(&args.file, editor)?;
    let candidates = file.candidates(&args.entry.name, &DEFAULT_PORTS.map(|(_, port)| port))?;
    let config = Config::load(&args.entry.flags)?;
    let import = Import {
        args: &args,
        editor,
        config: &config,
        folder: server_file::folder(&config, None)?,
        store: Store::in_dir(&config.supervisor.data_dir),
        own: candidates.iter().find(|it| matches!(it.role, Role::Own(_))),
    };
    with_workers(&config, Level::WARN, async || import.run(&candidates).await)
}

impl Import<'_> {
    async fn run(&self, candidates: &[Candidate<'_>]) -> Result<ExitCode> {
        let Args { file, replace, .. } = self.args;
        let servers = Vec::from_iter(
            candidates
                .iter()
                .filter(|it| matches!(it.role, Role::Server)),
        );
        // This finds what would stop the edit before any plugin is written.
        if *replace && !servers.is_empty() {
            self.replace(&servers, BTreeSet::new())?;
        }
        let moves_secrets = self.moves_secrets(&servers)?;
        let (shown, title, folder) = (file.display(), self.editor.title, self.folder.display());
        say(&format!("Importing {shown}, of {title}, into {folder}"));
        let (mut imported, mut variables, mut failures) = (Vec::new(), BTreeSet::new(), 0);
        let mut inherits_variables = false;
        for candidate in candidates {
            let name = &candidate.name;
            let outcome = match &candidate.role {
                Role::Server => self.import(candidate, moves_secrets).await,
                Role::Broken(cause) => Err(anyhow!("{cause}")),
                Role::Own(_) => {
                    say(&format!("  {name}: skipped, as it is bx-mcp itself"));
                    continue;
                }
                Role::Skipped(cause) => {
                    say(&format!("  {name}: skipped, as {cause}"));
                    continue;
                }
            };
            match outcome {
                Ok(plugin) => {
                    plugin
                        .notes
                        .iter()
                        .for_each(|note| say(&format!("    {note}")));
                    let gets_only_basics = matches!(self.editor.inherits, Inherits::BasicsAnd(_))
                        && plugin.variables.is_empty();
                    inherits_variables |= plugin.is_local() && !gets_only_basics;
                    variables.extend(plugin.variables);
                    imported.push(candidate);
                }
                Err(error) => {
                    format!("  {name}: not imported: {error:#}")
                        .lines()
                        .for_each(say);
                    failures += 1;
                }
            }
        }
        let servers = count(imported.len(), "server");
        if imported.is_empty() {
            say(&format!("Nothing was imported, and {shown} is unchanged."));
        } else if *replace {
            let (draft, entry) = self.replace(&imported, variables)?;
            edit::save(
                draft,
                &format!("Replaced {servers} in {shown} with {entry}"),
            )?;
            if moves_secrets {
                say("That copy still holds the secrets. Delete it once the servers work.");
            }
            if inherits_variables && self.is_shared() {
                say(&format!(
                    "warning: shared servers no longer inherit the variables of {title}, but for basic ones such as PATH and HOME. If one needs more, such as AWS_PROFILE, add \"AWS_PROFILE\": \"${{env:AWS_PROFILE}}\" to its plugin's `env`, or list it in `shared_env` in bx-mcp.toml."
                ));
            }
        } else {
            say(&format!(
                "{shown} is unchanged. With --replace, one entry for bx-mcp takes the place of {servers}."
            ));
        }
        if !imported.is_empty() && !self.args.probe {
            say(
                "Run `bx-mcp plugin list` to try them. An editor then has their tools from its first start.",
            );
        }
        Ok(ExitCode::from(u8::from(failures > 0)))
    }

    /// Whether the entry that `--replace` writes or keeps is a relay to a shared server.
    fn is_shared(&self) -> bool {
        let Some(Role::Own(Some(own))) = self.own.map(|it| &it.role) else {
            return self.args.entry.shared || self.config.sharing.is_on;
        };
        let config = own_entry::config(own);
        own.args.contains(&"--shared")
            || !own.args.contains(&"--no-shared") && config.is_some_and(|it| it.sharing.is_on)
    }

    /// Asks, if there is something to move and a user to ask.
    fn moves_secrets(&self, servers: &[&Candidate<'_>]) -> Result<bool> {
        let (stored, mut names) = (self.store.read()?, Vec::new());
        for server in servers {
            let plugin = server_file::free_name(&server.name, self.config);
            let mut vault = Vault::new(&stored, &plugin, true);
            if server.to_plugin(&mut vault).is_ok() {
                names.extend(vault.added().map(ToString::to_string));
            }
        }
        let can_ask = stdin().is_terminal() && stderr().is_terminal();
        if names.is_empty() || self.args.keep_secrets {
            return Ok(false);
        } else if self.args.move_secrets || !can_ask {
            return Ok(self.args.move_secrets);
        }
        let (secrets, names) = (count(names.len(), "secret"), names.join(", "));
        write!(
            stderr(),
            "Move {secrets} from plain text to the secret store ({names})? [Y/n] "
        )?;
        let mut answer = String::new();
        let has_answered = stdin().read_line(&mut answer)? > 0;
        Ok(has_answered && ["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
    }

    /// Writes the plugin of `server`, unless it is there already.
    async fn import(&self, server: &Candidate<'_>, moves_secrets: bool) -> Result<Plugin> {
        let name = server_file::free_name(&server.name, self.config);
        let file = ServerFile::new(&self.folder, &name, self.config)?;
        let stored = self.store.read()?;
        let mut vault = Vault::new(&stored, &name, moves_secrets);
        let mut plugin = server
            .to_plugin(&mut vault)
            .map_err(|cause| anyhow!(cause))?;
        self.ensure_passed_on(&plugin.variables)?;
        let is_there = file.holds(&plugin.entry);
        if file.exists() && !is_there {
            // An earlier import that left the secrets in place is the one thing to overwrite.
            let earlier = server.to_plugin(&mut Vault::new(&stored, &name, false));
            ensure!(
                earlier.is_ok_and(|it| file.holds(&it.entry)),
                "{} is another server, or has been edited; rename this one, or delete that file",
                file.file_name()
            );
        }
        vault.commit(&self.store)?;
        let write = async {
            if self.args.probe && !plugin.entry.contains_key("disabled") {
                let tools = file.try_entry(&plugin.entry, self.config).await?;
                plugin.notes.insert(0, count(tools.len(), "tool"));
            }
            if is_there {
                Ok(())
            } else {
                file.write(&plugin.entry)
            }
        };
        if let Err(error) = write.await {
            vault.roll_back(&self.store)?;
            return Err(error);
        }
        let state = if is_there {
            "already imported"
        } else {
            "imported"
        };
        say(&format!(
            "  {}: {state} as {}",
            server.name,
            file.file_name()
        ));
        plugin.notes.extend(
            vault
                .added()
                .map(|name| format!("stored the secret {name}")),
        );
        Ok(plugin)
    }

    /// Some editors give a server only the variables that its entry names.
    fn ensure_passed_on(&self, variables: &BTreeSet<String>) -> Result<()> {
        if let Some(Candidate {
            name,
            role: Role::Own(Some(own)),
            ..
        }) = self.own.filter(|_| self.args.replace)
            && let Some(variable) = variables.iter().find(|it| !own.env.contains_key(*it))
        {
            bail!(
                "it needs the variable {variable}; have the entry `{name}` pass that on, and import again"
            );
        }
        Ok(())
    }

    /// Returns the file with bx-mcp in the place of `servers`, and a description of its entry.
    fn replace(
        &self,
        servers: &[&Candidate<'_>],
        passed_variables: BTreeSet<String>,
    ) -> Result<(Draft, String)> {
        let Args { file, entry, .. } = self.args;
        let mut draft = Draft::open(file, self.editor)?;
        let description = match self.own {
            Some(own) => {
                ensure_loads(own, &self.folder)?;
                format!("its entry `{}`, which is kept as it is.", own.name)
            }
            None => {
                let mut launch = entry.launch(self.editor, Some(file))?;
                launch.passed_variables = passed_variables;
                // Without these, bx-mcp would look for its plugins and secrets elsewhere.
                for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
                    launch
                        .env
                        .extend(text_variable(name).map(|value| (name.to_owned(), value)));
                }
                let endpoint = Endpoint::Stdio(launch);
                draft.add(&entry.name, &endpoint)?;
                format!("`{}`: {}", entry.name, entry::describe(&endpoint))
            }
        };
        for server in servers {
            draft.remove_at(&server.keys)?;
        }
        Ok((draft, description))
    }
}

/// Fails unless the entry `own` is known to serve the plugins in `folder`.
fn ensure_loads(own: &Candidate, folder: &Path) -> Result<()> {
    let loads = || {
        let Role::Own(Some(invocation)) = &own.role else {
            return None;
        };
        let plugin_dirs = own_entry::config(invocation)?
            .supervisor
            .plugin_dirs
            .clone();
        (invocation.args.contains(&"--stdio") && plugin_dirs.iter().any(|it| it == folder))
            .then_some(())
    };
    loads().with_context(|| {
        format!(
            "the entry `{}` may not serve the plugins in {}, so nothing was changed; give its --plugin-dir, or take it out with `config remove` first",
            own.name,
            folder.display()
        )
    })
}
