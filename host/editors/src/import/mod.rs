//! Sorts the entries of an editor's file into those that can become plugins and those that cannot.

mod code;
mod plugin;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use url::Url;

pub use self::code::CodeSource;
pub use self::plugin::Plugin;
pub use self::text::{SecretStore, literal};
use crate::check::CheckedFile;
use crate::document::Node;
use crate::editor::Inherits;
use crate::entries::{self, Entry};
use crate::own_entry::{self, Invocation};
use crate::redact;
use crate::report::Report;
use crate::server::{Server, Target};

/// One entry of the file.
pub struct Candidate<'a> {
    /// The entry's name, without any part that could be a secret.
    pub name: String,
    /// The keys that lead to it from the top of the file. Empty if it is the whole file.
    pub keys: Vec<&'a str>,
    pub role: Role<'a>,
    file: &'a CheckedFile,
    server: Option<&'a Server>,
    /// The project that it belongs to, if the file or its place names one.
    project: Option<PathBuf>,
}

pub enum Role<'a> {
    /// A server that may become a plugin.
    Server,
    /// An entry that is turned on, and starts bx-mcp or has the name of its entry.
    /// It holds the invocation if that can be read.
    Own(Option<Invocation<'a>>),
    /// There is nothing to import, for this reason.
    Skipped(&'static str),
    /// The editor would not start it either, for this reason.
    Broken(String),
}

impl CheckedFile {
    /// Lists the file's entries. One that is called `own_name`, or that connects to one of
    /// `own_ports` on this machine, is taken for bx-mcp.
    pub fn candidates(&self, own_name: &str, own_ports: &[u16]) -> Result<Vec<Candidate<'_>>> {
        let editor = self.expander.editor;
        let find = |root| entries::find(root, editor, &mut Report::default());
        let entries = self.root.as_ref().map(find).unwrap_or_default();
        if let (true, Some(error)) = (entries.is_empty(), self.report.errors.first()) {
            bail!("{error}\n    fix: {}", error.fix);
        }
        let candidates = entries.iter().map(|entry| {
            let server = self.servers.iter().find(|it| it.keys == entry.keys);
            let is_repeated = entries.iter().filter(|it| it.keys == entry.keys).count() > 1;
            let is_own = own_entry::is_run_by(&entry.normalized(editor), editor)
                || [own_name, own_entry::PROGRAM].contains(&entry.name);
            let role = match server.filter(|it| !it.has_errors && !is_repeated) {
                _ if entry
                    .project
                    .is_some_and(|it| Path::new(it) != self.expander.workspace) =>
                {
                    Role::Skipped("it belongs to another project; import from that folder")
                }
                None => Role::Broken(self.first_error(entry)),
                // Other projects would not get the servers from this entry.
                Some(_) if is_own && entry.project.is_some() => {
                    Role::Skipped("it is bx-mcp itself")
                }
                Some(server) if is_own && !server.is_disabled => {
                    Role::Own(own_entry::invocation(server))
                }
                Some(_) if is_own => Role::Skipped("it is bx-mcp, turned off"),
                Some(server) if local_port(server).is_some_and(|it| own_ports.contains(&it)) => {
                    Role::Skipped("it connects to a port of bx-mcp's")
                }
                Some(server) if matches!(server.target, Target::External) => {
                    Role::Skipped("it is defined outside this file")
                }
                Some(_) => Role::Server,
            };
            let stem = || {
                Path::new(&self.report.file)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
            };
            Candidate {
                name: match entry.keys.is_empty() {
                    true => stem().trim_end_matches(".mcp").to_owned(),
                    false => redact::server_name(entry.name),
                },
                keys: entry.keys.clone(),
                role,
                file: self,
                server,
                project: entry.project.map(PathBuf::from).or(self.project.clone()),
            }
        });
        Ok(candidates.collect())
    }

    fn first_error(&self, entry: &Entry) -> String {
        let name = Some(redact::server_name(entry.name));
        let error = self.report.errors.iter().find(|it| it.server == name);
        error.map_or_else(
            || "its entry has an error".to_owned(),
            |it| format!("{}; {}", it.message, it.fix),
        )
    }

    /// Whether Gemini CLI's settings turn off the server `name`, which its entry cannot do.
    fn is_excluded(&self, name: &str) -> bool {
        let lists = |key| {
            let list = self.root.as_ref()?.at(&["mcp", key]).map(Node::items);
            let list = list.filter(|items| !items.is_empty())?;
            Some(list.iter().any(|item| item.text() == Some(name)))
        };
        self.expander.editor.inherits == Inherits::GeminiRules
            && (lists("excluded") == Some(true) || lists("allowed") == Some(false))
    }
}

impl Candidate<'_> {
    /// Rewrites the entry as a `.mcp.json` plugin, or says why that cannot do what the entry does.
    pub fn to_plugin(&self, store: &mut dyn SecretStore) -> Result<Plugin, String> {
        let server = self.server.ok_or("its entry has an error")?;
        let expander = &self.file.expander;
        let mut plugin = plugin::convert(server, expander, self.project.as_deref(), store)?;
        if self.project.is_none() && plugin.is_local() {
            let is_user_wide = expander
                .editor
                .is_user_wide(Path::new(&self.file.report.file));
            if !expander.editor.opens_projects {
                let cwd = plugin.entry.entry("cwd");
                cwd.or_insert("${userHome}".into());
            } else if plugin.runs_code_of_work_dir() && is_user_wide {
                let note = "it can run code of whichever project is open; to prevent that, give its plugin absolute paths and a `cwd`";
                plugin.notes.push(note.to_owned());
            } else if plugin.runs_code_of_work_dir() {
                // A file in no known place may well be the current project's.
                plugin = plugin::convert(server, expander, Some(&expander.workspace), store)?;
            }
        }
        if self.file.is_excluded(&server.name) {
            plugin.entry.insert("disabled".into(), true.into());
        }
        Ok(plugin)
    }
}

fn local_port(server: &Server) -> Option<u16> {
    let Target::Remote(remote) = &server.target else {
        return None;
    };
    Url::parse(&remote.url.value)
        .ok()
        .filter(bx_client::is_loopback)?
        .port()
}
