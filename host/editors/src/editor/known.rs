//! The rules of each supported editor, from its documentation and source.

use bx_client::HttpTransport;

use super::{Editor, Inherits, Layout, ProjectHint, Transport};
use crate::document::Syntax;
use crate::placeholder::Form;

const STDIO: Transport = Transport::Stdio;
pub const HTTP: Transport = Transport::Http(HttpTransport::Streamable);
const SSE: Transport = Transport::Http(HttpTransport::Sse);
const HTTP_OR_SSE: Transport = Transport::Http(HttpTransport::Either);

const COMMON: Editor = Editor {
    id: "",
    aliases: &[],
    title: "",
    files: &[],
    other_files: &[],
    moved_files: &[],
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
    external_types: &[],
    nesting_key: None,
    ignores_nulls: false,
    required_keys: [&[], &[]],
    command_key: "command",
    args_key: Some("args"),
    env_key: "env",
    keyring_key: None,
    url_keys: &["url"],
    headers_path: &["headers"],
    token_key: None,
    names_variables: false,
    types: &[],
    requires_local_type: false,
    untyped_url: Some(HTTP_OR_SSE),
    enabled_tools_key: None,
    disabled_tools_key: None,
    tool_limit: None,
    forms: &[],
    expanded_keys: None,
    local_forms_known: true,
    empties_unset: false,
    expands_tilde: false,
    allows_non_string_env: false,
    inherits: Inherits::All,
    project_variable: None,
    project_hint: ProjectHint::None,
    opens_projects: true,
};

const CLINE_FILE: &str = "~/.cline/data/settings/cline_mcp_settings.json";
const CONTINUE_INHERITS: Inherits = Inherits::BasicsAnd(&["USERNAME", "USERPROFILE"]);
const USUAL_TYPES: &[(&str, Transport)] = &[("stdio", STDIO), ("http", HTTP), ("sse", SSE)];

