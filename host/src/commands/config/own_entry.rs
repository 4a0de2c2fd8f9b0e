//! Checks an editor's entry that runs bx-mcp, with the parser and the settings that `start` uses.

use std::env;
use std::path::PathBuf;

use bx_editors::{Invocation, PROGRAM};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use crate::commands::Cli;
use crate::config::{Config, Flags};

const NOT_ON_STDIO: &str = "begin its arguments with \"start\", \"--stdio\"";

/// Returns why the editor would get no answer from this invocation. Each is a message and its fix.
pub fn faults(invocation: &Invocation) -> Vec<(String, &'static str)> {
    let mut faults = Vec::new();
    if invocation.args.first() != Some(&"start") {
        return vec![(
            "bx-mcp serves only with `start --stdio`".to_owned(),
            NOT_ON_STDIO,
        )];
    } else if !invocation.args.contains(&"--stdio") {
        let message = "without --stdio, bx-mcp opens a port and never answers the editor";
        faults.push((message.to_owned(), NOT_ON_STDIO));
    }
    let flags = match flags(invocation) {
        _ if !invocation.is_complete => return faults,
        Ok(flags) => flags,
        // This is `--shared` without `--stdio`.
        Err(error) if error.kind() == ErrorKind::MissingRequiredArgument && !faults.is_empty() => {
            return faults;
        }
        Err(error) => {
            faults.push((
                describe(&error),
                "see `bx-mcp start --help`, or write the entry with `bx-mcp config add`",
            ));
            return faults;
        }
    };
    // A load stops at its first fault, so each of these is tried with the others set right.
    let any_type = Flags {
        sets: Some("all".into()),
        ..flags.clone()
    };
    let any_folder = |flags: Flags| Flags {
        work_dir: Some("/".into()),
        ..flags
    };
    let fault = |flags: Flags, fix| Some((Config::load(&flags).err()?.to_string(), fix));
    match fault(
        any_folder(any_type.clone()),
        "correct the entry's flags, or the settings file",
    ) {
        Some(fault) => faults.push(fault),
        None => {
            faults.extend(fault(any_folder(flags), "correct --type"));
            faults.extend(fault(any_type, "create the folder, or correct --work-dir"));
        }
    }
    faults
}

/// The invocation's settings, but for its work dir, which may hold a placeholder.
pub fn config(invocation: &Invocation) -> Option<Config> {
    let mut flags = flags(invocation).ok()?;
    flags.work_dir = Some("/".into());
    Config::load(&flags).ok()
}

/// The invocation's flags, with its variables as flags too and its paths made absolute.
pub fn flags(invocation: &Invocation) -> Result<Flags, clap::Error> {
    let words = [PROGRAM].into_iter().chain(invocation.args.iter().copied());
    let matches = Cli::command().try_get_matches_from(words)?;
    let start = matches.subcommand_matches("start");
    let mut flags =
        Flags::from_arg_matches(start.ok_or(clap::Error::new(ErrorKind::InvalidSubcommand))?)?;
    let variable = |name: &str| invocation.env.get(name).filter(|it| !it.is_empty());
    flags.sets = flags.sets.or(variable("MCP_TYPE").cloned());
    flags.work_dir = flags
        .work_dir
        .or(variable("MCP_WORK_DIR").map(PathBuf::from));
    if let Some(list) = variable("MCP_PLUGIN_DIR").filter(|_| flags.plugin_dirs.is_empty()) {
        flags.plugin_dirs = env::split_paths(list).collect();
    }
    let paths = flags
        .plugin_dirs
        .iter_mut()
        .chain(&mut flags.work_dir)
        .chain(&mut flags.config);
    for path in paths.filter(|path| !path.starts_with("~")) {
        *path = invocation.cwd.join(&*path);
    }
    Ok(flags)
}

/// Clap's own message quotes values, which may be secrets.
fn describe(error: &clap::Error) -> String {
    let argument = error
        .get(ContextKind::InvalidArg)
        .map(ToString::to_string)
        .unwrap_or_default();
    let flag = argument
        .split([' ', '='])
        .next()
        .filter(|it| it.starts_with("--"));
    let cause = error.kind().as_str().unwrap_or("it would not serve");
    format!("bx-mcp refuses {}: {cause}", flag.unwrap_or("an argument"))
}
