//! Checks the settings file, the secret store, the key file and the logins to remote servers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Error, Result};
use bx_serve::auth::key_file;
use bx_supervisor::secrets::Store;
use bx_supervisor::server::Logins;

use super::plaintext;
use super::report::Report;
use crate::config::{self, Config, Flags, HttpConfig, HttpFlags};

const CORRECT_IT: &str = "correct it in the settings file, or in the flag or variable that sets it";

/// Returns the settings, if a server could load its plugins with them.
pub fn check(flags: &Flags, report: &mut Report) -> Result<Option<Config>> {
    report.begin("settings");
    let path = config::settings_file(flags)?;
    let text = fs::read_to_string(&path).unwrap_or_default();
    let config = Config::load(flags);
    match &config {
        Ok(config) => check_loaded(config, &path, report),
        Err(error) => report.fault(&without_quoted_string(&format!("{error:#}")), CORRECT_IT),
    }
    plaintext::check_settings(&path, &text, report);

    report.begin("secrets");
    let data_dir = config::data_dir()?;
    let (store, keys) = (Store::in_dir(&data_dir), key_file::path(&data_dir));
    let secrets = store.read().map(|it| it.list().count());
    check_private_file(
        store.path(),
        "secrets",
        secrets.map_err(Error::from),
        report,
    );
    let count = key_file::read(&keys).map(|it| it.len());
    check_private_file(&keys, "API keys", count, report);
    check_mode(Logins::in_dir(&data_dir).path(), report);
    Ok(config.ok())
}

fn check_loaded(config: &Config, path: &Path, report: &mut Report) {
    // Naming a port spares a type that has no default one, and may only ever be served on stdio.
    let http = HttpFlags {
        port: Some(0),
        ..HttpFlags::default()
    };
    match HttpConfig::load(config, &http) {
        Err(error) => report.fault(&format!("for HTTP, {error:#}"), CORRECT_IT),
        Ok(_) if path.exists() => report.ok(path.to_string_lossy()),
        Ok(_) => report.ok(format!("the defaults apply, with no {}", path.display())),
    }
    for plugin in config.supervisor.plugin_settings.keys() {
        for fault in config.supervisor.misspelled_placeholders(plugin) {
            report.flaw(&fault, CORRECT_IT);
        }
    }
    for plugin in config.supervisor.limits.keys() {
        for fault in config.supervisor.check_limits(plugin) {
            report.flaw(&fault, &format!("correct [limits.{plugin}]"));
        }
    }
}

/// A message about a string in the wrong place quotes it. It may be a token, and people share reports.
fn without_quoted_string(message: &str) -> String {
    let parts = message.split_once(" string \"");
    match parts.and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?.1))) {
        Some((before, after)) => format!("{before} string{after}"),
        None => message.to_owned(),
    }
}

fn check_private_file(path: &Path, content: &str, count: Result<usize>, report: &mut Report) {
    let shown = path.display();
    match count {
        Ok(0) => report.ok(format!("no {content}")),
        Ok(count) => report.ok(format!("{content}: {count}, in {shown}")),
        Err(error) => {
            let fix = "make it a file that this user can read, and upgrade bx-mcp if a newer one wrote it";
            report.fault(&format!("{error:#}"), fix);
        }
    }
    check_mode(path, report);
}

fn check_mode(path: &Path, report: &mut Report) {
    let shown = path.display();
    let mode = path.metadata().map_or(0, |it| it.permissions().mode());
    if mode & 0o077 != 0 {
        report.warning(
            format!("{shown} is open to other users (mode {:o})", mode & 0o777),
            "run `chmod 600` on it",
        );
    }
}
