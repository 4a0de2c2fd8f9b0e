//! Decides which lines match: those that the query matches and `exclude_lines` does not.

use grep_matcher::{ByteSet, LineMatchKind, LineTerminator, Match, Matcher, NoCaptures, NoError};
use grep_regex::RegexMatcher;
use memchr::{memchr, memrchr};

/// Lines are excluded here, and not in the results, so that the searcher treats an excluded line
/// like any other that does not match: it has no context of its own, and can be part of another's.
#[derive(Clone)]
pub struct LineMatcher {
    pub query: RegexMatcher,
    pub excluded: Option<RegexMatcher>,
}

impl Matcher for LineMatcher {
    type Captures = NoCaptures;
    type Error = NoError;

    fn find_at(&self, text: &[u8], mut at: usize) -> Result<Option<Match>, NoError> {
        let Some(excluded) = &self.excluded else {
            return self.query.find_at(text, at);
        };
        while at <= text.len()
            && let Some(found) = self.query.find_at(text, at)?
        {
            let (before, after) = text.split_at(found.start());
            let start = memrchr(b'\n', before).map_or(0, |newline| newline + 1);
            let end = before.len() + memchr(b'\n', after).unwrap_or(after.len());
            let line = &text[start..end];
            if !excluded.is_match(line.strip_suffix(b"\r").unwrap_or(line))? {
                return Ok(Some(found));
            }
            at = end + 1;
        }
        Ok(None)
    }

    fn shortest_match_at(&self, text: &[u8], at: usize) -> Result<Option<usize>, NoError> {
        match self.excluded {
            None => self.query.shortest_match_at(text, at),
            Some(_) => Ok(self.find_at(text, at)?.map(|found| found.end())),
        }
    }

    fn find_candidate_line(&self, text: &[u8]) -> Result<Option<LineMatchKind>, NoError> {
        match self.excluded {
            None => self.query.find_candidate_line(text),
            Some(_) => Ok(self.shortest_match(text)?.map(LineMatchKind::Confirmed)),
        }
    }

    fn new_captures(&self) -> Result<NoCaptures, NoError> {
        Ok(NoCaptures::new())
    }

    fn non_matching_bytes(&self) -> Option<&ByteSet> {
        self.query.non_matching_bytes()
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        self.query.line_terminator()
    }
}
