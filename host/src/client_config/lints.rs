//! Mistakes that leave an entry well-formed, but not doing what its author meant.

use std::path::Path;

use regex::regex;
use url::{Host, Url};

use super::clients::{CLIENTS, Client, Transport};
use super::document::{Node, Value};
use super::fields::Text;
use super::placeholder::{self, Form};
use super::report::Findings;
use super::{redact, secrets};

/// Keys that the editor would pass over: another editor's name for a thing, or a slip of one letter.
pub fn misspelled_keys(entry: &Node, client: &Client, findings: &mut Findings) {
    let headers = client.headers_path.join(".");
    let mut known = vec!["command", "args", "env", "cwd", "type", &headers];
    known.extend(
        client
            .url_keys
            .iter()
            .copied()
            .chain(client.disabled_tools_key)
            .chain(client.enabled_tools_key),
    );
    for (key, node) in entry
        .entries()
        .iter()
        .filter(|(key, _)| !known.contains(&key.as_str()))
    {
        let key = key.as_str();
        let meant = match key {
            "cmd" => Some("command"),
            "arguments" => Some("args"),
            "environment" => Some("env"),
            "transport" if !client.types.is_empty() => Some("type"),
            "headers" | "http_headers" => Some(headers.as_str()),
            "bearer_token" if client.names_variables => Some("bearer_token_env_var"),
            _ if CLIENTS.iter().any(|other| other.url_keys.contains(&key)) => {
                client.url_keys.first().copied()
            }
            _ if CLIENTS
                .iter()
                .any(|other| other.disabled_tools_key == Some(key)) =>
            {
                client.disabled_tools_key
            }
            _ => known.iter().copied().find(|known| {
                strsim::osa_distance(&known.to_lowercase(), &key.to_lowercase()) <= 1
            }),
        };
        if let Some(meant) = meant {
            findings.warning(
                node.line,
                format!("{} does not read `{key}`", client.title),
                format!("use `{meant}`"),
            );
        }
    }
}

/// Looks at every value of the entry, whether or not the checker knows its key.
pub fn plaintext_secrets(entry: &Node, client: &Client, findings: &mut Findings) {
    let names_variable = |key: &str| client.names_variables && key == "env_http_headers";
    for (key, node) in entry
        .entries()
        .iter()
        .filter(|(key, _)| !names_variable(key))
    {
        scan(&redact::name(key), key, node, client, findings);
    }
}

