//! Keeps the plugins' private temp folders out of what any plugin is given.

use std::env;
use std::path::{Path, PathBuf};

use super::paths::real;
use crate::Settings;

/// The temp folders that all of the user's programs share.
pub fn shared_folders() -> Vec<PathBuf> {
    let folders = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    Vec::from_iter(
        folders
            .iter()
            .filter(|it| it.is_absolute())
            .map(|it| real(it)),
    )
}

/// The shared temp folder that a grant of `path` opens.
pub fn opened_by(path: &Path) -> Option<PathBuf> {
    shared_folders().into_iter().find(|it| it.starts_with(path))
}

impl Settings {
    /// Where the plugins' temp folders go if some plugin is given a shared one. The kernel cannot
    /// leave a later folder out of a grant, so they move to the data folder, which no sandbox is given.
    pub(crate) fn sheltered_temp_base(&self) -> Option<PathBuf> {
        let mut given = self.limits.iter().flat_map(|(plugin, limits)| {
            let places = limits.reads.iter().chain(&limits.writes).flatten();
            places.filter_map(|it| it.path(self, plugin))
        });
        (given.any(|it| opened_by(&real(&it)).is_some())).then(|| self.data_dir.join("tmp"))
    }
}
