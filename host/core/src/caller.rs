//! Who makes a call.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use crate::{Plugin, Sets};

/// Who is calling, and what they may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    /// `None` for the user at this machine.
    pub identity: Option<Identity>,
    pub sets: Sets,
    /// The caller's own project, as an absolute path. `None` for the server's work dir.
    pub work_dir: Option<Arc<Path>>,
    /// Whether the caller may use only the tools that change nothing.
    pub read_only: bool,
}

/// What plugins learn of an authenticated caller.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Identity {
    /// Stays with one person for good. A name can be given up and taken by someone else.
    pub id: String,
    pub name: String,
}

impl Caller {
    pub const LOCAL: Self = Self {
        identity: None,
        sets: Sets::Every,
        work_dir: None,
        read_only: false,
    };

    pub fn name(&self) -> &str {
        self.identity.as_ref().map_or("local", |it| &it.name)
    }

    /// `None` for the user at this machine.
    pub fn id(&self) -> Option<&str> {
        Some(&self.identity.as_ref()?.id)
    }

    pub fn may_use(&self, plugin: &Plugin) -> bool {
        self.sets.include(plugin.set.as_deref())
    }
}
