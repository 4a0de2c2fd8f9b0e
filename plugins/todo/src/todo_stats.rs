use std::collections::BTreeMap;

use bx_plugin::{Context, Result, Structured, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::page::TwoFormPage;
use crate::scan::{Scanned, Scanner};

/// The key of the totals. They are added only where the files alone would mislead, since scripts
/// take every key for a file.
const TOTAL: &str = "[total]";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Only this folder or file, such as src/.
    path_prefix: Option<String>,
    /// Files to skip.
    offset: Option<usize>,
    /// Most files to return. Default: what fits in 32 KiB.
    limit: Option<usize>,
    /// For files that are not UTF-8, such as gbk.
    encoding: Option<String>,
}

/// Each file's count of each kind. If any file is missing, "[total]" has the counts of all,
/// `files`, `next_offset` and `warnings`.
#[derive(Serialize, JsonSchema)]
pub struct Stats(#[schemars(with = "BTreeMap<String, Counts>")] Map<String, Value>);

#[derive(Serialize, JsonSchema)]
struct Counts {
    #[serde(flatten)]
    #[schemars(with = "BTreeMap<String, usize>")]
    numbers: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<Vec<String>>,
}

/// Counts the TODO and FIXME markers in each file that has any.
#[tool(read_only)]
pub fn todo_stats(#[args] args: Args, context: &Context) -> Result<Structured<Stats>> {
    let scanner = Scanner::new(context, args.encoding.as_deref())?;
    let kinds = &scanner.kinds;
    let Scanned { files, warnings } = scanner.scan(args.path_prefix.as_deref(), |sections| {
        let mut counts = vec![0_usize; kinds.len()];
        let markers = sections.iter().flat_map(|section| &section.markers);
        markers.for_each(|marker| counts[marker.kind] += 1);
        counts
    })?;
    let by_kind = |counts: &[usize]| -> Map<String, Value> {
        let counts = counts.iter().map(|&count| count.into());
        kinds.iter().cloned().zip(counts).collect()
    };

    let mut page = TwoFormPage::new(args.offset, args.limit);
    let mut stats = Map::new();
    for (file, counts) in files.iter().skip(page.text.next_offset()) {
        let key = if file == TOTAL {
            format!("./{file}")
        } else {
            file.clone()
        };
        let entry = (key, by_kind(counts));
        if !page.push(&format!("{file}: {}", describe(kinds, counts)), &entry) {
            break;
        }
        stats.insert(entry.0, entry.1.into());
    }

    let sums: Vec<usize> = (0..kinds.len())
        .map(|kind| files.iter().map(|(_, counts)| counts[kind]).sum())
        .collect();
    let next_offset = Some(page.text.next_offset()).filter(|&next| next < files.len());
    let is_as_asked = stats.len() == files.len()
        || args
            .limit
            .is_some_and(|limit| limit > 0 && (stats.len() == limit || next_offset.is_none()));
    if !is_as_asked || !warnings.is_empty() {
        let mut numbers = by_kind(&sums);
        numbers.insert("files".into(), files.len().into());
        numbers.extend(next_offset.map(|next| ("next_offset".into(), next.into())));
        let warnings = Some(warnings.clone()).filter(|warnings| !warnings.is_empty());
        stats.shift_insert(
            0,
            TOTAL.into(),
            serde_json::to_value(Counts { numbers, warnings })?,
        );
    }

    let heading =
        (files.len() > 1).then(|| format!("{} in {} files", describe(kinds, &sums), files.len()));
    let page = page.text.finish(files.len(), "files with markers");
    let lines: Vec<_> = heading.into_iter().chain([page]).chain(warnings).collect();
    Ok(Structured::new(Stats(stats), lines.join("\n")))
}

/// `2 TODO, 1 FIXME`, without the kinds that do not occur.
fn describe(kinds: &[String], counts: &[usize]) -> String {
    let present = counts.iter().zip(kinds).filter(|(count, _)| **count > 0);
    present
        .map(|(count, kind)| format!("{count} {kind}"))
        .collect::<Vec<_>>()
        .join(", ")
}
