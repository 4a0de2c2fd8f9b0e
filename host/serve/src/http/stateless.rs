//! The HTTP rules of 2026-07-28: a request's headers must repeat what its body says, since a proxy
//! may route by the one while the server acts on the other.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bx_core::{Kind, Session};
use bx_protocol::{ErrorCode, Message, Payload, Request, Revision, RpcError, known_revision};
use hyper::{HeaderMap, StatusCode};
use serde_json::Value;

use super::head::{Head, REVISION_HEADER};
use super::response::HttpError;

/// Either the headers or the body can say so, which is how a pair that disagrees gets refused. A
/// handshake, though, may ask for any revision and be offered an older one.
pub fn is_stateless(head: &Head, payload: &Payload) -> bool {
    match payload.request() {
        Some(request) if request.method == "initialize" => {
            head.names_stateless_revision && request.named_revision().is_some()
        }
        Some(request)
            if request.method == "server/discover" || request.named_revision().is_some() =>
        {
            true
        }
        _ => head.names_stateless_revision,
    }
}

/// Refuses what the revision has a server refuse with an HTTP status of its own.
pub fn check(head: &Head, payload: &Payload, view: &Session) -> Result<(), HttpError> {
    let request = match payload.single() {
        Some(Message::Request(request)) => request,
        Some(Message::Notification { .. }) => return Ok(()),
        Some(_) => {
            return Err(HttpError::invalid(
                StatusCode::BAD_REQUEST,
                "A stateless client sends no responses",
            ));
        }
        None => return Err(HttpError::bad_request(RpcError::batch_not_allowed())),
    };
    if request.method == "initialize" {
        let text = "There is no initialize from protocol revision 2026-07-28 on";
        return Err(HttpError::new(
            StatusCode::NOT_FOUND,
            ErrorCode::METHOD_NOT_FOUND,
            text,
        ));
    }
    let headers = &head.parts.headers;
    let mismatch = |text| HttpError::new(StatusCode::BAD_REQUEST, ErrorCode::HEADER_MISMATCH, text);
    let named = request.named_revision();
    if named.is_some() {
        compare(
            headers,
            "MCP-Protocol-Version",
            named.map(Value::from).as_ref(),
        )
        .map_err(mismatch)?;
    }
    if let Some(name) = headers
        .get(REVISION_HEADER)
        .map(|it| String::from_utf8_lossy(it.as_bytes()))
        && known_revision(&name).is_none()
    {
        return Err(HttpError::bad_request(request.unsupported(&name)));
    }
    let checked = request.check(Revision::V_2026_07_28);
    let is_unknown = checked
        .as_ref()
        .is_err_and(|it| it.error.code == ErrorCode::METHOD_NOT_FOUND);
    if head.names_stateless_revision && named.is_some() {
        check_headers(headers, request, view).map_err(mismatch)?;
    }
    let status = if is_unknown {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::BAD_REQUEST
    };
    checked.map_err(|error| HttpError { status, error })?;
    if request.method == "subscriptions/listen" && !head.accepts_stream() {
        let advice = "This request is answered with a stream; send `Accept: text/event-stream`";
        return Err(HttpError::invalid(StatusCode::NOT_ACCEPTABLE, advice));
    }
    Ok(())
}

fn check_headers(headers: &HeaderMap, request: &Request, view: &Session) -> Result<(), String> {
    compare(headers, "Mcp-Method", Some(&request.method.as_str().into()))?;
    let Some(call) = request.call() else {
        return Ok(());
    };
    compare(headers, "Mcp-Name", Some(&call.key.as_str().into()))?;
    match view
        .item(call.kind, &call.key)
        .filter(|_| call.kind == Kind::Tool)
    {
        Some(tool) => check_arguments(headers, &tool.definition["inputSchema"], &call.arguments),
        None => Ok(()),
    }
}

/// A tool's schema can have clients repeat an argument in a header, by marking it with `x-mcp-header`.
fn check_arguments(headers: &HeaderMap, schema: &Value, arguments: &Value) -> Result<(), String> {
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        let argument = &arguments[name];
        if let Some(header) = schema["x-mcp-header"].as_str().filter(|it| !it.is_empty()) {
            let is_primitive =
                argument.is_string() || argument.is_number() || argument.is_boolean();
            compare(
                headers,
                &format!("Mcp-Param-{header}"),
                is_primitive.then_some(argument),
            )?;
        }
        check_arguments(headers, schema, argument)?;
    }
    Ok(())
}

/// Checks that the header is there just once and says `expected`, or is absent if nothing is expected.
fn compare(headers: &HeaderMap, name: &str, expected: Option<&Value>) -> Result<(), String> {
    let mut values = headers.get_all(name).iter();
    let (value, expected) = match (values.next(), values.next(), expected) {
        (None, _, None) => return Ok(()),
        (None, _, Some(_)) => return Err(format!("The {name} header is missing")),
        (Some(_), Some(_), _) => return Err(format!("The {name} header is repeated")),
        (Some(_), None, None) => {
            return Err(format!("The {name} header has no counterpart in the body"));
        }
        (Some(value), None, Some(expected)) => (value, expected),
    };
    let may_be_encoded = name == "Mcp-Name" || name.starts_with("Mcp-Param-");
    let text = value.to_str().ok().and_then(|text| {
        match text
            .strip_prefix("=?base64?")
            .and_then(|rest| rest.strip_suffix("?="))
        {
            Some(encoded) if may_be_encoded => {
                String::from_utf8(STANDARD.decode(encoded).ok()?).ok()
            }
            _ => Some(text.to_owned()),
        }
    });
    let text =
        text.ok_or_else(|| format!("The {name} header is neither plain ASCII nor valid Base64"))?;
    let agrees = match expected {
        Value::String(expected) => text == *expected,
        // `42.0` and `42` are the same integer.
        other => without_zero_fraction(&text) == without_zero_fraction(&other.to_string()),
    };
    agrees
        .then_some(())
        .ok_or_else(|| format!("The {name} header does not match the body"))
}

fn without_zero_fraction(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, fraction))
            if !fraction.is_empty() && fraction.bytes().all(|it| it == b'0') =>
        {
            whole
        }
        _ => number,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_marked_argument_and_its_header_must_agree() {
        let schema = json!({"properties": {"in": {"properties": {"p": {"x-mcp-header": "P"}}}}});
        for (header, argument, agrees) in [
            (Some("eu"), json!("eu"), true),
            (Some("=?base64?5Lit?="), json!("中"), true),
            (Some("42.0"), json!(42), true),
            (Some("true"), json!(true), true),
            (None, json!(null), true),
            (Some("EU"), json!("eu"), false),
            (Some("=?base64?!?="), json!("=?base64?!?="), false),
            (Some("42.0"), json!("42"), false),
            (Some("42.5"), json!(42), false),
            (Some("eu"), json!(null), false),
            (None, json!("eu"), false),
        ] {
            let headers = header.map(|it| ("mcp-param-p".parse().unwrap(), it.parse().unwrap()));
            let outcome = check_arguments(
                &HeaderMap::from_iter(headers),
                &schema,
                &json!({"in": {"p": argument}}),
            );
            assert_eq!(outcome.is_ok(), agrees, "{header:?} {argument}");
        }
    }
}
