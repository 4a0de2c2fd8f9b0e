//! The process's counters, in the text format that Prometheus reads.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The label of calls to tools that do not exist, and of names past the limit.
pub const OTHER: &str = "(other)";
const MAX_NAMES: usize = 1000;
const BUCKET_SECONDS: [f64; 12] = [
    0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, 30.0, 60.0, 300.0,
];

static TOOLS: Table<Tool> = Table::new();
static PLUGINS: Table<Plugin> = Table::new();

struct Table<Row>(Mutex<BTreeMap<String, Row>>);

#[derive(Clone, Debug)]
struct Tool {
    calls: Counter,
    errors: Counter,
    seconds: Histogram,
}

#[derive(Clone, Debug, Default)]
struct Plugin {
    reloads: Counter,
    crashes: Counter,
}

impl Default for Tool {
    fn default() -> Self {
        Self {
            calls: Counter::default(),
            errors: Counter::default(),
            seconds: Histogram::new(BUCKET_SECONDS),
        }
    }
}

impl<Row: Clone + Default> Table<Row> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn update(&self, name: &str, change: impl FnOnce(&Row)) {
        let mut rows = self.0.lock();
        if let Some(row) = rows.get(name) {
            return change(row);
        }
        let name = if rows.len() < MAX_NAMES { name } else { OTHER };
        change(rows.entry(name.to_owned()).or_default());
    }

    fn select(&self, label: &'static str, is_shown: impl Fn(&str) -> bool) -> Rows<Row> {
        let mut rows = self.0.lock().clone();
        rows.retain(|name, _| is_shown(name));
        Rows { label, rows }
    }
}

pub fn count_call(tool: &str, is_error: bool, time: Duration) {
    TOOLS.update(tool, |tool| {
        tool.calls.inc();
        tool.errors.inc_by(is_error.into());
        tool.seconds.observe(time.as_secs_f64());
    });
}

pub fn count_reload(plugin: &str) {
    PLUGINS.update(plugin, |it| _ = it.reloads.inc());
}

pub fn count_crash(plugin: &str) {
    PLUGINS.update(plugin, |it| _ = it.crashes.inc());
}

/// Starts a plugin's counters at zero. Prometheus sees no increase in the first sample of a series.
pub fn register_plugin(plugin: &str) {
    PLUGINS.update(plugin, |_| {});
}

pub fn render(
    shows_tool: impl Fn(&str) -> bool,
    shows_plugin: impl Fn(&str) -> bool,
) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(TOOLS.select("tool", shows_tool)));
    registry.register_collector(Box::new(PLUGINS.select("plugin", shows_plugin)));
    let mut page = String::new();
    text::encode(&mut page, &registry)?;
    Ok(page)
}

/// The rows that one reader may see.
#[derive(Debug)]
struct Rows<Row> {
    label: &'static str,
    rows: BTreeMap<String, Row>,
}

impl Collector for Rows<Tool> {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        let name = ("bx_mcp_tool_calls", "Tool calls.");
        self.column(&mut page, name, |it| &it.calls)?;
        let name = ("bx_mcp_tool_errors", "Tool calls that ended in an error.");
        self.column(&mut page, name, |it| &it.errors)?;
        let name = ("bx_mcp_tool_duration_seconds", "How long tool calls took.");
        self.column(&mut page, name, |it| &it.seconds)
    }
}

impl Collector for Rows<Plugin> {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Plugin versions loaded since the start.";
        self.column(&mut page, ("bx_mcp_plugin_reloads", help), |it| &it.reloads)?;
        let help = "Workers that crashed.";
        self.column(&mut page, ("bx_mcp_plugin_crashes", help), |it| &it.crashes)
    }
}

impl<Row> Rows<Row> {
    fn column<Metric: EncodeMetric + TypedMetric>(
        &self,
        page: &mut DescriptorEncoder<'_>,
        (name, help): (&str, &str),
        metric: fn(&Row) -> &Metric,
    ) -> fmt::Result {
        let mut family = page.encode_descriptor(name, help, None, Metric::TYPE)?;
        self.rows.iter().try_for_each(|(value, row)| {
            metric(row).encode(family.encode_family(&[(self.label, value.as_str())])?)
        })
    }
}
