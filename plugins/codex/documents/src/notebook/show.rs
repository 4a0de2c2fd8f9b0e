//! Shows cells as their source, with short outputs.

use std::fmt::Write;

use super::Notebook;
use super::outputs::Output;
use crate::image::{self, Image};
use crate::selection::Selection;
use crate::{Format, IsCancelled, Result, start_of};

/// The most bytes of a cell's source and of its outputs: among other cells, and when it is alone.
const IN_A_LIST: Limits = Limits {
    source: 16 << 10,
    outputs: 400,
};
const ALONE: Limits = Limits {
    source: 256 << 10,
    outputs: 16 << 10,
};

/// Together a cell's images stay within what one result can hold.
const MAX_IMAGES: usize = 8;
const MAX_IMAGES_BYTES: usize = 4 << 20;

struct Limits {
    source: usize,
    outputs: usize,
}

/// Some cells of a notebook.
#[derive(Debug)]
pub struct Shown {
    /// The cells, and a closing note.
    pub text: String,
    /// The images in the outputs of a cell that was asked for alone.
    pub images: Vec<Image>,
}

impl Notebook<'_> {
    /// Shows the `cells`, such as `all`, `2-5` or one cell's id, as far as they fit in `budget`
    /// bytes. A cell that is asked for alone comes with longer outputs and with its images.
    pub fn show(&self, cells: &str, budget: usize, is_cancelled: IsCancelled) -> Result<Shown> {
        let by_id = self.find(cells).ok().map(|number| number.to_string());
        let selection =
            Selection::parse(by_id.as_deref().unwrap_or(cells), self.cells.len(), "cell")?;
        let (is_alone, mut images) = (by_id.is_some(), Vec::new());
        let text = selection.show(budget, |number| {
            let mut outputs = String::new();
            for output in self
                .cell(number)?
                .outputs
                .into_iter()
                .flatten()
                .map(Output::parse)
            {
                output.write(&mut outputs, is_alone);
                if is_alone && let Some(bytes) = output.image() {
                    outputs += &attach(bytes, &mut images, is_cancelled);
                }
            }
            self.show_cell(number, &outputs, is_alone)
        })?;
        Ok(Shown { text, images })
    }

    fn show_cell(&self, number: usize, outputs: &str, is_alone: bool) -> Result<String> {
        let (cell, source) = (self.cell(number)?, self.source(number)?);
        let mut text = format!("[cell {number}: {}", start_of(&cell.cell_type, 20));
        // An id that is a small number would be taken for a cell's number.
        if let Some(id) = cell
            .id
            .filter(|id| id.parse().map_or(true, |id: usize| id > self.cells.len()))
        {
            _ = write!(text, ", id {}", start_of(&id, 64));
        }
        let (limits, more) = if is_alone {
            (ALONE, "a plain read has all".into())
        } else {
            (IN_A_LIST, format!("cells={number} shows more"))
        };
        _ = writeln!(
            text,
            "]\n{}",
            shorten(source.trim_end_matches('\n'), limits.source, &more)
        );
        if !outputs.trim().is_empty() {
            _ = write!(
                text,
                "[output]\n{}",
                shorten(outputs.trim_end(), limits.outputs, &more)
            );
        }
        Ok(text)
    }
}

/// Adds an image to the result. Gives a line for the text if there is something to say about it.
fn attach(bytes: Vec<u8>, images: &mut Vec<Image>, is_cancelled: IsCancelled) -> String {
    let attached: usize = images.iter().map(|image| image.bytes.len()).sum();
    let prepared = match Format::of(&bytes) {
        _ if images.len() == MAX_IMAGES => Err("is one too many for a result".into()),
        Some(Format::Image(format)) => image::prepare(bytes, format, None, is_cancelled),
        _ => Err("is damaged".into()),
    };
    match prepared {
        Ok(image) if attached + image.bytes.len() <= MAX_IMAGES_BYTES => {
            images.push(image);
            String::new()
        }
        Ok(_) => "[this image does not fit in the result]\n".into(),
        Err(problem) => format!("[this image {problem}]\n"),
    }
}

/// Keeps the start and the end, where an error or a final figure stands.
fn shorten(text: &str, max_bytes: usize, more: &str) -> String {
    // The note must save more than it costs.
    if text.len() <= max_bytes + 100 {
        return text.into();
    }
    let start = start_of(text, max_bytes * 2 / 3);
    let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let end = &text[text.ceil_char_boundary(text.len() - max_bytes / 3)..];
    let end = end.split_once('\n').map_or(end, |(_, lines)| lines);
    let left_out = text.len() - start.len() - end.len();
    format!("{start}\n[{left_out} bytes left out; {more}]\n{end}")
}
