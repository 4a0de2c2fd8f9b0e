use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::supervisor::{bundled, discover};

/// What the type `all` stands for.
const ALL: [&str; 3] = ["terminal", "codex", "git"];

/// A choice of tool sets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sets {
    Every,
    Only(BTreeSet<String>),
}

impl Sets {
    /// Reads a comma list of sets that exist: bundled ones, and sub-folders of `plugin_dirs`.
    pub fn parse(list: &str, plugin_dirs: &[PathBuf]) -> Result<Self> {
        let mut known: BTreeSet<_> = bundled::sets().map(String::from).collect();
        known.extend(
            discover::folders(plugin_dirs)
                .into_iter()
                .filter_map(|folder| folder.set),
        );
        let mut sets = BTreeSet::new();
        for name in list
            .split([',', '，'])
            .map(str::trim)
            .filter(|name| !name.is_empty())
        {
            let in_any_case = || known.iter().find(|set| set.eq_ignore_ascii_case(name));
            if name.eq_ignore_ascii_case("all") {
                sets.extend(ALL.map(String::from));
            } else if let Some(set) = known.get(name).or_else(in_any_case) {
                sets.insert(set.clone());
            } else {
                let known = Vec::from_iter(known).join(", ");
                bail!(
                    "unknown type `{name}`; use all, {known}, or make a folder of that name in a plugin dir"
                );
            }
        }
        ensure!(!sets.is_empty(), "the type `{list}` names no tool set");
        Ok(Self::Only(sets))
    }

    /// A plugin of no set belongs to every choice.
    pub fn include(&self, set: Option<&str>) -> bool {
        match (self, set) {
            (Self::Only(sets), Some(set)) => sets.contains(set),
            _ => true,
        }
    }
}

/// Writes what `--type` would take.
impl fmt::Display for Sets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Only(sets) = self else {
            return formatter.write_str("*");
        };
        let mut names: Vec<_> = sets.iter().map(String::as_str).collect();
        if ALL.iter().all(|set| names.contains(set)) {
            names.retain(|name| !ALL.contains(name));
            names.insert(0, "all");
        }
        formatter.write_str(&names.join(","))
    }
}
