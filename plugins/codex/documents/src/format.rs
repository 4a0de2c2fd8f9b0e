//! Tells what a file is from its first bytes.

use crate::image::ImageFormat;

/// A format that is not read as lines of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An image of a kind that models accept.
    Image(ImageFormat),
    /// A PDF.
    Pdf,
}

impl Format {
    /// The format of the file that begins with `start`.
    pub fn of(start: &[u8]) -> Option<Self> {
        let begins = |signature: &[u8]| start.starts_with(signature);
        Some(Self::Image(if begins(b"\x89PNG\r\n") {
            ImageFormat::Png
        } else if begins(b"\xFF\xD8\xFF") {
            ImageFormat::Jpeg
        } else if (begins(b"GIF87a") || begins(b"GIF89a")) && start.contains(&0) {
            ImageFormat::Gif
        } else if begins(b"RIFF") && start.get(8..12) == Some(b"WEBP") {
            ImageFormat::WebP
        } else {
            let start = start.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(start);
            return start
                .trim_ascii_start()
                .starts_with(b"%PDF-")
                .then_some(Self::Pdf);
        }))
    }
}

/// What a binary file is, such as `a zip archive`, if its first bytes tell.
pub fn describe_binary(start: &[u8]) -> Option<String> {
    use infer::MatcherType as Kind;
    let found = infer::get(start).filter(|found| found.matcher_type() != Kind::Text)?;
    let name = match found.extension() {
        "elf" => "an ELF program, library or object file",
        "exe" | "dll" => "a Windows program or library",
        "mach" => "a Mach-O program or library",
        "class" => "a Java class file",
        "wasm" => "a WebAssembly module",
        "sqlite" => "an SQLite database",
        "gz" => "gzip-compressed data",
        "zip" => "a zip archive",
        "tar" => "a tar archive",
        "docx" => "a Word document",
        "xlsx" => "an Excel workbook",
        "pptx" => "a PowerPoint presentation",
        // Old Office files and Windows installers share this container.
        "doc" | "xls" | "ppt" | "msi" => "an OLE compound file, such as an old Office document",
        extension => {
            let kind = match found.matcher_type() {
                Kind::Image => "an image",
                Kind::Audio => "audio",
                Kind::Video => "a video",
                Kind::Font => "a font",
                Kind::Book | Kind::Doc => "a document",
                _ => "a file",
            };
            return Some(format!("{kind} in {} format", extension.to_uppercase()));
        }
    };
    Some(name.into())
}
