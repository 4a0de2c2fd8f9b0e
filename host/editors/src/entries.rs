//! Finds the server entries in a file, and checks the structure around them.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::document::{Node, Value};
use crate::editor::{EDITORS, Editor, Layout};
use crate::redact;
use crate::report::Report;

const UNNAMED: &str = "(unnamed)";

pub struct Entry<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    /// The project folder that the server belongs to, if the file names one.
    pub project: Option<&'a str>,
    /// The keys that lead to it from the top of the file. Empty if it is the whole file.
    pub keys: Vec<&'a str>,
}

impl<'a> Entry<'a> {
    fn new(parents: &[&'a str], name: &'a str, node: &'a Node) -> Self {
        let keys = [parents, &[name]].concat();
        Self {
            name,
            node,
            project: None,
            keys,
        }
    }

    /// The entry, with the editor's other spellings of its keys turned into the usual ones.
    pub fn normalized(&self, editor: &Editor) -> Cow<'a, Node> {
        if !self.node.is_object() || editor.nesting_key.is_none() && !editor.ignores_nulls {
            return Cow::Borrowed(self.node);
        }
        let mut entries = Vec::new();
        for (key, node) in self.node.entries() {
            match (key.as_str(), &node.value) {
                (_, Value::Null) if editor.ignores_nulls => {}
                // To Goose, an empty list allows every tool.
                ("available_tools", Value::List(tools)) if tools.is_empty() => {}
                ("env", _) => entries.push((editor.env_key.to_owned(), node.clone())),
                (key, Value::Object(inner)) if Some(key) == editor.nesting_key => {
                    entries.extend_from_slice(inner);
                }
                // This is Cline's older name for `type`.
                ("transportType", Value::Text(kind))
                    if kind == "http" && !self.node.has("type") =>
                {
                    let kind = Value::Text("streamableHttp".to_owned());
                    entries.push(("type".to_owned(), Node::new(node.line, kind)));
                }
                _ => entries.push((key.clone(), node.clone())),
            }
        }
        Cow::Owned(Node::new(self.node.line, Value::Object(entries)))
    }
}

/// Whether the file has any servers, or an attempt at them. Many hold only the editor's other settings.
pub fn mentions_servers(root: &Node, editor: &Editor) -> bool {
    let mut report = Report::default();
    let has_entries = !find(root, editor, &mut report).is_empty();
    let is_filled = |node: &Node| match &node.value {
        Value::Null => false,
        Value::List(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        _ => true,
    };
    let is_about_servers = |(key, node): &(String, Node)| {
        // OpenCode's own key may hold only settings.
        let is_settings = key == editor.servers_key && node.is_object();
        is_servers_key(key, editor) && is_filled(node) && !is_settings
    };
    has_entries
        || root.entries().iter().any(is_about_servers)
        || !root.is_object() && is_filled(root)
}

/// Whether `key` is some editor's key for servers, whatever its case and separators. OpenCode's `mcp`
/// and Goose's `extensions` count only in their own files, since other editors have such settings.
fn is_servers_key(key: &str, editor: &Editor) -> bool {
    let letters = |key: &str| key.replace(['_', '-'], "").to_lowercase();
    let key = letters(key);
    key == letters(editor.servers_key)
        || key.ends_with("servers") && EDITORS.iter().any(|it| letters(it.servers_key) == key)
}

/// Whether `node`, which OpenCode holds under `mcp.servers` or `mcp.timeout`, is a server of that name.
pub fn is_typed(node: &Node) -> bool {
    node.get("type").and_then(Node::text).is_some()
}

pub fn find<'a>(root: &'a Node, editor: &Editor, report: &mut Report) -> Vec<Entry<'a>> {
    let (key, title) = (editor.servers_key, editor.title);
    let see_example = format!("see `bx-mcp config print {}` for the shape", editor.id);
    if !root.is_object() {
        let kind = root.kind();
        let message = format!("the top level is {kind}, not an object with `{key}`");
        report.error(root.line, &message, &see_example);
        return Vec::new();
    }
    if editor.layout == Layout::MapOrSingle && (root.has("command") || root.has("url")) {
        let keys = Vec::new();
        return vec![Entry {
            keys,
            ..Entry::new(&[], "server", root)
        }];
    }
    warn_of_repeated_keys(root, report);
    let errors_before = report.error_count();
    let mut entries = entries_of(root, &[key], editor, report);
    if editor.layout == Layout::MapAndNested {
        entries.retain(|it| !["servers", "timeout"].contains(&it.name) || is_typed(it.node));
        if root.at(&[key, "servers"]).is_some_and(|it| !is_typed(it)) {
            entries.extend(entries_of(root, &[key, "servers"], editor, report));
        }
    }
    if editor.layout == Layout::MapAndProjects {
        for (folder, _) in root.get("projects").map(Node::entries).unwrap_or_default() {
            let found = entries_of(root, &["projects", folder.as_str(), key], editor, report);
            let project = Some(folder.as_str());
            entries.extend(found.into_iter().map(|entry| Entry { project, ..entry }));
        }
    }
    for (other, node) in root.entries() {
        if other != key && is_servers_key(other, editor) {
            let fix =
                format!("move its servers to `{key}`, or name the right editor with --client");
            report.error(node.line, &format!("{title} does not read `{other}`"), &fix);
        }
    }
    if entries.is_empty() && report.error_count() == errors_before {
        let line = root.get(key).unwrap_or(root).line;
        report.error(line, &format!("`{key}` is missing or empty"), &see_example);
    }
    for (required, example) in [("name", "my-servers"), ("version", "1.0.0")] {
        let node = root.get(required).unwrap_or(root);
        if editor.layout == Layout::List && node.text().is_none() {
            let message = format!("{title} rejects a file with no top-level `{required}` string");
            let fix = format!("write `{required}: {example}`");
            report.error(node.line, &message, &fix);
        }
    }
    entries
}

