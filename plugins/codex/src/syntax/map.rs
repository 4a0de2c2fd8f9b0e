//! A map of a folder in a few kilobytes, with the most used definitions first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use bx_plugin::Result;
use bx_plugin_kit::clip;

use super::search::Search;
use super::show::signature;
use super::usage::{Usage, facts, module_name, project_words};
use super::{Definition, Kind, Language, Lines};
use crate::lines::{counted, one_line};

pub const MAP_BYTES: usize = 4000;
/// In a larger tree, uses are counted in an even sample of the files.
const MAX_SAMPLED_FILES: usize = 2000;
/// Only the most imported files are parsed, up to this much text.
const MAX_PARSED_BYTES: usize = 4 << 20;
/// A larger file is nearly always generated.
const MAX_FILE_BYTES: u64 = 512 << 10;
const MAX_ENTRIES_PER_FILE: usize = 8;
const SIGNATURE_BYTES: usize = 72;
const FOLDERS_BYTES: usize = 400;

/// Folders whose files use a project's definitions, but do not make its interface.
const AUXILIARY: &str = "__tests__ bench benches benchmarks build dist doc docs example examples \
    fixtures generated node_modules samples spec test testdata tests third_party vendor";

type File = (PathBuf, Language);

/// A definition that may go on the map.
struct Entry {
    name: String,
    owner: Option<String>,
    line: String,
}

impl Search<'_> {
    /// The map of `files`, which lie in `folder`, in at most `budget` bytes.
    pub fn map(&self, folder: &Path, files: &[File], budget: usize) -> Result<String> {
        let step = files.len().div_ceil(MAX_SAMPLED_FILES).max(1);
        let sample: Vec<_> = files.iter().step_by(step).cloned().collect();
        let top = self.root.path().file_name().map(Path::new);
        let project = project_words(files.iter().map(|(path, _)| path.as_path()).chain(top));
        let read = |path: &Path, language: &Language| {
            (self.read_if_small(path)).map(|text| facts(*language, &text, &project))
        };
        let mut usage = Usage::default();
        for ((path, language), facts) in sample.iter().zip(self.until(&sample, 1, |_| 0, read)?) {
            usage.add(path, *language, facts.unwrap_or_default());
        }

        let is_main = |(path, _): &&File| !is_auxiliary(path.strip_prefix(folder).unwrap_or(path));
        let mut main: Vec<_> = files.iter().filter(is_main).cloned().collect();
        if main.is_empty() {
            main = files.to_vec();
        }
        rank_by_imports(&mut main, &usage);
        let parse =
            |path: &Path, language: &Language| self.entries(path, *language).unwrap_or_default();
        let parsed = self.until(&main, MAX_PARSED_BYTES, |(bytes, _)| *bytes, parse)?;

        let mut namesakes: HashMap<_, usize> = HashMap::new();
        for entry in parsed.iter().flat_map(|(_, entries)| entries) {
            *namesakes
                .entry((&entry.name, entry.owner.is_some()))
                .or_default() += 1;
        }
        let mut ranked = Vec::new();
        for ((path, language), (_, entries)) in main.iter().zip(&parsed) {
            self.context.check_cancelled()?;
            for entry in entries {
                let owner = entry.owner.as_deref();
                let namesakes = namesakes[&(&entry.name, owner.is_some())];
                let users = usage.users((path, *language), owner, &entry.name, namesakes);
                ranked.push((users, path.as_path(), entry));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

        let heading = format!(
            "Map of {}, most used definitions first.{}",
            counted(files.len(), "source file"),
            folders(folder, files)
        );
        let sampled = match parsed.len() < main.len() {
            true => format!("from the {} most imported files; ", parsed.len()),
            false => String::new(),
        };
        let footer =
            format!("[{sampled}narrow `path` for more, or pass `limit` for a full outline]");
        let room = budget.saturating_sub(heading.len() + footer.len() + 1);
        let ranked = ranked.into_iter().map(|(_, path, entry)| (path, entry));
        Ok(format!(
            "{heading}\n{}{footer}",
            group_by_file(ranked, room)
        ))
    }

    fn read_if_small(&self, path: &Path) -> Option<String> {
        let size = self.root.resolve(path).ok()?.metadata().ok()?.len();
        (size <= MAX_FILE_BYTES).then(|| Some(self.read_lossy(path).ok()?.0))?
    }

    /// The size of a file, and its definitions that other files can use.
    fn entries(&self, path: &Path, language: Language) -> Option<(usize, Vec<Entry>)> {
        let text = self.read_if_small(path)?;
        let (source, lines) = (self.parse(path, language, &text).ok()?, Lines::new(&text));
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        let mut enclosing: Vec<Definition<'_>> = Vec::new();
        for definition in source.definitions(None).found {
            enclosing.truncate(definition.depth);
            let in_namespace = enclosing.last().is_none_or(|it| it.kind == Kind::Module);
            let is_member = definition.kind == Kind::Method || !in_namespace;
            let owner = definition.scope.last().filter(|_| is_member);
            let signature = signature(&lines, &definition);
            if is_interface(&definition, &enclosing, &signature, path)
                && seen.insert((owner.copied(), definition.name))
            {
                let label = owner.map(|owner| format!("{owner}: ")).unwrap_or_default();
                let label = if language == Language::Go { "" } else { &label };
                let signature = clip(signature.trim_end_matches([':', ';']), SIGNATURE_BYTES);
                entries.push(Entry {
                    name: definition.name.to_owned(),
                    owner: owner.map(|owner| owner.to_string()),
                    line: format!(
                        "  {} {label}{signature}\n",
                        lines.number(definition.name_start)
                    ),
                });
            }
            enclosing.push(definition);
        }
        Some((text.len(), entries))
    }
}

/// Whether a definition is of a kind that other files call or name, and is not private.
fn is_interface(
    definition: &Definition<'_>,
    enclosing: &[Definition<'_>],
    signature: &str,
    path: &Path,
) -> bool {
    use Kind::*;
    let is_local = |it: &Definition<'_>| {
        matches!(it.kind, Function | Method | Constructor | Variable) || it.name == "tests"
    };
    let has_extension = |extension| path.extension().is_some_and(|it| it == extension);
    let is_public_rust = ["pub", "macro_rules!"]
        .iter()
        .any(|it| signature.starts_with(it))
        || enclosing.last().is_some_and(|it| it.kind == Trait);
    let is_private = definition.name.starts_with(['_', '#'])
        || signature.starts_with("private ")
        || (has_extension("rs") && !is_public_rust)
        || (has_extension("c") && signature.starts_with("static "));
    // `const fs = require("fs")` defines nothing of its own.
    let is_import = signature.contains("require(");
    !matches!(
        definition.kind,
        Field | Variant | Impl | Module | Constructor
    ) && definition.scope.last() != Some(&definition.name)
        && !(is_private || is_import || enclosing.iter().any(is_local))
}

fn is_auxiliary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let marks = [
        "_test.", ".test.", ".spec.", "_spec.", "Test.", "Tests.", ".min.", ".pb.",
    ];
    let is_listed =
        |part: &std::ffi::OsStr| AUXILIARY.split(' ').any(|it| part.eq_ignore_ascii_case(it));
    path.parent()
        .is_some_and(|folder| folder.iter().any(is_listed))
        || name.starts_with("test_")
        || marks.iter().any(|mark| name.contains(mark))
}

