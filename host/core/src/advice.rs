//! Helps a caller who asked for something that is not served.

use std::sync::Arc;

use crate::{Entry, Kind, Plugin, Session, schema};

impl Session {
    /// Continues the sentence "Unknown tool `key`".
    pub(crate) fn advice(&self, kind: Kind, key: &str) -> String {
        let catalog = self.catalog();
        let listed = catalog.get(kind, key);
        if listed.is_some_and(|it| self.caller.may_use(&it.plugin) && !self.may_use(it)) {
            return "; it can change things, and this caller's access is read-only".to_owned();
        }
        let renamed = catalog.entries(kind).filter(|entry| {
            let Entry { plugin, item } = entry;
            item.key != key
                && self.may_use(entry)
                && (item.name() == key || item.key == format!("{}_{key}", plugin.name))
        });
        let renamed = renamed.map(|it| format!("`{}` of {}", it.item.key, it.plugin.name));
        let renamed = Vec::from_iter(renamed).join(" and ");
        if !renamed.is_empty() {
            return format!("; it is served only as {renamed}");
        }
        let declares_it = |plugin: &Arc<Plugin>| {
            (plugin.manifest.items.iter()).any(|item| item.kind == kind && item.key == key)
        };
        if kind == Kind::Tool
            && catalog.get(kind, key).is_none()
            && self.plugins().iter().any(declares_it)
        {
            return "; it is left out by --read-only or --disable".to_owned();
        }
        let known = self.list(kind);
        match schema::nearest(key, known.iter().map(|item| item.key.as_str())) {
            // Only a late tool is listed but not in the catalog.
            Some(name) if name == key => "; call it directly".to_owned(),
            Some(name) => format!("; did you mean `{name}`?"),
            None => String::new(),
        }
    }
}
