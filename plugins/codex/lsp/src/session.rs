//! The questions that one tool call asks a server.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_plugin_kit::{Encoding, Root, clip};
use serde_json::{Value, json};

use crate::pool::Checkout;
use crate::position::{LineIndex, PositionEncoding};
use crate::protocol::{self, Position, TextEdit, WorkspaceEdit, parse, uri};
use crate::{Config, Deadline, Error, Result, diagnostics};

/// A place that a server named.
pub struct Location {
    /// Relative to the work dir. Outside it, the absolute path or the URI.
    pub path: PathBuf,
    /// Counted from 1.
    pub line: usize,
    /// The file's text and the place in it. A file outside the work dir is not read.
    pub text: Option<(Arc<str>, Range<usize>)>,
}

/// What a rename does to one file in the work dir.
pub struct FileEdit {
    /// Relative to the work dir.
    pub path: PathBuf,
    /// The text that the ranges refer to.
    pub text: Arc<str>,
    /// The ranges, in order and apart, and what replaces each.
    pub edits: Vec<(Range<usize>, String)>,
}

/// An error or a warning. Hints are left out.
pub struct Diagnostic {
    /// Where it starts in the document.
    pub offset: usize,
    /// False for a warning.
    pub is_error: bool,
    /// The server's words.
    pub message: String,
}

/// The sole use of one server. Paths are relative to the work dir, and offsets count bytes of
/// UTF-8 from after any BOM.
pub struct Session<'a> {
    checkout: Checkout,
    root: &'a Root,
    encoding: Encoding,
    positions: PositionEncoding,
    deadline: Deadline<'a>,
    /// The files that answers named and that are not open.
    closed: HashMap<PathBuf, Arc<LineIndex>>,
    /// The identifier that the last question was about.
    name: String,
}

impl<'a> Session<'a> {
    /// Takes the server for `config`, started if need be and told of all changes on disk.
    pub fn begin(
        config: &Config,
        root: &'a Root,
        encoding: Encoding,
        deadline: Deadline<'a>,
    ) -> Result<Self> {
        let mut checkout = Checkout::new(config, root, deadline)?;
        let positions = checkout.with(|server| {
            server.wait_for_start(deadline)?;
            server.synchronize(root, encoding, deadline)?;
            Ok(server.position_encoding())
        })?;
        Ok(Self {
            checkout,
            root,
            encoding,
            positions,
            deadline,
            closed: HashMap::new(),
            name: String::new(),
        })
    }

    /// Makes the server take `text` for the file until the session ends. A file must be opened
    /// before it is asked about.
    pub fn open(&mut self, path: &Path, language_id: &str, text: &str) -> Result<()> {
        let path = self.root.path().join(path);
        self.checkout.with(|server| {
            server
                .documents
                .open(&server.connection, &path, language_id, text);
            Ok(())
        })
    }

    /// Waits until the server has analysed an open file. clangd knows no use in it before that.
    pub fn wait_for_analysis(&mut self, path: &Path) -> Result<()> {
        let (path, deadline) = (self.root.path().join(path), self.deadline);
        self.checkout
            .with(|server| match diagnostics::are_pushed(server) {
                true => diagnostics::published(server, &path, deadline).map(drop),
                false => Ok(()),
            })
    }

    /// Where the symbol at `offset` is defined.
    pub fn definitions(&mut self, path: &Path, offset: usize) -> Result<Vec<Location>> {
        let answer = self.ask("textDocument/definition", path, offset, json!({}))?;
        self.locations(answer)
    }

    /// The uses and declarations of the symbol at `offset`.
    pub fn references(&mut self, path: &Path, offset: usize) -> Result<Vec<Location>> {
        self.update_index()?;
        let params = json!({"context": {"includeDeclaration": true}});
        let answer = self.ask("textDocument/references", path, offset, params)?;
        self.locations(answer)
    }

    /// The type or signature of the symbol at `offset`, on one line.
    pub fn type_of(&mut self, path: &Path, offset: usize) -> Result<Option<String>> {
        match self.ask("textDocument/hover", path, offset, json!({})) {
            Err(Error::Unsupported) => Ok(None),
            answer => Ok(protocol::hover_text(&answer?["contents"])),
        }
    }

    /// The edits that rename the symbol at `offset`. It is refused if one leaves the work dir.
    pub fn rename(&mut self, path: &Path, offset: usize, new_name: &str) -> Result<Vec<FileEdit>> {
        self.update_index()?;
        let answer = self.ask(
            "textDocument/rename",
            path,
            offset,
            json!({"newName": new_name}),
        )?;
        let edit = parse::<Option<WorkspaceEdit>>(answer)?.unwrap_or_default();
        let mut documents = Vec::new();
        for change in edit.document_changes.into_iter().flatten() {
            let Some(document) = change.text_document else {
                return Err(Error::Refused(
                    "would also create, move or delete a file".into(),
                ));
            };
            documents.push((document.uri, change.edits));
        }
        if documents.is_empty() {
            documents.extend(edit.changes.into_iter().flatten());
        }
        // Two URIs can lead to one file, through a link.
        let mut files: BTreeMap<PathBuf, Vec<TextEdit>> = BTreeMap::new();
        for (uri, edits) in documents {
            let Some(path) = self.inside(&uri) else {
                let uri = clip(uri.trim_start_matches("file://"), 200);
                return Err(Error::Refused(format!(
                    "would change {uri}, which is outside the work dir"
                )));
            };
            files.entry(path).or_default().extend(edits);
        }
        files
            .into_iter()
            .map(|(path, edits)| self.file_edit(path, edits))
            .collect()
    }

