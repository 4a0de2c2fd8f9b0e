//! Finds the id of a message that is too large to parse, so that its error reaches the right caller.

use rmcp::model::RequestId;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

/// Enough of a message's end to hold its id.
const TAIL: usize = 256;

/// `head` and `tail` are the start and the end of the message. A response has no id to answer: an
/// error with its id would look like the reply to the client's own request of that id.
pub fn request_id(head: &[u8], tail: &[u8]) -> Option<RequestId> {
    let mut keys = LeadingKeys::default();
    // Parsing fails where the message is cut off, and keeps what it has found until then.
    let _ = serde_json::Deserializer::from_slice(head).deserialize_map(&mut keys);
    let id = keys.id.or_else(|| trailing_id(tail));
    id.filter(|_| !keys.is_response)
}

#[derive(Default)]
struct LeadingKeys {
    id: Option<RequestId>,
    is_response: bool,
}

impl<'de> Visitor<'de> for &mut LeadingKeys {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<&str>()? {
            self.is_response |= matches!(key, "result" | "error");
            match key {
                "id" => self.id = fields.next_value()?,
                _ => fields.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(())
    }
}

/// Finds an id that is the message's last key, which is where the TypeScript client puts it.
fn trailing_id(tail: &[u8]) -> Option<RequestId> {
    let tail = String::from_utf8_lossy(&tail[tail.len().saturating_sub(TAIL)..]);
    serde_json::from_str(tail.trim_end().strip_suffix('}')?.rsplit_once("\"id\":")?.1).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_has_its_id_at_either_end_and_a_response_has_none() {
        for (head, tail, id) in [
            (r#"{"id":7,"params":{"a"#, "}}", Some(7)),
            (r#"{"params":{"a"#, r#"},"id":7}"#, Some(7)),
            (r#"{"id":7,"result":{"a"#, "}}", None),
            (r#"{"error":{"a"#, r#"},"id":7}"#, None),
        ] {
            let found = request_id(head.as_bytes(), tail.as_bytes());
            assert_eq!(found, id.map(RequestId::Number), "{head}");
        }
    }
}
