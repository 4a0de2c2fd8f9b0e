//! Rewrites an editor's entry with the keys of a `.mcp.json` plugin.

use std::collections::BTreeSet;
use std::path::Path;

use bx_client::HttpTransport;
use serde_json::{Map, Value, json};

use super::CodeSource;
use super::text::{SecretStore, Translator, literal};
use crate::document::{self, Node};
use crate::editor::{Editor, Transport};
use crate::expand::{Expander, Substitutions};
use crate::server::{Local, Remote, Server, Target};
use crate::{placeholder, redact, secrets};

/// Keys with which the editor does something for the server that a plugin's file cannot say.
const EDITOR_ONLY_KEYS: [&str; 8] = [
    "auth",
    "authProviderType",
    "client_id",
    "headersHelper",
    "oauth",
    "oauthClient",
    "oauth_resource",
    "socket",
];
/// Keys that are carried over, or that mean nothing to a plugin, besides the editor's own names for such keys.
const HANDLED_KEYS: [&str; 16] = [
    "args",
    "bearer_token_env_var",
    "bundled",
    "cwd",
    "description",
    "disabled",
    "enabled",
    "envFile",
    "env_http_headers",
    "env_keys",
    "env_vars",
    "name",
    "oauth",
    "source",
    "transportType",
    "type",
];

/// The content of a `.mcp.json` file, and what the user should know about it.
#[derive(Default)]
pub struct Plugin {
    pub entry: Map<String, Value>,
    /// The variables that it needs, and that the editor would not pass on to bx-mcp unasked.
    pub variables: BTreeSet<String>,
    pub notes: Vec<String>,
}

impl Plugin {
    pub fn is_local(&self) -> bool {
        self.entry.contains_key("command")
    }

    /// Whether each project that it is used in would supply the code that it runs.
    pub(super) fn runs_code_of_work_dir(&self) -> bool {
        let args = self.entry.get("args").and_then(Value::as_array);
        let words = self.entry.get("command").into_iter();
        let words = words.chain(args.into_iter().flatten());
        let words = Vec::from_iter(words.filter_map(Value::as_str).map(str::to_owned));
        let cwd = self.entry.get("cwd").and_then(Value::as_str);
        let is_fixed = |cwd: &str| cwd.starts_with('/') || cwd.starts_with("${userHome}");
        match CodeSource::of(&words) {
            CodeSource::Fixed => false,
            CodeSource::CurrentFolder => !cwd.is_some_and(is_fixed),
            CodeSource::WorkDir => true,
        }
    }
}

/// A plugin serves every project. With a `project`, nothing in it depends on the one that is open,
/// so that it never runs another project's files of the same names.
pub fn convert(
    server: &Server,
    expander: &Expander,
    project: Option<&Path>,
    store: &mut dyn SecretStore,
) -> Result<Plugin, String> {
    let (node, editor) = (&server.entry, expander.editor);
    let is_used = |key: &&&str| node.get(key).is_some_and(|it| it.to_json() != false);
    if let Some(key) = EDITOR_ONLY_KEYS.iter().find(is_used) {
        let advice = match key.starts_with("oauth") {
            true => "; add the server with `plugin add --url`, and then run `plugin login`",
            false => "",
        };
        return Err(format!("a plugin cannot do what its `{key}` does{advice}"));
    }
    let plugin = Plugin::default();
    let mut text = Translator {
        server,
        expander,
        project,
        store,
        plugin,
    };
    let mut entry = match &server.target {
        Target::Local(local) => local_keys(local, &mut text)?,
        Target::Remote(remote) => remote_keys(remote, &mut text)?,
        Target::External => return Err("it is defined outside this file".to_owned()),
    };
    entry.insert("tools".into(), json!(server.enabled_tools));
    entry.insert("disabledTools".into(), json!(server.disabled_tools));
    if server.is_disabled || server.enabled_tools.as_ref().is_some_and(Vec::is_empty) {
        entry.insert("disabled".into(), true.into());
    }
    entry.retain(|_, value| !is_empty(value));
    let mut plugin = Plugin {
        entry,
        ..text.plugin
    };
    let left_out = left_out_keys(node, editor);
    if !left_out.is_empty() {
        plugin
            .notes
            .push(format!("not carried over: {}", left_out.join(", ")));
    }
    Ok(plugin)
}

