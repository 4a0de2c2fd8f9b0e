//! Checks an image, and scales it to what models accept.
//!
//! A client sends an image again with every later request, so one that a model's API refuses ends
//! the whole conversation. No image is passed on without having been decoded to its end.

mod decode;
mod encode;
mod scale;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::decode::{Header, RowSink};
use self::scale::Scaler;
use crate::selection::Selection;
use crate::{IsCancelled, Result};

/// Anthropic's API refuses a longer side once a request holds over 20 images.
const MAX_SIDE: usize = 2000;

/// In base64 this is 5 MB, the most that the same API takes.
const MAX_BYTES: usize = 3_750_000;

/// Decoding takes up to four bytes for each.
const MAX_PIXELS: usize = 64 << 20;

/// The formats that models accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum ImageFormat {
    Png,
    Jpeg,
    Gif,
    WebP,
}

impl ImageFormat {
    /// The media type.
    pub fn mime_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::WebP => "image/webp",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Png => "PNG",
            Self::Jpeg => "JPEG",
            Self::Gif => "GIF",
            Self::WebP => "WebP",
        }
    }
}

/// An image that any model accepts.
#[derive(Debug)]
pub struct Image {
    /// The original bytes, if they were acceptable as they were.
    pub bytes: Vec<u8>,
    /// The format of `bytes`.
    pub format: ImageFormat,
    /// What was done to the image, if anything was.
    pub note: Option<String>,
}

/// Makes the image in `bytes` acceptable. A tall one, such as a screenshot of a whole web page, is
/// also divided into strips that can still be read, and `page` picks one of those.
pub fn prepare(
    bytes: Vec<u8>,
    format: ImageFormat,
    page: Option<&str>,
    is_cancelled: IsCancelled,
) -> Result<Image> {
    let mut conversion = Conversion {
        page,
        is_small_file: bytes.len() <= MAX_BYTES,
        is_cancelled,
        scaler: None,
        notes: Vec::new(),
    };
    let header = decode::decode(&bytes, format, &mut conversion)?;
    let Some(scaler) = conversion.scaler else {
        let note = None;
        return Ok(Image {
            bytes,
            format,
            note,
        });
    };
    drop(bytes);
    let (bytes, format) = encode::encode(scaler.finish(), format, header.exif.as_deref())?;
    let note = Some(format!("[{}]", conversion.notes.join("; ")));
    Ok(Image {
        bytes,
        format,
        note,
    })
}

/// Decides from the header whether the image must change, and if so collects its new pixels.
struct Conversion<'a> {
    page: Option<&'a str>,
    is_small_file: bool,
    is_cancelled: IsCancelled<'a>,
    scaler: Option<Scaler>,
    notes: Vec<String>,
}

impl RowSink for Conversion<'_> {
    fn begin(&mut self, header: &Header) -> Result<()> {
        let Header { width, height, .. } = *header;
        let rows = self.rows_to_show(width, height)?;
        let longest = width.max(rows.len());
        let fit = |side: usize| (side * longest.min(MAX_SIDE) / longest).max(1);
        let (new_width, new_height) = (fit(width), fit(rows.len()));
        if longest > MAX_SIDE {
            let note = format!(
                "scaled from {width}x{} to {new_width}x{new_height}",
                rows.len()
            );
            self.notes.insert(0, note);
        } else if !self.is_small_file {
            self.notes.push("compressed again to fit in 5 MB".into());
        }
        self.notes.extend(header.flaw.map(Into::into));
        if !self.notes.is_empty() {
            self.scaler = Some(Scaler::new(
                width,
                rows,
                header.channels,
                new_width,
                new_height,
            ));
        }
        Ok(())
    }

    fn row(&mut self, pixels: &[u8]) -> Result<()> {
        if (self.is_cancelled)() {
            return Err("cancelled".into());
        }
        if let Some(scaler) = &mut self.scaler {
            scaler.push(pixels);
        }
        Ok(())
    }
}

impl Conversion<'_> {
    fn rows_to_show(&mut self, width: usize, height: usize) -> Result<Range<usize>> {
        let strip = width.max(MAX_SIDE);
        let is_tall = height > 2 * strip;
        let pages = if is_tall { height.div_ceil(strip) } else { 1 };
        let chosen = self
            .page
            .map(|page| Selection::parse(page, pages, "page"))
            .transpose()?;
        match chosen.and_then(|chosen| chosen.single()) {
            _ if !is_tall => Ok(0..height),
            Some(page) => {
                let rows = (page - 1) * strip..(page * strip).min(height);
                let (first, last) = (rows.start + 1, rows.end);
                self.notes.push(format!(
                    "page {page} of {pages}: rows {first}-{last} of {height}"
                ));
                Ok(rows)
            }
            None => {
                self.notes.push(format!(
                    "to see a part larger, pass `pages` as one number from 1 to {pages}"
                ));
                Ok(0..height)
            }
        }
    }
}
