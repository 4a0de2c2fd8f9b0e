//! A choice of tool sets, as `--type` and an API key name it.

use std::collections::BTreeSet;
use std::fmt;

/// The sets that the type `all` stands for.
const ALL: [&str; 3] = ["terminal", "codex", "git"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sets {
    Every,
    Only(BTreeSet<String>),
}

impl Sets {
    /// Reads a comma-separated list, in any letter case, of the sets in `known`.
    pub fn parse(list: &str, known: &BTreeSet<String>) -> Result<Self, String> {
        let mut sets = BTreeSet::new();
        let names = list.split([',', '，']).map(str::trim);
        for name in names.filter(|name| !name.is_empty()) {
            let in_any_case = || known.iter().find(|set| set.eq_ignore_ascii_case(name));
            if name.eq_ignore_ascii_case("all") {
                sets.extend(ALL.map(String::from));
            } else if let Some(set) = known.get(name).or_else(in_any_case) {
                sets.insert(set.clone());
            } else {
                let known = Vec::from_iter(known.iter().map(String::as_str)).join(", ");
                return Err(format!(
                    "unknown type `{name}`; use all, {known}, or make a folder of that name in a plugin dir"
                ));
            }
        }
        if sets.is_empty() {
            return Err(format!("the type `{list}` names no tool set"));
        }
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
