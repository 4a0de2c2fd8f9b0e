//! Characters that a model cannot tell from others when it reads a file and types the text again.

use std::borrow::Cow;

use unicode_normalization::char::decompose_compatible;

/// Cyrillic and Greek letters, and below them the Latin letters that they look like.
const LETTERS: [&str; 2] = [
    "аеорсухіјѕАВЕКМНОРСТХοΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
    "aeopcyxijsABEKMHOPCTXoABEZHIKMNOPTYX",
];

/// The ASCII character that is typed for a typographic dash, quote or space.
fn punctuation(character: char) -> char {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201B}' => '\'',
        '\u{201C}'..='\u{201F}' => '"',
        '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        other => other,
    }
}

/// `text` with plain dashes, quotes and spaces.
pub fn with_plain_punctuation(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.chars().map(punctuation).collect()
}

fn is_invisible(character: char) -> bool {
    matches!(character,
        '\u{AD}' | '\u{34F}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}'
        | '\u{2060}'..='\u{2069}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}')
        || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// Appends what `character` looks like. Texts that look the same get the same skeleton, whether
/// they differ in punctuation, width, script, composition or invisible characters.
pub fn push_skeleton(character: char, skeleton: &mut String) {
    if is_invisible(character) {
        return;
    }
    if character.is_ascii() {
        return skeleton.push(character);
    }
    decompose_compatible(character, |part| {
        let latin = (LETTERS[0].chars().zip(LETTERS[1].chars())).find(|pair| pair.0 == part);
        skeleton.push(latin.map_or(punctuation(part), |pair| pair.1));
    });
}

/// What `text` looks like. See [`push_skeleton`].
pub fn skeleton(text: &str) -> String {
    let mut skeleton = String::with_capacity(text.len());
    text.chars().for_each(|it| push_skeleton(it, &mut skeleton));
    skeleton
}

/// Names a character so that it cannot be mistaken for another.
pub fn name(character: char) -> String {
    let kind = match character {
        ' ' => return "a space".into(),
        '!'..='~' => return format!("`{character}`"),
        '\u{A0}' | '\u{202F}' => "no-break space".into(),
        '\r' => "carriage return".into(),
        _ if is_invisible(character) => "invisible".into(),
        _ if character.is_whitespace() => "whitespace".into(),
        _ => format!("`{character}`"),
    };
    format!("U+{:04X} ({kind})", u32::from(character))
}
