//! Jupyter notebooks, in format 4.
//!
//! A [`Notebook`] holds slices of the file's text, so an edit can replace one of them and keep
//! every other byte.

mod edit;
mod outputs;
mod show;
mod style;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

pub use self::edit::CellType;
pub use self::show::Shown;
use crate::{Result, start_of};

/// A notebook's cells, as they stand in its text.
pub struct Notebook<'t> {
    text: &'t str,
    /// The JSON array of the cells.
    list: &'t str,
    cells: Vec<&'t RawValue>,
    /// Cells have ids from version 4.5 on, and must have none before.
    has_ids: bool,
}

#[derive(Deserialize)]
struct Document<'t> {
    #[serde(borrow)]
    cells: Option<&'t RawValue>,
    nbformat: Option<u32>,
    nbformat_minor: Option<u32>,
}

#[derive(Deserialize)]
struct Cell<'t> {
    cell_type: String,
    id: Option<String>,
    #[serde(borrow)]
    source: &'t RawValue,
    #[serde(borrow)]
    outputs: Option<Vec<&'t RawValue>>,
}

impl<'t> Notebook<'t> {
    /// Finds the cells in a notebook's text.
    pub fn parse(text: &'t str) -> Result<Self> {
        let invalid =
            |cause| format!("is not a valid notebook ({cause}); read and edit it as plain text");
        let document: Document =
            serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
        let list = match (document.cells, document.nbformat) {
            (Some(list), _) => list.get(),
            (None, Some(version @ ..4)) => {
                return Err(format!(
                    "is a notebook of format {version}, and only format 4 is read by cells; convert it with `jupyter nbconvert --to notebook`"
                ));
            }
            (None, _) => return Err(invalid("it has no `cells`".into())),
        };
        Ok(Self {
            text,
            list,
            cells: serde_json::from_str(list)
                .map_err(|_| invalid("`cells` is not a list".into()))?,
            has_ids: document.nbformat_minor >= Some(5),
        })
    }

    /// How many cells it has.
    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// The number, from 1, of the cell that is named by its number or else by its id. Failing
    /// those, `cell-0` is the first cell, as Claude Code names the cells that have no id.
    pub fn find(&self, name: &str) -> Result<usize> {
        let (name, count) = (name.trim(), self.cells.len());
        let by_number = name
            .parse()
            .ok()
            .filter(|number| (1..=count).contains(number));
        let by_id = || (1..=count).find(|&number| self.id(number).as_deref() == Some(name));
        let by_index = || {
            let index: usize = name.strip_prefix("cell-")?.parse().ok()?;
            (index < count).then(|| index + 1)
        };
        by_number.or_else(by_id).or_else(by_index).ok_or_else(|| {
            let name = start_of(name, 80);
            format!("has no cell {name:?}; name one by its id, or by its number from 1 to {count}")
        })
    }

    /// The text of a cell.
    pub fn source(&self, number: usize) -> Result<String> {
        joined(self.cell(number)?.source)
            .ok_or_else(|| invalid_cell(number, "its `source` is not text"))
    }

    fn raw_cell(&self, number: usize) -> Result<&'t str> {
        let cell = self.cells.get(number.wrapping_sub(1));
        Ok(cell.ok_or_else(|| format!("has no cell {number}"))?.get())
    }

    fn cell(&self, number: usize) -> Result<Cell<'t>> {
        serde_json::from_str(self.raw_cell(number)?).map_err(|error| invalid_cell(number, error))
    }

    fn id(&self, number: usize) -> Option<String> {
        self.cell(number).ok()?.id
    }

    /// Where a slice of the text lies in it.
    fn span(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }
}

fn invalid_cell(number: usize, cause: impl std::fmt::Display) -> String {
    format!("cell {number} is not valid ({cause}); read and edit the file as plain text")
}

/// The format stores text as one string, or as a list of lines.
fn joined(text: &RawValue) -> Option<String> {
    let as_lines = serde_json::from_str::<Vec<String>>(text.get()).map(|lines| lines.concat());
    as_lines.or_else(|_| serde_json::from_str(text.get())).ok()
}
