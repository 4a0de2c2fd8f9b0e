//! What each editor expects of its MCP config. What is not known about an editor is not checked.

mod files;
mod known;

use bx_client::HttpTransport;

pub use self::files::existing_files;
pub use self::known::{EDITORS, HTTP};
use crate::document::{Node, Syntax};
use crate::placeholder::Form;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Stdio,
    Http(HttpTransport),
    WebSocket,
}

/// How a file holds its servers.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Map,
    /// A map, and one more under each entry of `projects`.
    MapAndProjects,
    /// A map, which may hold a second one under `servers`, and a `timeout` that is not a server.
    MapAndNested,
    /// A map, or else the whole file is one server.
    MapOrSingle,
    /// A list of named entries, in a file with a `name` and a `version`.
    List,
}

/// Which of the editor's environment variables a local server gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherits {
    All,
    /// Those that the MCP SDKs pass on, such as `PATH` and `HOME`, and these.
    BasicsAnd(&'static [&'static str]),
    /// All that do not look like secrets, by the rules in the module `gemini`.
    GeminiRules,
}

/// How a server in the user-wide file can tell which project is open.
#[derive(Clone, Copy, PartialEq)]
pub enum ProjectHint {
    None,
    /// It is started in the project's folder.
    CurrentFolder,
    /// Its entry can hold `${workspaceFolder}`.
    Placeholder,
}

/// An editor or other MCP client, and the rules of its config file.
pub struct Editor {
    /// The value of `--client`.
    pub id: &'static str,
    /// Other values of `--client`.
    pub aliases: &'static [&'static str],
    pub title: &'static str,
    /// Where to look when no file is named, the usual place first.
    /// `~` is the home folder, `$CONFIG` the XDG config folder, and `$APPS` that of desktop applications.
    pub files: &'static [&'static str],
    /// Files that are checked if they exist, but are never the default. `/*` is every file of a folder.
    pub other_files: &'static [&'static str],
    /// Variables that move the editor's own files, the strongest first. Each is the start of a path,
    /// and what takes its place if the variable is set.
    pub moved_files: &'static [(&'static str, &'static str)],
    /// The endings, in lower case, by which the path of its file or that file's folder is recognized.
    pub path_suffixes: &'static [&'static str],
    pub syntax: Syntax,
    pub rejects_bom: bool,
    pub servers_key: &'static str,
    pub layout: Layout,
    /// Names of built-in servers. An entry with such a name is skipped.
    pub reserved_names: &'static [&'static str],
    /// What a server's name may hold besides ASCII letters and digits. `None` allows anything.
    pub name_punctuation: Option<&'static str>,
    /// Keys that are an error beside `command`.
    pub rejected_local_keys: &'static [&'static str],
    /// Keys that are an error beside a URL.
    pub rejected_remote_keys: &'static [&'static str],
    /// Keys that turn a server on or off in other editors but not in this one, each with the fix.
    pub ignored_switches: &'static [(&'static str, &'static str)],
    pub number_keys: &'static [&'static str],
    /// Keys that mark an entry whose server is defined elsewhere, such as by an extension.
    pub external_keys: &'static [&'static str],
    /// Values of `type` that mark such an entry.
    pub external_types: &'static [&'static str],
    /// A key under which an entry may nest its command or URL.
    pub nesting_key: Option<&'static str>,
    /// Whether a key that is null counts as absent.
    pub ignores_nulls: bool,
    /// Keys that a local or a remote entry cannot leave out, each with an example of its value.
    pub required_keys: [&'static [(&'static str, &'static str)]; 2],
    pub command_key: &'static str,
    /// `None` when the command is a list that holds the arguments too.
    pub args_key: Option<&'static str>,
    pub env_key: &'static str,
    /// A key that lists variables which the editor takes from its environment or its own keyring.
    /// With it, placeholders stand only for those and for the entry's own variables.
    pub keyring_key: Option<&'static str>,
    /// The keys for a URL, the usual one first. Empty when the file cannot hold remote servers.
    pub url_keys: &'static [&'static str],
    /// The keys that lead from an entry to its HTTP headers.
    pub headers_path: &'static [&'static str],
    /// A key whose value is sent as a bearer token.
    pub token_key: Option<&'static str>,
    /// Whether `bearer_token_env_var`, `env_http_headers` and `env_vars` name variables to pass on.
    pub names_variables: bool,
    /// The values of `type`, the usual one for each transport first. Empty when it is not checked.
    pub types: &'static [(&'static str, Transport)],
    /// Whether a local server needs a `type` too.
    pub requires_local_type: bool,
    /// What a URL with no `type` means. `None` when `type` is required.
    pub untyped_url: Option<Transport>,
    pub enabled_tools_key: Option<&'static str>,
    pub disabled_tools_key: Option<&'static str>,
    pub tool_limit: Option<usize>,
    /// The placeholders that are expanded, the one for secrets first.
    pub forms: &'static [Form],
    /// The keys of an entry under which `forms` are expanded. `None` stands for all.
    pub expanded_keys: Option<&'static [&'static str]>,
    /// Whether `forms` is known to be the whole list for a local server.
    pub local_forms_known: bool,
    /// Whether an unset `${env:X}` is known to become empty.
    pub empties_unset: bool,
    pub expands_tilde: bool,
    /// Whether a value of `env` may be a number or null.
    pub allows_non_string_env: bool,
    pub inherits: Inherits,
    /// A variable in which a local server is told the project's folder.
    pub project_variable: Option<&'static str>,
    pub project_hint: ProjectHint,
    /// False for a client that has no project folder, and so never starts a server in one.
    pub opens_projects: bool,
}

