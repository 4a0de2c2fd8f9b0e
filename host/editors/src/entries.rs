//! Finds the server entries in a file, and checks the structure around them.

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
}

impl<'a> Entry<'a> {
    fn new(name: &'a str, node: &'a Node) -> Self {
        Self {
            name,
            node,
            project: None,
        }
    }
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
        return vec![Entry::new("server", root)];
    }
    warn_of_repeated_keys(root, report);
    let errors_before = report.error_count();
    let mut entries = entries_of(root, editor, report);
    if editor.layout == Layout::MapAndProjects {
        for (folder, node) in root.get("projects").map(Node::entries).unwrap_or_default() {
            let (found, project) = (entries_of(node, editor, report), Some(folder.as_str()));
            entries.extend(found.into_iter().map(|entry| Entry { project, ..entry }));
        }
    }
    for (other, node) in root.entries() {
        let is_servers_key = |editor: &Editor| editor.servers_key.eq_ignore_ascii_case(other);
        if other != key && EDITORS.iter().any(is_servers_key) {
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

/// Returns the entries under the editor's servers key in `parent`.
fn entries_of<'a>(parent: &'a Node, editor: &Editor, report: &mut Report) -> Vec<Entry<'a>> {
    let Some(servers) = parent.get(editor.servers_key) else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    match (&servers.value, editor.layout == Layout::List) {
        (Value::Object(map), false) => {
            entries.extend(map.iter().map(|(name, node)| Entry::new(name, node)));
        }
        (Value::List(list), true) => entries.extend(list.iter().map(|it| list_entry(it, report))),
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

fn list_entry<'a>(node: &'a Node, report: &mut Report) -> Entry<'a> {
    let name = node.get("name").or(node.get("uses")).and_then(Node::text);
    if name.is_none() && node.is_object() {
        let message = "the server has no `name` string";
        report.about(UNNAMED, |it| it.error(node.line, message, "give it one"));
    }
    Entry::new(name.unwrap_or(UNNAMED), node)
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
