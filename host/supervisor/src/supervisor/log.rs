//! What the log and the record are told of plugins that load, fail and go.

use bx_core::{Event, Registry, metrics};

use super::Supervisor;
use crate::server::is_near;
use crate::{ErrorKind, LoadedPlugin, PluginError, Slot};

/// Says that the user's settings for a plugin are wrong, if that is the `error`.
pub(super) fn bad_config(plugin: &str, error: &PluginError) -> Option<String> {
    (error.kind == ErrorKind::Config)
        .then(|| format!("bad config for the plugin {plugin}: {error}"))
}

impl Supervisor {
    /// Fails if the user's settings for a plugin are wrong, and logs every other error. A caller's
    /// project starts long after the server has, so there it only logs.
    pub fn report_start(&self) -> Result<(), String> {
        let fault = |slot: &Slot| bad_config(slot.source.name(), slot.error.as_ref()?);
        if let (Some(cause), false) = (self.slots().find_map(fault), self.settings.stops_when_idle)
        {
            return Err(cause);
        }
        for slot in self.slots() {
            metrics::register_plugin(slot.source.name());
            slot.log_error();
            slot.log_warnings();
        }
        self.warn_of_unknown_names();
        Ok(())
    }

    /// These are not errors, since a name may be meant for a plugin that is added later.
    pub(super) fn warn_of_unknown_names(&self) {
        let settings = &self.settings;
        // Callers' projects would only repeat what the server's own has said.
        if settings.stops_when_idle {
            return;
        }
        let configured = settings.plugin_settings.keys().map(|it| ("plugins", it));
        for (table, name) in configured.chain(settings.limits.keys().map(|it| ("limits", it))) {
            let mut names = self.slots().map(|slot| slot.source.name());
            if names.clone().any(|it| it == name) || settings.has_plugin(name) {
                continue;
            }
            let advice = match names.find(|it| is_near(name, it)) {
                Some(meant) => format!("; write [{table}.{meant:?}] for that plugin"),
                None if table == "limits" => ", so those limits confine nothing".to_owned(),
                None => String::new(),
            };
            tracing::warn!(
                "the config names the plugin `{name}`, and there is none of that name yet{advice}"
            );
        }
        for name in &settings.tool_filter.disabled {
            let mut items = self.plugins().flat_map(|plugin| &plugin.manifest.items);
            if !items.any(|item| item.key == *name) {
                tracing::warn!("`{name}` is to be disabled, and there is no tool of that name yet");
            }
        }
    }
}

impl Slot {
    pub(super) fn log_load(&self) {
        let Some(loaded) = &self.serving else { return };
        metrics::count_reload(&loaded.plugin.name);
        let version = loaded.version().map(|it| format!(", version {it}"));
        let (origin, version) = (&loaded.plugin.origin, version.unwrap_or_default());
        tracing::info!("loaded {origin}{version}{}", self.in_project());
        self.log_warnings();
        self.emit(
            if self.versions > 1 {
                "reloaded"
            } else {
                "added"
            },
            None,
        );
    }

    pub(super) fn log_refusal(&self) {
        self.log_error();
        if let Some(error) = self
            .error
            .as_ref()
            .filter(|it| it.kind != ErrorKind::NotAPlugin)
        {
            self.emit("failed", Some(&error.cause));
        }
    }

    pub(super) fn log_removal(&self) {
        tracing::info!("removed {}{}", self.source, self.in_project());
        self.emit("removed", None);
    }

    /// Each caller's project loads its own plugins, so its lines name it.
    fn in_project(&self) -> String {
        match self.settings.stops_when_idle {
            true => format!(" (in {})", self.settings.work_dir.display()),
            false => String::new(),
        }
    }

    fn emit(&self, change: &'static str, cause: Option<&str>) {
        Registry::global().emit(Event::Plugin {
            name: self.source.name(),
            work_dir: &self.settings.work_dir,
            change,
            cause,
        });
    }

    fn log_error(&self) {
        let source = format!("{}{}", self.source, self.in_project());
        match &self.error {
            Some(error) if self.serving.is_some() => {
                tracing::warn!("{source} is not served, so the last good version stays: {error}");
            }
            Some(error) if error.kind == ErrorKind::Disabled => {
                tracing::info!("{source} is not served: {error}");
            }
            Some(error) if error.kind != ErrorKind::NotAPlugin => {
                tracing::warn!("{source} is not served: {error}");
            }
            _ => {}
        }
    }

    fn log_warnings(&self) {
        for warning in self.warnings().iter().filter(|_| self.serving.is_some()) {
            tracing::warn!("{}: {warning}", self.source);
        }
        if let Some(LoadedPlugin { confinement, .. }) = &self.serving
            && confinement.unenforced.any()
        {
            let name = self.source.name();
            tracing::warn!("this kernel cannot confine the plugin {name}: {confinement}");
        }
    }
}
