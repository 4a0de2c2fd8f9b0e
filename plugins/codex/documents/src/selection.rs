//! Pages or cells, chosen as in a print dialog.

use std::ops::RangeInclusive;

use crate::{Result, start_of};

/// Numbers from 1, in rising order.
pub(crate) struct Selection {
    /// None of these touch or overlap.
    ranges: Vec<RangeInclusive<usize>>,
    total: usize,
    /// `page` or `cell`.
    noun: &'static str,
}

impl Selection {
    /// Reads `3`, `1-5`, `2,7-` or `all`. A range may end past the last of `total` items.
    pub(crate) fn parse(typed: &str, total: usize, noun: &'static str) -> Result<Self> {
        let mut ranges = Vec::new();
        for part in typed.trim().trim_matches(['[', ']']).split([',', '，']) {
            let Some((first, last)) = parse_range(part.trim()) else {
                return Err(format!(
                    "`{noun}s` counts from 1 and looks like 3, 1-5, 2,7- or all, not {:?}",
                    start_of(typed, 60)
                ));
            };
            if first > total.max(1) {
                let plural = if total == 1 { "" } else { "s" };
                return Err(format!(
                    "has {total} {noun}{plural}; {noun} {first} is past its end"
                ));
            }
            ranges.push(first..=last.min(total));
        }
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|later, earlier| {
            let touches = *later.start() <= earlier.end() + 1;
            if touches {
                *earlier = *earlier.start()..=*earlier.end().max(later.end());
            }
            touches
        });
        Ok(Self {
            ranges,
            total,
            noun,
        })
    }

    /// The number, if just one was chosen.
    pub(crate) fn single(&self) -> Option<usize> {
        match &self.ranges[..] {
            [range] if range.start() == range.end() => Some(*range.start()),
            _ => None,
        }
    }

    /// As many of the items as fit in `budget` bytes, but at least one, and a note on how to go on.
    pub(crate) fn show(
        &self,
        budget: usize,
        mut item: impl FnMut(usize) -> Result<String>,
    ) -> Result<String> {
        let (mut text, noun, total) = (String::new(), self.noun, self.total);
        for number in self.ranges.iter().cloned().flatten() {
            let shown = item(number)?;
            if !text.is_empty() && text.len() + shown.len() >= budget {
                let rest = self.rest_from(number);
                return Ok(format!(
                    "{text}[{total} {noun}s in all; continue with {noun}s={rest}]"
                ));
            }
            text.extend([shown.trim_end_matches('\n'), "\n"]);
        }
        let plural = if total == 1 { "" } else { "s" };
        Ok(format!("{text}[{total} {noun}{plural} in all]"))
    }

    fn rest_from(&self, number: usize) -> String {
        let rest = self.ranges.iter().filter(|range| *range.end() >= number);
        let parts = rest.map(|range| match (number.max(*range.start()), *range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        parts.collect::<Vec<_>>().join(",")
    }
}

fn parse_range(part: &str) -> Option<(usize, usize)> {
    if part.eq_ignore_ascii_case("all") {
        return Some((1, usize::MAX));
    }
    let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
    let last = match last.trim() {
        "" => usize::MAX,
        last => last.parse().ok()?,
    };
    let first = first.trim().parse().ok()?;
    (1..=last).contains(&first).then_some((first, last))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(typed: &str, budget: usize) -> Result<String> {
        Selection::parse(typed, 9, "page")?.show(budget, |number| Ok(number.to_string()))
    }

    #[test]
    fn ranges_are_merged_cut_to_the_end_and_continued() {
        assert_eq!(
            shown("8-20, 2,1-2", 99).unwrap(),
            "1\n2\n8\n9\n[9 pages in all]"
        );
        assert_eq!(
            shown("1-3,5,7-", 4).unwrap(),
            "1\n2\n[9 pages in all; continue with pages=3,5,7-9]"
        );
        assert_eq!(
            shown("ALL", 0).unwrap(),
            "1\n[9 pages in all; continue with pages=2-9]"
        );
    }

    #[test]
    fn a_bad_selection_names_the_cause() {
        assert_eq!(
            shown("10", 99).unwrap_err(),
            "has 9 pages; page 10 is past its end"
        );
        for typed in ["0", "3-2", "-1", "a", "1,,2"] {
            assert!(
                shown(typed, 99).unwrap_err().contains("counts from 1"),
                "{typed}"
            );
        }
    }
}
