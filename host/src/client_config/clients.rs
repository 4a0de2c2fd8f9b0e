//! What each editor expects of its MCP config. A fact that is not known is left unchecked.

use std::path::Path;

use super::document::Syntax;
use super::placeholder::Form;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Stdio,
    Http,
    Sse,
    HttpThenSse,
    WebSocket,
}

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

pub struct Client {
    /// The value of `--client`.
    pub id: &'static str,
    pub title: &'static str,
    /// Where to look when no file is named, the usual place first.
    /// `~` is the home folder and `$CONFIG` the user's config folder.
    pub files: &'static [&'static str],
    /// How the path of its files, or of their folder, ends. In lower case.
    pub path_marks: &'static [&'static str],
    pub syntax: Syntax,
    pub rejects_bom: bool,
    pub servers_key: &'static str,
    pub layout: Layout,
    /// Keys that mark an entry whose server is defined elsewhere, such as by an extension.
    pub external_keys: &'static [&'static str],
    /// The usual one first. Empty when the file cannot hold remote servers.
    pub url_keys: &'static [&'static str],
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
    pub loose_env: bool,
    /// Whether a local server gets the editor's whole environment, or only the basics.
    pub inherits_environment: bool,
}

const COMMON: Client = Client {
    id: "",
    title: "",
    files: &[],
    path_marks: &[],
    syntax: Syntax::Json {
        comments: false,
        trailing_commas: false,
    },
    rejects_bom: false,
    servers_key: "mcpServers",
    layout: Layout::Map,
    external_keys: &[],
    url_keys: &["url"],
    headers_path: &["headers"],
    token_key: None,
    names_variables: false,
    types: &[],
    untyped_url: Some(Transport::HttpThenSse),
    enabled_tools_key: None,
    disabled_tools_key: None,
    tool_limit: None,
    forms: &[],
    local_forms_known: true,
    empties_unset: false,
    expands_tilde: false,
    loose_env: false,
    inherits_environment: true,
};

const JSONC: Syntax = Syntax::Json {
    comments: true,
    trailing_commas: true,
};
const USUAL_TYPES: &[(&str, Transport)] = &[
    ("stdio", Transport::Stdio),
    ("http", Transport::Http),
    ("sse", Transport::Sse),
];

