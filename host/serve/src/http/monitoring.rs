//! The routes that tell how the server is doing. A caller learns only of the tools that they may use.

use std::collections::{BTreeMap, BTreeSet};

use bx_core::report::{Report, State};
use bx_core::{Health, Kind, Session, Sets, metrics};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Port;
use super::response::{self, HttpError, Response};

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    #[serde(rename = "type")]
    pub sets: String,
    pub tools: usize,
    pub plugins: BTreeSet<String>,
    /// By plugin. The first release does not send it.
    #[serde(default)]
    pub health: BTreeMap<String, Health>,
    /// By plugin, for those that declare one. Earlier releases do not send it.
    #[serde(default)]
    pub versions: BTreeMap<String, String>,
    /// By plugin, served or not. Earlier releases do not send it.
    #[serde(default)]
    pub states: BTreeMap<String, State>,
    /// The plugins whose file no longer loads, and whose last good version is served.
    #[serde(default)]
    pub outdated: BTreeSet<String>,
    pub sessions: usize,
    pub uptime_seconds: u64,
}

pub fn liveness() -> Response {
    response::text("application/json", json!({"status": "ok"}).to_string())
}

pub(super) fn status(port: &Port, view: &Session) -> Response {
    let health = view.health();
    let mut reports = view.reports();
    // Of two files with one name, the one that is served comes last, and so speaks for that name.
    reports.sort_by_key(|it| it.plugin().is_some());
    let version = |it: &Report| Some((it.name.clone(), it.version.clone()?));
    let outdated = (reports.iter()).filter(|it| it.plugin().is_some() && it.refusal.is_some());
    let status = Status {
        version: env!("CARGO_PKG_VERSION").into(),
        sets: port.sets().to_string(),
        tools: view.list(Kind::Tool).len(),
        plugins: health.keys().cloned().collect(),
        health,
        versions: reports.iter().filter_map(version).collect(),
        states: reports
            .iter()
            .map(|it| (it.name.clone(), it.state()))
            .collect(),
        outdated: outdated.map(|it| it.name.clone()).collect(),
        sessions: port.server.sessions.count(port),
        uptime_seconds: port.server.started.elapsed().as_secs(),
    };
    response::text("application/json", json!(status).to_string())
}

pub fn metrics(view: &Session) -> Result<Response, HttpError> {
    let sees_all = view.caller.sets == Sets::Every;
    let (tools, plugins) = (view.list(Kind::Tool), view.plugins());
    let page = metrics::render(
        |name| sees_all || tools.iter().any(|tool| tool.key == name),
        |name| sees_all || plugins.iter().any(|plugin| plugin.name == name),
    );
    let page = page.map_err(std::io::Error::other)?;
    Ok(response::text(metrics::CONTENT_TYPE, page))
}
