//! What each editor expects of its MCP config. What is not known about an editor is not checked.

use std::path::{Path, PathBuf};

use anyhow::Context;
use bx_client::HttpTransport;
use etcetera::BaseStrategy;

use crate::document::Syntax;
use crate::placeholder::Form;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Stdio,
    Http(HttpTransport),
    WebSocket,
}

const STDIO: Transport = Transport::Stdio;
pub const HTTP: Transport = Transport::Http(HttpTransport::Streamable);
const SSE: Transport = Transport::Http(HttpTransport::Sse);
const HTTP_OR_SSE: Transport = Transport::Http(HttpTransport::Either);

/// How a file holds its servers.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Map,
    /// A map, and one more under each entry of `projects`.
    MapAndProjects,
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

/// An editor or other MCP client, and the rules of its config file.
pub struct Editor {
    /// The value of `--client`.
    pub id: &'static str,
    pub title: &'static str,
    /// Where to look when no file is named, the usual place first.
    /// `~` is the home folder and `$CONFIG` the user's config folder.
    pub files: &'static [&'static str],
    /// A variable that moves the editor's own files, and the start of `files` that it replaces.
    pub home_variable: Option<(&'static str, &'static str)>,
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
    /// What a URL with no `type` means. `None` when `type` is required.
    pub untyped_url: Option<Transport>,
    pub enabled_tools_key: Option<&'static str>,
    pub disabled_tools_key: Option<&'static str>,
    pub tool_limit: Option<usize>,
    /// The placeholders that are expanded, the one for secrets first.
    pub forms: &'static [Form],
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
}

const COMMON: Editor = Editor {
    id: "",
    title: "",
    files: &[],
    home_variable: None,
    path_suffixes: &[],
    syntax: Syntax::Json,
    rejects_bom: false,
    servers_key: "mcpServers",
    layout: Layout::Map,
    reserved_names: &[],
    name_punctuation: None,
    rejected_local_keys: &[],
    rejected_remote_keys: &[],
    ignored_switches: &[],
    number_keys: &[],
    external_keys: &[],
    url_keys: &["url"],
    headers_path: &["headers"],
    token_key: None,
    names_variables: false,
    types: &[],
    untyped_url: Some(HTTP_OR_SSE),
    enabled_tools_key: None,
    disabled_tools_key: None,
    tool_limit: None,
    forms: &[],
    local_forms_known: true,
    empties_unset: false,
    expands_tilde: false,
    allows_non_string_env: false,
    inherits: Inherits::All,
    project_variable: None,
};

const CONTINUE_INHERITS: Inherits = Inherits::BasicsAnd(&["USERNAME", "USERPROFILE"]);
const USUAL_TYPES: &[(&str, Transport)] = &[("stdio", STDIO), ("http", HTTP), ("sse", SSE)];

