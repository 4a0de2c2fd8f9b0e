//! Finds the servers that a `NAME.mcp.json` file declares.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::FileStamp;
use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::errors::ParseError;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::entry::{Document, Entry, has_endpoint, is_key};
use crate::discover::PluginFile;
use crate::{ErrorKind, PluginError};

pub const FILE_SUFFIX: &str = ".mcp.json";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_NAME_CHARS: usize = 64;
const MAX_SERVERS_PER_FILE: usize = 200;

/// One server, as its file declares it.
#[derive(Clone, PartialEq)]
pub struct Declaration {
    pub path: PathBuf,
    pub name: String,
    pub set: Option<String>,
    /// `None` for a file that has not been written yet.
    pub(crate) stamp: Option<FileStamp>,
    pub(crate) entry: Result<Arc<Entry>, PluginError>,
}

/// A file may declare several servers, so the name follows the path where the path does not give it.
impl fmt::Display for Declaration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An installed server keeps one origin, and so its tools' names, through all its versions.
        let record = crate::installed::record_of(&self.path);
        record
            .as_ref()
            .unwrap_or(&self.path)
            .display()
            .fmt(formatter)?;
        match Self::name_of(&self.path) == Some(self.name.as_str()) {
            true => Ok(()),
            false => write!(formatter, "#{}", self.name),
        }
    }
}

/// The entry is left out, since it may hold secrets.
impl fmt::Debug for Declaration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Declaration {
    /// The `NAME` of a file called `NAME.mcp.json`, in any letter case.
    pub(crate) fn name_of(path: &Path) -> Option<&str> {
        let file_name = path.file_name()?.to_str()?;
        let start = file_name.len().checked_sub(FILE_SUFFIX.len())?;
        let (name, suffix) = file_name.split_at_checked(start)?;
        (!name.is_empty() && suffix.eq_ignore_ascii_case(FILE_SUFFIX)).then_some(name)
    }

    /// What is odd in the entry, but does not keep it from being served.
    pub fn warnings(&self) -> &[String] {
        self.entry.as_ref().map_or(&[], |entry| &entry.warnings)
    }
}

/// Checks a server's name, which also becomes the name of its folders.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |it: char| it.is_alphanumeric() || " _-.@+".contains(it);
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    if fits && name.chars().all(is_allowed) && !name.starts_with('.') {
        return Ok(());
    }
    Err(format!(
        "a server's name has from 1 to {MAX_NAME_CHARS} letters, digits, spaces, `_`, `-`, `.`, `@` or `+`, and does not begin with a dot"
    ))
}

/// Remembers what each file declared, so that a scan reads only the files that have changed.
#[derive(Default)]
pub struct ServerFiles(HashMap<PathBuf, (FileStamp, Vec<Declaration>)>);

impl ServerFiles {
    /// A file that cannot be parsed gives its error for each server that it declared before, so
    /// that their last good versions stay.
    pub fn declarations(&mut self, file: &PluginFile, is_touched: bool) -> Vec<Declaration> {
        let known = self.0.get(&file.path);
        if let Some((_, known)) = known.filter(|(stamp, _)| *stamp == file.stamp && !is_touched) {
            return known.clone();
        }
        let parsed = read(&file.path).and_then(|text| parse(&file.path, &text));
        let mut declarations = parsed.unwrap_or_else(|error| {
            let names = known.map_or(vec![&file.name], |(_, known)| {
                Vec::from_iter(known.iter().map(|it| &it.name))
            });
            let refused = |name: &String| declare(&file.path, name, Err(error.clone()));
            names.into_iter().map(refused).collect()
        });
        for declaration in &mut declarations {
            (declaration.set, declaration.stamp) = (file.set.clone(), Some(file.stamp));
        }
        (self.0).insert(file.path.clone(), (file.stamp, declarations.clone()));
        declarations
    }

    pub fn retain(&mut self, is_in_use: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| is_in_use(path));
    }
}

