//! Fills in `$ARGUMENTS`, `$ARGUMENTS[0]`, `$0` and `$name` in a skill, by Claude Code's rules.

use bx_plugin_kit::MAX_BUDGET;

/// Returns `text` with the placeholders filled from `task`, and whether any took a value. `names`
/// stand for the task's words, in order. What is put in is never scanned for placeholders again.
pub fn fill(text: &str, task: &str, names: &[String]) -> (String, bool) {
    let words = words(task);
    let word = |index: usize| words.get(index).map(String::as_str);
    let mut pieces = text.split('$');
    let mut before = pieces.next().unwrap_or_default();
    let mut filled = before.to_owned();
    let mut took_a_value = false;
    for piece in pieces {
        // Many placeholders and a long task would multiply, so the rest is left as it is.
        if filled.len() > text.len() + MAX_BUDGET {
            filled.extend(["$", piece]);
            continue;
        }
        let is_escaped = before.ends_with('\\') && !before.ends_with("\\\\");
        before = piece;
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = piece.split_at(end.unwrap_or(piece.len()));
        let index = rest.strip_prefix('[').and_then(|it| it.split_once(']'));
        let index = index.and_then(|(digits, rest)| Some((digits.parse().ok()?, rest)));
        let (value, rest) = match (
            name,
            index,
            name.parse(),
            names.iter().position(|it| it == name),
        ) {
            ("ARGUMENTS", Some((index, rest)), ..) => (word(index), rest),
            ("ARGUMENTS", None, ..) => (Some(task), rest),
            (_, _, Ok(index), _) => (word(index), rest),
            (.., Some(index)) => (Some(word(index).unwrap_or_default()), rest),
            _ => {
                filled.extend(["$", piece]);
                continue;
            }
        };
        if is_escaped {
            filled.pop();
        }
        match value.filter(|_| !is_escaped) {
            Some(value) => {
                filled.extend([value, rest]);
                took_a_value = true;
            }
            None => filled.extend(["$", piece]),
        }
    }
    (filled, took_a_value)
}

/// Splits at spaces, keeping a quoted phrase whole. Unlike in a shell, `#12` and `don't` are words.
fn words(task: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut rest = task.trim();
    while let Some(first) = rest.chars().next() {
        let quoted = rest
            .strip_prefix(['"', '\''])
            .and_then(|it| it.split_once(first));
        let (word, after) = quoted
            .or_else(|| rest.split_once(char::is_whitespace))
            .unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}
