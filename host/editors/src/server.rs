//! Turns one entry into the server that the editor would start or connect to.

use std::path::PathBuf;

use crate::document::Node;
use crate::editor::{EDITORS, HTTP, Inherits, Transport};
use crate::entries::{Entry, warn_of_repeated_keys};
use crate::expand::{Environment, Expander, Substitutions};
use crate::fields::{FieldReader, StringField};
use crate::redact;
use crate::report::{Report, ServerSummary};
use crate::{gemini, lints};

pub struct Server {
    pub name: String,
    pub line: usize,
    /// The keys that lead to its entry from the top of the file.
    pub keys: Vec<String>,
    /// The entry, with the usual names for its keys.
    pub entry: Node,
    pub target: Target,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
    pub substitutions: Substitutions,
    pub is_disabled: bool,
    pub has_errors: bool,
}

pub enum Target {
    Local(Local),
    Remote(Remote),
    /// Defined outside the file, such as by an extension.
    External,
}

pub struct Local {
    /// The command, and then its arguments.
    pub words: Vec<StringField>,
    pub env: Environment,
    pub cwd: PathBuf,
}

pub struct Remote {
    pub url: StringField,
    pub transport: Transport,
    pub headers: Vec<(String, String)>,
}

impl Server {
    /// Returns `None`, and reports why, if the entry does not say where the server is.
    pub fn read(entry: &Entry, expander: &Expander, report: &mut Report) -> Option<Self> {
        let editor = expander.editor;
        let node = &*entry.normalized(editor);
        if !node.is_object() {
            let message = format!("the server is {}, not an object", node.kind());
            let fix = "give it a `command` or a URL, or remove it";
            report.error(node.line, &message, fix);
            return None;
        }
        let errors_before = report.error_count();
        warn_of_repeated_keys(node, report);
        if let Some((message, fix)) = editor.name_error(entry.name) {
            report.error(node.line, &message, &fix);
        }
        lints::rejected_keys(node, editor, report);
        lints::missing_keys(node, editor, report);
        lints::misspelled_keys(node, editor, report);
        lints::plaintext_secrets(node, editor, report);

        let mut fields = FieldReader::new(node, expander, report);
        fields.declare_variables();
        let mut tools = |key: Option<&str>| Some(fields.names(key.filter(|key| node.has(key))?));
        let enabled_tools = tools(editor.enabled_tools_key);
        let disabled_tools = tools(editor.disabled_tools_key).unwrap_or_default();
        let target = read_target(&mut fields, entry.project)?;
        for key in editor.number_keys {
            fields.check_number(key);
        }
        let mut switch = |key| match editor.ignored_switches.iter().find(|it| it.0 == key) {
            None => fields.boolean(key),
            Some((_, fix)) => {
                let message = format!("{} does not read `{key}`", editor.title);
                fields.report.warning(node.get(key)?.line, &message, fix);
                None
            }
        };
        let (disabled, enabled) = (switch("disabled"), switch("enabled"));
        Some(Self {
            name: entry.name.to_owned(),
            line: node.line,
            keys: entry.keys.iter().map(|key| (*key).to_owned()).collect(),
            entry: node.clone(),
            target,
            enabled_tools,
            disabled_tools,
            substitutions: fields.substitutions,
            is_disabled: disabled == Some(true) || enabled == Some(false),
            has_errors: fields.report.error_count() > errors_before,
        })
    }

    /// Whether the entry leaves this tool turned on.
    pub fn offers(&self, tool: &String) -> bool {
        let only = self.enabled_tools.as_ref();
        !self.disabled_tools.contains(tool) && only.is_none_or(|only| only.contains(tool))
    }