/// Returns the entries of the map or list that `keys` lead to.
fn entries_of<'a>(
    root: &'a Node,
    keys: &[&'a str],
    editor: &Editor,
    report: &mut Report,
) -> Vec<Entry<'a>> {
    let Some(servers) = root.at(keys) else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    match (&servers.value, editor.layout == Layout::List) {
        (Value::Object(map), false) => {
            entries.extend(map.iter().map(|(name, node)| Entry::new(keys, name, node)));
        }
        (Value::List(list), true) => {
            entries.extend(list.iter().map(|it| list_entry(keys, it, report)))
        }
        (_, wants_list) => {
            let fix = match wants_list {
                true => "make it a list of servers, each with a `name`",
                false => "make it an object with a key for each server",
            };
            let message = format!("`{}` is {}", editor.servers_key, servers.kind());
            report.error(servers.line, &message, fix);
        }
    }
    let mut seen = HashMap::new();
    for Entry { name, node, .. } in entries.iter().filter(|entry| entry.name != UNNAMED) {
        if let Some(first) = seen.insert(name, node.line) {
            let message = format!(
                "duplicate name: the server on line {first} has it too, and only one is used"
            );
            let fix = "rename or remove one of the two";
            report.about(name, |report| report.error(node.line, &message, fix));
        }
    }
    entries
}

fn list_entry<'a>(keys: &[&'a str], node: &'a Node, report: &mut Report) -> Entry<'a> {
    let name = node.get("name").or(node.get("uses")).and_then(Node::text);
    if name.is_none() && node.is_object() {
        let message = "the server has no `name` string";
        report.about(UNNAMED, |it| it.error(node.line, message, "give it one"));
    }
    Entry::new(keys, name.unwrap_or(UNNAMED), node)
}

/// JSON parsers silently keep the last value of a repeated key.
pub fn warn_of_repeated_keys(object: &Node, report: &mut Report) {
    let mut seen = HashMap::new();
    for (key, node) in object.entries() {
        if let Some(first) = seen.insert(key, node.line) {
            let key = redact::name(key);
            let message = format!("duplicate key: `{key}` replaces the one on line {first}");
            report.warning(node.line, &message, "merge the two");
        }
    }
}
