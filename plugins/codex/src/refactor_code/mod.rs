//! `refactor_code`: edits that name a symbol or a pattern rather than quote the text.

mod rename;
mod replace;
mod rewrite;

use std::ops::Range;
use std::path::Path;

use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::syntax::search::Search;
use crate::syntax::splice::Placement;
use crate::syntax::{Doubt, Lines, Source, SyntaxError};

#[derive(Deserialize, JsonSchema, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Rename,
    Replace,
    InsertBefore,
    InsertAfter,
    Rewrite,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    operation: Operation,
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    symbol: String,
    path: Option<String>,
    new_name: Option<String>,
    /// Rename in comments too
    #[serde(default)]
    comments: bool,
    /// Rename only these: path:line[:column]
    sites: Option<Vec<String>>,
    /// Whole definition, signature included
    body: Option<String>,
    /// Picks one of several definitions
    line: Option<usize>,
    /// ast-grep, e.g. f($A, $$$B)
    pattern: Option<String>,
    replacement: Option<String>,
    /// Pattern is a regex; groups are $1
    #[serde(default)]
    regex: bool,
    language: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    dry_run: bool,
    /// Overrides false syntax errors
    #[serde(default)]
    force: bool,
    encoding: Option<String>,
}

/// Renames a symbol across files, replaces or inserts next to its definition, or rewrites every match of `pattern`. Refuses new syntax errors. Rename `Class.method` to spare namesakes; it lists the uses left.
#[tool(destructive)]
pub fn refactor_code(#[args] mut args: Args, context: &Context) -> Result<String> {
    // Some clients fill in every optional argument.
    args.line = args.line.filter(|&line| line > 0);
    let search = Search::new(args.encoding.as_deref(), context)?;
    let placement = match args.operation {
        Operation::Rewrite => return rewrite::rewrite(&search, &args),
        _ if args.symbol.trim().is_empty() => {
            bail!("pass `symbol`. To search and replace, use the operation `rewrite`")
        }
        Operation::Rename => None,
        Operation::Replace => Some(Placement::Instead),
        Operation::InsertBefore => Some(Placement::Before),
        Operation::InsertAfter => Some(Placement::After),
    };
    let scope = search.scope(args.path.as_deref())?;
    let symbol = search.symbol(&scope, &args.symbol)?;
    match placement {
        Some(placement) => replace::replace(&search, &scope, &symbol, placement, &args),
        None => rename::rename(&search, &scope, &symbol, &args),
    }
}

/// Fails if the extent of `what` is in doubt, unless the caller may insist and has done so.
fn check_extent(
    path: &Path,
    source: &Source<'_>,
    what: &str,
    doubt: Option<Doubt>,
    force: bool,
) -> Result<()> {
    let Some(doubt) = doubt.filter(|doubt| !(force && doubt.can_override)) else {
        return Ok(());
    };
    let remedy = match doubt.can_override {
        true => "or, if the code is valid, pass `force`",
        false => "with edit_file",
    };
    bail!(
        "cannot tell where {what} ends, because of a syntax error at {}. No file was changed. \
         Mend that first {remedy}",
        doubt.cause.describe(path, &Lines::new(source.text))
    )
}

/// Fails if `new` has more syntax errors than `old`, or has one in `added` that did not replace one.
/// Files with errors stay editable, since valid code that a grammar does not know looks the same.
fn check_syntax(
    path: &Path,
    old: &Source<'_>,
    new: &Source<'_>,
    added: Range<usize>,
) -> Result<()> {
    let (before, after) = (old.errors(), new.errors());
    let removed_end = (added.end + old.text.len()).saturating_sub(new.text.len());
    let replaced_one = before
        .iter()
        .any(|error| (added.start..removed_end).contains(&error.offset));
    let inside = after.iter().find(|error| added.contains(&error.offset));
    let is_new = |error: &&SyntaxError| before.iter().all(|old| old.message != error.message);
    let culprit = match after.len() > before.len() {
        true => inside
            .or(after.iter().take(100).find(is_new))
            .or(after.last()),
        false => inside.filter(|_| !replaced_one),
    };
    if let Some(error) = culprit {
        bail!(
            "this would leave a syntax error at {}. No file was changed. \
             Mend the code or, if it is valid, pass `force`",
            error.describe(path, &Lines::new(new.text))
        );
    }
    Ok(())
}
