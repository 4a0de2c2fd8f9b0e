//! `service print`: writes a systemd unit or a launchd file.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};

use crate::config::{Config, Flags, HttpConfig, HttpFlags, path_text, text_variable};

/// A user's service manager has none of the shell's variables. `PATH` is for the programs that tools run.
const CARRIED_VARIABLES: [&str; 14] = [
    bx_os::PORTABLE_SWITCH,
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
    /// Print a systemd user unit, or a launchd agent, that runs `start` with these flags and the present environment
    Print {
        /// Which service manager to write for [default: launchd on macOS, else systemd]
        #[arg(long, value_enum)]
        format: Option<Format>,

        #[command(flatten)]
        flags: Flags,

        #[command(flatten, next_help_heading = "HTTP")]
        http: HttpFlags,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Systemd,
    Launchd,
}

pub fn run(
    Command::Print {
        format,
        flags,
        http,
    }: Command,
) -> Result<()> {
    let config = Config::load(&flags)?;
    let settings = HttpConfig::load(&config, &http)?.settings;
    let stop_seconds = (settings.shutdown_timeout.as_secs()).saturating_add(STOP_MARGIN_SECONDS);

    let program = path_text(&bx_os::installed_program()?)?;
    let arguments = [flags.into_arguments(&config)?, http.into_arguments()].concat();
    let variables = CARRIED_VARIABLES.map(|name| Some((name, text_variable(name)?)));
    let variables = Vec::from_iter(variables.into_iter().flatten());
    if format.map_or(bx_os::launchd::IS_NATIVE, |it| {
        matches!(it, Format::Launchd)
    }) {
        let agent = bx_os::launchd::Agent {
            label: "bx-mcp",
            command: &[vec![program, "start".into()], arguments].concat(),
            variables: &variables,
            log: &path_text(&etcetera::home_dir()?.join("Library/Logs/bx-mcp.log"))?,
            stop_seconds,
        };
        return Ok(stdout().write_all(agent.to_xml()?.as_bytes())?);
    }
    ensure!(
        !program.contains(|it: char| it.is_control() || "\"'\\".contains(it)),
        "systemd runs no program whose path has a quote or a backslash; move bx-mcp out of {program}"
    );
    // systemd expands `$` in arguments, and neither in the program's path nor in `Environment`.
    let mut command = quote(&program) + " start";
    for argument in arguments {
        command += &format!(" {}", quote(&argument.replace('$', "$$")));
    }
    let mut environment = String::new();
    for (name, value) in variables {
        environment += &format!("Environment={}\n", quote(&format!("{name}={value}")));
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
