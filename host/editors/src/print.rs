//! Writes a whole config file with one server in it, in an editor's own shape.

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value, json};
use url::Url;

use crate::document::Syntax;
use crate::editor::{Editor, Layout};
use crate::placeholder::{self, Form};
use crate::secrets;

/// How the editor is to reach the server.
pub enum Endpoint {
    Stdio {
        command: String,
        args: Vec<String>,
    },
    /// `key_variable` names the environment variable that will hold the bearer token.
    Http {
        url: String,
        key_variable: Option<String>,
    },
}

pub fn config_file(editor: &Editor, name: &str, endpoint: &Endpoint) -> anyhow::Result<String> {
    if let Some((message, fix)) = editor.name_error(name) {
        bail!("{message}; {fix}");
    }
    let mut entry = Map::new();
    if editor.layout == Layout::List {
        entry.insert("name".into(), name.into());
    }
    let is_local = matches!(endpoint, Endpoint::Stdio { .. });
    if let Some((kind, _)) = editor.types_for(is_local).next() {
        entry.insert("type".into(), kind.into());
    }
    match endpoint {
        Endpoint::Stdio { command, args } => {
            for word in args.iter().chain([command]) {
                ensure_literal(editor, word)?;
            }
            entry.insert("command".into(), json!(command));
            entry.insert("args".into(), json!(args));
        }
        Endpoint::Http { url, key_variable } => {
            let url_key = editor.url_keys.first().with_context(|| {
                format!("{} takes no URL in its config file; leave out --http and --url for a stdio entry", editor.title)
            })?;
            check_url(url)?;
            ensure_literal(editor, url)?;
            entry.insert((*url_key).into(), json!(url));
            if let Some(variable) = key_variable {
                entry.extend(authorization(editor, variable)?);
            }
        }
    }
    let key = editor.servers_key;
    let file = match editor.layout {
        Layout::List => {
            json!({"name": name, "version": env!("CARGO_PKG_VERSION"), "schema": "v1", key: [entry]})
        }
        _ => json!({key: {name: entry}}),
    };
    Ok(match editor.syntax {
        Syntax::Yaml => serde_saphyr::to_string(&file)?,
        Syntax::Toml => toml::to_string(&file)?,
        _ => format!("{file:#}\n"),
    })
}

/// Refuses text that the editor would expand, since no editor can escape a placeholder.
fn ensure_literal(editor: &Editor, word: &str) -> anyhow::Result<()> {
    let is_expanded = placeholder::find(word)
        .any(|found| found.form != Form::Bare || editor.forms.contains(&Form::Bare));
    ensure!(
        !is_expanded || editor.forms.is_empty(),
        "{} would take the `$` in a path or value of this entry for a variable; use one without it, such as a symlink",
        editor.title
    );
    Ok(())
}

/// The errors leave the URL out, since it may hold a secret.
fn check_url(typed: &str) -> anyhow::Result<()> {
    let url = Url::parse(typed).ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.context("--url must be a URL such as http://127.0.0.1:9192/mcp")?;
    let has_user = !url.username().is_empty() || url.password().is_some();
    ensure!(
        !has_user && secrets::embedded(typed).is_empty(),
        "--url holds credentials; leave them out, and name a variable that holds the key with --key-env"
    );
    Ok(())
}

fn authorization(editor: &Editor, variable: &str) -> anyhow::Result<Map<String, Value>> {
    ensure!(
        placeholder::is_variable_name(variable) && !secrets::has_random_run(variable),
        "--key-env takes the name of an environment variable, such as BX_MCP_KEY, and not the key itself"
    );
    let object = |key: &str, value: Value| Map::from_iter([(key.to_owned(), value)]);
    if editor.names_variables {
        return Ok(object("bearer_token_env_var", variable.into()));
    }
    let key = editor.placeholder(variable).with_context(|| {
        format!("{} expands no variables in headers; leave out --key-env, and add the Authorization header by hand", editor.title)
    })?;
    let headers = object("Authorization", format!("Bearer {key}").into());
    let keys = editor.headers_path.iter();
    Ok(keys.rfold(headers, |inner, key| object(key, inner.into())))
}
