//! A call as a span in OTLP's JSON encoding, after OpenTelemetry's semantic conventions for MCP.

use std::time::SystemTime;

use bx_core::{EndedCall, Kind, Outcome, Span, TraceContext};
use serde_json::{Value, json};

use super::scrub;

const KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;
const MAX_TEXT: usize = 256;

/// Leaves out the attributes that have no value.
pub fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Value {
    let attribute = |(key, value): (&str, Option<&str>)| {
        Some(json!({"key": key, "value": {"stringValue": value?}}))
    };
    pairs.into_iter().filter_map(attribute).collect()
}

/// It holds neither arguments nor a result.
pub fn encode(ended: &EndedCall<'_>, span: &Span) -> Value {
    let (call, name) = (ended.call, scrub::name(ended.call));
    let (method, name_key) = match call.kind {
        Kind::Tool => ("tools/call", "gen_ai.tool.name"),
        Kind::Prompt => ("prompts/get", "gen_ai.prompt.name"),
        Kind::Resource | Kind::ResourceTemplate => ("resources/read", "mcp.resource.uri"),
    };
    // Backends group spans by name, so neither a URI nor a made-up name goes into one.
    let title = match call.plugin_name() {
        Some(_) if call.kind != Kind::Resource => format!("{method} {name}"),
        _ => method.to_owned(),
    };
    let is_tool = call.kind == Kind::Tool;
    let error_type = match ended.outcome {
        Outcome::Error if is_tool => Some("tool_error"),
        outcome => outcome.is_error().then(|| outcome.name()),
    };
    let request_id = (span.request_id.as_deref()).map(|id| scrub::own_text(id, MAX_TEXT));
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut encoded = json!({
        "traceId": format!("{:032x}", span.trace_id),
        "spanId": format!("{:016x}", span.id),
        "flags": span.flags,
        "name": title,
        "kind": KIND_SERVER,
        "startTimeUnixNano": end.saturating_sub(ended.duration).as_nanos().to_string(),
        "endTimeUnixNano": end.as_nanos().to_string(),
        "attributes": attributes([
            ("mcp.method.name", Some(method)),
            (name_key, Some(&*name)),
            ("gen_ai.operation.name", is_tool.then_some("execute_tool")),
            ("mcp.protocol.version", span.revision.as_deref()),
            ("jsonrpc.request.id", request_id.as_deref()),
            ("error.type", error_type),
            ("user.name", Some(call.caller.name())),
            ("bx_mcp.plugin", call.plugin_name()),
            ("bx_mcp.outcome", Some(ended.outcome.name())),
        ]),
    });
    if let Some(parent) = span.parent_id {
        encoded["parentSpanId"] = format!("{parent:016x}").into();
    }
    if let Some(state) = TraceContext::of(&call.meta).tracestate {
        encoded["traceState"] = state.into();
    }
    if error_type.is_some() {
        let message = scrub::cause(ended, MAX_TEXT).unwrap_or_default();
        encoded["status"] = json!({"code": STATUS_ERROR, "message": message});
    }
    encoded
}
