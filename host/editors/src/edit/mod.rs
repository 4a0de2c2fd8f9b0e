//! Adds and removes entries in an editor's own file.
//!
//! Each change is a splice at the place that the parser gave, so that every other byte stays as it
//! was. Libraries that keep a file's format still rewrite line ends or spacing. After each splice
//! the text is parsed again, and the change is refused unless it had exactly the intended effect.

mod json;
mod save;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use crate::document::{self, BOM, Node, Syntax};
use crate::editor::{Editor, Layout};
use crate::entries::{self, Entry};
use crate::print::{self, Endpoint};
use crate::report::Report;
use crate::{own_entry, redact};

/// An editor's file, with changes that are not yet saved.
pub struct Draft {
    file: PathBuf,
    editor: &'static Editor,
    /// `None` if the file does not exist.
    original: Option<String>,
    text: String,
}

/// Text to put in place of a range. Its line ends are `\n`.
type Splice = (Range<usize>, String);

impl Draft {
    /// Fails if the editor could not parse the file. A file that is missing or blank is new.
    pub fn open(file: &Path, editor: &'static Editor) -> Result<Self> {
        let mut report = Report::new(file, editor.title);
        let original = match fs::metadata(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Ok(metadata) if !metadata.is_file() => bail!("{} is not a file", file.display()),
            _ => document::read(file, editor, &mut report),
        };
        let text = original.as_deref().unwrap_or_default();
        ensure!(
            editor.syntax != Syntax::Yaml || !text.replace("\r\n", "").contains('\r'),
            "{} ends lines with CR alone, and was left alone; save it with LF or CRLF",
            file.display()
        );
        let draft = Self {
            file: file.to_owned(),
            editor,
            text: text.to_owned(),
            original,
        };
        if !draft.is_blank() {
            document::parse(&draft.text, editor, &mut report);
        }
        match report.errors.first() {
            Some(error) => bail!("{error}\n    fix: {}\nThe file was left alone.", error.fix),
            None => Ok(draft),
        }
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.original.as_deref().unwrap_or_default()
    }

    /// Adds an entry for bx-mcp, or updates the one of that name. Returns whether there was one.
    pub fn add(&mut self, name: &str, endpoint: &Endpoint) -> Result<bool> {
        let editor = self.editor;
        if self.is_blank() {
            let new = print::config_file(editor, name, endpoint)?;
            if self.text.trim_start_matches(BOM).trim().is_empty() {
                self.text = new;
            } else {
                self.splice(|comments, _| Ok(vec![(comments.len()..comments.len(), new)]))?;
            }
            return Ok(false);
        }
        let mut entry = print::entry(editor, name, endpoint)?;
        let root = self.root()?;
        let is_open = root.is_object()
            || matches!(root.value, document::Value::Null) && editor.syntax == Syntax::Yaml;
        let entries = top_entries(&root, editor);
        ensure!(
            is_open && entries.iter().all(|it| !it.keys.is_empty()),
            "{} holds no list of servers, and was left alone",
            self.file.display()
        );
        let Some(old) = entries.iter().rfind(|it| it.name == name) else {
            let nested = root.at(&[editor.servers_key, "servers"]);
            let is_nested = editor.layout == Layout::MapAndNested
                && nested.is_some_and(|it| !entries::is_typed(it));
            let parents = [editor.servers_key, "servers"];
            self.insert(&parents[..1 + usize::from(is_nested)], name, &entry.into())?;
            return Ok(false);
        };
        let runs_bx_mcp = own_entry::is_run_by(&old.normalized(editor), editor);
        let old_entry = old.node.to_json();
        if runs_bx_mcp && old.node.has(editor.command_key) && matches!(endpoint, Endpoint::Stdio(_))
        {
            // What the user has added, such as variables and approvals, still applies.
            let mut kept = old_entry.as_object().cloned().unwrap_or_default();
            kept.retain(|key, value| key != "disabled" && (key != "enabled" || *value == true));
            kept.extend(entry);
            entry = kept;
        }
        let entry = Value::Object(entry);
        if entry != old_entry {
            ensure!(
                runs_bx_mcp || name == own_entry::PROGRAM,
                "{} already has another server called `{}`; choose another --name, or remove that one first",
                self.file.display(),
                redact::server_name(name)
            );
            self.replace(&old.keys, &entry)?;
        }
        Ok(true)
    }

