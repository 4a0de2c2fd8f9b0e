//! Bounds the memory that a client's JSON takes once it is parsed.

use std::cell::Cell;

/// A value that takes two bytes as text can take hundreds once it is parsed.
const MAX_VALUES: usize = 250_000;
/// serde_json replaces an object with this key by what its text parses to.
const MAGIC_KEY: &str = "$serde_json::private::RawValue";

/// Counts the values of one request, including those of any JSON text in it that the host parses.
#[derive(Default)]
pub struct Budget(Cell<usize>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LimitError {
    #[error("The request is over the limit of {MAX_VALUES} JSON values")]
    Values,
    #[error("The request has the key `{MAGIC_KEY}`, which is reserved")]
    MagicKey,
}

impl Budget {
    /// How many values have been counted.
    pub fn values(&self) -> usize {
        self.0.get()
    }

    /// Counts the members of lists and objects without building them. An empty one counts as one.
    pub fn admit(&self, json: &[u8]) -> Result<(), LimitError> {
        let (mut at, mut last_string) = (0, &json[..0]);
        while let Some(byte) = json.get(at) {
            match byte {
                b'"' => {
                    last_string = leading_string(&json[at..]);
                    at += last_string.len() - 1;
                }
                b':' if is_magic(std::mem::take(&mut last_string)) => {
                    return Err(LimitError::MagicKey);
                }
                b'[' | b'{' | b',' if self.0.replace(self.0.get() + 1) >= MAX_VALUES => {
                    return Err(LimitError::Values);
                }
                _ => {}
            }
            at += 1;
        }
        Ok(())
    }
}

/// Returns the string literal that `json` starts with, including its quotes.
fn leading_string(json: &[u8]) -> &[u8] {
    let mut at = 1;
    let special = |rest| memchr::memchr2(b'"', b'\\', rest);
    while let Some(skipped) = json.get(at..).and_then(special) {
        at += skipped;
        if json[at] == b'"' {
            return &json[..=at];
        }
        at += 2;
    }
    json
}

fn is_magic(literal: &[u8]) -> bool {
    matches!(literal, [_, b'$' | b'\\', ..])
        && serde_json::from_slice::<String>(literal).is_ok_and(|key| key == MAGIC_KEY)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn admit(json: impl ToString) -> Result<(), LimitError> {
        Budget::default().admit(json.to_string().as_bytes())
    }

    #[test]
    fn values_count_and_the_text_in_strings_does_not() {
        assert_eq!(admit(json!(vec![0; MAX_VALUES])), Ok(()));
        assert_eq!(
            admit(json!(vec![0; MAX_VALUES + 1])),
            Err(LimitError::Values)
        );
        assert_eq!(
            admit(json!(vec!["\\"; MAX_VALUES + 1])),
            Err(LimitError::Values)
        );
        assert_eq!(admit(json!(["\",[{".repeat(MAX_VALUES)])), Ok(()));
    }

    #[test]
    fn the_magic_key_is_refused_in_any_spelling_and_only_as_a_key() {
        assert_eq!(
            admit(json!({"a": {MAGIC_KEY: "[0]"}})),
            Err(LimitError::MagicKey)
        );
        let escaped = r#"{"\u0024serde_json::private::RawV\u0061lue" : "[0]"}"#;
        assert_eq!(admit(escaped), Err(LimitError::MagicKey));
        assert_eq!(admit(json!({"$ref": MAGIC_KEY, "b": 1})), Ok(()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_that_is_no_json_costs_at_most_its_length(text in r#"["\\\[{,:$a]{0,12}"#) {
            let budget = Budget::default();
            prop_assert_eq!(budget.admit(text.as_bytes()), Ok(()));
            prop_assert!(budget.0.get() <= text.len());
        }
    }
}