    /// The errors and warnings in an open file, in order.
    pub fn diagnostics(&mut self, path: &Path) -> Result<Vec<Diagnostic>> {
        let (index, positions) = (self.index(path)?, self.positions);
        let (path, deadline) = (self.root.path().join(path), self.deadline);
        let found = self
            .checkout
            .with(|server| diagnostics::request(server, &path, deadline))?;
        let convert = |found: protocol::Diagnostic| Diagnostic {
            offset: index.offset(found.range.start, positions),
            is_error: found.severity != Some(2),
            message: found.message,
        };
        let serious = found
            .into_iter()
            .filter(|it| it.severity.is_none_or(|severity| severity <= 2));
        let mut diagnostics: Vec<_> = serious.map(convert).collect();
        diagnostics.sort_by_key(|diagnostic| diagnostic.offset);
        Ok(diagnostics)
    }

    /// clangd keeps the uses in a closed file as they were, whatever becomes of the file. So each
    /// one that has changed is shown to it again, and a deleted one as empty.
    fn update_index(&mut self) -> Result<()> {
        let (root, encoding, deadline) = (self.root, self.encoding, self.deadline);
        self.checkout.with(|server| {
            while diagnostics::are_pushed(server)
                && let Some((path, language_id)) = server.documents.outdated()
            {
                let bytes = root
                    .resolve(&path)
                    .and_then(|file| file.read())
                    .unwrap_or_default();
                server.documents.open(
                    &server.connection,
                    &path,
                    &language_id,
                    &encoding.decode_lossy(&bytes).0,
                );
                diagnostics::published(server, &path, deadline)?;
                server.documents.close(&server.connection, &path);
            }
            Ok(())
        })
    }

    fn ask(
        &mut self,
        method: &str,
        path: &Path,
        offset: usize,
        mut params: Value,
    ) -> Result<Value> {
        let index = self.index(path)?;
        let mut words = index
            .text
            .get(offset..)
            .unwrap_or_default()
            .split(|c: char| !c.is_alphanumeric() && !"_$#".contains(c));
        self.name = words.next().unwrap_or_default().to_owned();
        params["position"] = json!(index.position(offset, self.positions));
        params["textDocument"] = json!({"uri": uri(&self.root.path().join(path))});
        let deadline = self.deadline;
        self.checkout
            .with(|server| server.request(method, &params, deadline))
    }

    /// The path from the work dir to where `uri` leads, unless that is outside it.
    fn inside(&self, uri: &str) -> Option<PathBuf> {
        let path = self.root.resolve(protocol::path(uri)?).ok()?;
        Some(
            path.absolute()
                .strip_prefix(self.root.path())
                .ok()?
                .to_owned(),
        )
    }

    /// The text that the server has for a file.
    fn index(&mut self, path: &Path) -> Result<Arc<LineIndex>> {
        let absolute = self.root.path().join(path);
        let open = self
            .checkout
            .with(|server| Ok(server.documents.get(&absolute).map(|it| it.index.clone())))?;
        if let Some(index) = open.or_else(|| self.closed.get(path).cloned()) {
            return Ok(index);
        }
        let bytes = self.root.resolve(path).and_then(|file| file.read());
        let bytes = bytes
            .map_err(|error| Error::Failed(format!("named a file that cannot be read: {error}")))?;
        let index = Arc::new(LineIndex::new(&self.encoding.decode_lossy(&bytes).0));
        self.closed.insert(path.to_owned(), index.clone());
        Ok(index)
    }

    fn span(&self, index: &LineIndex, range: protocol::Range) -> Range<usize> {
        let shifted = |by: usize| {
            let [start, end] = [range.start, range.end].map(|Position { line, character }| {
                index.offset(
                    Position {
                        line,
                        character: character.saturating_sub(by),
                    },
                    self.positions,
                )
            });
            start..end.max(start)
        };
        let is_name = |span: &Range<usize>| index.text[span.clone()] == self.name;
        // Some servers count the BOM of a file that they read from disk, and some do not.
        let (plain, after_bom) = (shifted(0), shifted(self.positions.width('\u{feff}')));
        if range.end.line == 0 && !is_name(&plain) && is_name(&after_bom) {
            after_bom
        } else {
            plain
        }
    }

    fn locations(&mut self, answer: Value) -> Result<Vec<Location>> {
        let found: Vec<protocol::Location> = match answer {
            Value::Null => Vec::new(),
            Value::Array(_) => parse(answer)?,
            one => vec![parse(one)?],
        };
        let mut locations = Vec::new();
        for protocol::Location { uri, range } in found {
            let inside = self.inside(&uri);
            let index = inside.as_ref().and_then(|path| self.index(path).ok());
            // A server may still name a file that has been deleted.
            if inside.is_some() && index.is_none() {
                continue;
            }
            locations.push(Location {
                path: inside
                    .or_else(|| protocol::path(&uri))
                    .unwrap_or_else(|| uri.into()),
                line: range.start.line.saturating_add(1),
                text: index.map(|index| (index.text.clone(), self.span(&index, range))),
            });
        }
        Ok(locations)
    }

    fn file_edit(&mut self, path: PathBuf, edits: Vec<TextEdit>) -> Result<FileEdit> {
        let index = self.index(&path)?;
        let convert = |edit: TextEdit| (self.span(&index, edit.range), edit.new_text);
        let mut edits: Vec<_> = edits.into_iter().map(convert).collect();
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        edits.dedup();
        if edits.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
            return Err(Error::Failed(format!(
                "gave edits that overlap in {}",
                path.display()
            )));
        }
        let text = index.text.clone();
        Ok(FileEdit { path, text, edits })
    }
}
