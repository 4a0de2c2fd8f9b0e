//! Where a project is and whom it is for, and the settings that follow from that.

use std::path::PathBuf;
use std::sync::Arc;

use bx_supervisor::Settings;

use crate::config::Config;

/// What tells projects apart. Links are not resolved: if one came to point elsewhere, it would take
/// other sessions along.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProjectKey {
    pub work_dir: PathBuf,
    /// Whether it is a caller's own work dir, with stored data of its own.
    pub is_callers: bool,
    /// Whether it is for read-only callers, who need workers that the kernel keeps from writing.
    pub read_only: bool,
}

impl ProjectKey {
    /// A work dir of the server's own user.
    pub fn local(work_dir: PathBuf) -> Self {
        Self {
            work_dir,
            is_callers: false,
            read_only: false,
        }
    }

    pub fn settings(&self, config: &Config) -> Arc<Settings> {
        let mut settings = Settings::clone(&config.supervisor);
        match self.is_callers {
            true => settings.enter_project(&self.work_dir),
            false => settings.work_dir.clone_from(&self.work_dir),
        }
        settings.tool_filter.read_only |= self.read_only;
        settings.stops_when_idle = self.is_for_callers();
        Arc::new(settings)
    }

    pub fn is_for_callers(&self) -> bool {
        self.is_callers || self.read_only
    }
}
