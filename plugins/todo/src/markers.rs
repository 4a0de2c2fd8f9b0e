//! Finds the markers in one file's text: search first, then lex only as far as the last hit.

use std::io;
use std::ops::Range;

use memchr::memmem::Finder;

use crate::syntax::{self, Language, is_word};

/// Each takes about 100 bytes, and a file can hold one in every six.
const MAX_IN_A_FILE: usize = 100_000;

pub struct Markers {
    finders: Vec<Finder<'static>>,
}

/// One marker, as byte positions in its file.
pub struct Marker {
    /// An index into the words that [`Markers`] was made from.
    pub kind: usize,
    pub word: Range<usize>,
    /// The end of its comment, or the start of the next marker if that comes first.
    pub limit: usize,
    pub is_cut_by_next: bool,
    pub has_known_syntax: bool,
}

impl Markers {
    pub fn new(words: &[String]) -> Self {
        Self {
            finders: words
                .iter()
                .map(|word| Finder::new(word).into_owned())
                .collect(),
        }
    }

    /// In bytes.
    pub fn longest_word(&self) -> usize {
        let lengths = self.finders.iter().map(|finder| finder.needle().len());
        lengths.max().unwrap_or(0)
    }

    /// A quick test that rules out most files.
    pub fn may_be_in(&self, text: &[u8]) -> bool {
        self.finders
            .iter()
            .any(|finder| finder.find(text).is_some())
    }

    /// The markers of the file called `name`, in order.
    pub fn find(&self, name: &str, text: &[u8]) -> io::Result<Vec<Marker>> {
        let mut markers = self.search(text);
        check_count(markers.len())?;
        let Some(last) = markers.last().map(|marker| marker.word.start) else {
            return Ok(markers);
        };
        if let Some(language) = Language::of(name, text) {
            let mut candidates = std::mem::take(&mut markers).into_iter().peekable();
            syntax::comments(text, language, last, |comment| {
                while let Some(marker) = candidates.next_if(|marker| marker.word.end <= comment.end)
                {
                    if marker.word.start >= comment.start {
                        markers.push(Marker {
                            limit: comment.end,
                            has_known_syntax: true,
                            ..marker
                        });
                    }
                }
            });
        }
        let mut next_start = usize::MAX;
        for marker in markers.iter_mut().rev() {
            marker.is_cut_by_next = next_start < marker.limit;
            marker.limit = marker.limit.min(next_start);
            next_start = marker.word.start;
        }
        Ok(markers)
    }

    fn search(&self, text: &[u8]) -> Vec<Marker> {
        let mut found = Vec::new();
        for (kind, finder) in self.finders.iter().enumerate() {
            let words = finder
                .find_iter(text)
                .map(|start| start..start + finder.needle().len());
            let words = words.filter(|word| stands_alone(&text[..word.start], &text[word.end..]));
            found.extend(words.take(MAX_IN_A_FILE + 1).map(|word| Marker {
                kind,
                word,
                limit: text.len(),
                is_cut_by_next: false,
                has_known_syntax: false,
            }));
        }
        found.sort_by_key(|marker| marker.word.start);
        // Words from the settings can overlap where they are not Latin.
        found.dedup_by(|later, earlier| later.word.start < earlier.word.end);
        found
    }
}

/// Fails if one file has more markers than it may.
pub fn check_count(count: usize) -> io::Result<()> {
    if count > MAX_IN_A_FILE {
        let cause = format!("has over {MAX_IN_A_FILE} markers, the limit for one file");
        return Err(io::Error::other(cause));
    }
    Ok(())
}

/// Whether a word between these texts is a marker, and not part of a name, a call or a file name.
fn stands_alone(before: &[u8], after: &[u8]) -> bool {
    const LONGEST_CHARACTER: usize = 4;
    let previous = before[before.len().saturating_sub(LONGEST_CHARACTER)..]
        .utf8_chunks()
        .last();
    let previous = previous
        .filter(|chunk| chunk.invalid().is_empty())
        .and_then(|chunk| chunk.valid().chars().last());
    let next = after[..after.len().min(LONGEST_CHARACTER)]
        .utf8_chunks()
        .next();
    let next = next.and_then(|chunk| chunk.valid().chars().next());
    if previous.into_iter().chain(next).any(continues_word) {
        return false;
    }
    match (before, after) {
        (_, [b':', ..] | [b'(', b')', b':', ..]) => true,
        (_, [b'(', b')', ..]) => false,
        (_, [b'.', extension, ..]) if is_word(*extension) => false,
        ([.., owner, b'.'], _) => !is_word(*owner),
        _ => true,
    }
}

/// `MÉTODO` is one word. Chinese and Japanese put no space around a Latin word, and have no case.
fn continues_word(character: char) -> bool {
    character == '_'
        || character.is_ascii_digit()
        || character.is_lowercase()
        || character.is_uppercase()
}