/// The first editor is the default.
pub static EDITORS: [Editor; 12] = [
    Editor {
        id: "devin",
        aliases: &["windsurf"],
        title: "Devin",
        files: &[
            "$CONFIG/devin/mcp_config.json",
            "~/.codeium/windsurf/mcp_config.json",
        ],
        other_files: &["mcp_config.json", ".devin/mcp_config.json"],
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
        files: &["$APPS/Claude/claude_desktop_config.json"],
        path_suffixes: &["claude_desktop_config.json"],
        rejects_bom: true,
        opens_projects: false,
        url_keys: &[],
        inherits: Inherits::BasicsAnd(&[]),
        ..COMMON
    },
    Editor {
        id: "claude-code",
        title: "Claude Code",
        files: &[".mcp.json", "~/.claude.json"],
        other_files: &["~/.mcp.json"],
        moved_files: &[("~/.claude.json", "$CLAUDE_CONFIG_DIR/.claude.json")],
        project_hint: ProjectHint::CurrentFolder,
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
        project_hint: ProjectHint::Placeholder,
        forms: &[Form::Env, Form::Builtin],
        ..COMMON
    },
    Editor {
        id: "vscode",
        title: "VS Code",
        files: &[".vscode/mcp.json", "$APPS/Code/User/mcp.json"],
        other_files: &[
            "$APPS/Code - Insiders/User/mcp.json",
            "$APPS/VSCodium/User/mcp.json",
        ],
        project_hint: ProjectHint::Placeholder,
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
        other_files: &[".continue/mcpServers/*", "~/.continue/mcpServers/*"],
        moved_files: &[("~/.continue", "$CONTINUE_GLOBAL_DIR")],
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
        moved_files: &[("~/.codex", "$CODEX_HOME")],
        project_hint: ProjectHint::CurrentFolder,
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
        moved_files: &[("~", "$GEMINI_CLI_HOME")],
        project_hint: ProjectHint::CurrentFolder,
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
        // On macOS, Zed does not read `XDG_CONFIG_HOME`.
        moved_files: match cfg!(target_os = "macos") {
            true => &[("$CONFIG", "~/.config")],
            false => &[],
        },
        path_suffixes: &["zed", ".zed"],
        syntax: Syntax::JsonWithCommentsAndCommas,
        servers_key: "context_servers",
        external_keys: &["settings"],
        untyped_url: Some(HTTP),
        local_forms_known: false,
        ..COMMON
    },
    Editor {
        id: "opencode",
        title: "OpenCode",
        files: &[
            "opencode.json",
            "opencode.jsonc",
            "$CONFIG/opencode/opencode.json",
            "$CONFIG/opencode/opencode.jsonc",
        ],
        other_files: &[".opencode/opencode.json", ".opencode/opencode.jsonc"],
        path_suffixes: &["opencode.json", "opencode.jsonc", ".opencode"],
        project_hint: ProjectHint::CurrentFolder,
        syntax: Syntax::JsonWithCommentsAndCommas,
        servers_key: "mcp",
        layout: Layout::MapAndNested,
        args_key: None,
        env_key: "environment",
        types: &[("local", STDIO), ("remote", HTTP_OR_SSE)],
        requires_local_type: true,
        untyped_url: None,
        forms: &[Form::PlainEnv, Form::PlainFile],
        empties_unset: true,
        ..COMMON
    },
    Editor {
        id: "goose",
        title: "Goose",
        files: &["$CONFIG/goose/config.yaml"],
        moved_files: &[("$CONFIG/goose", "$GOOSE_PATH_ROOT/config")],
        path_suffixes: &["goose/config.yaml"],
        project_hint: ProjectHint::CurrentFolder,
        syntax: Syntax::Yaml,
        servers_key: "extensions",
        ignored_switches: &[("disabled", "write `enabled: false` to turn it off")],
        number_keys: &["timeout"],
        external_types: &["builtin", "frontend", "inline_python", "platform"],
        ignores_nulls: true,
        required_keys: [
            &[("enabled", "true"), ("args", "[]")],
            &[("enabled", "true")],
        ],
        command_key: "cmd",
        env_key: "envs",
        keyring_key: Some("env_keys"),
        url_keys: &["uri"],
        types: &[("stdio", STDIO), ("streamable_http", HTTP)],
        requires_local_type: true,
        untyped_url: None,
        enabled_tools_key: Some("available_tools"),
        forms: &[Form::Braces, Form::Bare],
        expanded_keys: Some(&["cwd", "headers", "uri"]),
        ..COMMON
    },
    Editor {
        id: "cline",
        title: "Cline",
        files: &[
            CLINE_FILE,
            "$APPS/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ],
        moved_files: &[
            (CLINE_FILE, "$CLINE_MCP_SETTINGS_PATH"),
            ("~/.cline/data", "$CLINE_DATA_DIR"),
            ("~/.cline", "$CLINE_DIR"),
        ],
        path_suffixes: &["cline_mcp_settings.json"],
        ignored_switches: &[("enabled", "write `\"disabled\": true` to turn it off")],
        nesting_key: Some("transport"),
        types: &[("stdio", STDIO), ("streamableHttp", HTTP), ("sse", SSE)],
        untyped_url: Some(SSE),
        forms: &[Form::Env],
        inherits: Inherits::BasicsAnd(&[]),
        ..COMMON
    },
];

/// Continue also reads JSON files in other editors' style from its `mcpServers` folder.
pub static CONTINUE_JSON: Editor = Editor {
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

/// For importing a file of no known editor, such as a snippet from a server's README.
pub static ANY_CLIENT: Editor = Editor {
    id: "cursor",
    title: "an MCP client",
    syntax: Syntax::JsonWithCommentsAndCommas,
    layout: Layout::MapOrSingle,
    url_keys: &["url", "serverUrl", "httpUrl"],
    disabled_tools_key: Some("disabledTools"),
    forms: &[
        Form::Env,
        Form::Braces,
        Form::Builtin,
        Form::File,
        Form::Input,
    ],
    ..COMMON
};
