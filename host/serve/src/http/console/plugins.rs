//! Describes a caller's plugins and tools to a console, and sends only what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use bx_core::report::{Activity, Report};
use bx_core::{Item, Kind, Session};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::feed::Events;

/// What a console has been told. It holds no plugin, which would keep an old version running.
#[derive(Default)]
pub struct Plugins {
    described: Value,
    tools: Option<Vec<Arc<Item>>>,
    /// By plugin, its log and the number of the next line.
    logs: BTreeMap<String, (Arc<Activity>, u64)>,
}

impl Plugins {
    /// Adds the events that bring the console up to date. Each future resolves at a later change.
    pub fn update(&mut self, view: &Session, events: &mut Events) -> Vec<BoxFuture<'static, ()>> {
        let mut reports = BTreeMap::new();
        for report in view.reports() {
            let mut id = report.name.clone();
            // Files in different folders can have one name.
            while reports.contains_key(&id) {
                id.push('~');
            }
            reports.insert(id, report);
        }
        let changes = Vec::from_iter(reports.values().map(|it| it.activity.changed().boxed()));

        let tools = view.list(Kind::Tool);
        let is_known = |known: &Vec<Arc<Item>>| {
            (known.iter().map(|it| &it.definition)).eq(tools.iter().map(|it| &it.definition))
        };
        if !self.tools.as_ref().is_some_and(is_known) {
            let definitions = Vec::from_iter(tools.iter().map(|it| &it.definition));
            events.push("tools", &json!(definitions));
            self.tools = Some(tools);
        }

        let health = view.health();
        let described = Value::from_iter(reports.iter().map(|(id, report)| {
            let health = report.plugin().and(health.get(&report.name));
            describe(
                view,
                id,
                report,
                health.and_then(|it| it.problem.as_deref()),
            )
        }));
        if described != self.described {
            events.push("plugins", &described);
            self.described = described;
        }

        let mut logs = std::mem::take(&mut self.logs);
        for (id, Report { activity, .. }) in reports {
            let known = logs.remove(&id).filter(|it| Arc::ptr_eq(&it.0, &activity));
            let next = known.as_ref().map_or(0, |it| it.1);
            let lines = activity.lines(&view.caller, next);
            if known.is_none() || !lines.is_empty() {
                let log = json!({"plugin": id, "is_whole": known.is_none(), "lines": lines});
                events.push("log", &log);
            }
            let next = lines.last().map_or(next, |line| line.number + 1);
            self.logs.insert(id, (activity, next));
        }
        changes
    }
}

fn describe(view: &Session, id: &str, report: &Report, problem: Option<&str>) -> Value {
    json!({
        "id": id,
        "name": report.name,
        "set": report.set,
        "origin": report.origin,
        "state": report.state(),
        "version": report.version,
        "limits": report.limits,
        "refusal": report.refusal,
        "warnings": report.warnings,
        "problem": problem,
        "crashes": report.activity.crashes(),
        "last_error": report.activity.last_error(&view.caller),
        "tools": report.plugin().map(|it| view.tool_names_of(it)).unwrap_or_default(),
    })
}
