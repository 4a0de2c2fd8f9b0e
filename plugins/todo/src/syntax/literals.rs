//! Tokens whose end takes more than a fixed closer to find. Each function gets the text from the opener on.

use super::is_word;

/// Bounds a fence or a heredoc's name, so that a long run of `#` is not read again from each `#`.
const LONGEST_TAG: usize = 64;

type Opener = Option<(usize, Vec<u8>)>;

fn leading(text: &[u8], accepts: impl Fn(u8) -> bool) -> &[u8] {
    &text[..text
        .iter()
        .take(LONGEST_TAG)
        .take_while(|&&byte| accepts(byte))
        .count()]
}

/// `'"'` or `'\u{1F600}'`, but not a Rust lifetime, a type variable or an apostrophe.
pub fn character(text: &[u8]) -> Result<usize, usize> {
    let close = match text {
        [_, b'\\', _, rest @ ..] => {
            3 + leading(rest, |byte| is_word(byte) || b"{}".contains(&byte)).len()
        }
        [_, first, ..] if *first != b'\n' => 1 + first.leading_ones().max(1) as usize,
        _ => return Err(0),
    };
    if text.get(close) == Some(&b'\'') {
        Ok(close + 1)
    } else {
        Err(0)
    }
}

/// `/["/]+/`, within one line.
pub fn regex(text: &[u8]) -> Result<usize, usize> {
    let mut in_class = false;
    let mut at = 1;
    loop {
        match &text[at..] {
            [] | [b'\n', ..] => return Err(at),
            [b'\\', next, ..] if *next != b'\n' => at += 1,
            [b'[', ..] => in_class = true,
            [b']', ..] => in_class = false,
            // That was a division, and this opens a comment.
            [b'/', b'/' | b'*', ..] if !in_class => return Err(at),
            [b'/', ..] if !in_class => return Ok(at + 1),
            _ => {}
        }
        at += 1;
    }
}

/// C#'s `@"a ""b"" \"`, of any number of lines.
pub fn doubled_quotes(text: &[u8]) -> Result<usize, usize> {
    let start = leading(text, |byte| byte != b'"').len() + 1;
    closed_by_single(text, start, b'"', |_| false)
}

/// YAML's `'it''s'`, within one line.
pub fn doubled_apostrophes(text: &[u8]) -> Result<usize, usize> {
    closed_by_single(text, 1, b'\'', |byte| byte == b'\n')
}

fn closed_by_single(
    text: &[u8],
    mut at: usize,
    quote: u8,
    gives_up: fn(u8) -> bool,
) -> Result<usize, usize> {
    while let Some(&byte) = text.get(at).filter(|&&byte| !gives_up(byte)) {
        if byte == quote && text.get(at + 1) != Some(&quote) {
            return Ok(at + 1);
        }
        at += if byte == quote { 2 } else { 1 };
    }
    Err(at)
}

/// Perl's `qw(a b)`, `m#a#` and `s/a/b/`, and Ruby's `%w[a b]`.
pub fn quote_operator(text: &[u8]) -> Result<usize, usize> {
    let name = leading(text, |byte| byte == b'%' || byte.is_ascii_alphabetic());
    let parts = match name {
        b"s" | b"tr" | b"y" => 2,
        b"m" | b"q" | b"qq" | b"qr" | b"qw" | b"qx" => 1,
        b"%" | b"%q" | b"%Q" | b"%r" | b"%w" | b"%W" | b"%i" | b"%I" | b"%x" => 1,
        _ => return Err(0),
    };
    let mut at = name.len();
    for part in 1..=parts {
        let (open, close) = match text.get(at) {
            Some(b'(') => (b'(', b')'),
            Some(b'[') => (b'[', b']'),
            Some(b'{') => (b'{', b'}'),
            Some(&same @ (b'/' | b'|' | b'!' | b'#')) => (same, same),
            _ => return Err(at),
        };
        let mut depth = 1_usize;
        while depth > 0 {
            at += 1;
            match *text.get(at).ok_or(at)? {
                b'\\' => at += 1,
                byte if byte == close => depth -= 1,
                byte if byte == open => depth += 1,
                _ => {}
            }
        }
        // In `s/a/b/`, the middle slash also opens the second part.
        at += usize::from(open != close || part == parts);
    }
    Ok(at)
}

/// Rust's `r##"` and Swift's `##"`.
pub fn hash_fence(text: &[u8]) -> Opener {
    let rest = text.strip_prefix(b"r").unwrap_or(text);
    let hashes = leading(rest, |byte| byte == b'#');
    let rest = rest[hashes.len()..].strip_prefix(b"\"")?;
    Some((text.len() - rest.len(), [b"\"", hashes].concat()))
}

/// C++'s `R"tag(`.
pub fn cpp_raw(text: &[u8]) -> Opener {
    let tag = leading(&text[2..], |byte| {
        byte.is_ascii_graphic() && !b"()\\\"".contains(&byte)
    });
    (text.get(2 + tag.len()) == Some(&b'(')).then(|| (3 + tag.len(), [b")", tag, b"\""].concat()))
}

/// Three or more quotes in C#.
pub fn quote_fence(text: &[u8]) -> Opener {
    let quotes = leading(text, |byte| byte == b'"');
    Some((quotes.len(), quotes.to_vec()))
}

/// `[==[` in Lua and CMake, perhaps after a comment sign.
pub fn long_bracket(text: &[u8]) -> Opener {
    let sign = leading(text, |byte| byte != b'[').len();
    let level = leading(text.get(sign + 1..)?, |byte| byte == b'=');
    let length = sign + level.len() + 2;
    (text.get(length - 1) == Some(&b'[')).then(|| (length, [b"]", level, b"]"].concat()))
}

/// `<<EOF`, `<<- 'EOF'`, `<<~EOF` or PHP's `<<<EOF`.
pub fn heredoc_name(text: &[u8]) -> Opener {
    let start = leading(text, |byte| b"<-~ \t\\'\"".contains(&byte)).len();
    let quote = text[..start].last().filter(|byte| b"'\"".contains(byte));
    let name = match quote {
        Some(&quote) => leading(&text[start..], |byte| byte != quote && byte != b'\n'),
        None => leading(&text[start..], is_word),
    };
    let length = start + name.len() + usize::from(quote.is_some());
    name.first()
        .is_some_and(|first| !first.is_ascii_digit())
        .then(|| (length, name.to_vec()))
}

/// As [`heredoc_name`], in languages where `list << item` and `1<<bits` are code.
pub fn strict_heredoc_name(text: &[u8]) -> Opener {
    let next = text.get(2)?;
    heredoc_name(text).filter(|_| next.is_ascii_uppercase() || b"-~'\"".contains(next))
}
