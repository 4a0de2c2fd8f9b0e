//! Mistakes that leave an entry well-formed, but not doing what its author meant.

use std::path::Path;

use regex::regex;
use url::Url;

use crate::document::{Node, Value};
use crate::editor::{EDITORS, Editor, Transport};
use crate::expand::Expander;
use crate::fields::StringField;
use crate::placeholder::{self, Form};
use crate::report::Report;
use crate::{redact, secrets};

/// Warns of keys that the editor ignores: another editor's name for a setting, or a typo.
pub fn misspelled_keys(entry: &Node, editor: &Editor, report: &mut Report) {
    let headers = editor.headers_path.join(".");
    let mut known = vec![editor.command_key, editor.env_key, "cwd", "type", &headers];
    known.extend(editor.args_key);
    known.extend(editor.url_keys);
    known.extend(editor.disabled_tools_key);
    known.extend(editor.enabled_tools_key);
    for (key, node) in entry.entries() {
        let key = key.as_str();
        let is_url_key = |other: &Editor| other.url_keys.contains(&key);
        let is_tools_key = |other: &Editor| other.disabled_tools_key == Some(key);
        let is_near = |it: &&str| strsim::osa_distance(&it.to_lowercase(), &key.to_lowercase()) < 2;
        let meant = match key {
            _ if known.contains(&key) => None,
            "cmd" | "command" => Some(editor.command_key),
            "args" | "arguments" => editor.args_key.or(Some(editor.command_key)),
            "env" | "envs" | "environment" => Some(editor.env_key),
            "transport" if !editor.types.is_empty() => Some("type"),
            "headers" | "http_headers" => Some(headers.as_str()),
            _ if EDITORS.iter().any(is_url_key) => editor.url_keys.first().copied(),
            _ if EDITORS.iter().any(is_tools_key) => editor.disabled_tools_key,
            _ => known.iter().copied().find(is_near),
        };
        if let Some(meant) = meant {
            let message = format!("{} does not read `{key}`", editor.title);
            report.warning(node.line, &message, &format!("use `{meant}`"));
        }
    }
}

/// Reports keys that the editor rejects for this kind of server.
pub fn rejected_keys(entry: &Node, editor: &Editor, report: &mut Report) {
    let (rejected, beside) = match (entry.has("command"), entry.has("url")) {
        (true, false) => (editor.rejected_local_keys, "command"),
        (false, true) => (editor.rejected_remote_keys, "url"),
        _ => return,
    };
    for (key, node) in entry.entries() {
        let fix = match (key.as_str(), beside) {
            (key, _) if !rejected.contains(&key) => continue,
            ("bearer_token" | "env" | "env_vars", "url") => {
                "remove it, and name variables in `bearer_token_env_var` or `env_http_headers`"
            }
            _ => "remove it",
        };
        let message = format!("{} rejects `{key}` beside `{beside}`", editor.title);
        report.error(node.line, &message, fix);
    }
}

/// Reports keys without which the editor skips the entry.
pub fn missing_keys(entry: &Node, editor: &Editor, report: &mut Report) {
    let [local, remote] = editor.required_keys;
    let required = if entry.has(editor.command_key) {
        local
    } else {
        remote
    };
    for (key, example) in required.iter().filter(|(key, _)| !entry.has(key)) {
        let message = format!("{} skips an entry with no `{key}`", editor.title);
        report.error(entry.line, &message, &format!("add `{key}: {example}`"));
    }
}

/// Warns of text that would be one of the editor's placeholders, but lacks its `$` or its braces.
pub fn mistyped_placeholders(path: &str, node: &Node, expander: &Expander, report: &mut Report) {
    let (literal, _) = placeholder::outline(node.text().unwrap_or_default());
    let pattern =
        regex!(r"(\{\{[^{}]+\}\}|\{[^{}]+\})|[$%]\(?(workspace[A-Z][A-Za-z]+|userHome)\b");
    for parts in pattern.captures_iter(&literal) {
        let meant = match parts.extract().1 {
            [braced] if braced.starts_with('{') => format!("${braced}"),
            [name] => format!("${{{name}}}"),
        };
        let found = placeholder::find(&meant).find(|found| match found.form {
            form if !expander.editor.forms_at(path).contains(&form) => false,
            // Servers have templates of their own, such as `{id}` and `{{name}}`.
            Form::Braces => expander.environment.contains_key(found.name),
            Form::Template => found.name.starts_with("secrets."),
            _ => true,
        });
        if let Some(found) = found {
            let message =
                format!("{path}: a placeholder lacks its `$` or braces, so it is left as typed");
            report.warning(node.line, &message, &format!("write {}", found.redacted()));
        }
    }
}

/// Looks at every value of the entry, whether or not the checker knows its key.
pub fn plaintext_secrets(entry: &Node, editor: &Editor, report: &mut Report) {
    for (key, node) in entry.entries() {
        if !(editor.names_variables && key == "env_http_headers") {
            find_secrets(&redact::name(key), key, node, editor, report);
        }
    }
}

