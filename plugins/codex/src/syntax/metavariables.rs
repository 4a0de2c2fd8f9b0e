//! The `$NAME` and `$$$NAMES` of ast-grep's patterns and replacements.

use std::ops::Range;

/// These are PHP's own variables. As metavariables they would match anything.
const SUPERGLOBALS: [&str; 9] = [
    "GLOBALS", "_COOKIE", "_ENV", "_FILES", "_GET", "_POST", "_REQUEST", "_SERVER", "_SESSION",
];

pub struct Metavariable<'t> {
    pub range: Range<usize>,
    /// 1 for a named node, 2 for any node, and 3 for a list of nodes.
    pub signs: usize,
    /// It is empty in `$$$`.
    pub name: &'t str,
}

impl Metavariable<'_> {
    /// Whether it is a wildcard, whose match is not kept.
    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with('_')
    }
}

/// The metavariables in `text`, where `sign` stands for `$`.
pub fn metavariables(text: &str, sign: char) -> impl Iterator<Item = Metavariable<'_>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let start = offset + text[offset..].find(sign)?;
            let rest = text[start..].trim_start_matches(sign);
            let signs = (text.len() - rest.len() - start) / sign.len_utf8();
            let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            let name = &rest[..rest.len() - after.len()];
            offset = text.len() - after.len();
            let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
                && !name.contains(|c: char| c.is_ascii_lowercase())
                && !SUPERGLOBALS.contains(&name);
            if (is_name && signs <= 3) || (name.is_empty() && signs == 3) {
                let range = start..offset;
                return Some(Metavariable { range, signs, name });
            }
        }
    })
}
