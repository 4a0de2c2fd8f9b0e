//! W3C trace context, which MCP carries in a request's `_meta`.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Call, Request, random};

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
const BAGGAGE: &str = "baggage";
/// The size up to which W3C has baggage passed on.
const MAX_LIST: usize = 8192;
const SAMPLED: u8 = 1;

/// A call's place in a trace.
pub struct Span {
    pub trace_id: u128,
    pub id: u64,
    /// The client's span, if it named one.
    pub parent_id: Option<u64>,
    pub flags: u8,
    pub revision: Option<String>,
    pub request_id: Option<String>,
}

/// The valid trace context of a `_meta`, in the form that plugins receive.
#[derive(Default, Serialize)]
pub struct TraceContext<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baggage: Option<&'a str>,
}

impl<'a> TraceContext<'a> {
    /// Plugins put these values into HTTP headers, so a value that a header cannot hold is left out.
    pub fn of(meta: &'a Map<String, Value>) -> Self {
        let fits_header = |text: &&str| {
            text.len() <= MAX_LIST && text.bytes().all(|it| matches!(it, b' '..=b'~' | b'\t'))
        };
        let text = |key| meta.get(key)?.as_str().filter(fits_header);
        let traceparent = text(PARENT).filter(|it| parse_parent(it).is_some());
        Self {
            traceparent,
            tracestate: traceparent.and_then(|_| text(STATE)),
            baggage: text(BAGGAGE),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.traceparent.or(self.baggage).is_none()
    }
}

/// Returns the trace's id, the span's id and the flags.
fn parse_parent(text: &str) -> Option<(u128, u64, u8)> {
    let mut fields = text.split('-');
    let mut hex = |digits: usize| {
        let is_lower_hex = |it: u8| matches!(it, b'0'..=b'9' | b'a'..=b'f');
        let field = fields.next()?;
        let is_valid = field.len() == digits && field.bytes().all(is_lower_hex);
        u128::from_str_radix(field, 16).ok().filter(|_| is_valid)
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // A later version may add fields.
    let is_whole = version != 0xff && (version != 0 || fields.next().is_none());
    (is_whole && trace != 0 && span != 0).then_some((trace, span as u64, flags as u8))
}

impl Span {
    /// Continues the client's trace, or begins one. `None` if the system has no randomness.
    pub(crate) fn begin(request: &Request) -> Option<Box<Self>> {
        let parent = TraceContext::of(&request.meta).traceparent;
        let (trace_id, parent_id, flags) = match parent.and_then(parse_parent) {
            Some((trace_id, parent_id, flags)) => (trace_id, Some(parent_id), flags),
            None => (u128::from_ne_bytes(random::bytes().ok()?), None, SAMPLED),
        };
        let (revision, request_id) = request.conversation.envelope.as_deref().cloned().unzip();
        Some(Box::new(Self {
            trace_id,
            id: u64::from_ne_bytes(random::bytes().ok()?),
            parent_id,
            flags,
            revision,
            request_id,
        }))
    }

    /// Whether the trace is being recorded. A client that names a parent decides that.
    pub fn is_sampled(&self) -> bool {
        self.flags & SAMPLED != 0
    }
}

impl Call {
    /// The trace that the call belongs to, if the client named one or its span is exported.
    pub fn trace_id(&self) -> Option<u128> {
        let named = || Some(parse_parent(self.meta.get(PARENT)?.as_str()?)?.0);
        self.span.as_ref().map(|span| span.trace_id).or_else(named)
    }

    /// The `_meta` for the plugin. If the call's own span is exported, that is the plugin's parent.
    pub(crate) fn meta_for_plugin(&self) -> Cow<'_, Map<String, Value>> {
        let Some(span) = self.span.as_ref().filter(|span| span.is_sampled()) else {
            return Cow::Borrowed(&self.meta);
        };
        let mut meta = Map::clone(&self.meta);
        if span.parent_id.is_none() {
            meta.shift_remove(STATE);
        }
        let parent = format!(
            "00-{:032x}-{:016x}-{:02x}",
            span.trace_id, span.id, span.flags
        );
        meta.insert(PARENT.into(), parent.into());
        Cow::Owned(meta)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const VALID: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

    #[test]
    fn only_a_well_formed_parent_is_read() {
        let ids = (0x0af7651916cd43dd8448eb211c80319c, 0x00f067aa0ba902b7, 1);
        assert_eq!(parse_parent(VALID), Some(ids));
        assert_eq!(parse_parent(&format!("01{}-new", &VALID[2..])), Some(ids));
        for invalid in [
            format!("{VALID}-more"),
            format!("ff{}", &VALID[2..]),
            VALID.to_uppercase(),
            VALID.replace("00f067aa0ba902b7", "0000000000000000"),
            VALID.replace("00f067aa0ba902b7", "+0f067aa0ba902b7"),
            VALID[..VALID.len() - 1].to_owned(),
            "中文".to_owned(),
        ] {
            assert_eq!(parse_parent(&invalid), None, "{invalid}");
        }
    }

    #[test]
    fn what_a_header_cannot_hold_is_not_passed_on() {
        let passed = |meta: Value| json!(TraceContext::of(meta.as_object().unwrap()));
        let sent =
            json!({PARENT: VALID, STATE: "a=1\r\nHost: b", BAGGAGE: "a".repeat(8193), "x": 1});
        assert_eq!(passed(sent), json!({PARENT: VALID}));
        let sent = json!({PARENT: 5, STATE: "a=1", BAGGAGE: "team=red"});
        assert_eq!(passed(sent), json!({BAGGAGE: "team=red"}));
    }
}
