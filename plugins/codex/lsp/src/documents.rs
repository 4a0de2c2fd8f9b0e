//! The documents that a server has open, whose text it takes from the client and not from disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use crate::connection::Connection;
use crate::position::LineIndex;
use crate::protocol::uri;

/// How many documents stay open between sessions. Servers keep much in memory for each.
const KEPT_OPEN: usize = 8;

pub struct Document {
    pub index: Arc<LineIndex>,
    pub version: i64,
    language_id: String,
    /// The value of [`Documents::changes`] that its last diagnostics took into account.
    changes_seen: u64,
    last_use: u64,
}

/// Keyed by absolute path.
#[derive(Default)]
pub struct Documents {
    open: HashMap<PathBuf, Document>,
    /// The documents that were open once, with their language and whether they have changed since.
    closed: HashMap<PathBuf, (String, bool)>,
    /// Versions go on rising when a document is opened again, so no late answer fits a new text.
    last_version: i64,
    /// Counts changes to any file.
    changes: u64,
    uses: u64,
}

impl Documents {
    pub fn get(&self, path: &Path) -> Option<&Document> {
        self.open.get(path)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.open.keys().cloned().collect()
    }

    /// Notes that the file at `path` changed, which can change the errors in all others.
    pub fn note_change(&mut self, path: &Path) {
        if let Some((_, has_changed)) = self.closed.get_mut(path) {
            *has_changed = true;
        }
        let own = self
            .open
            .get_mut(path)
            .filter(|it| it.changes_seen == self.changes);
        self.changes += 1;
        if let Some(document) = own {
            document.changes_seen = self.changes;
        }
    }

    /// A document that has changed since it was closed, and its language.
    pub fn outdated(&self) -> Option<(PathBuf, String)> {
        let (path, (language_id, _)) = self
            .closed
            .iter()
            .find(|(_, (_, has_changed))| *has_changed)?;
        Some((path.clone(), language_id.clone()))
    }

    pub fn open(&mut self, connection: &Connection, path: &Path, language_id: &str, text: &str) {
        self.uses += 1;
        self.closed.remove(path);
        if let Some(document) = self.open.get_mut(path) {
            document.last_use = self.uses;
            return self.update(connection, path, text);
        }
        let version = self.next_version(connection, path);
        let document =
            json!({"uri": uri(path), "languageId": language_id, "version": version, "text": text});
        connection.notify("textDocument/didOpen", json!({"textDocument": document}));
        let document = Document {
            index: Arc::new(LineIndex::new(text)),
            version,
            language_id: language_id.to_owned(),
            changes_seen: self.changes,
            last_use: self.uses,
        };
        self.open.insert(path.to_owned(), document);
    }

    /// Gives an open document this text, unless it has it.
    pub fn update(&mut self, connection: &Connection, path: &Path, text: &str) {
        if self
            .get(path)
            .is_some_and(|document| *document.index.text != *text)
        {
            self.note_change(path);
            self.send_text(connection, path, text);
        }
    }

    /// Makes a server that pushes diagnostics publish them anew, if another file has changed.
    pub fn refresh(&mut self, connection: &Connection, path: &Path) {
        let Some(document) = self
            .open
            .get_mut(path)
            .filter(|it| it.changes_seen != self.changes)
        else {
            return;
        };
        document.changes_seen = self.changes;
        let (text, language_id) = (document.index.text.clone(), document.language_id.clone());
        // After a mere change, clangd first answers from the headers as they were. But without
        // versions, the empty list that answers a close would pass for the new diagnostics.
        let has_versions = connection.inbox().has_versions;
        if has_versions {
            self.close(connection, path);
            self.open(connection, path, &language_id, &text);
        } else {
            self.send_text(connection, path, &text);
        }
    }

    pub fn close(&mut self, connection: &Connection, path: &Path) {
        if let Some(document) = self.open.remove(path) {
            self.closed
                .insert(path.to_owned(), (document.language_id, false));
            connection.inbox().diagnostics.remove(path);
            connection.notify(
                "textDocument/didClose",
                json!({"textDocument": {"uri": uri(path)}}),
            );
        }
    }

    pub fn close_least_used(&mut self, connection: &Connection) {
        let mut paths = self.paths();
        paths.sort_by_key(|path| std::cmp::Reverse(self.open[path].last_use));
        for path in paths.iter().skip(KEPT_OPEN) {
            self.close(connection, path);
        }
    }

    fn send_text(&mut self, connection: &Connection, path: &Path, text: &str) {
        let version = self.next_version(connection, path);
        if let Some(document) = self.open.get_mut(path) {
            (document.index, document.version) = (Arc::new(LineIndex::new(text)), version);
        }
        let params = json!({"textDocument": {"uri": uri(path), "version": version}, "contentChanges": [{"text": text}]});
        connection.notify("textDocument/didChange", params);
    }

    fn next_version(&mut self, connection: &Connection, path: &Path) -> i64 {
        connection.inbox().diagnostics.insert(path.to_owned(), None);
        self.last_version += 1;
        self.last_version
    }
}
