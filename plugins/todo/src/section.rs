//! The parts of a file that are searched for markers: all of it, or each cell of a notebook.

use std::borrow::Cow;
use std::io;

use memchr::memchr_iter;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::markers::{Marker, Markers, check_count};

pub struct Section<'t> {
    pub text: Cow<'t, [u8]>,
    pub markers: Vec<Marker>,
    /// Its number from 1, if it is a notebook's cell.
    pub cell: Option<usize>,
    /// For a cell, where each of its JSON strings starts in `text`, and its line in the file.
    strings: Vec<(usize, usize)>,
}

impl<'t> Section<'t> {
    /// The sections that hold a marker, in the file called `name`.
    pub fn find(name: &str, text: &'t [u8], markers: &Markers) -> io::Result<Vec<Self>> {
        let is_notebook =
            (name.rsplit_once('.')).is_some_and(|(_, ending)| ending.eq_ignore_ascii_case("ipynb"));
        let mut sections = if is_notebook {
            cells(text, markers)?
        } else {
            vec![Self {
                markers: markers.find(name, text)?,
                text: text.into(),
                cell: None,
                strings: Vec::new(),
            }]
        };
        sections.retain(|section| !section.markers.is_empty());
        Ok(sections)
    }

    /// Each marker, with its line in the file.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &Marker)> {
        let mut counter = LineCounter::new(&self.text);
        self.markers.iter().map(move |marker| {
            let at = marker.word.start;
            let strings_begun = self.strings.partition_point(|(start, _)| *start <= at);
            let in_cell = self.strings[..strings_begun].last().map(|(_, line)| *line);
            (in_cell.unwrap_or_else(|| counter.line_at(at)), marker)
        })
    }
}

#[derive(Deserialize)]
struct Notebook<'t> {
    #[serde(borrow)]
    cells: Vec<Cell<'t>>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    language_info: Value,
    kernelspec: Value,
}

#[derive(Deserialize)]
struct Cell<'t> {
    cell_type: String,
    /// A list of strings, or one string.
    #[serde(borrow)]
    source: &'t RawValue,
}

/// Code cells are read in the kernel's language and the others as prose. Outputs are not read.
fn cells<'t>(file: &[u8], markers: &Markers) -> io::Result<Vec<Section<'t>>> {
    let invalid =
        |error| io::Error::other(format!("is not a valid notebook of format 4 ({error})"));
    let notebook: Notebook = serde_json::from_slice(file).map_err(invalid)?;
    let code_name = format!("cell{}", notebook.metadata.extension());
    let mut counter = LineCounter::new(file);
    let (mut sections, mut count) = (Vec::new(), 0);
    for (number, cell) in (1..).zip(notebook.cells) {
        let (mut text, mut strings) = (String::new(), Vec::new());
        let parts = serde_json::from_str(cell.source.get()).unwrap_or_else(|_| vec![cell.source]);
        for part in parts.iter().map(|part: &&RawValue| part.get()) {
            let offset = part.as_ptr().addr() - file.as_ptr().addr();
            strings.push((text.len(), counter.line_at(offset)));
            text += &serde_json::from_str::<String>(part).map_err(invalid)?;
        }
        let name = if cell.cell_type == "code" {
            &code_name
        } else {
            "cell.md"
        };
        let markers = markers.find(name, text.as_bytes())?;
        count += markers.len();
        check_count(count)?;
        sections.push(Section {
            markers,
            text: text.into_bytes().into(),
            cell: Some(number),
            strings,
        });
    }
    Ok(sections)
}

impl Metadata {
    /// That of a source file in the kernel's language. A notebook that was never run may not say,
    /// but Python's comments are also those of R and Julia.
    fn extension(&self) -> &str {
        let language = self.kernelspec["language"].as_str().unwrap_or_default();
        let by_language = match &*language.to_ascii_lowercase() {
            "c++" | "c++17" | "c++20" => ".cpp",
            "c#" => ".cs",
            "go" => ".go",
            "java" => ".java",
            "javascript" | "typescript" => ".ts",
            "rust" => ".rs",
            "scala" => ".scala",
            "sql" => ".sql",
            _ => ".py",
        };
        self.language_info["file_extension"]
            .as_str()
            .unwrap_or(by_language)
    }
}

/// Gives the lines of offsets that come in rising order.
struct LineCounter<'t> {
    text: &'t [u8],
    offset: usize,
    line: usize,
}

impl<'t> LineCounter<'t> {
    fn new(text: &'t [u8]) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
        }
    }

    fn line_at(&mut self, offset: usize) -> usize {
        self.line += memchr_iter(b'\n', &self.text[self.offset..offset]).count();
        self.offset = offset;
        self.line
    }
}