    /// Removes the entry of that name, other than a project's in a user-wide file. Returns whether there was one.
    pub fn remove(&mut self, name: &str) -> Result<bool> {
        if self.is_blank() {
            return Ok(false);
        }
        let root = self.root()?;
        let mut entries = top_entries(&root, self.editor);
        entries.retain(|it| it.name == name && !it.keys.is_empty());
        for entry in &entries {
            self.remove_at(&entry.keys)?;
        }
        Ok(!entries.is_empty())
    }

    /// Removes the entry that `keys` lead to, and any other of the same name there.
    pub fn remove_at(&mut self, keys: &[&str]) -> Result<()> {
        let (name, parents) = keys.split_last().context("the file is one server")?;
        let before = self.root()?;
        let mut root = before.clone();
        while let Some((parent, node)) = root.at(parents).zip(root.at(keys)) {
            let length = self.text.len();
            self.splice(|text, syntax| {
                Ok(match syntax {
                    Syntax::Toml => toml::remove(text, node),
                    Syntax::Yaml => yaml::remove(text, parent, node),
                    _ => json::remove(text, parent, node),
                })
            })?;
            ensure!(self.text.len() < length, self.unsupported_layout());
            root = self.root()?;
        }
        self.verify(&before, parents, name, None)
    }

    /// Writes the file, and returns the path of its backup unless it is new.
    pub fn save(self) -> Result<Option<PathBuf>> {
        let saved = save::replace(&self.file, self.original.as_deref(), &self.text);
        saved.with_context(|| format!("cannot write {}", self.file.display()))
    }

    /// Adds `entry` to the map or list that `parents` lead to, which is made if it is missing.
    fn insert(&mut self, parents: &[&str], name: &str, entry: &Value) -> Result<()> {
        let root = self.root()?;
        let is_list = self.editor.layout == Layout::List;
        let member = match is_list {
            true => json!([entry]),
            false => json!({name: entry}),
        };
        let nest = |keys: &[&str]| {
            keys.iter()
                .rfold(member.clone(), |inner, key| json!({*key: inner}))
        };
        let servers = root.at(parents);
        if let Some(servers) = servers {
            let fits = match servers.value {
                document::Value::List(_) => is_list,
                document::Value::Object(_) => !is_list,
                document::Value::Null => self.editor.syntax == Syntax::Yaml,
                _ => false,
            };
            let (file, line, kind) = (self.file.display(), servers.line, servers.kind());
            let key = parents.join(".");
            ensure!(
                fits,
                "{file}:{line}: `{key}` is {kind}, so the file was left alone"
            );
        }
        self.splice(|text, syntax| match (syntax, servers) {
            (Syntax::Toml, _) => toml::append(text, &nest(parents)),
            (Syntax::Yaml, Some(servers)) => yaml::insert(text, servers, &member),
            (Syntax::Yaml, None) => yaml::append(text, &nest(parents)),
            (_, Some(servers)) => json::insert(text, servers, &member),
            (_, None) => json::insert(text, &root, &nest(parents)),
        })?;
        self.verify(&root, parents, name, Some(entry))
    }

    fn replace(&mut self, keys: &[&str], entry: &Value) -> Result<()> {
        let (name, parents) = keys.split_last().context("the file is one server")?;
        let root = self.root()?;
        let is_json = ![Syntax::Toml, Syntax::Yaml].contains(&self.editor.syntax);
        match root.at(keys).filter(|_| is_json) {
            Some(node) => self.splice(|text, _| json::replace(text, node, entry))?,
            None => {
                self.remove_at(keys)?;
                self.insert(parents, name, entry)?;
            }
        }
        self.verify(&root, parents, name, Some(entry))
    }

