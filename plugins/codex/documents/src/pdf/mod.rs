//! A PDF's text, by pages.
//!
//! `hayro-syntax` reads the file's objects. The libraries that also extract text take several times
//! as long to compile, so the text operators are interpreted here.

mod content;
mod encoding;
mod font;
mod layout;
mod subprocess;
#[cfg(test)]
mod tests;

use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};

use crate::selection::Selection;
use crate::{IsCancelled, Result, start_of};

/// A page of a book has about 3 KB.
const MAX_PAGE_BYTES: usize = 256 << 10;

/// The text of the `pages`, such as `all` or `2-5`, as far as they fit in `budget` bytes.
pub fn text(
    bytes: Vec<u8>,
    pages: &str,
    budget: usize,
    is_cancelled: IsCancelled,
) -> Result<String> {
    subprocess::run(move || extract(bytes, pages, budget), is_cancelled)
}

fn extract(bytes: Vec<u8>, pages: &str, budget: usize) -> Result<String> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            "is a PDF that needs a password"
        }
        LoadPdfError::Decryption(_) => "is a PDF with a kind of encryption that is not supported",
        LoadPdfError::Invalid => "is a PDF that is cut short or damaged",
    })?;
    let all = pdf.pages();
    let mut fonts = font::Cache::default();
    Selection::parse(pages, all.len(), "page")?.show(budget, |number| {
        let text = content::text_of(&all[number - 1], &mut fonts);
        let unknown = text.matches(char::REPLACEMENT_CHARACTER).count();
        Ok(if text.is_empty() {
            format!("[page {number} has no text; it may be blank, a scan or a drawing]")
        } else if unknown * 2 > text.chars().filter(|it| !it.is_whitespace()).count() {
            format!(
                "[page {number} cannot be read: its fonts do not say which characters they draw]"
            )
        } else if text.len() > MAX_PAGE_BYTES {
            let (start, limit) = (start_of(&text, MAX_PAGE_BYTES), MAX_PAGE_BYTES >> 10);
            format!("[page {number}]\n{start}\n[cut at {limit} KiB, the limit for a page]")
        } else {
            format!("[page {number}]\n{text}")
        })
    })
}
