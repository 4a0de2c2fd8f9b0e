use std::fmt;

use bx_plugin::{Context, Result, Structured, bail, tool};
use bx_plugin_kit::{clip, given};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::note::Note;
use crate::page::TwoFormPage;
use crate::scan::Scanner;
use crate::section::Section;
use crate::settings::ALL;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Args {
    /// ALL (default), TODO, FIXME or a configured marker.
    pub kind: Option<String>,
    /// Only this folder or file, such as src/.
    pub path_prefix: Option<String>,
    /// Markers to skip.
    pub offset: Option<usize>,
    /// Most markers to return. Default: what fits in 32 KiB.
    pub limit: Option<usize>,
    /// For files that are not UTF-8, such as gbk.
    pub encoding: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    pub result: Vec<Item>,
    /// All matching markers, if this is not all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    /// Files that could not be read or decoded.
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Item {
    file: String,
    line: usize,
    kind: String,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    /// In a notebook, the cell's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    cell: Option<usize>,
}

/// Lists the TODO and FIXME markers in comments, docstrings and prose, by file and line.
#[tool(read_only)]
pub fn list_todos(#[args] args: Args, context: &Context) -> Result<Structured<Listing>> {
    let (listing, text) = list(&args, context)?;
    Ok(Structured::new(listing, text))
}

/// One page of markers, as data and as text.
pub fn list(args: &Args, context: &Context) -> Result<(Listing, String)> {
    let scanner = Scanner::new(context, args.encoding.as_deref())?;
    let wanted = choose_kind(given(args.kind.as_deref()).unwrap_or(ALL), &scanner.kinds)?;
    let scanned = scanner.scan(args.path_prefix.as_deref(), |sections| {
        read_notes(sections, wanted)
    })?;
    let total = scanned.files.iter().map(|(_, notes)| notes.len()).sum();

    let mut page = TwoFormPage::new(args.offset, args.limit);
    let notes = scanned
        .files
        .iter()
        .flat_map(|(file, notes)| notes.iter().map(move |note| (file, note)));
    let items = notes
        .skip(page.text.next_offset())
        .map(|(file, (line, cell, kind, note))| Item {
            file: file.clone(),
            line: *line,
            kind: scanner.kinds[*kind].clone(),
            text: note.text.clone(),
            owner: note.owner.clone(),
            cell: *cell,
        });
    let result: Vec<Item> = items
        .take_while(|item| page.push(&item.to_string(), item))
        .collect();

    let next_offset = Some(page.text.next_offset()).filter(|&next| next < total);
    let text = [&[page.text.finish(total, "markers")], &scanned.warnings[..]]
        .concat()
        .join("\n");
    let total = (result.len() < total).then_some(total);
    let warnings = Some(scanned.warnings).filter(|warnings| !warnings.is_empty());
    Ok((
        Listing {
            result,
            total,
            next_offset,
            warnings,
        },
        text,
    ))
}

/// The index of the kind that was asked for, or `None` for all.
fn choose_kind(typed: &str, kinds: &[String]) -> Result<Option<usize>> {
    let word = typed.trim().to_uppercase();
    let index = kinds.iter().position(|kind| *kind == word);
    if index.is_none() && word != ALL && !word.is_empty() {
        bail!(
            "kind must be {} or {ALL}, not {:?}.",
            kinds.join(", "),
            clip(typed, 40)
        );
    }
    Ok(index)
}

/// The line, cell, kind and note of each wanted marker.
fn read_notes(
    sections: &[Section],
    wanted: Option<usize>,
) -> Vec<(usize, Option<usize>, usize, Note)> {
    let notes = sections.iter().flat_map(|section| {
        let markers = section
            .lines()
            .filter(|(_, marker)| wanted.is_none_or(|kind| kind == marker.kind));
        markers.map(|(line, marker)| {
            (
                line,
                section.cell,
                marker.kind,
                Note::read(&section.text, marker),
            )
        })
    });
    notes.collect()
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.kind)?;
        if let Some(owner) = &self.owner {
            write!(f, "({owner})")?;
        }
        if !self.text.is_empty() {
            write!(f, ": {}", self.text)?;
        }
        self.cell.map_or(Ok(()), |cell| write!(f, " [cell {cell}]"))
    }
}
