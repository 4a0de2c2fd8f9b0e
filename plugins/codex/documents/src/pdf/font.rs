//! The text and the width of each code in a font (ISO 32000-1, sections 9.6, 9.7 and 9.10).

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use encoding_rs::Encoding;
use hayro_cmap::{BfString, CMap};
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};

use super::encoding;

const UNKNOWN: &str = "\u{FFFD}";

/// Fonts by the text of their dictionaries, since pages share them.
#[derive(Default)]
pub(super) struct Cache(HashMap<Vec<u8>, Rc<Font>>);

impl Cache {
    pub(super) fn get(&mut self, font: &Dict) -> Rc<Font> {
        if let Some(known) = self.0.get(font.data()) {
            return Rc::clone(known);
        }
        let new = Rc::new(Font::new(font));
        self.0.insert(font.data().to_owned(), Rc::clone(&new));
        new
    }
}

pub(super) struct Glyph<'t> {
    pub(super) text: &'t str,
    /// As a part of the font's size.
    pub(super) width: f64,
    /// Word spacing applies to the single byte 32, whatever it draws.
    pub(super) is_space_code: bool,
}

pub(super) struct Font {
    codes: Codes,
    to_unicode: Option<CMap>,
    /// For the first code of each run, its last code and their width.
    widths: BTreeMap<u32, (u32, f64)>,
    default_width: f64,
    pub(super) is_vertical: bool,
    /// The height of its letters at size 1. Only a Type 3 font has units of its own.
    pub(super) em: f64,
}

enum Codes {
    /// One byte each, with the text that the font's encoding gives it.
    Simple(Vec<Option<String>>),
    /// Two bytes each, which number the font's glyphs.
    Identity,
    /// The bytes of a character encoding, such as GBK.
    Encoded(&'static Encoding),
}

impl Font {
    fn new(font: &Dict) -> Self {
        let to_unicode = font
            .get::<Stream>("ToUnicode")
            .and_then(|it| CMap::parse(&it.decoded().ok()?, |_| None));
        let descendant = font
            .get::<Array>("DescendantFonts")
            .and_then(|it| it.iter::<Dict>().next());
        match descendant {
            Some(descendant) => Self::composite(font, &descendant, to_unicode),
            None => Self::simple(font, to_unicode),
        }
    }

    fn simple(font: &Dict, to_unicode: Option<CMap>) -> Self {
        let matrix = font.get::<[f64; 6]>("FontMatrix");
        let unit = matrix.map_or(0.001, |matrix| matrix[0]);
        let listed = font.get::<Vec<f64>>("Widths").unwrap_or_default();
        let codes = font.get::<u32>("FirstChar").unwrap_or(0)..256;
        let widths: BTreeMap<_, _> = codes
            .zip(listed)
            .map(|(code, width)| (code, (code, width * unit)))
            .collect();
        let drawn: Vec<f64> = widths
            .values()
            .map(|it| it.1.abs())
            .filter(|&width| width > 0.0)
            .collect();
        let name = font.get::<Name>("BaseFont");
        Self {
            codes: Codes::Simple(encoding::of_simple_font(font)),
            to_unicode,
            widths,
            // The 14 standard fonts need list no widths. Their text has real spaces, so a guess will do.
            default_width: if name.is_some_and(|name| name.starts_with(b"Courier")) {
                0.6
            } else {
                0.55
            },
            is_vertical: false,
            // A letter is about half as wide as it is high.
            em: match matrix {
                Some(_) if !drawn.is_empty() => {
                    2.0 * drawn.iter().sum::<f64>() / drawn.len() as f64
                }
                _ => 1.0,
            },
        }
    }

    fn composite(font: &Dict, descendant: &Dict, to_unicode: Option<CMap>) -> Self {
        let embedded_name = || {
            font.get::<Stream>("Encoding")?
                .dict()
                .get::<Name>("CMapName")
        };
        let name = font.get::<Name>("Encoding").or_else(embedded_name);
        let name = name.as_ref().map_or("", Name::as_str);
        let is_vertical = name.ends_with("-V");
        let codes = encoding::of_predefined_cmap(name).map_or(Codes::Identity, Codes::Encoded);
        let listed = descendant
            .get::<Array>("W")
            .filter(|_| !is_vertical && matches!(codes, Codes::Identity));
        Self {
            codes,
            to_unicode,
            widths: listed
                .map(|listed| composite_widths(&listed))
                .unwrap_or_default(),
            default_width: descendant
                .get::<f64>("DW")
                .filter(|_| !is_vertical)
                .map_or(1.0, |width| width / 1000.0),
            is_vertical,
            em: 1.0,
        }
    }

    pub(super) fn for_each_glyph(&self, string: &[u8], mut each: impl FnMut(Glyph)) {
        match &self.codes {
            Codes::Simple(texts) => {
                for &code in string {
                    self.glyph(
                        code.into(),
                        texts[usize::from(code)].as_deref(),
                        code == b' ',
                        &mut each,
                    );
                }
            }
            Codes::Identity => {
                for &code in string.as_chunks().0 {
                    self.glyph(u16::from_be_bytes(code).into(), None, false, &mut each);
                }
            }
            // Widths are listed by glyph, and finding a code's glyph takes Adobe's tables. But in
            // such fonts Latin letters are half as wide as all others.
            Codes::Encoded(encoding) => {
                for character in encoding.decode_without_bom_handling(string).0.chars() {
                    each(Glyph {
                        text: character.encode_utf8(&mut [0; 4]),
                        width: if character.is_ascii() { 0.55 } else { 1.0 },
                        is_space_code: false,
                    });
                }
            }
        }
    }

    fn glyph(
        &self,
        code: u32,
        by_encoding: Option<&str>,
        is_space_code: bool,
        each: &mut impl FnMut(Glyph),
    ) {
        let mapped = self
            .to_unicode
            .as_ref()
            .and_then(|map| map.lookup_bf_string(code));
        let buffer = &mut [0; 4];
        let run = self
            .widths
            .range(..=code)
            .next_back()
            .filter(|(_, (last, _))| code <= *last);
        each(Glyph {
            text: match &mapped {
                Some(BfString::Char(character)) => character.encode_utf8(buffer),
                Some(BfString::String(text)) => text,
                None => by_encoding.unwrap_or(UNKNOWN),
            },
            width: run.map_or(self.default_width, |(_, (_, width))| *width),
            is_space_code,
        });
    }
}

/// The list holds `first [width width …]` and `first last width`.
fn composite_widths(listed: &Array) -> BTreeMap<u32, (u32, f64)> {
    let (mut widths, mut items) = (BTreeMap::new(), listed.iter::<Object>());
    while let Some(first) = items.next().and_then(Object::into_u16).map(u32::from) {
        match items.next() {
            Some(Object::Array(each)) => {
                let each = (first..).zip(each.iter::<f64>());
                widths.extend(each.map(|(code, width)| (code, (code, width / 1000.0))));
            }
            Some(Object::Number(last)) => {
                let width = items
                    .next()
                    .and_then(Object::into_number)
                    .map_or(0.0, |it| it.as_f64());
                widths.insert(first, (last.as_i64() as u32, width / 1000.0));
            }
            _ => break,
        }
    }
    widths
}
