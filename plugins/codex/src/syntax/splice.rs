//! Puts new code in place of, before or after a definition, fitted to the file around it.

use std::ops::Range;

use super::source::covers;
use super::{Definition, Language, Lines, Source};

#[derive(Clone, Copy)]
pub enum Placement {
    Instead,
    Before,
    After,
}

/// The range of `source` to replace, and the text to put there. `body` has `\n` line endings, and
/// `strings` are the ranges of its string literals.
pub fn splice(
    source: &Source<'_>,
    definition: &Definition<'_>,
    placement: Placement,
    body: &str,
    strings: &[Range<usize>],
) -> Result<(Range<usize>, String), String> {
    let (text, lines) = (source.text, Lines::new(source.text));
    let (first, last) = (
        lines.around(definition.start),
        lines.around(definition.code.end),
    );
    let (before, after) = (
        &text[first.start..definition.start],
        text.get(definition.code.end..last.end).unwrap_or_default(),
    );
    let indent = indent_of(before);
    let code = reindent(source.language, body, strings, indent);
    // One-line members sit close; anything longer is set apart.
    let gap = match source.language {
        _ if first == last && !code.contains('\n') => "\n",
        Language::Python if indent.is_empty() => "\n\n\n",
        _ => "\n\n",
    };
    let is_comment = |code: &str| match source.language {
        Language::Python | Language::Ruby | Language::Bash => code.starts_with('#'),
        _ => code.starts_with("//") || code.starts_with("/*"),
    };
    let trailer = after.trim_start_matches([',', ';', ' ', '\t']);
    let (range, code) = match placement {
        Placement::Instead => {
            let start = if is_comment(&code) {
                definition.start
            } else {
                definition.code.start
            };
            // A field's comma or a C struct's semicolon lies outside its node.
            let repeats = [',', ';']
                .iter()
                .any(|&mark| after.starts_with(mark) && code.ends_with(mark));
            (start..definition.code.end + usize::from(repeats), code)
        }
        Placement::Before if before == indent => {
            (first.start..first.start, format!("{indent}{code}{gap}"))
        }
        Placement::After if trailer.is_empty() || is_comment(trailer) => {
            (last.end..last.end, format!("{gap}{indent}{code}"))
        }
        _ => return Err("the definition shares its line with other code. Use edit_file".into()),
    };
    let has_crlf = text[first.end..].starts_with("\r\n") || text[..first.start].ends_with("\r\n");
    Ok((
        range,
        if has_crlf {
            code.replace('\n', "\r\n")
        } else {
            code
        },
    ))
}

pub fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The body, trimmed, with its lines after the first moved to `indent`. Strings stay as they are.
fn reindent(language: Language, body: &str, strings: &[Range<usize>], indent: &str) -> String {
    let mut offset = 0;
    let all = body.trim_end().split('\n').map(|line| {
        let in_string = offset > 0 && covers(strings, offset - 1);
        offset += line.len() + 1;
        (line, !in_string && !line.trim().is_empty())
    });
    let mut lines = all.skip_while(|(line, _)| line.trim().is_empty());
    let (first, _) = lines.next().unwrap_or_default();
    let rest: Vec<_> = lines.collect();

    // Code copied from its first word on has lost only its first line's indentation.
    let mut movable = rest.iter().filter(|(_, movable)| *movable);
    let opens_block = language == Language::Python && !first.starts_with(['@', '#']);
    let in_place = movable.all(|(line, _)| {
        line.strip_prefix(indent)
            .is_some_and(|line| !opens_block || !indent_of(line).is_empty())
    });
    let old_indent = if indent_of(first).is_empty() && in_place {
        indent
    } else {
        indent_of(first)
    };

    let mut code = first.trim_start().to_owned();
    for (line, movable) in rest {
        code.push('\n');
        match line.strip_prefix(old_indent).filter(|_| movable) {
            Some(line) => code.extend([indent, line]),
            None => code.push_str(line),
        }
    }
    code
}
