//! Reads the files that are not shown as lines: images, PDFs and a notebook's cells.

use bx_documents::image::{self, Image, ImageFormat};
use bx_documents::notebook::Notebook;
use bx_documents::{describe_binary, pdf};
use bx_plugin::{Content, Context, Output, Result};
use bx_plugin_kit::{Encoding, RootPath};

use super::turns::DOCUMENTS;
use crate::hash;

pub fn image(
    path: &RootPath,
    format: ImageFormat,
    page: Option<&str>,
    context: &Context,
) -> Result<Output> {
    DOCUMENTS.take_until_sent(context)?;
    let prepared = image::prepare(path.read()?, format, page, &|| context.is_cancelled());
    let image = prepared.map_err(|problem| format!("{path}: {problem}"))?;
    let output = Output::from(content(&image));
    Ok(image.note.into_iter().fold(output, Output::with))
}

pub fn pdf(
    path: &RootPath,
    pages: Option<&str>,
    budget: usize,
    context: &Context,
) -> Result<String> {
    // One call can read several PDFs, so it must not keep this turn.
    let _turn = DOCUMENTS.wait(context)?;
    let text = pdf::text(path.read()?, pages.unwrap_or("all"), budget, &|| {
        context.is_cancelled()
    });
    Ok(text.map_err(|problem| format!("{path}: {problem}"))?)
}

pub fn cells(path: &RootPath, cells: &str, budget: usize, context: &Context) -> Result<Output> {
    DOCUMENTS.take_until_sent(context)?;
    let bytes = path.read()?;
    // JSON is Unicode, whatever the setting says of other files.
    let (text, _) = Encoding::default().decode_lossy(&bytes);
    let shown = Notebook::parse(&text)
        .and_then(|notebook| notebook.show(cells, budget, &|| context.is_cancelled()))
        .map_err(|problem| format!("{path}: {problem}"))?;
    let output = Output::text(format!("{}\n[hash {}]", shown.text, hash::of(&bytes)));
    Ok(shown.images.iter().map(content).fold(output, Output::with))
}

/// For a plain read of a notebook, whose JSON can be many times as long as its code.
pub fn notebook_hint(path: &RootPath) -> &'static str {
    match path.relative().extension() {
        Some(extension) if extension.eq_ignore_ascii_case("ipynb") => {
            "[a notebook: read_file with cells=all shows its cells, with short outputs]\n"
        }
        _ => "",
    }
}

/// Why the binary file that begins with `start` is refused. `rule` says what the tool accepts.
pub fn binary_error(path: &RootPath, start: &[u8], rule: &str) -> bx_plugin::Error {
    // In UTF-16, every other byte of Latin text is a NUL.
    let is_latin = |letter: usize| {
        let is_letter = |pair: &[u8; 2]| {
            pair[1 - letter] == 0 && matches!(pair[letter], b'\t'..=b'\r' | b' '..=b'~')
        };
        let pairs = start.as_chunks().0;
        pairs.iter().filter(|pair| is_letter(pair)).count() * 2 > pairs.len()
    };
    let utf16 = [(0, "utf-16le"), (1, "utf-16be")]
        .into_iter()
        .find(|(letter, _)| is_latin(*letter));
    match (utf16, describe_binary(start)) {
        (Some((_, label)), _) => format!(
            "{path}: is binary, or UTF-16 text with no BOM; for that, pass `encoding`: {label}"
        ),
        (None, Some(what)) => {
            format!("{path}: is binary: {what}. {rule}")
        }
        (None, None) => format!("{path}: is binary, in a format that is not recognized"),
    }
    .into()
}

fn content(image: &Image) -> Content {
    Content::image(&image.bytes, image.format.mime_type())
}
