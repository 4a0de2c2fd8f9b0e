use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{DEFAULT_BUDGET, Text};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::change::Change;
use crate::edit::{self, Edit};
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
    encoding: Option<String>,
    expected_hash: Option<String>,
    dry_run: Option<bool>,
}

/// Replaces exact text, which must occur once unless `replace_all`, and returns a diff.
#[tool(destructive)]
pub fn edit_file(#[args] mut arguments: Arguments, context: &Context) -> Result<String> {
    let edits = arguments.take_edits()?;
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
    let usual_ending = old.line_ending();
    let (mut new, mut replacements) = (None::<String>, 0);
    for (number, edit) in (1..).zip(&edits) {
        context.check_cancelled()?;
        let current = new.as_deref().unwrap_or(old.as_str());
        let (text, count) =
            edit.apply(current, usual_ending)
                .map_err(|problem| match edits.len() {
                    1 => format!("{path} is unchanged: {problem}"),
                    all => format!("{path} is unchanged: in edit {number} of {all}, {problem}"),
                })?;
        new = Some(text);
        replacements += count;
    }
    let Some(new) = new.filter(|new| new != old.as_str()) else {
        return Ok(format!(
            "{path} is unchanged: the new text is the same as the old."
        ));
    };
    let bytes = old.encode(&new).map_err(|error| error.at(&path))?;
    edit::check_size(&bytes).map_err(|problem| format!("{path} is unchanged: {problem}"))?;

    let replacements = counted(replacements, "replacement");
    let Some(mut change) = change else {
        let diff = diff::unified(old.as_str(), &new, DEFAULT_BUDGET - 2048);
        return Ok(format!(
            "Dry run of {path} ({replacements}); nothing was written.\n{diff}"
        ));
    };
    let diff = diff::unified(old.as_str(), &new, DIFF_BUDGET);
    let summary = format!(
        "Edited {path} ({replacements}, hash {}).\n{diff}",
        hash::of(&bytes)
    );
    change.write(&path, bytes);
    change.encoding(encoding).commit(summary)
}

impl Arguments {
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
