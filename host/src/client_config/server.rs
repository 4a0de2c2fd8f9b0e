//! Turns one entry into the server that the editor would start or connect to.

use std::path::Path;

use super::clients::{CLIENTS, Client};
use super::document::Node;
use super::entries::{self, Entry};
use super::fields::Fields;
use super::report::{Findings, ServerSummary};
use super::target::{self, Target};
use super::variables::Scope;
use super::{lints, redact};

pub struct Server {
    pub name: String,
    pub line: usize,
    pub target: Target,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
    /// Each value that a placeholder gave, with the placeholder.
    pub substitutions: Vec<(String, String)>,
    /// A placeholder whose value only the running editor has.
    pub unknowable: Option<String>,
    pub is_disabled: bool,
    pub has_errors: bool,
}

impl Server {
    /// `None` when the entry does not say where the server is.
    pub fn read(entry: &Entry, scope: &Scope, findings: &mut Findings) -> Option<Self> {
        let (node, client) = (entry.node, scope.client);
        if !node.is_object() {
            let message = format!("the server is {}, not an object", node.kind());
            findings.error(
                node.line,
                message,
                "give it a `command` or a URL, or remove it",
            );
            return None;
        }
        let errors_before = findings.error_count();
        entries::repeated_keys(node, findings);
        lints::misspelled_keys(node, client, findings);
        lints::plaintext_secrets(node, client, findings);

        let command = node.get("command");
        let through_shell = command.and_then(Node::text).is_some_and(is_shell);
        let is_local = command.is_some();
        let env = node.get("env").map(Node::entries).unwrap_or_default();
        let mut fields = Fields {
            entry: node,
            scope,
            findings,
            through_shell,
            is_local,
            env_names: env.iter().map(|(name, _)| name.as_str()).collect(),
            substitutions: Vec::new(),
            unknowable: None,
        };
        let url_key = client.url_keys.iter().find(|key| node.get(key).is_some());
        let enabled_tools = client
            .enabled_tools_key
            .filter(|key| node.get(key).is_some())
            .map(|key| fields.names(key));
        let disabled_tools = client
            .disabled_tools_key
            .map(|key| fields.names(key))
            .unwrap_or_default();
        let target = match (is_local, url_key) {
            (true, None) => Target::Local(target::local(&mut fields, entry.project)?),
            (false, Some(key)) => Target::Remote(target::remote(&mut fields, key)?),
            (false, None)
                if client
                    .external_keys
                    .iter()
                    .any(|key| node.get(key).is_some()) =>
            {
                Target::External
            }
            (true, Some(key)) => {
                let fix = format!("keep `command` for a local server, or `{key}` for a remote one");
                fields
                    .findings
                    .error(node.line, format!("it has both `command` and `{key}`"), fix);
                return None;
            }
            (false, None) => {
                report_no_target(node, client, fields.findings);
                return None;
            }
        };
        let (disabled, enabled) = (fields.flag("disabled"), fields.flag("enabled"));
        Some(Self {
            name: entry.name.to_owned(),
            line: node.line,
            target,
            enabled_tools,
            disabled_tools,
            substitutions: fields.substitutions,
            unknowable: fields.unknowable,
            is_disabled: disabled == Some(true) || enabled == Some(false),
            has_errors: fields.findings.error_count() > errors_before,
        })
    }

    pub fn summary(&self) -> ServerSummary {
        let (mut target, label, names): (_, _, Vec<_>) = match &self.target {
            Target::Local(local) => {
                let words = redact::command_line(
                    &local.command.typed,
                    local.args.iter().map(|arg| arg.typed.as_str()),
                );
                (
                    words.join(" "),
                    "env",
                    local.env.keys().map(|name| redact::name(name)).collect(),
                )
            }
            Target::Remote(remote) => (
                redact::url(&remote.url.typed),
                "headers",
                remote
                    .headers
                    .iter()
                    .map(|(name, _)| redact::name(name))
                    .collect(),
            ),
            Target::External => ("defined outside this file".to_owned(), "", Vec::new()),
        };
        let disabled_tools: Vec<_> = self
            .disabled_tools
            .iter()
            .map(|name| redact::name(name))
            .collect();
        for (label, names) in [(label, names), ("disabled tools", disabled_tools)] {
            if !names.is_empty() {
                target += &format!(" ({label}: {})", names.join(", "));
            }
        }
        if self.is_disabled {
            target += " (disabled)";
        }
        ServerSummary {
            name: redact::server_name(&self.name),
            target,
            tools: None,
        }
    }
}

fn is_shell(command: &str) -> bool {
    Path::new(command).file_name().is_some_and(|name| {
        ["sh", "bash", "dash", "zsh", "fish"]
            .iter()
            .any(|shell| name == *shell)
    })
}

fn report_no_target(node: &Node, client: &Client, findings: &mut Findings) {
    let has_url = CLIENTS
        .iter()
        .flat_map(|other| other.url_keys)
        .any(|key| node.get(key).is_some());
    let (message, fix) = match client.url_keys.first() {
        Some(key) => (format!("it has neither `command` nor `{key}`"), format!("add `command` for a local server, or `{key}` for a remote one")),
        None if has_url => (
            format!("{} takes no `url` in this file", client.title),
            "add a remote server in the app's Connectors settings, or use a local one with `command`".to_owned(),
        ),
        None => ("it has no `command`".to_owned(), "add the program that starts the server".to_owned()),
    };
    findings.error(node.line, message, fix);
}