fn read(path: &Path) -> Result<String, PluginError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(PluginError::unreadable)? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20).into());
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        format!("line {line}: it is not UTF-8; save it as UTF-8").into()
    })
}

fn declare(path: &Path, name: &str, entry: Result<Entry, PluginError>) -> Declaration {
    Declaration {
        path: path.to_owned(),
        name: name.to_owned(),
        set: None,
        stamp: None,
        entry: entry.map(Arc::new),
    }
}

/// Gives at least one declaration. A fault in one entry leaves the others good.
pub(super) fn parse(path: &Path, text: &str) -> Result<Vec<Declaration>, PluginError> {
    let own_name =
        Declaration::name_of(path).ok_or(format!("its name must end in {FILE_SUFFIX}"))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let document = Document::new(text);
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    let root = match parsed.map_err(|error| syntax_error(&error, text))?.value {
        Some(Value::Object(root)) => root,
        Some(other) => return Err(document.error(&other, "it must hold a JSON object")),
        None => return Err(String::from("line 1: it is empty").into()),
    };
    let Some(servers) = server_table(&root, &document)? else {
        return Ok(vec![declare(path, own_name, Entry::read(&root, &document))]);
    };
    if servers.is_empty() {
        let error = ErrorKind::Disabled.because("it names no server");
        return Ok(vec![declare(path, own_name, Err(error))]);
    }
    if let Some(extra) = servers.get(MAX_SERVERS_PER_FILE) {
        let cause = format!("a file may name at most {MAX_SERVERS_PER_FILE} servers");
        return Err(document.error(extra, &cause));
    }
    let mut declarations: Vec<Declaration> = Vec::new();
    for server in servers {
        let name = server.name.as_str();
        if declarations.iter().any(|it| it.name == name) {
            let cause = format!("the server `{name}` is named twice");
            return Err(document.error(server, &cause));
        }
        let entry = match (check_name(name), &server.value) {
            (Err(cause), _) => Err(document.error(server, &cause)),
            (Ok(()), Value::Object(entry)) => Entry::read(entry, &document),
            (Ok(()), _) => Err(document.error(server, "a server's entry must be an object")),
        };
        declarations.push(declare(path, &name.escape_debug().to_string(), entry));
    }
    Ok(declarations)
}

/// The servers by name, in any of the forms that editors use. `None` if the file is one entry.
fn server_table<'a>(
    root: &'a Object<'a>,
    document: &Document,
) -> Result<Option<&'a [ObjectProp<'a>]>, PluginError> {
    let named = |key: &str| root.properties.iter().find(|it| is_key(it, key));
    let is_entry = |it: &ObjectProp| it.value.as_object().is_some_and(has_endpoint);
    if let Some(table) = named("mcpservers").or_else(|| named("servers")) {
        let cause = format!(
            "`{}` must be an object, with a key for each server",
            table.name.as_str()
        );
        let servers = table.value.as_object();
        let servers = servers.ok_or_else(|| document.error(table, &cause))?;
        return Ok(Some(&servers.properties));
    }
    // VS Code's settings have the table one level down.
    if let Some(wrapper) = named("mcp").filter(|it| !is_entry(it))
        && let Some(wrapper) = wrapper.value.as_object()
    {
        return server_table(wrapper, document);
    }
    let is_table = !has_endpoint(root) && root.properties.iter().any(is_entry);
    Ok(is_table.then_some(&root.properties))
}

/// The text is never quoted, since the fault may be beside a secret.
fn syntax_error(error: &ParseError, text: &str) -> PluginError {
    let rest = text.get(error.range().start..).unwrap_or_default();
    let cause = if rest.starts_with(['，', '：', '“', '”', '｛', '｝', '【', '】']) {
        "full-width or curly punctuation; retype it in ASCII".to_owned()
    } else if text.trim_start().starts_with('"') {
        "it must begin with `{` and end with `}`".to_owned()
    } else {
        error.kind().to_string().to_lowercase()
    };
    let (line, column) = (error.line_display(), error.column_display());
    format!("line {line}: it is not valid JSON at column {column}: {cause}").into()
}
