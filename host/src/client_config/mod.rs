//! Checks editors' MCP config files, and writes entries for them.
//!
//! A value from a file reaches the output only through [`redact`], and a server's words only through
//! the probe's scrubber.

mod clients;
mod document;
mod entries;
mod fields;
mod lints;
mod placeholder;
pub mod print;
mod probe;
mod redact;
mod report;
mod secrets;
mod server;
mod target;
#[cfg(test)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use etcetera::BaseStrategy;

pub use self::clients::{CLIENTS, Client};
use self::document::Node;
use self::report::{Findings, Report};
use self::server::Server;
use self::variables::Scope;

/// Checks `file`, or the client's usual one. With `probe`, gives each server that long to list its tools.
pub fn check(
    file: Option<PathBuf>,
    named: Option<&'static Client>,
    probe: Option<Duration>,
) -> anyhow::Result<Report> {
    let is_unspecified = file.is_none() && named.is_none();
    let file = match file {
        Some(file) => file,
        None => default_file(named.unwrap_or(&CLIENTS[0]))?,
    };
    let absolute = std::path::absolute(&file).context("cannot resolve the file's path")?;
    let client = Client::for_file(&absolute, named);
    let home = std::env::home_dir().unwrap_or_default();
    let workspace = match project_of(&absolute).filter(|project| *project != home) {
        Some(project) => project.to_owned(),
        None => std::env::current_dir().context("cannot find the current folder")?,
    };
    let environment = std::env::vars_os()
        .map(|(name, value)| {
            (
                name.to_string_lossy().into_owned(),
                value.to_string_lossy().into_owned(),
            )
        })
        .collect();
    let mut scope = Scope::new(client, environment, home, workspace);

    let mut findings = Findings::new(&file);
    let mut servers = Vec::new();
    if is_unspecified
        && !file.exists()
        && let Some(others) = existing_files()
    {
        let fix = format!("name the file to check, such as {others}");
        findings.error(None, "the file does not exist", fix);
    } else if let Some(root) = document::load(&file, client, &mut findings) {
        let inputs = root.get("inputs").map(Node::items).unwrap_or_default();
        scope.inputs = inputs
            .iter()
            .filter_map(|input| input.get("id")?.text())
            .map(str::to_owned)
            .collect();
        for entry in entries::find(&root, client, &mut findings) {
            servers.extend(findings.about(entry.name, |findings| {
                Server::read(&entry, &scope, findings)
            }));
        }
    }
    let mut summaries: Vec<_> = servers.iter().map(Server::summary).collect();
    if let Some(timeout) = probe {
        let listed = probe::all(&servers, &scope, timeout, &mut findings)?;
        for (summary, tools) in summaries.iter_mut().zip(listed) {
            summary.tools = tools;
        }
    }
    Ok(Report::new(
        client.title,
        findings,
        summaries,
        probe.is_some(),
    ))
}

/// The first of the client's files that exists, else the usual one.
fn default_file(client: &Client) -> anyhow::Result<PathBuf> {
    let folders =
        etcetera::choose_base_strategy().context("cannot find the home folder; name the file")?;
    let resolve = |file: &&str| match file.split_once('/') {
        Some(("~", rest)) => folders.home_dir().join(rest),
        Some(("$CONFIG", rest)) => folders.config_dir().join(rest),
        _ => PathBuf::from(file),
    };
    let mut files = client.files.iter().map(resolve);
    files
        .clone()
        .find(|file| file.exists())
        .or(files.next())
        .context("name the file to check")
}

/// The usual files, of any client, that exist.
fn existing_files() -> Option<String> {
    let files = CLIENTS.iter().flat_map(default_file);
    let shown: Vec<_> = files
        .filter(|file| file.exists())
        .map(|file| file.display().to_string())
        .collect();
    (!shown.is_empty()).then(|| shown.join(" or "))
}

/// The folder that holds `.mcp.json`, `.vscode/` or the like.
fn project_of(file: &Path) -> Option<&Path> {
    let is_mark = |path: &&Path| {
        let marks = CLIENTS.iter().flat_map(|client| client.path_marks);
        marks
            .filter(|mark| mark.starts_with('.'))
            .any(|mark| path.ends_with(mark))
    };
    file.ancestors().take(3).find(is_mark)?.parent()
}
