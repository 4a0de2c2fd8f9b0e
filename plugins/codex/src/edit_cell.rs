//! Lets `edit_file` work on one cell of a notebook, in place of the file's text.

use bx_documents::notebook::{self, Notebook};
use bx_plugin_kit::given;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::edit::Edit;

const MAX_CELLS_NAMED: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct CellArguments {
    /// Notebook cell, from 1. `new_string` alone is its source; insert adds after it
    cell: Option<String>,
    edit_mode: Option<EditMode>,
    cell_type: Option<CellType>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EditMode {
    Replace,
    Insert,
    Delete,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CellType {
    Code,
    Markdown,
    Raw,
}

/// The cell that a call is about, in a notebook's text.
pub struct Cell<'t> {
    notebook: Notebook<'t>,
    mode: EditMode,
    /// For an insertion, the number of the cell before the new one.
    number: usize,
    new_type: Option<notebook::CellType>,
    /// Empty for a cell that is yet to be inserted.
    pub source: String,
}

impl CellArguments {
    /// Some clients fill every optional argument, an enum with its first value.
    pub fn are_given(&self) -> bool {
        given(self.cell.as_deref()).is_some()
            || self.edit_mode.is_some_and(|mode| mode != EditMode::Replace)
    }

    /// Finds the cell in the `text` of a notebook.
    pub fn find<'t>(&self, text: &'t str) -> Result<Cell<'t>, String> {
        let notebook = Notebook::parse(text).map_err(|problem| format!("it {problem}"))?;
        let mode = self.edit_mode.unwrap_or(EditMode::Replace);
        let number = match (given(self.cell.as_deref()).map(str::trim), mode) {
            (None | Some("0"), EditMode::Insert) => 0,
            (None, _) => return Err("pass `cell`, the number or id of the cell to delete".into()),
            (Some(name), _) => notebook
                .find(name)
                .map_err(|problem| format!("it {problem}"))?,
        };
        Ok(Cell {
            source: match mode {
                EditMode::Insert => String::new(),
                _ => notebook.source(number)?,
            },
            notebook,
            mode,
            number,
            new_type: self.cell_type.map(|cell_type| match cell_type {
                CellType::Code => notebook::CellType::Code,
                CellType::Markdown => notebook::CellType::Markdown,
                CellType::Raw => notebook::CellType::Raw,
            }),
        })
    }
}

impl Cell<'_> {
    /// The cell's new source in a call that replaces no text within it.
    pub fn whole_source(&self, new_string: Option<String>) -> Result<String, String> {
        match (self.mode, new_string) {
            (EditMode::Delete, _) => Ok(String::new()),
            (_, Some(source)) => Ok(source),
            (EditMode::Replace, None) if self.new_type.is_some() => Ok(self.source.clone()),
            (_, None) => Err("pass the cell's source as `new_string`".into()),
        }
    }

    /// Fails unless text can be replaced within this cell.
    pub fn check_replaceable(&self) -> Result<(), String> {
        if self.mode == EditMode::Replace {
            Ok(())
        } else {
            Err("`old_string` and `edits` do not go with inserting or deleting a cell".into())
        }
    }

    /// The notebook's text once the cell has this `source`, and a few words on what was done.
    pub fn apply(&self, source: &str) -> Result<(String, String), String> {
        let (notebook, number, count) = (&self.notebook, self.number, self.notebook.cell_count());
        Ok(match self.mode {
            EditMode::Insert => {
                let cell_type = self.new_type.unwrap_or(notebook::CellType::Code);
                let done = format!("inserted cell {} of {}", number + 1, count + 1);
                (notebook.insert(number, source, cell_type)?, done)
            }
            EditMode::Delete => (
                notebook.delete(number)?,
                format!("deleted cell {number} of {count}"),
            ),
            EditMode::Replace => {
                let is_code = matches!(self.new_type, None | Some(notebook::CellType::Code));
                let outputs = match notebook.has_outputs(number) {
                    true if is_code => ", which keeps its old outputs",
                    true => ", which loses its outputs",
                    false => "",
                };
                (
                    notebook.replace(number, source, self.new_type)?,
                    format!("cell {number}{outputs}"),
                )
            }
        })
    }
}

/// Adds advice to the `problem` of `edits` that failed in a file's `text`, if the file is a notebook.
/// The likely cause is text that was copied from a cell, without the JSON's escapes.
pub fn suggest_cell(problem: String, text: &str, edits: &[Edit]) -> String {
    let Ok(notebook) = Notebook::parse(text) else {
        return problem;
    };
    let Some(missing) = edits.iter().find(|edit| !text.contains(&edit.old_string)) else {
        return problem;
    };
    let old = missing.old_string.replace("\r\n", "\n");
    let has_text = |&number: &usize| {
        notebook
            .source(number)
            .is_ok_and(|it| it.replace("\r\n", "\n").contains(&old))
    };
    let cells = (1..=notebook.cell_count())
        .filter(has_text)
        .take(MAX_CELLS_NAMED);
    match &cells.map(|number| number.to_string()).collect::<Vec<_>>()[..] {
        [] if notebook.source(1).is_err() => problem,
        [] => format!(
            "{problem}\nThis is a notebook. To edit a cell as read_file's `cells` shows it, pass `cell`."
        ),
        [cell] => format!(
            "`old_string` is not in the notebook's JSON, but it is in cell {cell}. Pass `cell`: {cell}"
        ),
        cells => format!(
            "`old_string` is not in the notebook's JSON, but it is in cells {}. Pass one of them as `cell`",
            cells.join(", ")
        ),
    }
}
