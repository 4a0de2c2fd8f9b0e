//! The routes that tell how the server is doing. A caller learns only of the tools that they may use.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Port;
use super::response::{self, Refusal, Response};
use crate::catalog::Kind;
use crate::config::Sets;
use crate::dispatch::Caller;
use crate::metrics;

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    #[serde(rename = "type")]
    pub sets: String,
    pub tools: usize,
    pub plugins: BTreeSet<String>,
    pub sessions: usize,
    pub uptime_seconds: u64,
}

pub fn health() -> Response {
    response::json(StatusCode::OK, json!({"status": "ok"}).to_string())
}

pub(super) fn status(port: &Port, caller: &Caller) -> Response {
    let status = Status {
        version: env!("CARGO_PKG_VERSION").into(),
        sets: port.sets.to_string(),
        tools: port.dispatcher.list(Kind::Tool, caller).len(),
        plugins: plugins(port, caller),
        sessions: port.site.sessions.count(port),
        uptime_seconds: port.site.started.elapsed().as_secs(),
    };
    response::json(StatusCode::OK, json!(status).to_string())
}

pub(super) fn metrics(port: &Port, caller: &Caller) -> Result<Response, Refusal> {
    let sees_all = caller.sets == Sets::Every;
    let (tools, plugins) = (
        port.dispatcher.list(Kind::Tool, caller),
        plugins(port, caller),
    );
    let page = metrics::render(
        |name| sees_all || tools.iter().any(|tool| tool.key == name),
        |name| sees_all || plugins.contains(name),
    );
    Ok(response::typed(
        metrics::CONTENT_TYPE,
        page.map_err(std::io::Error::other)?,
    ))
}

fn plugins(port: &Port, caller: &Caller) -> BTreeSet<String> {
    let catalog = port.dispatcher.catalog();
    let visible = catalog
        .plugins
        .iter()
        .filter(|plugin| caller.may_use(plugin));
    visible.map(|plugin| plugin.name.clone()).collect()
}