    /// Applies the splices that `plan` makes of the text, which has no BOM and ends with a line break.
    fn splice(&mut self, plan: impl FnOnce(&str, Syntax) -> Result<Vec<Splice>>) -> Result<()> {
        let bom = if self.text.starts_with(BOM) { BOM } else { "" };
        let mut text = self.text[bom.len()..].to_owned();
        let first_line = text.split_inclusive('\n').next().unwrap_or_default();
        let line_end = if first_line.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let lacks_line_end = !text.is_empty() && !text.ends_with('\n');
        if lacks_line_end {
            text += line_end;
        }
        let mut splices = plan(&text, self.editor.syntax)?;
        splices.sort_by_key(|(range, _)| range.start);
        let (mut edited, mut done) = (bom.to_owned(), 0);
        for (range, new) in splices {
            edited += text.get(done..range.start).unwrap_or_default();
            edited += &new.replace('\n', line_end);
            done = done.max(range.end);
        }
        edited += &text[done..];
        if lacks_line_end && edited.ends_with(line_end) {
            edited.truncate(edited.len() - line_end.len());
        }
        self.text = edited;
        Ok(())
    }

    /// Fails unless the file now differs from `before` only in that `name` is `entry`.
    fn verify(
        &self,
        before: &Node,
        parents: &[&str],
        name: &str,
        entry: Option<&Value>,
    ) -> Result<()> {
        let after = self.root()?;
        let found = after.at(&[parents, &[name]].concat()).map(Node::to_json);
        let [before, after] = [before, &after].map(|it| without(it.to_json(), parents, name));
        ensure!(
            found.as_ref() == entry && before == after,
            self.unsupported_layout()
        );
        Ok(())
    }

    fn root(&self) -> Result<Node> {
        let mut report = Report::default();
        let root = document::parse(&self.text, self.editor, &mut report);
        let root = root.filter(|_| report.errors.is_empty());
        root.with_context(|| self.unsupported_layout())
    }

    fn is_blank(&self) -> bool {
        document::is_blank(&self.text, self.editor)
    }

    fn unsupported_layout(&self) -> String {
        format!(
            "{} was left alone: it writes its servers inline or with anchors, and the edit would change more than one entry; edit it by hand, with `bx-mcp config print {}`",
            self.file.display(),
            self.editor.id
        )
    }
}

/// The entries that apply in every folder.
fn top_entries<'a>(root: &'a Node, editor: &Editor) -> Vec<Entry<'a>> {
    let mut entries = entries::find(root, editor, &mut Report::default());
    entries.retain(|entry| entry.project.is_none());
    entries
}

/// Leaves out the entry `name` under `parents`. What that leaves empty becomes null, and is left
/// out in turn, since an edit may have to make it.
fn without(mut value: Value, parents: &[&str], name: &str) -> Value {
    match (&mut value, parents.split_first()) {
        (Value::Object(map), Some((key, rest))) => {
            let inner = without(map.remove(*key).unwrap_or_default(), rest, name);
            map.extend((!inner.is_null()).then(|| ((*key).to_owned(), inner)));
        }
        (Value::Object(map), None) => drop(map.remove(name)),
        (Value::Array(items), None) => items.retain(|item| item["name"] != name),
        _ => {}
    }
    let is_empty = value.as_object().is_some_and(Map::is_empty) || value == json!([]);
    if is_empty { Value::Null } else { value }
}

/// The offset at which the line that holds `offset` starts.
fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |end| end + 1)
}

/// The offset after the line break that ends the line that holds `offset`.
fn line_end(text: &str, offset: usize) -> usize {
    text[offset..]
        .find('\n')
        .map_or(text.len(), |end| offset + end + 1)
}

/// The spaces and tabs with which `line` starts.
fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
