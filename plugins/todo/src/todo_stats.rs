use std::collections::BTreeMap;

use bx_plugin::{Context, Result, Structured, tool};
use bx_plugin_kit::Page;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::scan::Scanner;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Only this folder or file, such as src/.
    path_prefix: Option<String>,
    /// Files to skip.
    offset: Option<usize>,
    /// Most files to return. Default: all.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// For files that are not UTF-8, such as gbk.
    encoding: Option<String>,
}

/// Each file's count of each kind.
#[derive(Serialize, JsonSchema)]
pub struct Stats(
    #[schemars(with = "BTreeMap<String, BTreeMap<String, usize>>")] Map<String, Value>,
);

/// Counts the TODO and FIXME markers in each file that has any.
#[tool(read_only)]
pub fn todo_stats(#[args] args: Args, context: &Context) -> Result<Structured<Stats>> {
    let scanner = Scanner::new(context, args.encoding.as_deref())?;
    let kinds = &scanner.kinds;
    let scanned = scanner.scan(args.path_prefix.as_deref(), |_, markers| {
        let mut counts = vec![0_usize; kinds.len()];
        markers.iter().for_each(|marker| counts[marker.kind] += 1);
        counts
    })?;
    let files = &scanned.files;

    let mut lines = Vec::new();
    if files.len() > 1 {
        let sums: Vec<usize> = (0..kinds.len())
            .map(|kind| files.iter().map(|(_, counts)| counts[kind]).sum())
            .collect();
        lines.push(format!(
            "{} in {} files",
            describe(kinds, &sums),
            files.len()
        ));
    }
    let mut page = Page::new(args.offset, args.limit);
    page.fill(
        files
            .iter()
            .map(|(file, counts)| format!("{file}: {}", describe(kinds, counts))),
    );
    lines.push(page.finish(files.len(), "files with markers"));
    lines.extend(scanned.warnings);

    let chosen = scanned
        .files
        .into_iter()
        .skip(args.offset.unwrap_or(0))
        .take(args.limit.unwrap_or(usize::MAX));
    let stats = chosen.map(|(file, counts)| (file, kinds.iter().zip(counts).collect()));
    Ok(Structured::new(Stats(stats.collect()), lines.join("\n")))
}

/// `2 TODO, 1 FIXME`, without the kinds that do not occur.
fn describe(kinds: &[String], counts: &[usize]) -> String {
    let present = counts.iter().zip(kinds).filter(|(count, _)| **count > 0);
    present
        .map(|(count, kind)| format!("{count} {kind}"))
        .collect::<Vec<_>>()
        .join(", ")
}
