//! The HTTP rules of 2026-07-28: a request's headers must repeat what its body says, since a proxy
//! may route by the one while the server acts on the other.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bx_core::{Kind, Session};
use bx_protocol::{ErrorCode, Message, Payload, Request, Revision, RpcError};
use hyper::{HeaderMap, StatusCode};
use serde_json::Value;

use super::head::{Head, REVISION_HEADER, revision};
use super::response::HttpError;

/// Either the headers or the body can say so, which is how a pair that disagrees gets refused. A
/// handshake, though, may ask for any revision and be offered an older one.
pub fn is_stateless(head: &Head, payload: &Payload) -> bool {
    let by_header = head.names_stateless_revision;
    let Some(request) = payload.request() else {
        return by_header;
    };
    let by_body = request.named_revision().is_some();
    match request.method.as_str() {
        "initialize" => by_header && by_body,
        "server/discover" => true,
        _ => by_header || by_body,
    }
}

/// Refuses the requests for which the revision prescribes an HTTP status other than 200.
pub fn check(head: &Head, payload: &Payload, view: &Session) -> Result<(), HttpError> {
    let no_responses = "A stateless client sends no responses";
    let request = match payload.single() {
        Some(Message::Request(request)) => request,
        Some(Message::Response(..)) => return Err(HttpError::bad_request(no_responses)),
        Some(_) => return Ok(()),
        None => return Err(RpcError::batch_not_allowed().into()),
    };
    if request.method == "initialize" {
        let text = "There is no initialize from protocol revision 2026-07-28 on";
        return Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, text).into());
    }
    let (headers, named) = (&head.parts.headers, request.named_revision());
    let mismatch = |text| RpcError::new(ErrorCode::HEADER_MISMATCH, text);
    if let Some(named) = named {
        compare(headers, "MCP-Protocol-Version", |it| it == named).map_err(mismatch)?;
    }
    if let (Some(name), None) = (headers.get(REVISION_HEADER), revision(&head.parts)) {
        let name = String::from_utf8_lossy(name.as_bytes());
        return Err(RpcError::unsupported_revision(&name).into());
    }
    if head.names_stateless_revision && named.is_some() {
        check_headers(headers, request, view).map_err(mismatch)?;
    }
    request.check(Some(Revision::V_2026_07_28))?;
    if request.method == "subscriptions/listen" && !head.accepts_stream() {
        let advice = "This request is answered with a stream; send `Accept: text/event-stream`";
        return Err(HttpError::invalid(StatusCode::NOT_ACCEPTABLE, advice));
    }
    Ok(())
}

fn check_headers(headers: &HeaderMap, request: &Request, view: &Session) -> Result<(), String> {
    compare(headers, "Mcp-Method", |it| it == request.method)?;
    if let Some(id) = request.task_id() {
        return compare(headers, "Mcp-Name", |it| it == id);
    }
    let Some(call) = request.call() else {
        return Ok(());
    };
    compare(headers, "Mcp-Name", |it| it == call.key)?;
    match view.item(call.kind, &call.key) {
        Some(tool) if call.kind == Kind::Tool => {
            check_arguments(headers, &tool.definition["inputSchema"], &call.arguments)
        }
        _ => Ok(()),
    }
}

/// A tool's schema can have clients repeat an argument in a header, by marking it with `x-mcp-header`.
fn check_arguments(headers: &HeaderMap, schema: &Value, arguments: &Value) -> Result<(), String> {
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        let argument = &arguments[name];
        if let Some(header) = schema["x-mcp-header"].as_str().filter(|it| !it.is_empty()) {
            let header = format!("Mcp-Param-{header}");
            match argument {
                Value::String(text) => compare(headers, &header, |it| it == text)?,
                Value::Number(_) | Value::Bool(_) => {
                    let text = argument.to_string();
                    compare(headers, &header, |it| trim_zeros(it) == trim_zeros(&text))?;
                }
                _ if headers.contains_key(&header) => {
                    return Err(format!(
                        "The {header} header has no counterpart in the body"
                    ));
                }
                _ => {}
            }
        }
        check_arguments(headers, schema, argument)?;
    }
    Ok(())
}

/// Checks that the header is there just once, and that it `agrees` with the body.
fn compare(headers: &HeaderMap, name: &str, agrees: impl Fn(&str) -> bool) -> Result<(), String> {
    let mut values = headers.get_all(name).iter();
    let fault = match values
        .next()
        .map(|value| decode(name, value.to_str().ok()?))
    {
        None => "is missing",
        Some(_) if values.next().is_some() => "is repeated",
        Some(None) => "is neither plain ASCII nor valid Base64",
        Some(Some(text)) if agrees(&text) => return Ok(()),
        Some(Some(_)) => "does not match the body",
    };
    Err(format!("The {name} header {fault}"))
}

fn decode<'a>(header: &str, text: &'a str) -> Option<Cow<'a, str>> {
    let may_be_encoded = header == "Mcp-Name" || header.starts_with("Mcp-Param-");
    let rest = text.strip_prefix("=?base64?").filter(|_| may_be_encoded);
    match rest.and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => {
            let bytes = STANDARD.decode(encoded).ok()?;
            String::from_utf8(bytes).ok().map(Cow::Owned)
        }
        None => Some(text.into()),
    }
}

/// Drops a fraction of zeros, since `42.0` and `42` are the same integer.
fn trim_zeros(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, zeros)) if !zeros.is_empty() && zeros.bytes().all(|it| it == b'0') => whole,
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
