//! Takes a server's entry to a plugin that is ready to serve.

use serde_json::Value;

use super::definition::{Definition, Endpoint};
use super::{Declaration, ServerBackend, misplaced_limits};
use crate::load::{Load, Outcome, Runner};
use crate::{Confinement, Limits, PluginError, Settings};

/// With a cached list it finishes when it is first polled, and starts nothing.
pub async fn load(load: &Load, declaration: &Declaration) -> Result<Outcome, PluginError> {
    let (entry, settings, inputs) = (declaration.entry.clone()?, &load.settings, &load.inputs);
    misplaced_limits::check(declaration, &entry, settings)?;
    let definition = Definition::new(declaration, &entry, settings, &inputs.substitutions)?;
    let serving = load.serving.as_ref().and_then(|it| it.runner.server());
    if let Some(serving) = serving.filter(|it| it.is_current(&definition)) {
        let _ = inputs.watched.set(serving.server.watched.clone());
        return Ok(Outcome::AlreadyServing);
    }
    for missing in definition.watched.listed.iter().filter(|it| !it.exists()) {
        let missing = missing.display();
        tracing::warn!("{declaration} is to watch {missing}, which does not exist yet");
    }
    let predicted = match definition.is_remote() {
        true => Some(remote_confinement(settings, &declaration.name)),
        false => Confinement::predict(settings, &declaration.name, &Value::Null),
    };
    let previous = serving.map(|it| &*it.server.watched);
    let backend = ServerBackend::new(definition, &entry.typed, settings, previous)?;
    let _ = inputs.watched.set(backend.server.watched.clone());
    // A reload always starts the server, so that a bad version never replaces a good one.
    let may_start_late = serving.is_none();
    let confinement = match predicted {
        Some(predicted) if may_start_late && backend.known_manifest().is_some() => predicted,
        predicted => {
            let started = backend.start().await;
            let place = match &backend.server.definition.endpoint {
                Endpoint::Local { cwd, .. } if entry.cwd.is_some() && !cwd.is_dir() => &entry.cwd,
                Endpoint::Local { .. } => &entry.command,
                Endpoint::Remote { .. } => &entry.url,
            };
            let locate = |error| match place {
                Some(text) => text.locate(error),
                None => error,
            };
            started.map_err(locate)?.or(predicted).unwrap_or_default()
        }
    };
    let manifest = backend
        .manifest()
        .ok_or(String::from("it listed nothing"))?;
    let loaded = load.loaded(Runner::Server(backend), manifest, confinement);
    Ok(Outcome::Loaded(loaded))
}

/// Only the limits on the network bear on a remote server, and the host enforces those itself.
fn remote_confinement(settings: &Settings, name: &str) -> Confinement {
    let Limits { hosts, network, .. } = settings.limits_of(name);
    let limits = Limits {
        hosts,
        network,
        ..Limits::default()
    };
    let mut confinement = Confinement::default();
    confinement.add(settings, name, &limits);
    confinement.unenforced = Default::default();
    confinement
}