impl Editor {
    pub fn by_id(id: &str) -> Option<&'static Self> {
        let is_named = |name: &&str| name.eq_ignore_ascii_case(id);
        (EDITORS.iter()).find(|it| is_named(&it.id) || it.aliases.iter().any(is_named))
    }

    /// The placeholders that are expanded in the field at `path`, such as `args[1]` or `env.TOKEN`.
    pub fn forms_at(&self, path: &str) -> &'static [Form] {
        let key = path.split(['.', '[']).next().unwrap_or(path);
        match self.expanded_keys {
            Some(keys) if !keys.contains(&key) => &[],
            _ => self.forms,
        }
    }

    /// Whether this entry's server is defined elsewhere, given that it has no command or URL.
    pub fn is_external(&self, entry: &Node) -> bool {
        let kind = entry.get("type").and_then(Node::text);
        // OpenCode lets one file turn on or off a server of another.
        let is_only_switch = self.layout == Layout::MapAndNested
            && matches!(entry.entries(), [(key, _)] if key == "enabled");
        is_only_switch
            || self.external_keys.iter().any(|key| entry.has(key))
            || kind.is_some_and(|kind| self.external_types.contains(&kind))
    }

    /// How this editor's files refer to the variable `name`, if they can.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        match self.forms.first()? {
            Form::Env => Some(format!("${{env:{name}}}")),
            Form::PlainEnv => Some(format!("{{env:{name}}}")),
            Form::Template => Some(format!("${{{{ secrets.{name} }}}}")),
            _ => Some(format!("${{{name}}}")),
        }
    }

    /// The values of `type` that suit a local or a remote server, the usual one first.
    pub fn types_for(&self, is_local: bool) -> impl Iterator<Item = (&'static str, Transport)> {
        let types = self.types.iter().copied();
        types.filter(move |(_, transport)| (*transport == Transport::Stdio) == is_local)
    }

    /// If this editor would not start a server called `name`, returns why not and the fix.
    pub fn name_error(&self, name: &str) -> Option<(String, String)> {
        let title = self.title;
        if self.reserved_names.contains(&name) {
            let message = format!("{title} reserves this name, and skips the server");
            return Some((message, "rename it".to_owned()));
        }
        let punctuation = self.name_punctuation?;
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || punctuation.contains(it);
        (name.is_empty() || !name.chars().all(is_allowed)).then(|| {
            let fix = format!("use only ASCII letters, digits and {punctuation}");
            (format!("{title} rejects this server name"), fix)
        })
    }
}
