//! Finds the id of a message that is too large to parse, so that its error reaches the right caller.

use rmcp::model::RequestId;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

/// Finds an id that comes before the point where the message is cut off.
pub fn leading_id(head: &[u8]) -> Option<RequestId> {
    struct Finder<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some(key) = fields.next_key::<&str>()? {
                if key == "id" {
                    *self.0 = fields.next_value()?;
                    break;
                }
                fields.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut id = None;
    let _ = serde_json::Deserializer::from_slice(head).deserialize_map(Finder(&mut id));
    id
}

/// Finds an id that is the message's last key, which is where the TypeScript client puts it.
pub fn trailing_id(tail: &[u8]) -> Option<RequestId> {
    let tail = String::from_utf8_lossy(tail);
    serde_json::from_str(tail.trim_end().strip_suffix('}')?.rsplit_once("\"id\":")?.1).ok()
}
