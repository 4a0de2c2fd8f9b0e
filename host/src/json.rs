//! Bounds the memory that a client's JSON takes once it is parsed.

/// A value of two bytes takes up to 400 in memory, and a call holds it twice.
pub const MAX_VALUES: usize = 250_000;

/// Counts the members of lists and objects, an empty one as having one, without building them.
pub fn has_too_many_values(json: &[u8]) -> bool {
    if json.len() <= MAX_VALUES {
        return false;
    }
    let (mut count, mut in_string) = (0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' | b',' if !in_string => count += 1,
            _ => {}
        }
    }
    count > MAX_VALUES
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_count_and_the_text_in_strings_does_not() {
        let is_refused =
            |value: serde_json::Value| has_too_many_values(value.to_string().as_bytes());
        assert!(!is_refused(json!(vec![0; MAX_VALUES])));
        assert!(is_refused(json!(vec![0; MAX_VALUES + 1])));
        assert!(is_refused(json!(vec!["\\"; MAX_VALUES + 1])));
        assert!(!is_refused(json!(["\",[{".repeat(MAX_VALUES)])));
    }
}
