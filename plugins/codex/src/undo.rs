//! `undo`: takes back the caller's last changes.

use bx_history::{Effect, Undone};
use bx_plugin::{Context, Result, tool};
use bx_plugin_kit::DEFAULT_BUDGET;

use crate::lines::{counted, one_line, with_notes};
use crate::report;
use crate::settings::Settings;

/// Takes back your last `steps` calls (default 1) that changed files. Refuses if a file has changed since, unless `force`.
#[tool(destructive)]
pub fn undo(
    steps: Option<usize>,
    dry_run: Option<bool>,
    force: Option<bool>,
    context: &Context,
) -> Result<String> {
    let settings: Settings = context.settings()?;
    settings.check_undo()?;
    let root = crate::root(context)?;
    // Some clients fill in 0 for a number that is not set.
    let (steps, dry_run) = (steps.unwrap_or(1).max(1), dry_run == Some(true));
    let _section = context.critical_section()?;
    let history = crate::history(context, &root, &settings);
    let undone = history.undo(steps, force == Some(true), dry_run)?;
    Ok(describe(&undone, dry_run))
}

fn describe(undone: &Undone, dry_run: bool) -> String {
    let mut tools = undone.tools.clone();
    tools.dedup();
    let calls = match &undone.tools[..] {
        [] => "nothing".into(),
        [tool] => tool.clone(),
        all => format!("{} calls ({})", all.len(), tools.join(", ")),
    };
    let verb = if dry_run {
        "Dry run; would undo"
    } else {
        "Undid"
    };
    let lines = undone.effects.iter().map(|effect| match effect {
        Effect::Set(difference) => report::put_back(difference),
        Effect::Move { from, to } => format!("moved {} -> {}", one_line(from), one_line(to)),
    });
    let text = match report::list(lines, DEFAULT_BUDGET / 4, "paths") {
        lines if lines.is_empty() => format!("{verb} {}; no file differs.", clip(&calls)),
        lines => format!("{verb} {}:{lines}", clip(&calls)),
    };
    let forced = report::some_paths(&undone.forced).map(|paths| match dry_run {
        true => format!("[This would overwrite later changes to {paths}]"),
        false => format!(
            "[Later changes to {paths} were overwritten. They are in the checkpoint `{}`]",
            clip(&undone.saved_in.join("` or `"))
        ),
    });
    let skipped = (!undone.skipped.is_empty()).then(|| {
        let (calls, tools) = (undone.skipped.len(), clip(&undone.skipped.join(", ")));
        format!(
            "[Passed over {} that could not be kept: {tools}]",
            counted(calls, "call")
        )
    });
    let left = report::some_paths(&undone.left)
        .map(|paths| format!("[Not deleted, since other files are in there now: {paths}]"));
    let remaining = (undone.remaining > 0).then(|| {
        format!(
            "[{} can be undone]",
            counted(undone.remaining, "earlier call")
        )
    });
    with_notes(text, [forced, skipped, left, remaining])
}

fn clip(tools: &str) -> String {
    bx_plugin_kit::clip(tools, 200).into_owned()
}