    pub fn summary(&self) -> ServerSummary {
        let mut target = match &self.target {
            Target::Local(Local { words, env, .. }) => {
                let words = redact::command_line(words.iter().map(|word| word.typed.as_str()));
                words.join(" ") + &note("env", env.keys())
            }
            Target::Remote(Remote { url, headers, .. }) => {
                redact::url(&url.typed) + &note("headers", headers.iter().map(|(name, _)| name))
            }
            Target::External => "defined outside this file".to_owned(),
        };
        target += &note("disabled tools", &self.disabled_tools);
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

fn note<'a>(label: &str, names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| redact::name(name)).collect();
    if names.is_empty() {
        return String::new();
    }
    format!(" ({label}: {})", names.join(", "))
}

fn read_target(fields: &mut FieldReader, project: Option<&str>) -> Option<Target> {
    let (entry, editor) = (fields.entry, fields.expander.editor);
    let find = |keys: &[&'static str]| keys.iter().copied().find(|key| entry.has(key));
    let command = editor.command_key;
    let (message, fix) = match (find(editor.url_keys), editor.url_keys.first()) {
        (None, _) if fields.is_local => return read_local(fields, project),
        (Some(key), _) if !fields.is_local => return read_remote(fields, key),
        (Some(key), _) => (
            format!("it has both `{command}` and `{key}`"),
            format!("keep `{command}` for a local server, or `{key}` for a remote one"),
        ),
        _ if editor.is_external(entry) => return Some(Target::External),
        (_, Some(key)) => (
            format!("it has neither `{command}` nor `{key}`"),
            format!("add `{command}` for a local server, or `{key}` for a remote one"),
        ),
        _ if EDITORS.iter().any(|other| find(other.url_keys).is_some()) => (
            format!("{} takes no `url` in this file", editor.title),
            "add a remote server in the app's Connectors settings, or give a `command`".to_owned(),
        ),
        _ => (
            "it has no `command`".to_owned(),
            "add the program that starts the server".to_owned(),
        ),
    };
    fields.report.error(entry.line, &message, &fix);
    None
}

fn read_local(fields: &mut FieldReader, project: Option<&str>) -> Option<Target> {
    let expander = fields.expander;
    read_transport(fields);
    let (command, args) = read_words(fields);
    let cwd = fields.string("cwd");
    let env = read_env(fields);
    for field in command.iter().chain(&args).chain(&cwd) {
        lints::unescaped_backslash(field, fields.report);
        if !fields.runs_shell {
            lints::unexpanded_tilde(field, expander.editor, fields.report);
        }
    }
    let command = command?;
    lints::command(&command, fields.report);
    let cwd = cwd.as_ref().map(|cwd| cwd.value.as_str()).or(project);
    let cwd = expander.resolve_path(cwd.unwrap_or_default());
    let words = [command].into_iter().chain(args).collect();
    Some(Target::Local(Local { words, env, cwd }))
}

/// Reads the command and its arguments.
fn read_words(fields: &mut FieldReader) -> (Option<StringField>, Vec<StringField>) {
    let editor = fields.expander.editor;
    if let Some(args_key) = editor.args_key {
        return (fields.string(editor.command_key), fields.strings(args_key));
    }
    let errors_before = fields.report.error_count();
    let mut words = fields.strings(editor.command_key).into_iter();
    if words.len() == 0 && fields.report.error_count() == errors_before {
        let fix = "list the program that starts the server, and its arguments";
        fields
            .report
            .error(fields.entry.line, "command is empty", fix);
    }
    (words.next(), words.collect())
}

fn read_env(fields: &mut FieldReader) -> Environment {
    let expander = fields.expander;
    let declared = fields.substitutions.declared.clone().into_iter();
    let mut env: Environment = declared
        .filter_map(|(name, value)| Some((name, value?)))
        .collect();
    if let Some(file) = fields.string("envFile") {
        match expander.read_env_file(&expander.resolve_path(&file.value)) {
            Ok(variables) => env = variables,
            Err(error) => {
                let message = format!("envFile cannot be read: {error}");
                let fix = "create the file, or correct the path";
                fields.report.warning(file.line, &message, fix);
            }
        }
    }
    if expander.editor.names_variables {
        // An item is a name, or a table with a `name` and the `source` that it is read from.
        for item in fields.list("env_vars") {
            if item.get("source").and_then(Node::text) == Some("remote") {
                continue;
            }
            let variable = fields.variable("env_vars", item.get("name").unwrap_or(item));
            env.extend(variable.map(|field| (field.typed, field.value)));
        }
    }
    for (name, field) in fields.string_map(&[expander.editor.env_key]) {
        lints::unescaped_backslash(&field, fields.report);
        if expander.editor.inherits == Inherits::GeminiRules && gemini::drops_from_env(&name) {
            let message = format!("{} does not pass on {}", expander.editor.title, field.path);
            let fix = "start the server from a script that sets it";
            fields.report.warning(field.line, &message, fix);
            continue;
        }
        env.insert(name, field.value);
    }
    env
}

fn read_remote(fields: &mut FieldReader, url_key: &str) -> Option<Target> {
    let editor = fields.expander.editor;
    let transport = read_transport(fields).unwrap_or(HTTP);
    let url = fields.string(url_key);
    let mut headers = fields.string_map(editor.headers_path);
    let mut token = editor.token_key.and_then(|key| fields.string(key));
    if editor.names_variables {
        for (name, node) in fields.object(&["env_http_headers"]) {
            let path = format!("env_http_headers.{}", redact::name(name));
            headers.extend(fields.variable(&path, node).map(|it| (name.clone(), it)));
        }
        let (entry, key) = (fields.entry, "bearer_token_env_var");
        token = entry.get(key).and_then(|node| fields.variable(key, node));
    }
    let mut headers = Vec::from_iter(headers.into_iter().map(|(name, it)| (name, it.value)));
    headers.extend(token.map(|it| ("Authorization".into(), format!("Bearer {}", it.value))));
    let url = url?;
    lints::url(&url, transport, fields.report);
    Some(Target::Remote(Remote {
        url,
        transport,
        headers,
    }))
}

/// Checks `type` against the editor's values for it, and against the rest of the entry.
fn read_transport(fields: &mut FieldReader) -> Option<Transport> {
    let (editor, is_local) = (fields.expander.editor, fields.is_local);
    let (entry, title) = (fields.entry, editor.title);
    let declared = entry.get("type").filter(|_| !editor.types.is_empty());
    let command = format!("`{}`", editor.command_key);
    let message = match declared {
        None if is_local && editor.requires_local_type => {
            format!("{title} needs a `type` beside {command}")
        }
        None if is_local || editor.untyped_url.is_some() => return editor.untyped_url,
        None => format!(
            "{title} needs a `type` beside `{}`",
            editor.url_keys.first().unwrap_or(&"url")
        ),
        Some(node) => {
            let mut types = editor.types_for(is_local);
            if let Some((_, transport)) = types.find(|(name, _)| Some(*name) == node.text()) {
                return Some(transport);
            }
            let beside: &str = if is_local { &command } else { "a URL" };
            format!("{title} does not take this `type` with {beside}")
        }
    };
    let choices = Vec::from_iter(editor.types_for(is_local).map(|(name, _)| name));
    let fix = format!("set `type` to \"{}\"", choices.join("\" or \""));
    let line = declared.unwrap_or(entry).line;
    fields.report.error(line, &message, &fix);
    None
}
