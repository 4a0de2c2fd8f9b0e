//! Changes one cell, and gives the notebook's whole new text.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::{Map, Value, json};

use super::style::Style;
use super::{Notebook, invalid_cell};
use crate::Result;

/// How deep the list of cells, a cell and a cell's fields lie in the file.
const LIST_DEPTH: usize = 1;
const CELL_DEPTH: usize = 2;
const FIELD_DEPTH: usize = 3;

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellType {
    /// Code for the kernel. Only such a cell has outputs.
    Code,
    /// Prose.
    Markdown,
    /// Text that converters pass on as it is.
    Raw,
}

impl CellType {
    fn name(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Markdown => "markdown",
            Self::Raw => "raw",
        }
    }

    /// Gives `cell` this type, with the fields that the format demands of it and none that it forbids.
    fn apply(self, cell: &mut Map<String, Value>) {
        cell.insert("cell_type".into(), self.name().into());
        if self == Self::Code {
            cell.shift_remove("attachments");
            cell.insert("execution_count".into(), Value::Null);
            cell.insert("outputs".into(), json!([]));
        } else {
            cell.shift_remove("execution_count");
            cell.shift_remove("outputs");
        }
        // As Jupyter does, so that its next save changes nothing.
        cell.sort_keys();
    }
}

impl Notebook<'_> {
    /// Whether a cell has outputs, which an edit of its source leaves as they are.
    pub fn has_outputs(&self, number: usize) -> bool {
        (self.cell(number))
            .is_ok_and(|cell| cell.outputs.is_some_and(|outputs| !outputs.is_empty()))
    }

    /// Gives a cell a new source, and perhaps a new type.
    pub fn replace(
        &self,
        number: usize,
        source: &str,
        new_type: Option<CellType>,
    ) -> Result<String> {
        let (cell, style) = (self.cell(number)?, Style::of(self.text));
        let old = cell.source.get();
        let new = if old.starts_with('"') {
            source.into()
        } else {
            lines(source)
        };
        if let Some(new_type) = new_type.filter(|new_type| new_type.name() != cell.cell_type) {
            let raw = self.raw_cell(number)?;
            let mut fields: Map<_, _> =
                serde_json::from_str(raw).map_err(|error| invalid_cell(number, error))?;
            fields.insert("source".into(), new);
            new_type.apply(&mut fields);
            Ok(self.splice(self.span(raw), &style.write(&fields.into(), CELL_DEPTH)))
        } else if self.source(number)? == source {
            Ok(self.text.into())
        } else {
            Ok(self.splice(self.span(old), &style.write(&new, FIELD_DEPTH)))
        }
    }

    /// Adds a cell after the one with this number, or first if the number is 0.
    pub fn insert(&self, after: usize, source: &str, cell_type: CellType) -> Result<String> {
        let mut fields = Map::from_iter([
            ("metadata".into(), json!({})),
            ("source".into(), lines(source)),
        ]);
        if self.has_ids {
            fields.insert("id".into(), self.new_id(source).into());
        }
        cell_type.apply(&mut fields);
        let style = Style::of(self.text);
        if after == 0 && self.cells.is_empty() {
            return Ok(self.splice(
                self.span(self.list),
                &style.write(&json!([fields]), LIST_DEPTH),
            ));
        }
        let (cell, line_break) = (
            style.write(&fields.into(), CELL_DEPTH),
            style.line_break(CELL_DEPTH),
        );
        let Range { start, end } = self.span(self.raw_cell(after.max(1))?);
        Ok(match after {
            0 => self.splice(start..start, &format!("{cell},{line_break}")),
            _ => self.splice(end..end, &format!(",{line_break}{cell}")),
        })
    }

    /// Removes a cell, with the comma that joined it to a neighbour.
    pub fn delete(&self, number: usize) -> Result<String> {
        let span_of = |number| self.raw_cell(number).map(|cell| self.span(cell));
        let cell = span_of(number)?;
        Ok(match (span_of(number - 1), span_of(number + 1)) {
            (Ok(previous), _) => self.splice(previous.end..cell.end, ""),
            (_, Ok(next)) => self.splice(cell.start..next.start, ""),
            _ => self.splice(self.span(self.list), "[]"),
        })
    }

    fn splice(&self, old: Range<usize>, new: &str) -> String {
        [&self.text[..old.start], new, &self.text[old.end..]].concat()
    }

    /// Eight hex digits, as Jupyter makes them. A dry run gives the same id as the edit.
    fn new_id(&self, source: &str) -> String {
        let taken: HashSet<_> = (1..=self.cells.len())
            .filter_map(|number| self.id(number))
            .collect();
        let mut hasher = DefaultHasher::new();
        (self.text, source).hash(&mut hasher);
        loop {
            let id = format!("{:08x}", hasher.finish() as u32);
            if !taken.contains(&id) {
                return id;
            }
            id.hash(&mut hasher);
        }
    }
}

fn lines(source: &str) -> Value {
    source.split_inclusive('\n').collect()
}
