//! Decodes and encodes text. A BOM decides the encoding. Without one the caller's choice applies,
//! and the encoding is never guessed.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::{ErrorKind, Result};

/// A text encoding. The default is UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl Encoding {
    /// The encoding with this WHATWG label, in any letter case, or UTF-8 if none is
    /// [`given`](crate::given).
    pub fn from_label(label: Option<&str>) -> Result<Self> {
        let Some(label) = crate::given(label) else {
            return Ok(Self::default());
        };
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or_else(|| ErrorKind::UnknownEncoding(crate::clip(label, 40).into()).into())
    }

    /// The standard name, which is also a label.
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// Returns the encoding of the BOM at the beginning of `start`, or this encoding if there is no
    /// BOM.
    #[must_use]
    pub fn or_bom(self, start: &[u8]) -> Self {
        encoding_rs::Encoding::for_bom(start).map_or(self, |(encoding, _)| Self(encoding))
    }

    /// Decodes for display. Bytes that do not decode become U+FFFD and set the flag.
    pub fn decode_lossy(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        let (text, _, malformed) = self.0.decode(bytes);
        (text, malformed)
    }

    /// Streams `source` as UTF-8 without a BOM. UTF-8 passes through unchecked; in any other
    /// encoding, bytes that do not decode become U+FFFD.
    pub fn reader<R: Read>(self, source: R) -> impl Read + use<R> {
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding((self.0 != UTF_8).then_some(self.0))
            // Passthrough also stops the decoder from honouring a UTF-8 BOM, so it is on only for
            // UTF-8.
            .utf8_passthru(self.0 == UTF_8)
            .bom_override(true)
            .strip_bom(true)
            .build(source)
    }

    /// Encodes `text` with no BOM. A character that the encoding lacks is an error.
    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        if self.0 == UTF_8 {
            return Ok(text.as_bytes().into());
        }
        // encoding_rs has no UTF-16 encoder.
        if self.0 == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.0 == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        // For a character that the encoding lacks, the encoder writes an HTML escape or a
        // lookalike. Decoding the result again detects both.
        let bytes = self.0.encode(text).0;
        let read_back = self.0.decode_without_bom_handling(&bytes).0;
        if read_back != text {
            let mut read_back = read_back.chars();
            let lacked = text
                .chars()
                .find(|&character| read_back.next() != Some(character));
            let character = lacked.unwrap_or(char::REPLACEMENT_CHARACTER);
            let encoding = self.name();
            return Err(ErrorKind::Unencodable {
                encoding,
                character,
            }
            .into());
        }
        Ok(bytes)
    }
}

/// A file's text, together with its encoding and BOM, so that a changed version can be written in
/// the same form.
#[derive(Clone, Debug)]
pub struct Text {
    content: String,
    encoding: Encoding,
    bom: Vec<u8>,
    /// The original bytes after the BOM. For UTF-8 they equal `content`, and are not kept.
    source: Option<Vec<u8>>,
}

impl Text {
    /// Decodes strictly: [binary](crate::is_binary) content and bytes that do not decode are errors.
    /// A stray NUL is kept like any other character.
    pub fn decode(mut bytes: Vec<u8>, encoding: Encoding) -> Result<Self> {
        if encoding.is_binary(&bytes) {
            return Err(ErrorKind::Binary.into());
        }
        let bom_length = encoding_rs::Encoding::for_bom(&bytes).map_or(0, |(_, length)| length);
        let encoding = encoding.or_bom(&bytes);
        let bom = bytes.drain(..bom_length).collect();
        let (content, malformed) = encoding.0.decode_without_bom_handling(&bytes);
        if malformed {
            let good = content.split('\u{FFFD}').next().unwrap_or_default();
            return Err(ErrorKind::Undecodable {
                encoding: encoding.name(),
                line: good.matches('\n').count() as u64 + 1,
            }
            .into());
        }
        Ok(Self {
            content: content.into_owned(),
            encoding,
            bom,
            source: (encoding.0 != UTF_8).then_some(bytes),
        })
    }

    /// The text, without its BOM and with its line endings as they are.
    pub fn as_str(&self) -> &str {
        &self.content
    }

    /// The encoding that the text was stored in.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The ending that most lines have: `"\r\n"` or `"\n"`.
    pub fn line_ending(&self) -> &'static str {
        let bytes = self.content.as_bytes();
        let crlf = memchr::memmem::find_iter(bytes, b"\r\n").count();
        if crlf * 2 > memchr::memchr_iter(b'\n', bytes).count() {
            "\r\n"
        } else {
            "\n"
        }
    }

    /// Encodes `changed` with this text's encoding and BOM. Fails if that would alter the bytes of
    /// text that did not change.
    pub fn encode(&self, changed: &str) -> Result<Vec<u8>> {
        if let Some(source) = &self.source
            && !(self.encoding.encode(&self.content)).is_ok_and(|again| *again == **source)
        {
            return Err(ErrorKind::Irreversible(self.encoding.name()).into());
        }
        Ok([&self.bom[..], &self.encoding.encode(changed)?].concat())
    }
}
