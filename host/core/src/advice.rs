//! Helps a caller who asked for something that is not served.

use crate::{Entry, Kind, Session, schema};

const READ_ONLY: &str = "; it can change things, and this caller's access is read-only";

impl Session {
    /// Continues the sentence "Unknown tool `key`".
    pub(crate) fn advice(&self, kind: Kind, key: &str) -> String {
        let catalog = self.catalog();
        let listed = catalog.get(kind, key);
        if listed.is_some_and(|it| self.caller.may_use(&it.plugin) && !self.may_use(it)) {
            return READ_ONLY.to_owned();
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
        let plugins = self.plugins();
        let mut declared = plugins.iter().flat_map(|plugin| &plugin.manifest.items);
        if kind == Kind::Tool
            && listed.is_none()
            && let Some(item) = declared.find(|item| item.kind == kind && item.key == key)
        {
            // A read-only caller may have a catalog of their own, which already lacks the tool.
            return match self.caller.read_only && !item.is_read_only() {
                true => READ_ONLY.to_owned(),
                false => "; it is left out by --read-only or --disable".to_owned(),
            };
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
