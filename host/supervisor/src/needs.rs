//! Reads the needs that a plugin declares, and compares two declarations.

use serde_json::{Map, Value};

use crate::confinement::{covers_host, declared_needs};
use crate::{Limits, Place};

impl Limits {
    /// Reads needs that are known before the plugin runs. An unknown key is refused, since it may
    /// be a limit that would not be enforced.
    pub fn from_needs(needs: &Map<String, Value>) -> Result<Self, String> {
        if let Some(key) = needs.keys().find(|it| !Self::KEYS.contains(&it.as_str())) {
            let (key, known) = (key.escape_debug(), Self::KEYS.join(", "));
            return Err(format!(
                "its `needs` has the unknown key `{key}`; the keys are {known}"
            ));
        }
        Ok(declared_needs(&serde_json::json!({"needs": needs}))?.unwrap_or_default())
    }

    /// What these needs allow and `granted` do not. Each is a phrase that can follow "it wants".
    pub fn excess_over(&self, granted: &Self) -> Vec<String> {
        let mut excess = Vec::new();
        if granted.sandbox && !self.sandbox {
            excess.push("to run outside a sandbox".to_owned());
        } else if granted.is_isolated() && !self.is_isolated() {
            excess.push("to use UDP, Unix sockets and signals, which `hosts` closed".to_owned());
        }
        // A folder does not stand for the paths in it: one may be a link, or one of bx-mcp's own
        // folders, and those are open only to a plugin that names them.
        let readable =
            |it: &Self| Some([it.reads.clone()?, it.writes.clone().unwrap_or_default()].concat());
        let places = [
            ("to read", readable(self), readable(granted)),
            ("to write", self.writes.clone(), granted.writes.clone()),
        ];
        for (verb, wanted, granted) in places {
            let names =
                |places: Vec<Place>| Vec::from_iter(places.iter().map(|it| it.as_str().to_owned()));
            let more = beyond(wanted.map(names), granted.map(names), String::eq);
            excess.extend(phrase(verb, more, "anywhere"));
        }
        let hosts = |it: &Self| match it.network {
            Some(false) => Some(Vec::new()),
            _ => it.hosts.clone(),
        };
        // `*` leaves out this machine and its network, which a plugin reaches only by naming them.
        let more = beyond(hosts(self), hosts(granted), |outer, inner| {
            outer == inner || !outer.to_string().starts_with('*') && covers_host(outer, inner)
        });
        let more = more.map(|hosts| Vec::from_iter(hosts.iter().map(ToString::to_string)));
        excess.extend(phrase("to reach", more, "any host"));
        let more = beyond(self.env.clone(), granted.env.clone(), |outer, inner| {
            outer.matches(&inner.0)
        });
        let more =
            more.map(|names| Vec::from_iter(names.into_iter().map(|it| format!("${}", it.0))));
        excess.extend(phrase("to see", more, "every variable"));
        match (self.memory, granted.memory) {
            (None, Some(_)) => excess.push("any amount of memory".to_owned()),
            (Some(wanted), Some(limit)) if wanted > limit => {
                excess.push(format!("{wanted} of memory"))
            }
            _ => {}
        }
        excess
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.sandbox || self.hosts.is_some()
    }
}

/// The wanted entries that no granted one covers. In all three lists, `None` stands for everything.
fn beyond<T>(
    wanted: Option<Vec<T>>,
    granted: Option<Vec<T>>,
    covers: impl Fn(&T, &T) -> bool,
) -> Option<Vec<T>> {
    let Some(granted) = granted else {
        return Some(Vec::new());
    };
    let mut wanted = wanted?;
    wanted.retain(|inner| !granted.iter().any(|outer| covers(outer, inner)));
    Some(wanted)
}

fn phrase(verb: &str, entries: Option<Vec<String>>, everything: &str) -> Option<String> {
    match entries {
        None => Some(format!("{verb} {everything}")),
        Some(entries) if entries.is_empty() => None,
        Some(entries) => Some(format!("{verb} {}", entries.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_want_more_is_found_and_wanting_less_is_not() {
        let limits = |it: &Value| Limits::from_needs(it.as_object().unwrap()).unwrap();
        let granted = json!({"sandbox": true, "reads": ["~"], "writes": ["data_dir"],
            "hosts": ["a.test", "*"], "env": ["LC_*"], "memory": "64 MiB"});
        for (key, value, excess) in [
            ("reads", json!(["data_dir"]), ""),
            (
                "reads",
                json!(["~/.config/bx-mcp"]),
                "to read ~/.config/bx-mcp",
            ),
            ("writes", json!(["~"]), "to write ~"),
            ("hosts", json!(["a.test:443"]), ""),
            ("hosts", json!(["localhost"]), "to reach localhost"),
            ("env", json!(["LC_ALL", "TOKEN"]), "to see $TOKEN"),
            ("memory", json!("32 MiB"), ""),
            ("memory", json!("1 GiB"), "1 GiB of memory"),
            ("sandbox", json!(false), "to run outside a sandbox"),
        ] {
            let mut wanted = granted.clone();
            wanted[key] = value;
            assert_eq!(
                limits(&wanted).excess_over(&limits(&granted)).concat(),
                excess
            );
        }
        assert_eq!(Limits::default().excess_over(&limits(&granted)).len(), 6);
        let without_tcp = limits(&json!({"network": false}));
        let excess = without_tcp.excess_over(&limits(&json!({"hosts": ["a.test"]})));
        assert!(excess.len() == 1 && excess[0].contains("UDP"), "{excess:?}");
        assert!(limits(&granted).excess_over(&Limits::default()).is_empty());
    }
}
