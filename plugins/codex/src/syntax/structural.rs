//! Finds the matches of an ast-grep pattern across files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::{Walk, clip};

use super::pattern::{MAX_PATTERN_BYTES, Pattern};
use super::search::Search;
use super::{Language, SUPPORTED, Source};
use crate::lines::counted;

/// The pattern, in each language of the files that it is valid in.
pub struct Patterns(BTreeMap<Language, Pattern>);

/// The result of a search.
pub struct Matches {
    pub patterns: Patterns,
    pub files: Vec<(PathBuf, FileMatches)>,
    /// Lines about the files that were not searched, or not reliably.
    pub notes: Vec<String>,
}

pub struct FileMatches {
    pub language: Language,
    pub ranges: Vec<Range<usize>>,
}

impl Patterns {
    pub fn get(&self, source: &Source<'_>) -> Option<&Pattern> {
        self.0.get(&source.language)
    }
}

/// Reads a tool's `language` argument.
pub fn chosen_language(argument: Option<&str>) -> Result<Option<Language>> {
    let unknown = |name| {
        format!(
            "unknown `language` {:?}; use one of {SUPPORTED}",
            clip(name, 40)
        )
    };
    let name = bx_plugin_kit::given(argument);
    Ok((name.map(|name| Language::named(name).ok_or_else(|| unknown(name)))).transpose()?)
}

impl Search<'_> {
    /// Searches the files of `walk`, or only those in the `chosen` language.
    pub fn structural(
        &self,
        walk: Walk<'_>,
        pattern: &str,
        chosen: Option<Language>,
    ) -> Result<Matches> {
        if pattern.len() > MAX_PATTERN_BYTES {
            bail!("a pattern may have at most {MAX_PATTERN_BYTES} bytes");
        }
        let walked = walk.run(
            || (),
            |(), file| {
                let language = self.language(file.path(), || file.open())?;
                Ok(language.and_then(|language| language.narrow(file.path(), chosen)))
            },
        )?;
        let present: BTreeSet<_> = walked.found.iter().map(|(_, language)| *language).collect();
        let patterns = parse_in_each(pattern, &present, chosen)?;

        let examine = |path: &Path, language: &Language| -> Result<_> {
            let (text, flaw) = self.read_lossy(path)?;
            // In a file that does not decode, text outside ASCII would be missed without a word.
            if let Some(flaw) = flaw.filter(|_| !pattern.is_ascii()) {
                bail!("{flaw}");
            }
            let language = language.refine(path, text.as_bytes());
            let Some(pattern) = patterns
                .0
                .get(&language)
                .filter(|it| text.contains(&it.literal))
            else {
                return Ok(None);
            };
            let source = self.parse(path, language, &text)?;
            let found =
                (pattern.find(&source)).map_err(|why| format!("{}: {why}", path.display()))?;
            let ranges = found.into_iter().map(|found| found.range).collect();
            Ok(Some((
                FileMatches { language, ranges },
                source.main_error(path),
            )))
        };
        let results = self.until(&walked.found, 1, |_| 0, examine)?;
        let (mut files, mut failures, mut syntax_errors) = (Vec::new(), Vec::new(), Vec::new());
        for ((path, _), result) in walked.found.iter().zip(results) {
            match result {
                Ok(Some((found, syntax_error))) => {
                    syntax_errors.extend(syntax_error);
                    files.extend((!found.ranges.is_empty()).then(|| (path.clone(), found)));
                }
                Ok(None) => {}
                Err(error) => failures.push(error.message().to_owned()),
            }
        }

        let summary = |all: &[String], what| {
            let (first, files) = (all.first()?, counted(all.len(), "file"));
            Some(format!("[{files} {what}; the first: {first}]"))
        };
        let skipped = present.iter().filter(|it| !patterns.0.contains_key(it));
        let skipped = skipped
            .map(Language::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let notes = [
            (!skipped.is_empty())
                .then(|| format!("[not searched, as the pattern is not valid there: {skipped}]")),
            summary(&failures, "not searched"),
            summary(&syntax_errors, "did not parse, so matches may be missing"),
            walked.note(),
        ];
        Ok(Matches {
            patterns,
            files,
            notes: notes.into_iter().flatten().collect(),
        })
    }
}

fn parse_in_each(
    pattern: &str,
    present: &BTreeSet<Language>,
    chosen: Option<Language>,
) -> Result<Patterns> {
    if present.is_empty() {
        let wanted = chosen.map_or(SUPPORTED.into(), |language| language.to_string());
        bail!("there is no file to search: the pattern applies only to {wanted}");
    }
    // A `.h` file may turn out to be C++.
    let maybe = present.contains(&Language::C).then_some(Language::Cpp);
    let parsed = (present.iter().copied().chain(maybe))
        .filter_map(|language| Some((language, Pattern::parse(language, pattern)?)));
    let patterns: BTreeMap<_, _> = parsed.collect();
    if patterns.is_empty() {
        let names: Vec<_> = present.iter().map(Language::to_string).collect();
        bail!(
            "the pattern is not one whole expression, statement or definition in {}. Write it as \
             code, with $NAME for a node and $$$NAMES for a list, as in `log($LEVEL, $$$REST)`; \
             or use a regex",
            names.join(" or ")
        );
    }
    Ok(Patterns(patterns))
}