fn local_keys(local: &Local, text: &mut Translator) -> Result<Map<String, Value>, String> {
    let (node, editor) = (&text.server.entry, text.expander.editor);
    let mut words = Vec::new();
    for word in &local.words {
        words.push(text.plain(&word.path, &word.typed)?);
    }
    let typed = Vec::from_iter(local.words.iter().map(|word| word.typed.as_str()));
    let is_secret = |pair: &[&str]| {
        secrets::is_plaintext(
            if pair[0].starts_with("--") {
                pair[0]
            } else {
                ""
            },
            pair[1],
        )
    };
    if typed.windows(2).any(is_secret) {
        let note = "an argument holds a secret in plain text; the secret store serves only `env`, headers and URLs";
        text.plugin.notes.push(note.to_owned());
    }
    let mut keys = Map::new();
    keys.insert("command".into(), json!(words.first()));
    keys.insert("args".into(), json!(words.get(1..)));

    let mut env = Map::new();
    for name in editor
        .keyring_key
        .into_iter()
        .flat_map(|key| names(node, key))
    {
        env.insert(name.to_owned(), text.declared_variable(name)?.into());
    }
    for (name, value) in node
        .get(editor.env_key)
        .map(Node::entries)
        .unwrap_or_default()
    {
        if let document::Value::Text(typed) | document::Value::Number(typed) = &value.value {
            let path = format!("{}.{}", editor.env_key, redact::name(name));
            env.insert(name.clone(), text.private(&path, name, typed)?.into());
        }
    }
    for name in names(node, "env_vars") {
        text.require(name);
        // A shared server gets a variable only if a plugin's file names it.
        if text.expander.environment.contains_key(name) && placeholder::is_variable_name(name) {
            env.entry(name)
                .or_insert(format!("${{env:{name}:-}}").into());
        }
    }
    let project = text.project.map(|it| literal(&it.to_string_lossy()));
    if let Some(project) = &project {
        keys.insert("cwd".into(), json!(project));
        // The value that bx-mcp inherits names whichever project is open.
        if let Some(name) = editor.project_variable {
            env.entry(name).or_insert(json!(project));
        }
        let note = format!("it is bound to {project}, whichever project calls it");
        text.plugin.notes.push(note);
    }
    keys.insert("env".into(), env.into());
    for key in ["cwd", "envFile"] {
        let Some(typed) = node.get(key).and_then(Node::text) else {
            continue;
        };
        let path = text.plain(key, typed)?;
        // A path that starts with a variable may still be relative.
        let expansion =
            (text.expander).expand(key, typed, &mut Substitutions::default(), |_| false);
        let is_relative = !path.starts_with('/') && !expansion.value.starts_with(['/', '$', '~']);
        let path = match (path.strip_prefix("~/"), &project) {
            (Some(rest), _) => format!("${{userHome}}/{rest}"),
            (_, Some(project)) if is_relative => format!("{project}/{path}"),
            _ => path,
        };
        keys.insert(key.into(), path.into());
    }
    Ok(keys)
}

fn remote_keys(remote: &Remote, text: &mut Translator) -> Result<Map<String, Value>, String> {
    let (node, editor) = (&text.server.entry, text.expander.editor);
    let is_socket = ["unix:", "pipe:"]
        .iter()
        .any(|it| remote.url.value.starts_with(it));
    let kind = match remote.transport {
        Transport::Http(HttpTransport::Streamable) if !is_socket => Some("http"),
        Transport::Http(HttpTransport::Sse) if !is_socket => Some("sse"),
        Transport::Http(HttpTransport::Either) if !is_socket => None,
        _ => return Err("a plugin speaks only stdio and HTTP".to_owned()),
    };
    let mut keys = Map::new();
    keys.insert("type".into(), json!(kind));
    keys.insert(
        "url".into(),
        text.private(&remote.url.path, "url", &remote.url.typed)?
            .into(),
    );

    let mut headers = Map::new();
    let pairs = |keys: &[&str]| {
        let entries = node.at(keys).map(Node::entries).unwrap_or_default();
        Vec::from_iter(
            entries
                .iter()
                .filter_map(|(name, it)| Some((name, it.text()?))),
        )
    };
    for (name, typed) in pairs(editor.headers_path) {
        let path = format!("{}.{}", editor.headers_path.join("."), redact::name(name));
        headers.insert(name.clone(), text.private(&path, name, typed)?.into());
    }
    let mut token = None;
    if let Some((key, typed)) = editor
        .token_key
        .and_then(|key| Some((key, node.get(key)?.text()?)))
    {
        token = Some(text.private(key, key, typed)?);
    }
    if editor.names_variables {
        for (name, variable) in pairs(&["env_http_headers"]) {
            headers.insert(name.clone(), text.variable(variable, true)?.into());
        }
        let variable = node.get("bearer_token_env_var").and_then(Node::text);
        token = variable.map(|it| text.variable(it, false)).transpose()?;
    }
    headers.extend(token.map(|it| ("Authorization".into(), format!("Bearer {it}").into())));
    let is_local = url::Url::parse(&remote.url.value).is_ok_and(|it| bx_client::is_loopback(&it));
    if headers.is_empty() && !is_local {
        let note = "if the editor signs in to it, the plugin does not inherit that; --probe tries it first";
        text.plugin.notes.push(note.to_owned());
    }
    keys.insert("headers".into(), headers.into());
    Ok(keys)
}

/// The names in the list under `key`. An item is a name, or a table with one.
fn names<'a>(entry: &'a Node, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = entry.get(key).map(Node::items).unwrap_or_default();
    items
        .iter()
        .filter_map(|item| item.get("name").unwrap_or(item).text())
}

fn left_out_keys(entry: &Node, editor: &Editor) -> Vec<String> {
    let mut handled = vec![editor.command_key, editor.env_key];
    handled.extend(
        HANDLED_KEYS
            .iter()
            .chain(editor.url_keys)
            .chain(editor.headers_path),
    );
    handled.extend(
        [
            editor.token_key,
            editor.enabled_tools_key,
            editor.disabled_tools_key,
        ]
        .into_iter()
        .flatten(),
    );
    let left_out = entry.entries().iter();
    let left_out = left_out
        .filter(|(key, node)| !handled.contains(&key.as_str()) && !is_empty(&node.to_json()));
    left_out.map(|(key, _)| redact::name(key)).collect()
}

fn is_empty(value: &Value) -> bool {
    [Value::Null, json!([]), json!({})].contains(value)
}