/// The first editor is the default.
pub static EDITORS: [Editor; 9] = [
    Editor {
        id: "devin",
        title: "Devin",
        files: &[
            "$CONFIG/devin/mcp_config.json",
            "~/.codeium/windsurf/mcp_config.json",
        ],
        path_suffixes: &[
            "mcp_config.json",
            "devin",
            ".devin",
            ".windsurf",
            ".codeium/windsurf",
        ],
        url_keys: &["serverUrl", "url"],
        disabled_tools_key: Some("disabledTools"),
        tool_limit: Some(100),
        forms: &[Form::Env, Form::File],
        empties_unset: true,
        ..COMMON
    },
    Editor {
        id: "claude-desktop",
        title: "Claude Desktop",
        files: &["$CONFIG/Claude/claude_desktop_config.json"],
        path_suffixes: &["claude_desktop_config.json"],
        rejects_bom: true,
        url_keys: &[],
        inherits: Inherits::BasicsAnd(&[]),
        ..COMMON
    },
    Editor {
        id: "claude-code",
        title: "Claude Code",
        files: &[".mcp.json", "~/.claude.json"],
        home_variable: Some(("CLAUDE_CONFIG_DIR", "~")),
        path_suffixes: &[".mcp.json", ".claude.json"],
        reserved_names: &[
            "workspace",
            "claude-in-chrome",
            "computer-use",
            "Claude Preview",
            "Claude Browser",
        ],
        project_variable: Some("CLAUDE_PROJECT_DIR"),
        layout: Layout::MapAndProjects,
        types: &[
            ("stdio", STDIO),
            ("http", HTTP),
            ("streamable-http", HTTP),
            ("sse", SSE),
            ("ws", Transport::WebSocket),
        ],
        untyped_url: None,
        forms: &[Form::Braces],
        ..COMMON
    },
    Editor {
        id: "cursor",
        title: "Cursor",
        files: &[".cursor/mcp.json", "~/.cursor/mcp.json"],
        path_suffixes: &[".cursor"],
        forms: &[Form::Env, Form::Builtin],
        ..COMMON
    },
    Editor {
        id: "vscode",
        title: "VS Code",
        files: &[".vscode/mcp.json", "$CONFIG/Code/User/mcp.json"],
        path_suffixes: &[
            ".vscode",
            "code/user",
            "code - insiders/user",
            "vscodium/user",
        ],
        syntax: Syntax::JsonWithCommentsAndCommas,
        servers_key: "servers",
        types: &[
            ("stdio", STDIO),
            ("http", HTTP_OR_SSE),
            ("sse", HTTP_OR_SSE),
        ],
        tool_limit: Some(128),
        forms: &[Form::Env, Form::Builtin, Form::Input],
        empties_unset: true,
        expands_tilde: true,
        allows_non_string_env: true,
        ..COMMON
    },
    Editor {
        id: "continue",
        title: "Continue",
        files: &["~/.continue/config.yaml"],
        home_variable: Some(("CONTINUE_GLOBAL_DIR", "~/.continue")),
        path_suffixes: &[".continue", ".continue/mcpservers"],
        syntax: Syntax::Yaml,
        layout: Layout::List,
        external_keys: &["uses"],
        headers_path: &["requestOptions", "headers"],
        token_key: Some("apiKey"),
        types: &[("stdio", STDIO), ("streamable-http", HTTP), ("sse", SSE)],
        forms: &[Form::Template],
        inherits: CONTINUE_INHERITS,
        ..COMMON
    },
    Editor {
        id: "codex",
        title: "Codex",
        files: &["~/.codex/config.toml", ".codex/config.toml"],
        home_variable: Some(("CODEX_HOME", "~/.codex")),
        path_suffixes: &[".codex"],
        syntax: Syntax::Toml,
        servers_key: "mcp_servers",
        name_punctuation: Some("_-.:@/"),
        rejected_local_keys: &[
            "bearer_token",
            "bearer_token_env_var",
            "env_http_headers",
            "http_headers",
            "oauth",
            "oauth_resource",
        ],
        rejected_remote_keys: &["args", "bearer_token", "cwd", "env", "env_vars"],
        ignored_switches: &[("disabled", "write `enabled = false` to turn it off")],
        number_keys: &[
            "startup_timeout_ms",
            "startup_timeout_sec",
            "tool_timeout_sec",
        ],
        headers_path: &["http_headers"],
        names_variables: true,
        untyped_url: Some(HTTP),
        enabled_tools_key: Some("enabled_tools"),
        disabled_tools_key: Some("disabled_tools"),
        inherits: Inherits::BasicsAnd(&["LANG", "LC_ALL", "TMPDIR", "TZ"]),
        ..COMMON
    },
    Editor {
        id: "gemini",
        title: "Gemini CLI",
        files: &["~/.gemini/settings.json", ".gemini/settings.json"],
        home_variable: Some(("GEMINI_CLI_HOME", "~")),
        path_suffixes: &[".gemini"],
        syntax: Syntax::JsonWithComments,
        url_keys: &["url", "httpUrl"],
        types: USUAL_TYPES,
        enabled_tools_key: Some("includeTools"),
        disabled_tools_key: Some("excludeTools"),
        ignored_switches: &[
            ("disabled", "list it in `mcp.excluded` to turn it off"),
            ("enabled", "list it in `mcp.excluded` to turn it off"),
        ],
        forms: &[Form::Braces, Form::Bare],
        inherits: Inherits::GeminiRules,
        ..COMMON
    },
    Editor {
        id: "zed",
        title: "Zed",
        files: &["$CONFIG/zed/settings.json", ".zed/settings.json"],
        path_suffixes: &["zed", ".zed"],
        syntax: Syntax::JsonWithCommentsAndCommas,
        servers_key: "context_servers",
        external_keys: &["settings"],
        untyped_url: Some(HTTP),
        local_forms_known: false,
        ..COMMON
    },
];

