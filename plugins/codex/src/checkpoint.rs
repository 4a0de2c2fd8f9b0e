//! `checkpoint`: saves the work dir, and compares with or goes back to what was saved.

use std::path::PathBuf;

use bx_history::{Checkpoint, Comparison, Difference, History, State};
use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{DEFAULT_BUDGET, Encoding, Root, Text, given};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::lines::{counted, one_line, with_notes};
use crate::settings::Settings;
use crate::{diff, report};

const MAX_PATHS: usize = 100;
const LIST_BUDGET: usize = DEFAULT_BUDGET / 4;
const DIFFS_BUDGET: usize = DEFAULT_BUDGET / 2;

/// Larger files are listed, but not compared line by line.
const MAX_DIFFED_BYTES: u64 = 4 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Save,
    List,
    Diff,
    Restore,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    action: Action,
    /// Default: the newest
    name: Option<String>,
    paths: Option<Vec<String>>,
}

/// Saves all files that are not ignored; restoring also takes back what commands did. Save before risky work. A restore can be undone.
#[tool(destructive)]
pub fn checkpoint(#[args] args: Args, context: &Context) -> Result<String> {
    let settings: Settings = context.settings()?;
    settings.check_undo()?;
    let root = crate::root(context)?;
    let history = crate::history(context, &root, &settings);
    let name = given(args.name.as_deref()).map(str::trim);
    let paths = resolve(&root, args.paths.unwrap_or_default())?;
    match args.action {
        Action::Save => save(&history, name, &paths),
        Action::List => list(&history),
        Action::Diff => diff(&history.compare(name, &paths)?, &root, context),
        Action::Restore => {
            let _section = context.critical_section()?;
            Ok(restored(history.restore(name, &paths)?))
        }
    }
}

/// No paths stand for the whole work dir, and so does `.` among them.
fn resolve(root: &Root, paths: Vec<String>) -> Result<Vec<PathBuf>> {
    if paths.len() > MAX_PATHS {
        bail!("at most {MAX_PATHS} `paths` fit in one call; name their folders instead");
    }
    let mut resolved = Vec::new();
    for path in paths.iter().filter_map(|path| given(Some(path))) {
        resolved.push(root.resolve_nofollow(path)?.relative().to_owned());
    }
    if resolved.contains(&PathBuf::new()) {
        resolved.clear();
    }
    Ok(resolved)
}

fn save(history: &History, name: Option<&str>, paths: &[PathBuf]) -> Result<String> {
    let saved = history.save(name, paths)?;
    let (name, content) = (&saved.checkpoint.name, content(&saved.checkpoint));
    let text = match saved.replaced {
        true => format!("Saved checkpoint `{name}` ({content}), in place of the earlier one."),
        false => format!("Saved checkpoint `{name}` ({content})."),
    };
    let left_out = report::some_paths(&saved.left_out).map(|paths| {
        format!("[Not saved, being too large, unreadable, special or in a .ignore file: {paths}]")
    });
    Ok(with_notes(text, [left_out]))
}

fn list(history: &History) -> Result<String> {
    let checkpoints = history.checkpoints()?;
    if checkpoints.is_empty() {
        return Ok("No checkpoints.".into());
    }
    let lines = checkpoints.iter().rev().map(|checkpoint| {
        let age = match checkpoint.age().as_secs() {
            seconds @ ..120 => counted(seconds, "second"),
            seconds @ ..7200 => counted(seconds / 60, "minute"),
            seconds @ ..172_800 => counted(seconds / 3600, "hour"),
            seconds => counted(seconds / 86_400, "day"),
        };
        format!("{}: {age} ago, {}", checkpoint.name, content(checkpoint))
    });
    let lines = report::list(lines, DEFAULT_BUDGET - 100, "checkpoints");
    Ok(format!("Checkpoints, newest first:{lines}"))
}

fn content(checkpoint: &Checkpoint) -> String {
    let (files, bytes) = (checkpoint.files, checkpoint.bytes);
    let place = report::some_paths(&checkpoint.paths).map(|paths| format!(" in {paths}"));
    let place = place.unwrap_or_default();
    format!(
        "{}{place}, {}",
        counted(files, "file"),
        counted(bytes, "byte")
    )
}

fn diff(comparison: &Comparison, root: &Root, context: &Context) -> Result<String> {
    let (name, differences) = (&comparison.checkpoint.name, &comparison.differences);
    if differences.is_empty() && comparison.left.is_empty() {
        return Ok(format!("Nothing has changed since checkpoint `{name}`."));
    }
    let lines = differences.iter().map(|difference| {
        let Difference { now, wanted, .. } = difference;
        let path = report::path_of(difference);
        match (wanted, now) {
            (State::Absent, _) => format!("added {path}"),
            (_, State::Absent) => format!("deleted {path}"),
            _ => match (wanted.mode(), now.mode()) {
                (Some(old), Some(new)) if old != new && wanted.content() == now.content() => {
                    format!("changed {path} (mode {old:o} -> {new:o})")
                }
                _ => format!("changed {path}"),
            },
        }
    });
    let lines = report::list(lines, LIST_BUDGET, "paths");
    let (encoding, mut diffs) = (crate::encoding(None, context)?, String::new());
    for difference in differences {
        context.check_cancelled()?;
        let Some((old, new)) = texts(comparison, difference, root, encoding) else {
            continue;
        };
        let Some(budget @ 1..) = DIFFS_BUDGET.checked_sub(diffs.len()) else {
            diffs += "[more diffs are left out; pass `paths` to see them]\n";
            break;
        };
        let hunks = diff::unified(old.as_str(), new.as_str(), budget);
        diffs += &format!("--- {}\n{hunks}", one_line(&difference.path));
    }
    let rules = comparison.has_other_ignore_rules().then(|| {
        "[The ignore rules differ. A restore puts them back, and then deletes the new files that they do not ignore]".into()
    });
    Ok(with_notes(
        format!("Since checkpoint `{name}`:{lines}"),
        [
            Some(diffs).filter(|it| !it.is_empty()),
            left(comparison),
            rules,
        ],
    ))
}

/// The saved and the present text of a file whose content has changed.
fn texts(
    comparison: &Comparison,
    difference: &Difference,
    root: &Root,
    encoding: Encoding,
) -> Option<(Text, Text)> {
    let (old, new) = (difference.wanted.content()?, difference.now.content()?);
    if old == new || old.1.max(new.1) > MAX_DIFFED_BYTES {
        return None;
    }
    let new = root
        .exact(&difference.path)
        .ok()?
        .read_text(encoding)
        .ok()?;
    let old = Text::decode(comparison.content(old.0).ok()?, encoding).ok()?;
    Some((old, new))
}

fn restored(comparison: Comparison) -> String {
    let (name, left) = (&comparison.checkpoint.name, left(&comparison));
    let lines = comparison.differences.iter().map(report::put_back);
    let text = match comparison.differences.len() {
        0 => format!("Nothing has changed since checkpoint `{name}`."),
        count => format!(
            "Restored checkpoint `{name}` ({}):{}",
            counted(count, "path"),
            report::list(lines, LIST_BUDGET, "paths")
        ),
    };
    with_notes(text, [left, comparison.not_kept.map(report::not_kept)])
}

fn left(comparison: &Comparison) -> Option<String> {
    report::some_paths(&comparison.left).map(|paths| {
        format!("[New, but too large, unreadable or special, so a restore leaves it: {paths}]")
    })
}