fn scan(field: &str, name: &str, node: &Node, client: &Client, findings: &mut Findings) {
    match &node.value {
        Value::Object(entries) => {
            for (key, inner) in entries {
                scan(
                    &format!("{field}.{}", redact::name(key)),
                    key,
                    inner,
                    client,
                    findings,
                );
            }
        }
        Value::List(items) => {
            let mut flag = "";
            for (index, item) in items.iter().enumerate() {
                let text = item.text().unwrap_or_default();
                let is_flag = text.starts_with("--");
                scan(
                    &format!("{field}[{index}]"),
                    if is_flag { "" } else { flag },
                    item,
                    client,
                    findings,
                );
                flag = if is_flag && !text.contains('=') {
                    text
                } else {
                    ""
                };
            }
        }
        Value::Text(text) | Value::Number(text) => {
            let is_capability_url = client.url_keys.contains(&field) && has_random_path(text);
            if !secrets::is_plaintext(name, text) && !is_capability_url {
                return;
            }
            let message = if regex!(r"<[\w -]+>").is_match(text) {
                format!("{field} still holds an example's <stand-in> for a secret")
            } else {
                format!("{field} looks like a plaintext secret")
            };
            findings.warning(node.line, message, secret_fix(name, client));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// Some hosted servers put the key in the URL's path.
fn has_random_path(url: &str) -> bool {
    let (literal, _) = placeholder::outline(url);
    literal
        .splitn(4, '/')
        .nth(3)
        .is_some_and(secrets::has_random_run)
}

fn secret_fix(name: &str, client: &Client) -> String {
    let is_usable = regex!("^[A-Z_]+$").is_match(name);
    match client.placeholder(if is_usable { name } else { "NAME" }) {
        Some(variable) if client.forms.contains(&Form::File) => format!("replace the secret with {variable} or ${{file:PATH}}"),
        Some(variable) if client.forms.contains(&Form::Input) => format!("replace the secret with {variable} or ${{input:ID}}"),
        Some(variable) => format!("replace the secret with {variable}"),
        None if client.names_variables => {
            "keep it in a variable, named in `env_vars`, `env_http_headers` or `bearer_token_env_var`".to_owned()
        }
        None => "keep this file private and out of version control, or start the server from a script that sets it".to_owned(),
    }
}

/// `"c:\temp\bin"` is valid JSON, with a tab and a backspace in it.
pub fn swallowed_backslash(text: &Text, findings: &mut Findings) {
    // Line breaks are at home in a script or a key, but not after a drive letter.
    if regex!(r"[\x07\x08\x0b\x0c\x1b]|(^|[= ])[A-Za-z]:\S*[\t\r\n]|^[^\n]*\S\t[^\n]*$")
        .is_match(&text.typed)
    {
        let message = format!(
            r"{} holds a control character, such as the tab that \t stands for",
            text.field
        );
        findings.warning(
            text.line,
            message,
            r"write each backslash as \\, or use / in paths",
        );
    }
}

pub fn tilde(text: &Text, client: &Client, findings: &mut Findings) {
    let leads = text.typed == "~" || text.typed.starts_with("~/");
    if (leads && !client.expands_tilde) || text.typed.contains("=~/") {
        let home = client
            .placeholder("HOME")
            .filter(|_| !client.forms.contains(&Form::Template));
        let fix = home.map_or("write the absolute path".to_owned(), |home| {
            format!("write {home} for ~, or the absolute path")
        });
        findings.warning(
            text.line,
            format!("{}: no shell is there to expand the ~", text.field),
            fix,
        );
    }
}

pub fn command(command: &Text, findings: &mut Findings) {
    if command.typed.trim().is_empty() {
        return findings.error(
            command.line,
            "command is empty",
            "name the program that starts the server",
        );
    }
    let (outline, _) = placeholder::outline(&command.typed);
    let Some((program, rest)) = outline.trim().split_once(' ') else {
        return;
    };
    // A path may have spaces in it, and may be for another machine.
    let has_arguments =
        !program.contains(['/', '\\']) || rest.split(' ').any(|word| word.starts_with(['-', '/']));
    if !Path::new(&command.value).is_file()
        && (has_arguments || Path::new(program).is_file())
        && let Some((program, args)) = redact::command_line(&command.typed, []).split_first()
    {
        let fix = format!("set command to {program:?}, and start args with {args:?}");
        findings.warning(
            command.line,
            "command holds arguments, but is taken as one program's name",
            fix,
        );
    }
}

pub fn url(text: &Text, transport: Transport, findings: &mut Findings) {
    let (plain, secure) = if transport == Transport::WebSocket {
        ("ws", "wss")
    } else {
        ("http", "https")
    };
    let field = &text.field;
    let fix = format!("write it as {secure}://host/path");
    match Url::parse(&text.value) {
        Ok(url) if url.scheme() == plain && !is_local(&url) => {
            let message = format!(
                "{field} is plain {}, to a host that is not local",
                plain.to_uppercase()
            );
            findings.warning(text.line, message, format!("use {secure}://"));
        }
        // VS Code also reaches servers through a socket file.
        Ok(url) if [plain, secure, "unix", "pipe"].contains(&url.scheme()) => {}
        // A placeholder with no value here has its own warning, and may have one in the editor.
        _ if !text.is_complete => {}
        Ok(_) => findings.error(
            text.line,
            format!("{field} does not start with {plain}:// or {secure}://"),
            fix,
        ),
        Err(error) => findings.error(text.line, format!("{field} is not a URL: {error}"), fix),
    }
}

pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
