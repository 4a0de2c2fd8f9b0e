//! The uses that a result lists, and the `sites` by which the caller chooses among them.
//!
//! A site is a position, or a group such as `ctx.invoke`: the uses that are spelled so and whose
//! meaning syntax cannot tell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use bx_plugin::{Result, bail};
use bx_plugin_kit::{RootPath, clip};

use super::facts::facts;
use super::plan::{FilePlan, Plan, Verdict};
use super::resolve::{Meaning, Resolver};
use crate::lines::counted;
use crate::report::list;
use crate::syntax::search::Search;
use crate::syntax::{Lines, Symbol};

const MAX_RECEIVER_BYTES: usize = 60;

/// An identifier that needs the caller's attention.
pub struct Site {
    pub verdict: Verdict,
    pub group: String,
    /// `path:line:column:text`
    pub line: String,
}

/// The use of `name` at `offset` with the word before it: `ctx.name`, `().name` or `name`.
pub fn group(text: &str, offset: usize, name: &str) -> String {
    let before = text[..offset].trim_end();
    let selectors = ["?->", "?.", "&.", "->", "::", "."];
    let Some(receiver) = selectors.iter().find_map(|it| before.strip_suffix(it)) else {
        return name.to_owned();
    };
    let receiver = receiver.trim_end();
    let receiver =
        &receiver[receiver.ceil_char_boundary(receiver.len().saturating_sub(MAX_RECEIVER_BYTES))..];
    match receiver
        .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
    {
        Some(word) if !word.is_empty() => format!("{word}.{name}"),
        _ => format!("().{name}"),
    }
}

/// The sites, one a line. If they do not fit in `budget`, it is shared among their groups, so that
/// a large group cannot hide a small one.
pub fn show(sites: &[&Site], mut budget: usize) -> String {
    let lines =
        |sites: &[&Site], budget| list(sites.iter().map(|site| site.line.clone()), budget, "lines");
    if sites.iter().map(|site| site.line.len() + 1).sum::<usize>() <= budget {
        return lines(sites, budget);
    }
    let mut groups: BTreeMap<&str, Vec<&Site>> = BTreeMap::new();
    for site in sites {
        groups.entry(&site.group).or_default().push(site);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, sites)| sites.len());
    let (total, count) = (budget, groups.len());
    let show_group = |(index, (group, sites)): (usize, &(&str, Vec<&Site>))| {
        let heading = format!("`{group}`, {}:", counted(sites.len(), "use"));
        let shown = lines(
            sites,
            (budget / (count - index)).saturating_sub(heading.len() + 30),
        );
        budget = budget.saturating_sub(heading.len() + shown.len());
        heading + &shown
    };
    list(
        groups.iter().enumerate().map(show_group),
        total * 2,
        "groups",
    )
}

/// Renames exactly the identifiers that `sites` choose.
pub fn plan(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    symbol: &Symbol<'_>,
    sites: &[&str],
) -> Result<Plan> {
    let name = symbol.name;
    let (mut groups, mut positions) = (BTreeSet::new(), BTreeMap::<PathBuf, Vec<_>>::new());
    for site in sites {
        let bare = site.trim().trim_matches('`');
        match position(site) {
            Some((path, line, column)) => {
                let path = search.root.resolve(path)?.relative().to_owned();
                positions
                    .entry(path)
                    .or_default()
                    .push((line, column, *site));
            }
            None if bare.ends_with(name) => {
                groups.insert(group(bare, bare.len() - name.len(), name));
            }
            None => bail!(
                "site `{}` has no line. Pass `path:line`, `path:line:column` or a group such as `value.{name}`",
                clip(site, 200)
            ),
        }
    }
    let (mut plan, facts) = Plan::read(search, scope, name, |path, source| {
        facts(source, path, symbol)
    })?;
    let items: Vec<_> = facts.iter().flat_map(|file| file.items.clone()).collect();
    let resolver = (!groups.is_empty()).then(|| Resolver::new(search, name, &items));
    let mut unmatched = groups.clone();
    for (file, facts) in plan.files.iter_mut().zip(&facts) {
        search.context.check_cancelled()?;
        for (offset, form) in &facts.uses {
            let group = group(&file.text, *offset, name);
            let is_unknown = |resolver: &Resolver<'_>| {
                matches!(resolver.meaning(&facts.file, form), Meaning::Unknown)
            };
            let verdict = if !file.is_in_scope {
                Verdict::Outside
            } else if groups.contains(&group) && resolver.as_ref().is_some_and(is_unknown) {
                unmatched.remove(&group);
                Verdict::Rename
            } else {
                Verdict::Unchosen
            };
            file.verdicts.push((*offset, verdict));
        }
        if let Some(positions) = positions.remove(&file.path) {
            choose(file, name, &positions)?;
        }
    }
    if let Some((.., site)) = positions.values().flatten().next() {
        bail!(
            "site `{}`: that is not a source file that holds `{name}`. No file was changed",
            clip(site, 200)
        );
    }
    if let Some(group) = unmatched.first() {
        bail!(
            "site `{group}`: no use of unknown type in `{scope}` is spelled so. No file was changed"
        );
    }
    plan.method = "as chosen by `sites`".into();
    Ok(plan)
}

/// Marks the identifier at each line and column for renaming.
fn choose(
    file: &mut FilePlan,
    name: &str,
    positions: &[(usize, Option<usize>, &str)],
) -> Result<()> {
    let lines = Lines::new(&file.text);
    for (line, column, site) in positions {
        let start = file
            .verdicts
            .partition_point(|(offset, _)| lines.number(*offset) < *line);
        let end = file
            .verdicts
            .partition_point(|(offset, _)| lines.number(*offset) <= *line);
        let position = |index: usize| lines.position(file.verdicts[index].0);
        let chosen = match column {
            Some(column) => {
                (start..end).find(|&index| position(index) == format!("{line}:{column}"))
            }
            None => (end - start == 1).then_some(start),
        };
        let Some(index) = chosen else {
            let found: Vec<_> = (start..end).take(10).map(position).collect();
            let problem = match &found[..] {
                [] => "is not on that line".to_owned(),
                _ => format!("is at {}; pass the line and column", found.join(", ")),
            };
            bail!(
                "site `{}`: `{name}` {problem}. No file was changed",
                clip(site, 200)
            );
        };
        file.verdicts[index].1 = Verdict::Rename;
        file.is_in_scope = true;
    }
    Ok(())
}

/// Text after the position is ignored, so that a line of a result can be passed as it is.
fn position(site: &str) -> Option<(&str, usize, Option<usize>)> {
    site.match_indices(':').find_map(|(colon, _)| {
        let mut numbers = site[colon + 1..]
            .split(':')
            .map(|part| part.trim().parse().ok());
        Some((
            site[..colon].trim(),
            numbers.next()??,
            numbers.next().flatten(),
        ))
    })
}
