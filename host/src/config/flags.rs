use std::path::PathBuf;

/// The flags of every command that loads plugins.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Flags {
    /// Tool sets, with commas: terminal, codex, git, old, todo, a plugin folder's name, or all (the
    /// first three) [env: MCP_TYPE] [default: codex]
    #[arg(long = "type", value_name = "SETS")]
    pub sets: Option<String>,

    /// The folder that tools work in [env: MCP_WORK_DIR] [default: the current folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,

    /// A folder of plugins; may be repeated [env: MCP_PLUGIN_DIR]
    #[arg(long = "plugin-dir", value_name = "DIR")]
    pub plugin_dirs: Vec<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// How long one call may run [default: 300]
    #[arg(long, value_name = "SECONDS")]
    pub call_timeout: Option<f64>,

    /// Serve only read-only tools, and deny plugins all writes
    #[arg(long)]
    pub read_only: bool,

    /// Leave a tool out; may be repeated
    #[arg(long = "disable", value_name = "TOOL", value_delimiter = ',')]
    pub disabled_tools: Vec<String>,

    /// Add two tools that list and call the others, for clients that never refresh their list
    #[arg(long)]
    pub late_tools: bool,
}
