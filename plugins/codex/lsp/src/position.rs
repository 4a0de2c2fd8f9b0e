//! Between byte offsets and the protocol's lines and characters.

use std::sync::Arc;

use crate::protocol::Position;

/// What a server counts as one `character`.
#[derive(Clone, Copy, Debug)]
pub enum PositionEncoding {
    Utf8,
    Utf16,
    Utf32,
}

impl PositionEncoding {
    /// UTF-16 is the protocol's default.
    pub fn named(name: Option<&str>) -> Self {
        match name {
            Some("utf-8") => Self::Utf8,
            Some("utf-32") => Self::Utf32,
            _ => Self::Utf16,
        }
    }

    pub fn width(self, character: char) -> usize {
        match self {
            Self::Utf8 => character.len_utf8(),
            Self::Utf16 => character.len_utf16(),
            Self::Utf32 => 1,
        }
    }
}

/// A text and where its lines start. A line ends with `\n`, `\r\n` or `\r`.
pub struct LineIndex {
    pub text: Arc<str>,
    starts: Vec<usize>,
}

impl LineIndex {
    pub fn new(text: &str) -> Self {
        let is_end = |&(offset, ending): &(usize, &str)| {
            ending == "\n" || !text[offset..].starts_with("\r\n")
        };
        let ends = text.match_indices(['\r', '\n']).filter(is_end);
        Self {
            text: text.into(),
            starts: std::iter::once(0)
                .chain(ends.map(|(offset, _)| offset + 1))
                .collect(),
        }
    }

    pub fn position(&self, offset: usize, encoding: PositionEncoding) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        let before = self.text[self.starts[line]..offset].chars();
        Position {
            line,
            character: before.map(|character| encoding.width(character)).sum(),
        }
    }

    /// As the protocol asks, a position past the end of its line or of the text means that end.
    pub fn offset(&self, position: Position, encoding: PositionEncoding) -> usize {
        let Some(&start) = self.starts.get(position.line) else {
            return self.text.len();
        };
        let mut counted = 0;
        let is_there = |character: char| {
            counted += encoding.width(character);
            counted > position.character || matches!(character, '\r' | '\n')
        };
        self.text[start..]
            .find(is_there)
            .map_or(self.text.len(), |length| start + length)
    }
}

#[cfg(test)]
mod tests {
    use super::PositionEncoding::{Utf8, Utf16, Utf32};
    use super::*;

    #[test]
    fn each_encoding_counts_its_own_units() {
        let index = LineIndex::new("a\r\nb\rc\né中😀x\r\n");
        let offset = index.text.find('x').unwrap();
        for (encoding, character) in [(Utf8, 9), (Utf16, 4), (Utf32, 3)] {
            let position = Position { line: 3, character };
            assert_eq!(index.position(offset, encoding), position);
            assert_eq!(index.offset(position, encoding), offset);
        }
    }

    #[test]
    fn a_position_out_of_range_is_moved_to_a_boundary() {
        let index = LineIndex::new("😀\r\nb");
        for (line, character, expected) in [(0, 1, 0), (0, 99, 4), (1, 99, 7), (9, 0, 7)] {
            assert_eq!(index.offset(Position { line, character }, Utf16), expected);
        }
    }
}
