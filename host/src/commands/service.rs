//! `service print`: writes a systemd unit.

use std::env;
use std::io::{Write, stdout};

use anyhow::{Result, ensure};

use crate::config::{Config, Flags, HttpConfig, HttpFlags, path_text, text_variable};

/// A user's service manager has none of the shell's variables. `PATH` is for the programs that tools run.
const CARRIED_VARIABLES: [&str; 13] = [
    "MCP_REQUIRE_AUTH",
    "MCP_AUTH_METHOD",
    "MCP_FORGEJO_SERVER",
    "MCP_FORGEJO_ALLOW",
    "MCP_OAUTH_ISSUER",
    "MCP_OAUTH_AUDIENCE",
    "MCP_OAUTH_ALLOW",
    "MCP_LOG_LEVEL",
    "TODO_ROOT",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "PATH",
];
/// What a shutdown can take beyond the time that calls get, as when a plugin must finish a change.
const STOP_MARGIN_SECONDS: u64 = 15;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a systemd user unit that runs `start` with these flags and the present environment
    Print {
        #[command(flatten)]
        flags: Flags,

        #[command(flatten, next_help_heading = "HTTP")]
        http: HttpFlags,
    },
}

pub fn run(Command::Print { flags, http }: Command) -> Result<()> {
    let config = Config::load(&flags)?;
    let settings = HttpConfig::load(&config, &http)?.settings;
    let stop_seconds = (settings.shutdown_timeout.as_secs()).saturating_add(STOP_MARGIN_SECONDS);

    let program = path_text(&env::current_exe()?)?;
    ensure!(
        !program.contains(|it: char| it.is_control() || "\"'\\".contains(it)),
        "systemd runs no program whose path has a quote or a backslash; move bx-mcp out of {program}"
    );
    // systemd expands `$` in arguments, and neither in the program's path nor in `Environment`.
    let mut command = quote(&program) + " start";
    for argument in [flags.into_arguments(&config)?, http.into_arguments()].concat() {
        command += &format!(" {}", quote(&argument.replace('$', "$$")));
    }
    let mut environment = String::new();
    for name in CARRIED_VARIABLES {
        if let Some(value) = text_variable(name) {
            environment += &format!("Environment={}\n", quote(&format!("{name}={value}")));
        }
    }
    write!(
        stdout(),
        "[Unit]
Description=bx-mcp, an MCP server

[Service]
Type=notify
ExecStart={command}
ExecReload=/bin/kill -HUP $MAINPID
{environment}Restart=on-failure
RestartSec=2
# Only the server gets SIGTERM, so that its workers can finish their calls.
KillMode=mixed
# A plugin or a command that runs out of memory must not take the server with it.
OOMPolicy=continue
TimeoutStopSec={stop_seconds}

[Install]
WantedBy=default.target
"
    )?;
    Ok(())
}

/// One word of a unit file, by the rules of systemd.syntax(7).
fn quote(word: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/-_.,:=@".contains(it);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    let escaped = word.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        '%' => "%%".into(),
        _ if character.is_ascii_control() => format!("\\x{:02x}", u32::from(character)),
        _ => character.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
