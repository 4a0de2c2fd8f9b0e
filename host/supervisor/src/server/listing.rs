//! Chooses and names what a server lists, and keeps that list on disk for the next start.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use bx_core::{Manifest, ORIGINAL_NAME, rename, valid_tool_name};
use globset::{Glob, GlobSet};
use serde_json::{Value, json};

use super::definition::{Definition, Endpoint};
use super::{TypedSecrets, Watched};
use crate::cache::{CacheEntry, LIST};
use crate::{PluginError, Settings};

/// Raise this when a cached list changes in form or meaning, as when tools are named by other rules.
const LIST_FORMAT: u32 = 1;

/// The keys `prefix`, `tools` and `disabledTools`.
#[derive(Clone, Default, PartialEq)]
pub struct Selection {
    pub prefix: String,
    pub included: Option<Vec<Glob>>,
    pub excluded: Vec<Glob>,
}

impl Selection {
    /// A glob may be written for a tool's own name, or for its valid name with or without the prefix.
    pub fn apply(&self, manifest: &mut Value) -> Result<(), PluginError> {
        let compile = |globs: &Vec<Glob>| GlobSet::new(globs).map_err(|it| it.to_string());
        let included = self.included.as_ref().map(compile).transpose()?;
        let excluded = compile(&self.excluded)?;
        let name_of =
            |definition: &Value| definition["name"].as_str().unwrap_or_default().to_owned();
        let prefixed = |definition: &Value| self.prefix.clone() + &name_of(definition);
        if let Some(Value::Array(tools)) = manifest.get_mut("tools") {
            tools.retain(|tool| {
                let matches = |set: &GlobSet| {
                    let own = tool[ORIGINAL_NAME].as_str();
                    own.is_some_and(|it| set.is_match(it))
                        || set.is_match(name_of(tool))
                        || set.is_match(prefixed(tool))
                };
                included.as_ref().is_none_or(matches) && !matches(&excluded)
            });
            for tool in tools.iter_mut().filter(|_| !self.prefix.is_empty()) {
                let name = valid_tool_name(&prefixed(tool));
                rename(tool, name);
            }
        }
        if let Some(Value::Array(prompts)) = manifest.get_mut("prompts") {
            for prompt in prompts.iter_mut().filter(|_| !self.prefix.is_empty()) {
                let name = prefixed(prompt);
                rename(prompt, name);
            }
        }
        Ok(())
    }
}

/// Where one server's list is cached. A file holds the paths that the server writes, a digest of its
/// other watched files, and its manifest.
pub struct ListCache {
    /// Most servers list the same tools everywhere, so a new work dir need not start them.
    for_any_work_dir: Option<CacheEntry>,
    /// Resources tend to be about the work dir, and must not show in another.
    for_this_work_dir: Option<CacheEntry>,
}

impl ListCache {
    /// The key has the entry as it was `typed`, so that it holds nothing of a stored secret.
    pub fn new(definition: &Definition, typed: &str, settings: &Settings) -> Self {
        let command = match &definition.endpoint {
            Endpoint::Local { program, args, .. } => Some((program, args)),
            Endpoint::Remote { .. } => None,
        };
        let name = &definition.name;
        let key = (LIST_FORMAT, typed, command, settings.limits_of(name));
        let entry = |work_dir: Option<&PathBuf>| {
            CacheEntry::for_any_release(settings, name, (&key, work_dir))
        };
        let work_dir = definition.work_dir.as_ref();
        Self {
            for_any_work_dir: entry(None).filter(|_| !definition.names_work_dir),
            for_this_work_dir: work_dir.and_then(|it| entry(Some(it))),
        }
    }

    fn entries(&self) -> impl Iterator<Item = &CacheEntry> {
        self.for_this_work_dir.iter().chain(&self.for_any_work_dir)
    }

    pub fn read(&self, watched: &Watched) -> Option<Manifest> {
        self.entries().find_map(|entry| {
            let mut stored = Vec::new();
            entry.open(LIST, None)?.read_to_end(&mut stored).ok()?;
            let (written, digest, json): (BTreeSet<PathBuf>, u64, Value) =
                serde_json::from_slice(&stored).ok()?;
            Manifest::parse(Some(json).filter(|_| digest == watched.digest(&written))?).ok()
        })
    }

    /// Returns false if the list may not be stored, because it quotes a secret.
    pub fn write(&self, manifest: &Value, watched: &Watched, secrets: &TypedSecrets) -> bool {
        let has_resources = (manifest["resources"].as_array()).is_some_and(|it| !it.is_empty());
        let (here, anywhere) = (&self.for_this_work_dir, &self.for_any_work_dir);
        let is_local = here.is_some() && (has_resources || anywhere.is_none());
        let entry = if is_local { here } else { anywhere };
        let written = watched.written();
        let names = Vec::from_iter(written.iter().map(|it| it.to_string_lossy()));
        let stored = json!([names, watched.digest(&written), manifest]).to_string();
        if secrets.are_quoted_in(&stored) {
            self.entries().for_each(|entry| entry.remove(LIST));
            return false;
        }
        if !is_local {
            here.iter().for_each(|entry| entry.remove(LIST));
        }
        (entry.iter()).for_each(|entry| entry.store(LIST, stored.as_bytes()));
        true
    }
}
