//! Asks plugins whether they accept new settings, before any supervisor is given those.
//!
//! A file that would stop a start must not be applied in part: the plugins that run would keep their
//! old settings, and a project that opens later would lack those plugins.

use std::sync::Arc;

use bx_core::Sets;
use futures::future::join_all;

use super::log::bad_config;
use crate::discover::{self, Folder};
use crate::load::Load;
use crate::{ErrorKind, Settings, Source};

/// Loads each plugin that the change touches or adds, and fails if one finds its settings wrong. Each
/// side is the settings, and the sets that are served under them.
pub async fn try_settings(
    (old, old_views): (&Settings, &[Sets]),
    (new, new_views): (&Arc<Settings>, &[Sets]),
) -> Result<(), String> {
    let is_in = |views: &[Sets], source: &Source| views.iter().any(|it| it.include(source.set()));
    let mut sources = all_sources(new);
    sources.retain(|it| is_in(new_views, it) && !(is_in(old_views, it) && new.runs_alike(old, it)));
    let faults = join_all(sources.into_iter().map(|source| fault_of(source, new))).await;
    faults.into_iter().flatten().next().map_or(Ok(()), Err)
}

fn all_sources(settings: &Settings) -> Vec<Source> {
    let folders = discover::folders(&settings.plugin_dirs);
    let files = folders.iter().flat_map(Folder::plugin_files);
    let mut sources = Vec::from_iter(files.flat_map(Source::all_in));
    for set in settings.bundled_sets() {
        if !(sources.iter()).any(|it| it.name() == set && it.set() == Some(set)) {
            sources.push(Source::Bundled(set));
        }
    }
    sources
}

async fn fault_of(source: Source, settings: &Arc<Settings>) -> Option<String> {
    let name = source.name().to_owned();
    // Another server takes no settings, and may need a minute to start.
    let error = match source.server() {
        Some(_) => ErrorKind::Config.because(settings.limits_of(&name).contradiction()?),
        None => (Load::first(source, settings.clone())
            .run()
            .await
            .into_result())
        .err()?,
    };
    bad_config(&name, &error)
}
