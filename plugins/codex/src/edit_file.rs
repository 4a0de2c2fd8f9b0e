use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{DEFAULT_BUDGET, Text};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::change::Change;
use crate::edit::{self, Edit};
use crate::edit_cell::{CellArguments, suggest_cell};
use crate::lines::counted;
use crate::{diff, hash, hints};

const MAX_EDITS: usize = 1000;

/// The caller wrote the change, so the diff need only show where it landed.
const DIFF_BUDGET: usize = DEFAULT_BUDGET / 4;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    /// Several, in order; all or none
    edits: Option<Vec<Edit>>,
    #[serde(flatten)]
    cell: CellArguments,
    encoding: Option<String>,
    expected_hash: Option<String>,
    dry_run: Option<bool>,
}

/// Replaces exact text, which must occur once unless `replace_all`, and returns a diff.
#[tool(destructive)]
pub fn edit_file(#[args] mut arguments: Arguments, context: &Context) -> Result<String> {
    let is_whole_cell = arguments.cell.are_given() && !arguments.has_edits();
    let edits = if is_whole_cell {
        Vec::new()
    } else {
        arguments.take_edits()?
    };
    let encoding = crate::encoding(arguments.encoding.as_deref(), context)?;
    let root = crate::root(context)?;
    let path = root.resolve(&arguments.path)?;
    path.check_writable()?;
    path.open().map_err(|error| hints::explain(error, &path))?;

    let change = (arguments.dry_run != Some(true))
        .then(|| Change::begin(context, &root, "edit_file", [&path]))
        .transpose()?;
    let bytes = path.read()?;
    hash::check(&path, &bytes, arguments.expected_hash.as_deref())?;
    let old = Text::decode(bytes, encoding).map_err(|error| error.at(&path))?;
    let unchanged = |problem| format!("{path} is unchanged: {problem}");

    // In a notebook's cell, the edits and the diff are of its source, not of the file's JSON.
    let cell = arguments
        .cell
        .are_given()
        .then(|| arguments.cell.find(old.as_str()));
    let cell = cell.transpose().map_err(unchanged)?;
    let before = cell.as_ref().map_or(old.as_str(), |cell| &cell.source);
    let (after, replacements) = match &cell {
        None => apply_all(&edits, before, old.line_ending(), context)
            .map_err(|problem| suggest_cell(problem, before, &edits)),
        Some(cell) if is_whole_cell => cell
            .whole_source(arguments.new_string)
            .map(|source| (source, 1)),
        Some(cell) => cell
            .check_replaceable()
            .and_then(|()| apply_all(&edits, before, "\n", context)),
    }
    .map_err(unchanged)?;
    let notebook = cell.as_ref().map(|cell| cell.apply(&after));
    let notebook = notebook.transpose().map_err(unchanged)?;
    let (new, done) = match &notebook {
        Some((notebook, done)) => (notebook, done.clone()),
        None => (&after, counted(replacements, "replacement")),
    };
    if new == old.as_str() {
        return Ok(format!(
            "{path} is unchanged: the new text is the same as the old."
        ));
    }
    let bytes = old.encode(new).map_err(|error| error.at(&path))?;
    edit::check_size(&bytes).map_err(unchanged)?;

    let Some(mut change) = change else {
        let diff = diff::unified(before, &after, DEFAULT_BUDGET - 2048);
        return Ok(format!(
            "Dry run of {path} ({done}); nothing was written.\n{diff}"
        ));
    };
    let diff = diff::unified(before, &after, DIFF_BUDGET);
    let summary = format!("Edited {path} ({done}, hash {}).\n{diff}", hash::of(&bytes));
    change.write(&path, bytes);
    change.encoding(encoding).commit(summary)
}

/// The changed text and the number of replacements, or what to tell the caller.
fn apply_all(
    edits: &[Edit],
    text: &str,
    usual_ending: &str,
    context: &Context,
) -> Result<(String, usize), String> {
    let (mut new, mut replacements) = (None::<String>, 0);
    for (number, edit) in (1..).zip(edits) {
        if context.is_cancelled() {
            return Err("cancelled".into());
        }
        let applied = edit.apply(new.as_deref().unwrap_or(text), usual_ending);
        let (text, count) = applied.map_err(|problem| match edits.len() {
            1 => problem,
            all => format!("in edit {number} of {all}, {problem}"),
        })?;
        new = Some(text);
        replacements += count;
    }
    Ok((new.unwrap_or_default(), replacements))
}

impl Arguments {
    fn has_edits(&self) -> bool {
        self.old_string
            .as_deref()
            .is_some_and(|old| !matches!(old, "" | "null"))
            || self.edits.as_ref().is_some_and(|edits| !edits.is_empty())
    }

    fn take_edits(&mut self) -> Result<Vec<Edit>> {
        let mut edits = self.edits.take().unwrap_or_default();
        let single = [self.old_string.take(), self.new_string.take()];
        match single {
            [Some(old_string), Some(new_string)] if edits.is_empty() => {
                edits.push(Edit {
                    old_string,
                    new_string,
                    replace_all: None,
                });
            }
            _ if edits.is_empty() => {
                bail!("pass `old_string` and `new_string` (\"\" deletes the old text), or `edits`")
            }
            // Some clients fill every optional string with "" or "null".
            _ if ["", "null"]
                .iter()
                .all(|filler| single.iter().flatten().any(|text| text != filler)) =>
            {
                bail!("pass either `edits` or `old_string` and `new_string`, not both")
            }
            _ if edits.len() > MAX_EDITS => {
                bail!("at most {MAX_EDITS} edits fit in one call; split them up")
            }
            _ => {}
        }
        for edit in &mut edits {
            edit.replace_all = edit.replace_all.or(self.replace_all);
        }
        Ok(edits)
    }
}
