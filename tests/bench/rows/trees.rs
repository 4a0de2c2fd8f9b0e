//! Tools that go through a whole source tree, each against the command that a person would use.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bx_bench::Answer;
use serde_json::{Value, json};

use crate::peers::{Peers, Session, Tree, run};
use crate::table::{Row, Target, Unit, medians, milliseconds};

/// Enough that no result is cut, as ripgrep's is not.
const LIMIT: usize = 10_000;

pub fn grep(peers: &Peers, tree: Tree, query: &str) -> Result<Row> {
    let race = Race {
        peers,
        tree,
        set: "codex",
        tool: "grep_search",
    };
    let arguments = json!({"query": query, "limit": LIMIT});
    let times = race.run(
        &arguments,
        peers.ripgrep(tree, &[query]),
        |answer, output| {
            let (ours, theirs) = (places(answer.text()?), places(output));
            let different: Vec<_> = ours.symmetric_difference(&theirs).collect();
            ensure!(
                different.is_empty(),
                "only one of the two found {different:?}"
            );
            Ok(())
        },
    )?;
    Ok(row(
        format!("`grep_search` for `{query}` in {tree}"),
        times,
        "ripgrep",
        1.1,
    ))
}

/// ripgrep also counts the words in code and strings, so it gives a bound and not the answer.
pub fn todo(peers: &Peers, tree: Tree) -> Result<Row> {
    let race = Race {
        peers,
        tree,
        set: "todo",
        tool: "todo_stats",
    };
    let ripgrep = peers.ripgrep(tree, &["--count-matches", "TODO|FIXME"]);
    let times = race.run(&json!({"limit": 100_000}), ripgrep, |answer, output| {
        let bounds: HashMap<&str, u64> = (output.lines())
            .filter_map(|line| line.rsplit_once(':'))
            .map(|(file, count)| Ok((file, count.parse()?)))
            .collect::<Result<_>>()?;
        let files = answer.result["structuredContent"]
            .as_object()
            .context("no structured content")?;
        let mut total = 0;
        for (file, counts) in files.iter().filter(|(key, _)| *key != "[total]") {
            let count: u64 = ["TODO", "FIXME"]
                .iter()
                .filter_map(|kind| counts[kind].as_u64())
                .sum();
            let bound = bounds.get(&**file).copied().unwrap_or(0);
            ensure!(
                (1..=bound).contains(&count),
                "{count} markers in {file}, but {bound} such words"
            );
            total += count;
        }
        let words: u64 = bounds.values().sum();
        ensure!(
            total * 10 >= words * 9,
            "only {total} of {words} such words are markers"
        );
        Ok(())
    })?;
    Ok(row(
        format!("`todo_stats` in {tree}"),
        times,
        "ripgrep",
        1.5,
    ))
}

pub fn symbol(peers: &Peers, tree: Tree, name: &str, defined_in: &str) -> Result<Row> {
    let race = Race {
        peers,
        tree,
        set: "codex",
        tool: "find_symbol",
    };
    let arguments = json!({"name": name, "references": true, "limit": LIMIT});
    let times = race.run(
        &arguments,
        peers.ripgrep(tree, &["--word-regexp", name]),
        |answer, output| {
            let text = answer.text()?;
            let is_definition = |line: &str| {
                line.starts_with(defined_in) && line.contains(&format!(" function {name}"))
            };
            ensure!(
                text.lines().any(is_definition),
                "the definition is not in {text}"
            );
            let ours = places(text);
            ensure!(
                ours.is_subset(&places(output)),
                "ripgrep does not find all of {text}"
            );
            // Statements of this form are calls for certain.
            let calls: Vec<_> = (output.lines())
                .filter(|line| line.contains("= ") && line.contains(&format!("{name}(")))
                .flat_map(places)
                .collect();
            let has_all = !calls.is_empty() && calls.iter().all(|call| ours.contains(call));
            ensure!(has_all, "some of {calls:?} are not in {text}");
            Ok(())
        },
    )?;
    Ok(row(
        format!("`find_symbol` for `{name}` with references in {tree}"),
        times,
        "ripgrep",
        3.0,
    ))
}