/// `name` is the key or the command-line flag that `node` is the value of.
fn find_secrets(path: &str, name: &str, node: &Node, editor: &Editor, report: &mut Report) {
    for (key, inner) in node.entries() {
        let path = format!("{path}.{}", redact::name(key));
        find_secrets(&path, key, inner, editor, report);
    }
    let mut previous = "";
    for (index, item) in node.items().iter().enumerate() {
        let text = item.text().unwrap_or_default();
        let is_value = previous.starts_with("--") && !previous.contains('=');
        let flag = Some(previous).filter(|_| is_value && !text.starts_with("--"));
        let path = format!("{path}[{index}]");
        find_secrets(&path, flag.unwrap_or_default(), item, editor, report);
        previous = text;
    }
    if let Value::Text(text) | Value::Number(text) = &node.value
        && (secrets::is_plaintext(name, text) || editor.url_keys.contains(&path) && has_key(text))
    {
        let message = if regex!(r"<[\w -]+>").is_match(text) {
            format!("{path} still holds an example's <stand-in> for a secret")
        } else {
            format!("{path} looks like a plaintext secret")
        };
        report.warning(node.line, &message, &secret_fix(name, editor));
    }
}

/// Some hosted servers put the API key in the URL's path.
pub fn has_key(url: &str) -> bool {
    let (literal, _) = placeholder::outline(url);
    let path = literal.splitn(4, '/').nth(3);
    path.is_some_and(secrets::has_random_run)
}

fn secret_fix(name: &str, editor: &Editor) -> String {
    let is_usable = regex!("^[A-Z_]+$").is_match(name);
    let alternative = match editor.forms {
        forms if forms.contains(&Form::File) => " or ${file:PATH}",
        forms if forms.contains(&Form::PlainFile) => " or {file:PATH}",
        forms if forms.contains(&Form::Input) => " or ${input:ID}",
        _ => "",
    };
    match editor.placeholder(if is_usable { name } else { "NAME" }) {
        _ if editor.keyring_key.is_some() => "store it with `goose configure`, and name it in `env_keys`".to_owned(),
        Some(variable) => format!("replace the secret with {variable}{alternative}"),
        None if editor.names_variables => "keep it in a variable, named in `env_vars`, `env_http_headers` or `bearer_token_env_var`".to_owned(),
        None => "keep this file private and out of version control, or start the server from a script that sets it".to_owned(),
    }
}

/// `"c:\temp\bin"` is valid JSON, but holds a tab and a backspace.
pub fn unescaped_backslash(field: &StringField, report: &mut Report) {
    // A line break is normal in a script or a private key, but not after a drive letter.
    let control = regex!(r"[\x07\x08\x0b\x0c\x1b]|(^|[= ])[A-Za-z]:\S*[\t\r\n]|^[^\n]*\S\t[^\n]*$");
    if control.is_match(&field.typed) {
        let path = &field.path;
        let message = format!(r"{path} holds a control character, such as the tab that \t means");
        let fix = r"write each backslash as \\, or use / in paths";
        report.warning(field.line, &message, fix);
    }
}

pub fn unexpanded_tilde(field: &StringField, editor: &Editor, report: &mut Report) {
    let starts_with_tilde = field.typed == "~" || field.typed.starts_with("~/");
    if (starts_with_tilde && !editor.expands_tilde) || field.typed.contains("=~/") {
        let fix = match editor.placeholder("HOME") {
            Some(home)
                if !editor.forms.contains(&Form::Template) && editor.keyring_key.is_none() =>
            {
                format!("write {home} for ~, or the absolute path")
            }
            _ => "write the absolute path".to_owned(),
        };
        let message = format!("{}: no shell is there to expand the ~", field.path);
        report.warning(field.line, &message, &fix);
    }
}

/// Reports a command that is empty, or that has its arguments in it.
pub fn command(command: &StringField, report: &mut Report) {
    if command.typed.trim().is_empty() {
        let fix = "name the program that starts the server";
        report.error(command.line, "command is empty", fix);
    }
    let (outline, _) = placeholder::outline(&command.typed);
    let Some((program, rest)) = outline.trim().split_once(' ') else {
        return;
    };
    // A path may have spaces in it, and may be meant for another machine.
    let has_arguments =
        !program.contains(['/', '\\']) || rest.split(' ').any(|word| word.starts_with(['-', '/']));
    if !Path::new(&command.value).is_file()
        && (has_arguments || Path::new(program).is_file())
        && let Some((program, args)) = redact::command_line([&*command.typed]).split_first()
    {
        let message = "command holds arguments, but is taken as one program's name";
        let fix = format!("set command to {program:?}, and start args with {args:?}");
        report.warning(command.line, message, &fix);
    }
}

/// Reports a URL that does not parse, has the wrong scheme, or is not encrypted.
pub fn url(field: &StringField, transport: Transport, report: &mut Report) {
    let (plain, secure) = match transport {
        Transport::WebSocket => ("ws", "wss"),
        _ => ("http", "https"),
    };
    let path = &field.path;
    let message = match Url::parse(&field.value) {
        Ok(url) if url.scheme() == plain && !bx_client::is_loopback(&url) => {
            let protocol = plain.to_uppercase();
            let message = format!("{path} is plain {protocol}, to a host that is not local");
            return report.warning(field.line, &message, &format!("use {secure}://"));
        }
        // VS Code also reaches servers through a socket file or a named pipe.
        Ok(url) if [plain, secure, "unix", "pipe"].contains(&url.scheme()) => return,
        // A placeholder with no value has its own warning, and may have a value in the editor.
        _ if !field.is_complete => return,
        Ok(_) => format!("{path} does not start with {plain}:// or {secure}://"),
        Err(error) => format!("{path} is not a URL: {error}"),
    };
    let fix = format!("write it as {secure}://host/path");
    report.error(field.line, &message, &fix);
}