/// Sorts the files that are imported most to the front. A package's imports are shared among its
/// files, so that one large package does not use up all the parsing.
fn rank_by_imports(files: &mut [File], usage: &Usage<'_>) {
    let mut sharing: HashMap<String, usize> = HashMap::new();
    for (path, language) in files.iter() {
        *sharing
            .entry(module_name(*language, path).into())
            .or_default() += 1;
    }
    files.sort_by_cached_key(|(path, language)| {
        let module = module_name(*language, path);
        Reverse(usage.importers(module) * 100 / sharing[module].isqrt())
    });
}

/// The largest subfolders, each with its number of source files.
fn folders(folder: &Path, files: &[File]) -> String {
    let mut counts: BTreeMap<&Path, usize> = BTreeMap::new();
    for (path, _) in files {
        let depth = path.strip_prefix(folder).unwrap_or(path).iter().count();
        if let Some(top) = path
            .ancestors()
            .nth(depth.saturating_sub(1))
            .filter(|_| depth > 1)
        {
            *counts.entry(top).or_default() += 1;
        }
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let mut text = String::new();
    for (path, count) in counts {
        let separator = if text.is_empty() { " Folders: " } else { ", " };
        let item = format!("{separator}{}/ {count}", one_line(path));
        if text.len() + item.len() > FOLDERS_BYTES {
            return text + ", …";
        }
        text += &item;
    }
    text
}

/// The first entries that fit in `room` bytes, each under its file's name.
fn group_by_file<'a>(
    ranked: impl Iterator<Item = (&'a Path, &'a Entry)>,
    mut room: usize,
) -> String {
    let mut groups: Vec<(&Path, Vec<&str>)> = Vec::new();
    for (path, entry) in ranked {
        let known = groups.iter().position(|(other, _)| *other == path);
        if known.is_some_and(|index| groups[index].1.len() == MAX_ENTRIES_PER_FILE) {
            continue;
        }
        let heading = known.map_or(one_line(path).len() + 1, |_| 0);
        let Some(rest) = room.checked_sub(heading + entry.line.len()) else {
            break;
        };
        room = rest;
        match known {
            Some(index) => groups[index].1.push(&entry.line),
            None => groups.push((path, vec![&entry.line])),
        }
    }
    let print =
        |(path, lines): (&Path, Vec<&str>)| format!("{}\n{}", one_line(path), lines.concat());
    groups.into_iter().map(print).collect()
}
