//! JavaScript can cut a string in the middle of a character, and writes the half as an escape that
//! serde_json refuses.

/// Replaces each `\u` escape that is half of a surrogate pair, and has no other half, by U+FFFD.
pub fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut repaired, mut at) = (json.to_vec(), 0);
    while let Some(skipped) = json.get(at..).and_then(|it| memchr::memchr(b'\\', it)) {
        at += skipped;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                repaired[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_half_without_its_other_half_is_replaced() {
        let repaired = super::replace_lone_surrogates(br#""\ud83d\ude00 \ud83d \ude00 \\ud83d""#);
        let text: String = serde_json::from_slice(&repaired).unwrap();
        assert_eq!(text, "😀 \u{fffd} \u{fffd} \\ud83d");
    }
}