/// The first is the default.
pub static CLIENTS: [Client; 9] = [
    Client {
        id: "devin",
        title: "Devin",
        files: &[
            "$CONFIG/devin/mcp_config.json",
            "~/.codeium/windsurf/mcp_config.json",
        ],
        path_marks: &[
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
    Client {
        id: "claude-desktop",
        title: "Claude Desktop",
        files: &["$CONFIG/Claude/claude_desktop_config.json"],
        path_marks: &["claude_desktop_config.json"],
        rejects_bom: true,
        url_keys: &[],
        inherits_environment: false,
        ..COMMON
    },
    Client {
        id: "claude-code",
        title: "Claude Code",
        files: &[".mcp.json", "~/.claude.json"],
        path_marks: &[".mcp.json", ".claude.json"],
        layout: Layout::MapAndProjects,
        types: &[
            ("stdio", Transport::Stdio),
            ("http", Transport::Http),
            ("streamable-http", Transport::Http),
            ("sse", Transport::Sse),
            ("ws", Transport::WebSocket),
        ],
        untyped_url: None,
        forms: &[Form::Braces],
        ..COMMON
    },
    Client {
        id: "cursor",
        title: "Cursor",
        files: &[".cursor/mcp.json", "~/.cursor/mcp.json"],
        path_marks: &[".cursor"],
        forms: &[Form::Env, Form::Editor],
        ..COMMON
    },
    Client {
        id: "vscode",
        title: "VS Code",
        files: &[".vscode/mcp.json", "$CONFIG/Code/User/mcp.json"],
        path_marks: &[
            ".vscode",
            "code/user",
            "code - insiders/user",
            "vscodium/user",
        ],
        syntax: JSONC,
        servers_key: "servers",
        types: &[
            ("stdio", Transport::Stdio),
            ("http", Transport::HttpThenSse),
            ("sse", Transport::HttpThenSse),
        ],
        tool_limit: Some(128),
        forms: &[Form::Env, Form::Editor, Form::Input],
        empties_unset: true,
        expands_tilde: true,
        loose_env: true,
        ..COMMON
    },
    Client {
        id: "continue",
        title: "Continue",
        files: &["~/.continue/config.yaml"],
        path_marks: &[".continue", ".continue/mcpservers"],
        syntax: Syntax::Yaml,
        layout: Layout::List,
        external_keys: &["uses"],
        headers_path: &["requestOptions", "headers"],
        token_key: Some("apiKey"),
        types: &[
            ("stdio", Transport::Stdio),
            ("streamable-http", Transport::Http),
            ("sse", Transport::Sse),
        ],
        forms: &[Form::Template],
        ..COMMON
    },
    Client {
        id: "codex",
        title: "Codex",
        files: &["~/.codex/config.toml", ".codex/config.toml"],
        path_marks: &[".codex"],
        syntax: Syntax::Toml,
        servers_key: "mcp_servers",
        headers_path: &["http_headers"],
        names_variables: true,
        untyped_url: Some(Transport::Http),
        enabled_tools_key: Some("enabled_tools"),
        disabled_tools_key: Some("disabled_tools"),
        inherits_environment: false,
        ..COMMON
    },
    Client {
        id: "gemini",
        title: "Gemini CLI",
        files: &["~/.gemini/settings.json", ".gemini/settings.json"],
        path_marks: &[".gemini"],
        syntax: Syntax::Json {
            comments: true,
            trailing_commas: false,
        },
        url_keys: &["url", "httpUrl"],
        types: USUAL_TYPES,
        enabled_tools_key: Some("includeTools"),
        disabled_tools_key: Some("excludeTools"),
        forms: &[Form::Braces, Form::Bare],
        ..COMMON
    },
    Client {
        id: "zed",
        title: "Zed",
        files: &["$CONFIG/zed/settings.json", ".zed/settings.json"],
        path_marks: &["zed", ".zed"],
        syntax: JSONC,
        servers_key: "context_servers",
        external_keys: &["settings"],
        untyped_url: Some(Transport::Http),
        local_forms_known: false,
        ..COMMON
    },
];

/// Continue also reads JSON files in other editors' style from its `mcpServers` folder.
static CONTINUE_JSON: Client = Client {
    id: "continue",
    title: "Continue",
    syntax: JSONC,
    layout: Layout::MapOrSingle,
    types: USUAL_TYPES,
    forms: &[Form::Template],
    local_forms_known: false,
    ..COMMON
};

impl Client {
    pub fn by_id(id: &str) -> Option<&'static Self> {
        CLIENTS
            .iter()
            .find(|client| client.id.eq_ignore_ascii_case(id))
    }

    /// The client that reads `file`: the one named, else the one that its name, folder or extension tells of.
    pub fn for_file(file: &Path, named: Option<&'static Self>) -> &'static Self {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        let by_syntax = |syntax| CLIENTS.iter().find(|client| client.syntax == syntax);
        let client = named.or_else(|| match extension.to_str() {
            Some("toml") => by_syntax(Syntax::Toml),
            Some("yaml" | "yml") => by_syntax(Syntax::Yaml),
            _ => Self::by_marks(file),
        });
        match client {
            Some(client) if client.syntax == Syntax::Yaml && extension == "json" => &CONTINUE_JSON,
            Some(client) => client,
            None => &CLIENTS[0],
        }
    }

    /// Only the file and its own folder count: a project may live under a folder of any name.
    fn by_marks(file: &Path) -> Option<&'static Self> {
        let lower_case = file.to_string_lossy().to_lowercase();
        Path::new(&lower_case).ancestors().take(2).find_map(|path| {
            CLIENTS
                .iter()
                .find(|client| client.path_marks.iter().any(|mark| path.ends_with(mark)))
        })
    }

    /// How this client's files refer to the variable `name`, if they can.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        match self.forms.first()? {
            Form::Env => Some(format!("${{env:{name}}}")),
            Form::Template => Some(format!("${{{{ secrets.{name} }}}}")),
            _ => Some(format!("${{{name}}}")),
        }
    }

    /// The `type` to write for a local or a remote server, if the client has one.
    pub fn type_name(&self, local: bool) -> Option<&'static str> {
        let fits = |(_, transport): &&(_, Transport)| (*transport == Transport::Stdio) == local;
        self.types.iter().find(fits).map(|(name, _)| *name)
    }
}
