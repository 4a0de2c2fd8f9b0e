//! Turns placed glyphs into words and lines.
//!
//! A PDF need hold no spaces or line ends, only positions. Glyphs stay in the order in which they
//! are drawn, which is nearly always the order of reading, and keeps columns apart.

/// Gaps, as parts of the font's size. Kerning stays below the first, and a narrow space above it.
const WORD_GAP: f64 = 0.14;
const COLUMN_GAP: f64 = 2.0;
/// A superscript or a subscript stays on its line.
const LINE_GAP: f64 = 0.6;
/// Smaller text that is raised by this much is marked, so that 2^31 does not read as 231.
const SUPERSCRIPT_RISE: f64 = 0.2;
const PARAGRAPH_GAP: f64 = 1.7;

type Point = (f64, f64);

#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub(super) point: Point,
    /// The unit vector along the line.
    pub(super) direction: Point,
    pub(super) size: f64,
}

#[derive(Default)]
pub(super) struct Layout {
    text: String,
    /// The last glyph that was not a space, and where it ended.
    previous: Option<(Placement, Point)>,
    has_space: bool,
}

impl Layout {
    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn break_line(&mut self) {
        self.previous = None;
    }

    /// Adds a line that has no place on the page.
    pub(super) fn add_line(&mut self, line: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line);
        self.break_line();
    }

    pub(super) fn add(&mut self, glyph: &str, at: Placement, end: Point) {
        if glyph.trim().is_empty() {
            self.has_space |= !glyph.is_empty();
            return;
        }
        let separator = match self.previous {
            Some((previous, previous_end)) => self.separator(previous, previous_end, at),
            None if self.text.is_empty() => "",
            None => "\n",
        };
        self.text.push_str(separator);
        for character in glyph.chars() {
            match character {
                'ﬀ'..='ﬆ' => {
                    let ligatures = ["ff", "fi", "fl", "ffi", "ffl", "st", "st"];
                    self.text
                        .push_str(ligatures[character as usize - 'ﬀ' as usize]);
                }
                _ if character.is_control() => self.text.push(char::REPLACEMENT_CHARACTER),
                _ => self.text.push(character),
            }
        }
        (self.previous, self.has_space) = (Some((at, end)), false);
    }

    pub(super) fn finish(self) -> String {
        self.text
    }

    fn separator(&self, previous: Placement, previous_end: Point, at: Placement) -> &'static str {
        let (x, y) = (at.point.0 - previous_end.0, at.point.1 - previous_end.1);
        let (along_x, along_y) = previous.direction;
        let size = previous.size.max(at.size);
        let (along, rise) = (
            (x * along_x + y * along_y) / size,
            (y * along_x - x * along_y) / size,
        );
        if rise.abs() > PARAGRAPH_GAP {
            "\n\n"
        } else if rise.abs() > LINE_GAP {
            "\n"
        } else if along > COLUMN_GAP {
            "  "
        } else if self.has_space || !(-COLUMN_GAP..=WORD_GAP).contains(&along) && along.is_finite()
        {
            " "
        } else if rise > SUPERSCRIPT_RISE && at.size < 0.9 * previous.size {
            "^"
        } else {
            ""
        }
    }
}
