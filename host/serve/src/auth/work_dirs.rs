//! Gives each caller a folder of their own, from `work_dir_template`.
//!
//! A folder is called `NAME-TAG`. The name is only for people to read. The tag is a hash of the
//! caller's id, so it alone says whose folder it is, whatever becomes of the name.

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use bx_core::Identity;
use parking_lot::Mutex;

use super::{AuthError, fingerprint};

const PLACEHOLDER: &str = "{name}";
const MAX_NAME_CHARS: usize = 32;
const MAX_REMEMBERED: usize = 4096;

/// An absolute path in which one segment is `{name}`.
#[derive(Clone, PartialEq)]
pub struct WorkDirTemplate {
    parent: PathBuf,
    below: PathBuf,
}

pub struct WorkDirs {
    template: WorkDirTemplate,
    /// By the caller's id.
    found: Mutex<HashMap<String, Arc<Path>>>,
}

impl WorkDirTemplate {
    pub fn parse(path: &Path) -> Result<Self> {
        let mut segments = path.iter();
        let parent: PathBuf = (segments.by_ref().take_while(|it| *it != PLACEHOLDER)).collect();
        let below: PathBuf = segments.collect();
        let has_one = path.to_str().is_some_and(|it| it.matches('{').count() == 1);
        if !has_one || parent == path || !path.is_absolute() || below.iter().any(|it| it == "..") {
            bail!(
                "`work_dir_template` must be a path with {PLACEHOLDER} as one whole segment and no `..` after it, such as /srv/projects/{PLACEHOLDER}"
            );
        }
        Ok(Self { parent, below })
    }

    /// A caller who has been renamed keeps the folder that has their tag.
    fn find_or_create(&self, identity: &Identity) -> io::Result<PathBuf> {
        let tag = format!("-{:016x}", fingerprint(&identity.id) >> 64);
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(&self.parent)?;
        let entries = fs::read_dir(&self.parent)?.collect::<io::Result<Vec<_>>>()?;
        let own = entries.iter().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            (name.ends_with(&tag) && entry.path().is_dir()).then_some(name)
        });
        let segment = own.min().unwrap_or_else(|| slug(&identity.name) + &tag);
        let mut folder = self.parent.join(segment);
        folder.extend(&self.below);
        builder.create(&folder)?;
        Ok(folder)
    }
}

impl WorkDirs {
    pub fn new(template: WorkDirTemplate) -> Self {
        let found = Mutex::default();
        Self { template, found }
    }

    /// The folder exists when this returns.
    pub fn of(&self, identity: &Identity) -> Result<Arc<Path>, AuthError> {
        let known = self.found.lock().get(&identity.id).cloned();
        if let Some(folder) = known.filter(|it| it.is_dir()) {
            return Ok(folder);
        }
        // Under the lock, one caller with two names cannot get two folders.
        let mut found = self.found.lock();
        let folder = self.template.find_or_create(identity).map_err(|error| {
            let parent = self.template.parent.display();
            AuthError::Outage(format!("Your work dir cannot be made in {parent}: {error}"))
        })?;
        if found.len() >= MAX_REMEMBERED {
            found.clear();
        }
        let folder = Arc::<Path>::from(folder);
        found.insert(identity.id.clone(), folder.clone());
        Ok(folder)
    }
}

/// The words of a name, joined by hyphens. It is never hidden, and never looks like a flag.
fn slug(name: &str) -> String {
    let name: String = name.to_lowercase().chars().take(MAX_NAME_CHARS).collect();
    let words = name.split(|it: char| !it.is_alphanumeric());
    match Vec::from_iter(words.filter(|it| !it.is_empty())) {
        words if words.is_empty() => "user".to_owned(),
        words => words.join("-"),
    }
}
