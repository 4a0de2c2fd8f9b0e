//! The ways in which programs write a value when they quote it in a string or a URL.

use std::collections::BTreeSet;

use serde_json::Value;

/// The punctuation that URL encoders leave as it is, and what they write for a space.
const URL_STYLES: [(&str, &str); 7] = [
    // RFC 3986, and Python's `quote`.
    ("-._~", "%20"),
    ("-._~/", "%20"),
    // Forms, in Python and Go, and in JavaScript.
    ("-._~", "+"),
    ("-._*", "+"),
    // JavaScript's `encodeURIComponent`.
    ("-._~!'()*", "%20"),
    // The query and the path of a parsed URL, such as the `url` of a server.
    ("!$%&()*+,-./:;=?@[\\]^_`{|}~", "%20"),
    ("!$%&'()*+,-./:;=@[]^_|~", "%20"),
];

/// Most of these are equal for a token of letters and digits, which then has one spelling.
pub fn of(value: &str) -> BTreeSet<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let mut spellings = BTreeSet::from([value.to_owned(), unquoted(format!("{value:?}"))]);

    let json = unquoted(Value::from(value).to_string());
    let ascii_json = utf16_escaped(&json, |it| it > '~');
    // These are the defaults of Go, PHP and Python.
    spellings.insert(utf16_escaped(&json, |it| "<>&".contains(it)));
    spellings.extend([ascii_json.replace('/', "\\/"), ascii_json, json]);

    // Python's `repr` of text, its `ascii`, and its `repr` of bytes.
    let is_printable = |it: char| it.escape_debug().len() == 1;
    for text in [
        python_escaped(value.chars(), is_printable),
        python_escaped(value.chars(), |_| false),
        python_escaped(value.bytes().map(char::from), |_| false),
    ] {
        // Whether `'` is escaped depends on the text around the value.
        spellings.extend([text.replace('\'', "\\'"), text]);
    }

    spellings.extend(URL_STYLES.map(|(kept, space)| percent_encoded(value, kept, space)));
    spellings
}

fn utf16_escaped(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if is_escaped(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped += &format!("\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Printable ASCII is always kept, and `is_kept` decides on the rest.
fn python_escaped(text: impl Iterator<Item = char>, is_kept: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for character in text {
        let code = u32::from(character);
        match character {
            '\\' | '\n' | '\r' | '\t' => escaped.extend(character.escape_default()),
            _ if matches!(character, ' '..='~') || is_kept(character) => escaped.push(character),
            ..='\u{ff}' => escaped += &format!("\\x{code:02x}"),
            '\u{100}'..='\u{ffff}' => escaped += &format!("\\u{code:04x}"),
            _ => escaped += &format!("\\U{code:08x}"),
        }
    }
    escaped
}

fn percent_encoded(value: &str, kept: &str, space: &str) -> String {
    let mut encoded = String::new();
    for byte in value.bytes() {
        match char::from(byte) {
            ' ' => encoded += space,
            it if it.is_ascii_alphanumeric() || kept.contains(it) => encoded.push(it),
            _ => encoded += percent_encoding::percent_encode_byte(byte),
        }
    }
    encoded
}