/// Continue also reads JSON files in other editors' style from its `mcpServers` folder.
static CONTINUE_JSON: Editor = Editor {
    id: "continue",
    title: "Continue",
    syntax: Syntax::JsonWithCommentsAndCommas,
    layout: Layout::MapOrSingle,
    types: USUAL_TYPES,
    forms: &[Form::Template],
    inherits: CONTINUE_INHERITS,
    local_forms_known: false,
    ..COMMON
};

impl Editor {
    pub fn by_id(id: &str) -> Option<&'static Self> {
        EDITORS.iter().find(|it| it.id.eq_ignore_ascii_case(id))
    }

    /// The editor that reads `file`: `named` if given, else the one that the path suggests.
    pub fn for_file(file: &Path, named: Option<&'static Self>) -> &'static Self {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        let by_syntax = |syntax| EDITORS.iter().find(|editor| editor.syntax == syntax);
        let editor = named.or_else(|| match extension.to_str() {
            Some("toml") => by_syntax(Syntax::Toml),
            Some("yaml" | "yml") => by_syntax(Syntax::Yaml),
            _ => Self::by_path(file),
        });
        match editor.unwrap_or(&EDITORS[0]) {
            editor if editor.syntax == Syntax::Yaml && extension == "json" => &CONTINUE_JSON,
            editor => editor,
        }
    }

    /// Only the file and its own folder count: a project may live under a folder of any name.
    fn by_path(file: &Path) -> Option<&'static Self> {
        let lower_case = file.to_string_lossy().to_lowercase();
        Path::new(&lower_case).ancestors().take(2).find_map(|path| {
            let reads_it = |it: &&Self| it.path_suffixes.iter().any(|end| path.ends_with(end));
            EDITORS.iter().find(reads_it)
        })
    }

    /// How this editor's files refer to the variable `name`, if they can.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        match self.forms.first()? {
            Form::Env => Some(format!("${{env:{name}}}")),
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

    /// Resolves one of the editor's own paths that starts with `~`, which a variable may have moved.
    pub fn home_path(&self, path: &str, home: &Path) -> PathBuf {
        let moved = self.home_variable.and_then(|(variable, start)| {
            let folder = std::env::var_os(variable).filter(|it| !it.is_empty())?;
            Some(Path::new(&folder).join(Path::new(path).strip_prefix(start).ok()?))
        });
        moved.unwrap_or_else(|| home.join(path.trim_start_matches(['~', '/'])))
    }

    /// The first of this editor's config files that exists, else the usual one.
    pub fn default_file(&self) -> anyhow::Result<PathBuf> {
        let folders = etcetera::choose_base_strategy();
        let folders = folders.context("cannot find the home folder; name the file")?;
        let mut files = self.files.iter().map(|file| match file.split_once('/') {
            Some(("~", _)) => self.home_path(file, folders.home_dir()),
            Some(("$CONFIG", rest)) => folders.config_dir().join(rest),
            _ => PathBuf::from(file),
        });
        let existing = files.clone().find(|file| file.exists());
        existing.or(files.next()).context("name the file to check")
    }
}

/// The project that a config file belongs to: the folder that holds `.mcp.json`, `.vscode/` or the like.
pub fn project_of(file: &Path) -> Option<&Path> {
    let is_config = |path: &&Path| {
        let mut suffixes = EDITORS.iter().flat_map(|editor| editor.path_suffixes);
        suffixes.any(|suffix| suffix.starts_with('.') && path.ends_with(suffix))
    };
    file.ancestors().take(3).find(is_config)?.parent()
}
