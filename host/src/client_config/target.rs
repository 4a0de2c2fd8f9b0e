//! Reads where a server is: a command to start, or a URL to connect to.

use std::path::PathBuf;

use super::clients::Transport;
use super::fields::{Fields, Text};
use super::variables::Environment;
use super::{lints, redact};

pub enum Target {
    Local(Local),
    Remote(Remote),
    /// Defined elsewhere, such as by an extension.
    External,
}

pub struct Local {
    pub command: Text,
    pub args: Vec<Text>,
    pub env: Environment,
    pub cwd: PathBuf,
}

pub struct Remote {
    pub url: Text,
    pub transport: Transport,
    pub headers: Vec<(String, String)>,
}

pub fn local(fields: &mut Fields, project: Option<&str>) -> Option<Local> {
    let scope = fields.scope;
    declared_transport(fields);
    let (command, args, cwd) = (
        fields.text("command"),
        fields.texts("args"),
        fields.text("cwd"),
    );
    let mut env = Environment::new();
    if let Some(file) = fields.text("envFile") {
        match scope.read_env_file(&scope.path(&file.value)) {
            Ok(read) => env = read,
            Err(error) => {
                let fix = "create the file, or correct the path";
                fields
                    .findings
                    .warning(file.line, format!("envFile cannot be read: {error}"), fix);
            }
        }
    }
    if scope.client.names_variables {
        // An item may also be a table that says where the variable comes from.
        for item in fields
            .list("env_vars")
            .iter()
            .filter(|item| !item.is_object())
        {
            env.extend(
                fields
                    .variable("env_vars", item)
                    .map(|text| (text.typed, text.value)),
            );
        }
    }
    for (name, text) in fields.pairs(&["env"]) {
        lints::swallowed_backslash(&text, fields.findings);
        env.insert(name, text.value);
    }
    for text in command.iter().chain(&args).chain(&cwd) {
        lints::swallowed_backslash(text, fields.findings);
        if !fields.through_shell {
            lints::tilde(text, scope.client, fields.findings);
        }
    }
    let command = command?;
    lints::command(&command, fields.findings);
    let cwd = scope.path(
        cwd.as_ref()
            .map(|cwd| cwd.value.as_str())
            .or(project)
            .unwrap_or_default(),
    );
    Some(Local {
        command,
        args,
        env,
        cwd,
    })
}

pub fn remote(fields: &mut Fields, url_key: &str) -> Option<Remote> {
    let client = fields.scope.client;
    let transport = declared_transport(fields)
        .or(client.untyped_url)
        .unwrap_or(Transport::Http);
    let url = fields.text(url_key);
    let mut headers: Vec<_> = fields
        .pairs(client.headers_path)
        .into_iter()
        .map(|(name, text)| (name, text.value))
        .collect();
    let mut token = client.token_key.and_then(|key| fields.text(key));
    if client.names_variables {
        for (name, node) in fields.object(&["env_http_headers"]) {
            let field = format!("env_http_headers.{}", redact::name(name));
            headers.extend(
                fields
                    .variable(&field, node)
                    .map(|text| (name.clone(), text.value)),
            );
        }
        token = fields
            .entry
            .get("bearer_token_env_var")
            .and_then(|node| fields.variable("bearer_token_env_var", node));
    }
    headers.extend(token.map(|token| {
        (
            "Authorization".to_owned(),
            format!("Bearer {}", token.value),
        )
    }));
    let url = url?;
    lints::url(&url, transport, fields.findings);
    Some(Remote {
        url,
        transport,
        headers,
    })
}

/// Checks `type` against the client's values, and against the rest of the entry.
fn declared_transport(fields: &mut Fields) -> Option<Transport> {
    let (client, is_local) = (fields.scope.client, fields.is_local);
    let fitting = || {
        client
            .types
            .iter()
            .filter(|(_, transport)| (*transport == Transport::Stdio) == is_local)
    };
    let choices = fitting()
        .map(|(name, _)| format!("\"{name}\""))
        .collect::<Vec<_>>()
        .join(" or ");
    let fix = format!("set `type` to {choices}");
    let Some(node) = fields
        .entry
        .get("type")
        .filter(|_| !client.types.is_empty())
    else {
        if !is_local && client.untyped_url.is_none() {
            fields.findings.error(
                fields.entry.line,
                format!("{} needs a `type` beside `url`", client.title),
                fix,
            );
        }
        return None;
    };
    let found = fitting().find(|(name, _)| Some(*name) == node.text());
    if found.is_none() {
        let beside = if is_local { "`command`" } else { "a URL" };
        fields.findings.error(
            node.line,
            format!("{} does not take this `type` with {beside}", client.title),
            fix,
        );
    }
    found.map(|(_, transport)| *transport)
}
