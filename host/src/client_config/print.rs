//! Writes a whole config file with one server in it, in a client's own shape.

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value, json};
use url::Url;

use super::clients::{Client, Layout};
use super::document::Syntax;
use super::placeholder::{self, Form};
use super::secrets;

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

pub fn file(client: &Client, name: &str, endpoint: &Endpoint) -> anyhow::Result<String> {
    let mut entry = Map::new();
    if client.layout == Layout::List {
        entry.insert("name".into(), name.into());
    }
    if let Some(kind) = client.type_name(matches!(endpoint, Endpoint::Stdio { .. })) {
        entry.insert("type".into(), kind.into());
    }
    match endpoint {
        Endpoint::Stdio { command, args } => {
            args.iter()
                .chain([command])
                .try_for_each(|word| stays_text(client, word))?;
            entry.insert("command".into(), json!(command));
            entry.insert("args".into(), json!(args));
        }
        Endpoint::Http { url, key_variable } => {
            let url_key = client.url_keys.first().with_context(|| {
                format!("{} takes no URL in its config file; leave out --http and --url for a stdio entry", client.title)
            })?;
            check_url(url)?;
            stays_text(client, url)?;
            entry.insert((*url_key).into(), json!(url));
            if let Some(variable) = key_variable {
                entry.extend(authorization(client, variable)?);
            }
        }
    }
    let key = client.servers_key;
    let file = match client.layout {
        Layout::List => {
            json!({"name": name, "version": env!("CARGO_PKG_VERSION"), "schema": "v1", key: [entry]})
        }
        _ => json!({key: {name: entry}}),
    };
    Ok(match client.syntax {
        Syntax::Json { .. } => format!("{file:#}\n"),
        Syntax::Yaml => serde_saphyr::to_string(&file)?,
        Syntax::Toml => toml::to_string(&file)?,
    })
}

/// No client has a way to escape a placeholder.
fn stays_text(client: &Client, word: &str) -> anyhow::Result<()> {
    let is_expanded = placeholder::find(word)
        .any(|found| found.form != Form::Bare || client.forms.contains(&Form::Bare));
    ensure!(
        !is_expanded || client.forms.is_empty(),
        "{} would take the `$` in a path or value of this entry for a variable; use one without it, such as a symlink",
        client.title
    );
    Ok(())
}

/// The errors leave the URL out, since it may hold a secret.
fn check_url(typed: &str) -> anyhow::Result<()> {
    let Some(url) = Url::parse(typed)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
    else {
        bail!("--url must be a URL such as http://127.0.0.1:9192/mcp");
    };
    ensure!(
        url.username().is_empty()
            && url.password().is_none()
            && secrets::embedded(typed).is_empty(),
        "--url holds credentials; leave them out, and name a variable that holds the key with --key-env"
    );
    Ok(())
}

fn authorization(client: &Client, variable: &str) -> anyhow::Result<Map<String, Value>> {
    ensure!(
        placeholder::is_variable_name(variable) && !secrets::has_random_run(variable),
        "--key-env takes the name of an environment variable, such as BX_MCP_KEY, and not the key itself"
    );
    if client.names_variables {
        return Ok(Map::from_iter([(
            "bearer_token_env_var".to_owned(),
            variable.into(),
        )]));
    }
    let key = client.placeholder(variable).with_context(|| {
        format!("{} expands no variables in headers; leave out --key-env, and add the Authorization header by hand", client.title)
    })?;
    let headers = Map::from_iter([("Authorization".to_owned(), format!("Bearer {key}").into())]);
    Ok(client.headers_path.iter().rfold(headers, |inner, key| {
        Map::from_iter([((*key).to_owned(), inner.into())])
    }))
}
