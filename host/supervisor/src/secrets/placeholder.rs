//! Finds the `${…}` in a text.

use std::ops::Range;

use super::SecretName;

pub struct Placeholder<'a> {
    /// Where it is in the text, from the `$` to the `}`.
    pub range: Range<usize>,
    /// What is between the braces.
    pub body: &'a str,
    /// Whether another `$` comes before it.
    pub is_escaped: bool,
}

impl Placeholder<'_> {
    /// Says what to write, if this looks like a slip for `${secret:NAME}` or `${env:X}`.
    pub fn misspelling(&self) -> Option<String> {
        // The brace and the dot are those of `${{ secrets.NAME }}` in GitHub Actions.
        let body = self.body.trim_start_matches('{').trim();
        let (kind, name) = (body.strip_prefix("secrets.").map(|name| ("secret", name)))
            .or_else(|| body.split_once([':', '：']))?;
        let name = name.trim();
        let kind = match &*kind.trim().to_lowercase() {
            "secret" | "secrets" if name.parse::<SecretName>().is_ok() => "secret",
            "env" if split_variable(name).is_some() => "env",
            _ => return None,
        };
        // In a shell, `${SECRET:-x}` is a default and `${SECRET:4}` a substring.
        let is_shell = name.starts_with('-') || name.parse::<u32>().is_ok();
        let (typed, meant) = (self.body, format!("{kind}:{name}"));
        (typed != meant && !is_shell && !self.is_escaped)
            .then(|| format!("`${{{typed}}}` is not a placeholder; write `${{{meant}}}`"))
    }
}

/// Placeholders do not nest: each ends at the first `}`, and begins at the last `${` before that.
pub fn find(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    let mut end = 0;
    text.split_inclusive('}').filter_map(move |piece| {
        end += piece.len();
        let (before, body) = piece.strip_suffix('}')?.rsplit_once("${")?;
        Some(Placeholder {
            range: end - piece.len() + before.len()..end,
            body,
            is_escaped: before.ends_with('$'),
        })
    })
}

/// The names in the `${secret:NAME}` placeholders of `text`.
pub fn names_in(text: &str) -> Vec<&str> {
    let placeholders = find(text).filter(|it| !it.is_escaped);
    Vec::from_iter(placeholders.filter_map(|it| it.body.strip_prefix("secret:")))
}

/// Splits `X` or `X:-default`. It gives `None` if `X` is not the name of a variable.
pub fn split_variable(body: &str) -> Option<(&str, Option<&str>)> {
    let split = body.split_once(":-");
    let (name, default) = split.map_or((body, None), |(name, default)| (name, Some(default)));
    let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
        && name
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_');
    is_name.then_some((name, default))
}
