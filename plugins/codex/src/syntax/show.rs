//! Definitions as a model sees them.

use super::{Definition, Kind, Language, Lines};

const MAX_BODY_BYTES: usize = 24 << 10;

/// A function up to its body, on one line; of anything else, the line with its name.
pub fn signature(lines: &Lines<'_>, definition: &Definition<'_>) -> String {
    let end = match definition.kind {
        Kind::Function | Kind::Method | Kind::Constructor | Kind::Declaration => {
            definition.signature_end
        }
        _ => lines.around(definition.name_start).end,
    };
    lines
        .joined(definition.name_start..end)
        .trim_end_matches([' ', '{'])
        .to_owned()
}

/// The definition as it stands in the file, ready to be changed and sent to `refactor_code`.
pub fn body(text: &str, lines: &Lines<'_>, definition: &Definition<'_>) -> String {
    let start = text[..definition.start].trim_end_matches([' ', '\t']).len();
    let body = &text[start..definition.code.end];
    let shown = &body[..body.floor_char_boundary(MAX_BODY_BYTES)];
    if shown.len() == body.len() {
        return body.replace("\r\n", "\n");
    }
    let whole_lines = shown.rsplit_once('\n').map_or(shown, |(whole, _)| whole);
    let next = lines.number(start + shown.len());
    format!(
        "{}\n[cut; read_file has the rest from line {next}]",
        whole_lines.replace("\r\n", "\n")
    )
}

/// Keeps the definitions that only namespaces enclose.
pub fn retain_top_level(language: Language, definitions: &mut Vec<Definition<'_>>) {
    use Language::{CSharp, Cpp, Php, Ruby};
    // In these languages a namespace wraps a whole file, so its name alone would say nothing.
    let opens_namespaces = matches!(language, Cpp | CSharp | Php | Ruby);
    let mut open_depth = 0;
    definitions.retain(|definition| {
        let is_shown = definition.depth <= open_depth;
        if is_shown {
            let opens = opens_namespaces && definition.kind == Kind::Module;
            open_depth = definition.depth + usize::from(opens);
        }
        is_shown
    });
}

pub fn outline(
    language: Language,
    text: &str,
    mut definitions: Vec<Definition<'_>>,
    top_level_only: bool,
) -> Vec<String> {
    let lines = Lines::new(text);
    let mut previous_line = 0;
    if top_level_only {
        retain_top_level(language, &mut definitions);
    }
    let describe = |definition: &Definition<'_>| {
        let line = lines.number(definition.name_start);
        let label = match std::mem::replace(&mut previous_line, line) == line {
            true => format!("{} {}", definition.kind, definition.name),
            false => signature(&lines, definition),
        };
        let indent = "  ".repeat(definition.depth + usize::from(top_level_only));
        format!(
            "{indent}{} {label}",
            lines.span(definition.start..definition.code.end)
        )
    };
    definitions.iter().map(describe).collect()
}
