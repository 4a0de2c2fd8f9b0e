//! Starts every plugin as a server would, and checks that the settings name things that exist.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Kind, Sets};
use bx_supervisor::{ErrorKind, LoadedPlugin, PluginError, Settings, Slot, Source, Supervisor};
use futures::future::join_all;
use tracing::Level;

use super::report::Report;
use super::{names, plaintext};
use crate::commands::{load_plugins, with_workers};
use crate::config::Config;

pub fn check(config: &Config, report: &mut Report) -> Result<()> {
    with_workers(config, Level::ERROR, async || {
        let views = [Sets::Every, config.sets.clone()];
        let supervisor = load_plugins(config, &views, Duration::MAX).await?;
        let errors = join_all(supervisor.slots().map(start)).await;
        for (slot, error) in supervisor.slots().zip(errors) {
            match (error, &slot.serving) {
                (Some(error), _) => report_error(slot, &error, report),
                (None, Some(loaded)) => report_serving(loaded, report),
                (None, None) => {}
            }
            for warning in slot.warnings() {
                let (name, fix) = (slot.source.name(), format!("correct {}", slot.source));
                report.flaw(&format!("{name}: {warning}"), &fix);
            }
        }
        check_server_files(&supervisor, report);
        names::check(&supervisor, &config.supervisor, report);
        check_disabled_tools(&supervisor, &config.supervisor, report);
        // Tools of sets that are not served together may share a name.
        for clash in &supervisor.catalog(&config.sets).borrow().clashes {
            let message = format!("{}: {}", clash.origin, clash.cause);
            report.warning(
                message,
                "rename one of the two, give a server a `prefix`, or move a plugin to another set",
            );
        }
        Ok(())
    })
}

/// A plugin that is listed from the cache has yet to show that it can start.
async fn start(slot: &Slot) -> Option<PluginError> {
    match (&slot.error, &slot.serving) {
        (None, Some(loaded)) => loaded.ensure_started().await.err(),
        (error, _) => error.clone(),
    }
}

fn report_error(slot: &Slot, error: &PluginError, report: &mut Report) {
    let (name, source) = (slot.source.name(), &slot.source);
    let fix = match (error.kind, source) {
        (ErrorKind::NotAPlugin, _) => return,
        (ErrorKind::Disabled, _) => return report.ok(format!("{name}: disabled")),
        _ if error.cause.contains("this kernel cannot enforce") => {
            "use a kernel that can enforce its limits, or remove the setting that demands them"
                .into()
        }
        (ErrorKind::Unreachable, _) => format!("start that server, or correct `url` in {source}"),
        (ErrorKind::Config, _) => {
            format!("correct [plugins.{name}] or [limits.{name}] in the settings")
        }
        (ErrorKind::MissingSettings, _) => {
            format!("give its settings in [plugins.{name}], or remove {source}")
        }
        (ErrorKind::System, _) => "check the free memory and disk space, and try again".into(),
        (_, Source::Bundled(_)) => "install bx-mcp again".into(),
        _ => format!("mend or remove {source}; `bx-mcp plugin check` tries one file"),
    };
    // The errors of a server's file give a line, and leave the file's name to the caller.
    let place = match source {
        Source::Server(server) => format!("{}: ", server.path.display()),
        _ => String::new(),
    };
    report.fault(&format!("{name} is not served: {place}{error}"), &fix);
}

fn report_serving(loaded: &LoadedPlugin, report: &mut Report) {
    let (plugin, confinement) = (&loaded.plugin, &loaded.confinement);
    let tools = plugin.manifest.items.iter();
    let tools = match tools.filter(|item| item.kind == Kind::Tool).count() {
        1 => "1 tool".to_owned(),
        count => format!("{count} tools"),
    };
    let message = format!("{}: {tools}; {confinement}", plugin.name);
    match confinement.is_enforced() {
        true => report.ok(message),
        false => report.warning(
            message,
            "use a kernel that can enforce it, or set `require_confinement = true` to refuse such plugins",
        ),
    }
}

fn check_server_files(supervisor: &Supervisor, report: &mut Report) {
    let paths = supervisor.slots().filter_map(|slot| match &slot.source {
        Source::Server(server) => Some(&server.path),
        _ => None,
    });
    // One file may hold several servers.
    for path in BTreeSet::from_iter(paths) {
        plaintext::check_server_file(path, report);
    }
}

fn check_disabled_tools(supervisor: &Supervisor, settings: &Settings, report: &mut Report) {
    for name in &settings.tool_filter.disabled {
        let serving = supervisor.slots().flat_map(|slot| &slot.serving);
        let mut items = serving.flat_map(|loaded| &loaded.plugin.manifest.items);
        if !items.any(|item| item.key == *name) {
            report.warning(
                format!("`{name}` is to be disabled, and no tool has that name"),
                "use a name that `bx-mcp plugin list` shows",
            );
        }
    }
}