/// A name in most files, and the first page of its results.
pub fn common_symbol(peers: &Peers) -> Result<Row> {
    let (tree, name) = (Tree::Go, "err");
    let race = Race {
        peers,
        tree,
        set: "codex",
        tool: "find_symbol",
    };
    let times = race.run(
        &json!({"name": name, "references": true}),
        peers.ripgrep(tree, &["--word-regexp", name]),
        |answer, output| {
            let text = answer.text()?;
            let theirs = places(output);
            // Definitions come first, each as `path:first-last kind` or `path:line kind`.
            let has_name = |line: &str| {
                let (path, lines) = line.split_once(' ')?.0.split_once(':')?;
                let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
                let mut numbers = first.parse().ok()?..=last.parse().ok()?;
                Some(numbers.any(|number| theirs.contains(&(path, number))))
            };
            let right = text.lines().filter(|line| has_name(line) == Some(true));
            ensure!(right.count() == 50, "ripgrep does not find all of {text}");
            Ok(())
        },
    )?;
    let work = format!("`find_symbol` for `{name}` with references in {tree}, the first page");
    Ok(row(work, times, "ripgrep", 2.0))
}

pub fn git_status(peers: &Peers) -> Result<Row> {
    let folder = &peers.tree(Tree::Go);
    let checked = |text: &str, time| {
        let names_all = ["bufio/bufio.go", "bufio/untracked.go"]
            .iter()
            .all(|it| text.contains(it));
        ensure!(
            names_all && text.matches(".go").count() == 2,
            "the status is {text}"
        );
        Ok(time)
    };
    let ask = |session: &mut Session| {
        let (answer, time) = session
            .client
            .call("git_status", &json!({"repo_path": folder}))?;
        checked(answer.text()?, milliseconds(time))
    };
    let (mut ours, mut python) = (peers.bx_mcp("git", folder)?, peers.python_git(folder)?);
    let [ours, git, python] = medians(
        61,
        [
            &mut || ask(&mut ours),
            &mut || {
                let (output, time) = run(peers
                    .sandbox
                    .command("git", folder)
                    .args(["status", "--porcelain"]))?;
                checked(&output, time)
            },
            &mut || ask(&mut python),
        ],
    )?;
    let mut row = row("`git_status` in Go".into(), [ours, git], "git", 1.15);
    row.peers.push(("Python", python));
    Ok(row)
}

struct Race<'a> {
    peers: &'a Peers,
    tree: Tree,
    set: &'a str,
    tool: &'a str,
}

impl Race<'_> {
    /// The tool's time and the command's. `check` gets each of the tool's answers, with the command's output.
    fn run(
        &self,
        arguments: &Value,
        mut command: Command,
        check: impl Fn(&Answer, &str) -> Result<()>,
    ) -> Result<[f64; 2]> {
        let mut session = self.peers.bx_mcp(self.set, &self.peers.tree(self.tree))?;
        let (output, _) = run(&mut command)?;
        let rounds = match self.tree {
            Tree::Go => 31,
            Tree::Linux => 9,
        };
        medians(
            rounds,
            [
                &mut || {
                    let (answer, time) = session.client.call(self.tool, arguments)?;
                    check(&answer, &output)?;
                    Ok(milliseconds(time))
                },
                &mut || Ok(run(&mut command)?.1),
            ],
        )
    }
}

fn row(work: String, [ours, theirs]: [f64; 2], peer: &'static str, most: f64) -> Row {
    Row {
        work,
        unit: Unit::Milliseconds,
        ours,
        peers: vec![(peer, theirs)],
        target: Target::RatioAtMost(most),
    }
}

/// The path and number of each `path:number:text`.
fn places(text: &str) -> BTreeSet<(&str, u64)> {
    let places = text.lines().filter_map(|line| {
        let (path, rest) = line.split_once(':')?;
        Some((path, rest.split_once(':')?.0.parse().ok()?))
    });
    places.collect()
}
