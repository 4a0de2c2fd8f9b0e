//! What the host keeps of the core's events: lines in the log, the audit file, and exported spans.

mod audit;
mod line;
mod log;
mod otlp;
mod scrub;
mod span;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use bx_core::{RateLimit, Registry, Subscription};
use parking_lot::Mutex;
use url::Url;

use audit::Audit;
use otlp::Exporter;

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// An absolute path.
    pub audit_log: Option<PathBuf>,
    pub rate_limit: RateLimit,
    pub otlp_endpoint: Option<Url>,
}

static RECORDERS: Mutex<Recorders> = Mutex::new(Recorders {
    audit: None,
    exporter: None,
});

struct Recorders {
    audit: Option<Audit>,
    exporter: Option<Exporter>,
}

/// The process's registry, whose calls and refusals go to the log.
pub fn registry() -> Arc<Registry> {
    static LOG: LazyLock<Subscription> =
        LazyLock::new(|| Registry::global().subscribe(Arc::new(log::Log)));
    LazyLock::force(&LOG);
    Registry::global().clone()
}

/// Puts the settings into effect. On an error, nothing has changed.
pub fn apply(settings: &Settings) -> Result<()> {
    let Recorders { audit, exporter } = &mut *RECORDERS.lock();
    let endpoint = settings.otlp_endpoint.as_ref();
    let has_moved = endpoint != exporter.as_ref().map(|it| &it.endpoint);
    let next = endpoint.filter(|_| has_moved).map(Exporter::start);
    let next = next.transpose().context("cannot export to otlp_endpoint")?;
    if let Some(path) = &settings.audit_log {
        let opened = match audit {
            Some(audit) => audit.move_to(path),
            None => Audit::start(path).map(|started| *audit = Some(started)),
        };
        opened.with_context(|| format!("cannot write the audit_log {}", path.display()))?;
    } else if let Some(audit) = audit.take() {
        audit.turn_off();
    }
    if has_moved {
        *exporter = next;
    }
    Registry::global().set_rate_limit(settings.rate_limit);
    Ok(())
}

/// Writes out what is left when dropped. Drop it after the runtime, whose end cancels the last calls.
pub struct Flush;

impl Drop for Flush {
    fn drop(&mut self) {
        let Recorders { audit, exporter } = &mut *RECORDERS.lock();
        *audit = None;
        if let Some(exporter) = exporter.take() {
            exporter.finish();
        }
    }
}
