//! Finds tables in the settings that miss their plugin, and so may leave it unconfined.

use std::path::Path;

use bx_supervisor::{ErrorKind, Limits, Settings, Slot, Source, Supervisor, table_header};
use serde_json::{Map, Value};

use super::report::Report;

pub fn check(supervisor: &Supervisor, settings: &Settings, report: &mut Report) {
    let configured = settings.plugin_settings.keys().map(|it| ("plugins", it));
    for (table, name) in configured.chain(settings.limits.keys().map(|it| ("limits", it))) {
        let named = supervisor.slots().find(|it| it.source.name() == name);
        match named {
            None => report_unknown(table, name, supervisor, report),
            Some(slot) if table == "plugins" && !has_misplaced_limits(slot) => {
                check_settings(&slot.source, settings, report);
            }
            Some(_) => {}
        }
    }
}

/// Such a server is not served, and its error already gives the line to write.
fn has_misplaced_limits(slot: &Slot) -> bool {
    (slot.error.as_ref()).is_some_and(|it| it.kind == ErrorKind::MisplacedLimits)
}

fn report_unknown(table: &str, name: &str, supervisor: &Supervisor, report: &mut Report) {
    let meant = Vec::from_iter(
        supervisor
            .slots()
            .filter(|it| may_be_called(&it.source, name)),
    );
    if meant.iter().any(|it| has_misplaced_limits(it)) {
        return;
    }
    let headers = Vec::from_iter(meant.iter().map(|it| table_header(table, it.source.name())));
    report.warning(
        format!(
            "{} has no effect, since no plugin has that name",
            table_header(table, name)
        ),
        match headers.is_empty() {
            true => "use a name that `bx-mcp plugin list` shows, or remove the table".to_owned(),
            false => format!("write {}", headers.join(" and ")),
        },
    );
}

fn check_settings(source: &Source, settings: &Settings, report: &mut Report) {
    let name = source.name();
    let (plugins, limits) = (table_header("plugins", name), table_header("limits", name));
    let keys = settings
        .plugin_settings
        .get(name)
        .map(limits_in)
        .unwrap_or_default();
    match source {
        Source::Server(server) => report.warning(
            format!("{plugins} has no effect, since {name} is another MCP server"),
            format!("put its settings in {}, and its limits under {limits}", server.path.display()),
        ),
        // A plugin may have settings of such names, so a table of limits ends the warning.
        Source::File(_) if !keys.is_empty() && !settings.limits.contains_key(name) => report.warning(
            format!("{plugins} only passes {keys} to the plugin, and sets no limit"),
            format!("move {keys} under {limits}, or add that table empty if the plugin has such a setting"),
        ),
        _ => {}
    }
}

/// Whether `name` is that of the plugin or of its file, but for letter case and punctuation.
fn may_be_called(source: &Source, name: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let path = match source {
        Source::Bundled(_) => Path::new(""),
        Source::File(file) => &file.path,
        Source::Server(server) => &server.path,
    };
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let stems = file.match_indices('.').map(|(dot, _)| &file[..dot]);
    let mut names = [source.name(), &file].into_iter().chain(stems);
    names.any(|it| !it.is_empty() && plain(it) == plain(name))
}

/// Lists the keys that look like limits. An `env` that is a table sets variables, and is none.
fn limits_in(table: &Map<String, Value>) -> String {
    let keys = Limits::KEYS
        .iter()
        .filter(|key| table.get(**key).is_some_and(|it| !it.is_object()));
    Vec::from_iter(keys.map(|key| format!("`{key}`"))).join(", ")
}
