//! The patterns of ignore files, matched as git matches them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

/// The ignore files that apply in a folder. An inner one overrides those around it.
#[derive(Clone, Default)]
pub(super) struct PatternStack(Option<Arc<PatternFile>>);

struct PatternFile {
    /// The patterns in reverse order, because a later line overrides an earlier one.
    patterns: Vec<(BloomFilter, Pattern)>,
    /// The length of the absolute path of the folder that the patterns are relative to.
    prefix_length: usize,
    case: Case,
    outer: PatternStack,
}

/// The pattern that decides about a path.
pub(super) struct Match<'p> {
    pub(super) pattern: &'p Pattern,
    /// The length of the path of the pattern's folder, with its closing slash.
    pub(super) prefix_length: usize,
}

impl PatternStack {
    pub(super) fn push(
        &mut self,
        patterns: impl Iterator<Item = Pattern>,
        folder: &Path,
        case: Case,
    ) {
        let mut patterns: Vec<_> = patterns
            .map(|it| (BloomFilter::of_pattern(&it.text), it))
            .collect();
        patterns.reverse();
        if !patterns.is_empty() {
            let outer = std::mem::take(self);
            self.0 = Some(Arc::new(PatternFile {
                patterns,
                prefix_length: folder.join("").as_os_str().len(),
                case,
                outer,
            }));
        }
    }

    pub(super) fn find(&self, absolute: &Path, is_folder: bool) -> Option<Match<'_>> {
        let innermost = self.0.as_deref()?;
        let absolute = absolute.as_os_str().as_bytes();
        let name_start = memchr::memrchr(b'/', absolute).map_or(0, |slash| slash + 1);
        let name = BloomFilter::of_name(&absolute[name_start..]);
        std::iter::successors(Some(innermost), |file| file.outer.0.as_deref()).find_map(|file| {
            let prefix_length = file.prefix_length;
            let (_, pattern) = file.patterns.iter().find(|(filter, pattern)| {
                filter.admits(name)
                    && pattern.matches_repo_relative_path(
                        absolute[prefix_length..].into(),
                        Some(name_start - prefix_length).filter(|&start| start > 0),
                        Some(is_folder),
                        file.case,
                        Mode::NO_MATCH_SLASH_LITERAL,
                    )
            })?;
            Some(Match {
                pattern,
                prefix_length,
            })
        })
    }

    /// Returns true if the path is ignored, false if a `!` pattern keeps it, and `None` if no
    /// pattern matches.
    pub(super) fn ignores(&self, absolute: &Path, is_folder: bool) -> Option<bool> {
        self.find(absolute, is_folder)
            .map(|found| !found.pattern.is_negative())
    }
}

/// A Bloom filter of the pairs of adjacent bytes in a name. A name can match a pattern only if it
/// has each pair that the pattern spells out, which rules out most patterns without matching them.
#[derive(Clone, Copy)]
struct BloomFilter(u128);

impl BloomFilter {
    /// Marks the start and the end of a name. A name cannot contain this byte.
    const EDGE: u8 = b'/';

    fn of_name(name: &[u8]) -> Self {
        let (mut bits, mut previous) = (0, Self::EDGE);
        for &byte in name.iter().chain(&[Self::EDGE]) {
            bits |= Self::bit(previous, byte);
            previous = byte;
        }
        Self(bits)
    }

    /// The pairs that every name matched by the last part of `pattern` must have.
    fn of_pattern(pattern: &[u8]) -> Self {
        let (mut bits, mut previous) = (0, Some(Self::EDGE));
        for (at, &byte) in pattern.iter().enumerate() {
            match byte {
                // After a bracket or a backslash, bytes may not be literal, so no more pairs are
                // added. A later slash may start another name, which voids the pairs so far.
                b'[' | b'\\' if pattern[at..].contains(&b'/') => return Self(0),
                b'[' | b'\\' => return Self(bits),
                b'/' => (bits, previous) = (0, Some(Self::EDGE)),
                b'*' | b'?' => previous = None,
                _ => {
                    bits |= previous.map_or(0, |previous| Self::bit(previous, byte));
                    previous = Some(byte);
                }
            }
        }
        Self(bits | previous.map_or(0, |previous| Self::bit(previous, Self::EDGE)))
    }

    /// Hashes a pair of bytes to one bit, ignoring letter case.
    fn bit(first: u8, second: u8) -> u128 {
        1 << ((first | 0x20).wrapping_mul(37).wrapping_add(second | 0x20) % 128)
    }

    fn admits(self, name: Self) -> bool {
        self.0 & !name.0 == 0
    }
}
