//! Finds the servers in a file, and checks what surrounds them.

use std::collections::HashMap;

use super::clients::{CLIENTS, Client, Layout};
use super::document::{Node, Value};
use super::redact;
use super::report::Findings;

pub struct Entry<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    /// The folder that the server belongs to, where the file says.
    pub project: Option<&'a str>,
}

pub fn find<'a>(root: &'a Node, client: &Client, findings: &mut Findings) -> Vec<Entry<'a>> {
    let key = client.servers_key;
    let example = format!("see `bx-mcp config print {}` for the shape", client.id);
    if !root.is_object() {
        findings.error(
            root.line,
            format!(
                "the top level is {}, not an object with `{key}`",
                root.kind()
            ),
            example,
        );
        return Vec::new();
    }
    if client.layout == Layout::MapOrSingle && root.get("command").or(root.get("url")).is_some() {
        return vec![Entry {
            name: "server",
            node: root,
            project: None,
        }];
    }
    repeated_keys(root, findings);
    let errors_before = findings.error_count();
    let mut entries = root
        .get(key)
        .map(|servers| list(servers, None, client, findings))
        .unwrap_or_default();
    if client.layout == Layout::MapAndProjects {
        for (folder, project) in root.get("projects").map(Node::entries).unwrap_or_default() {
            entries.extend(
                project
                    .get(key)
                    .into_iter()
                    .flat_map(|servers| list(servers, Some(folder), client, findings)),
            );
        }
    }
    for (other, servers) in root
        .entries()
        .iter()
        .filter(|(other, _)| other != key && is_servers_key(other))
    {
        let message = format!("{} does not read `{other}`", client.title);
        findings.error(
            servers.line,
            message,
            format!("move its servers to `{key}`, or name the right editor with --client"),
        );
    }
    if entries.is_empty() && findings.error_count() == errors_before {
        findings.error(
            root.get(key).unwrap_or(root).line,
            format!("`{key}` is missing or empty"),
            example,
        );
    }
    if client.layout == Layout::List {
        for (required, example) in [("name", "my-servers"), ("version", "1.0.0")] {
            let node = root.get(required);
            if node.and_then(Node::text).is_none() {
                let message = format!(
                    "{} rejects a file with no top-level `{required}` string",
                    client.title
                );
                findings.error(
                    node.unwrap_or(root).line,
                    message,
                    format!("write `{required}: {example}`"),
                );
            }
        }
    }
    entries
}

fn is_servers_key(key: &str) -> bool {
    CLIENTS
        .iter()
        .any(|client| client.servers_key.eq_ignore_ascii_case(key))
}

fn list<'a>(
    servers: &'a Node,
    project: Option<&'a str>,
    client: &Client,
    findings: &mut Findings,
) -> Vec<Entry<'a>> {
    let wants_list = client.layout == Layout::List;
    let entries: Vec<_> = match &servers.value {
        Value::Object(entries) if !wants_list => entries
            .iter()
            .map(|(name, node)| Entry {
                name,
                node,
                project,
            })
            .collect(),
        Value::List(items) if wants_list => items
            .iter()
            .map(|node| Entry {
                name: name_in_list(node, findings),
                node,
                project,
            })
            .collect(),
        _ => {
            let shape = if wants_list {
                "a list of servers, each with a `name`"
            } else {
                "an object with a key for each server"
            };
            findings.error(
                servers.line,
                format!("`{}` is {}", client.servers_key, servers.kind()),
                format!("make it {shape}"),
            );
            Vec::new()
        }
    };
    let mut seen = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.name != UNNAMED) {
        if let Some(first) = seen.insert(entry.name, entry.node.line) {
            let message = format!(
                "duplicate name: the server on line {first} has it too, and only one is used"
            );
            findings.about(entry.name, |findings| {
                findings.error(entry.node.line, message, "rename or remove one of the two")
            });
        }
    }
    entries
}

const UNNAMED: &str = "(unnamed)";

fn name_in_list<'a>(node: &'a Node, findings: &mut Findings) -> &'a str {
    let name = node.get("name").or(node.get("uses")).and_then(Node::text);
    if name.is_none() && node.is_object() {
        findings.about(UNNAMED, |findings| {
            findings.error(node.line, "the server has no `name` string", "give it one")
        });
    }
    name.unwrap_or(UNNAMED)
}

/// JSON parsers keep the last of a repeated key, and say nothing.
pub fn repeated_keys(object: &Node, findings: &mut Findings) {
    let mut seen = HashMap::new();
    for (key, node) in object.entries() {
        if let Some(first) = seen.insert(key, node.line) {
            let message = format!(
                "duplicate key: `{}` replaces the one on line {first}",
                redact::name(key)
            );
            findings.warning(node.line, message, "merge the two");
        }
    }
}
