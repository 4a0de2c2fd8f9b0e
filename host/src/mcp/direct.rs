//! Serves a tool call in the task that waits for its reply.
//!
//! rmcp's loop would add two tasks and three channels, and write each result anew. It still carries
//! what is said during the call, and answers any call whose `_meta` is in doubt.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, ClientRequest,
    ErrorCode, JsonRpcMessage, JsonRpcRequest, JsonRpcVersion2_0, ProtocolVersion, RequestId,
    RequestMetaObject, ResultType, ServerResult,
};
use rmcp::{Peer, RoleServer};
use serde::Serialize;

use super::call::{revision, tool_request, typed};
use super::server::{Context, Server};
use super::wire::Rejection;
use crate::dispatch::{Output, PlainText, tool_error};

pub struct DirectCall {
    params: CallToolRequestParams,
    context: Context,
}

#[derive(Serialize)]
struct Response<'a, T> {
    jsonrpc: JsonRpcVersion2_0,
    id: &'a RequestId,
    result: T,
}

#[derive(Serialize)]
struct PlainResult {
    #[serde(rename = "resultType", skip_serializing_if = "Option::is_none")]
    result_type: Option<ResultType>,
    #[serde(flatten)]
    text: PlainText,
}

impl DirectCall {
    /// Gives back a message that is rmcp's to answer.
    pub fn of(
        message: Box<ClientJsonRpcMessage>,
        peer: &Peer<RoleServer>,
    ) -> Result<Box<Self>, Box<ClientJsonRpcMessage>> {
        match *message {
            JsonRpcMessage::Request(JsonRpcRequest {
                id,
                request: ClientRequest::CallToolRequest(mut call),
                ..
            }) if call.extensions.get().is_none_or(is_sound) => {
                let mut context = Context::new(id, peer.clone());
                context.meta = call.extensions.remove().unwrap_or_default();
                let params = call.params;
                Ok(Box::new(Self { params, context }))
            }
            _ => Err(message),
        }
    }

    /// Returns the reply. Dropping the future cancels the call.
    pub async fn answer(self: Box<Self>, server: &Server) -> String {
        let Self { params, context } = *self;
        let (request, retry) = tool_request(params);
        let has_result_types = !revision(&context).has_initialize();
        let outcome = match server.serve(request, retry, &context).await {
            Ok(Output::Plain(text)) => {
                let result_type = has_result_types.then_some(ResultType::COMPLETE);
                return response(&context.id, PlainResult { result_type, text });
            }
            outcome => outcome,
        };
        let mut result: ServerResult =
            match typed::<CallToolResult, CallToolResponse>(outcome, Some(tool_error)) {
                Ok(result) => result.into(),
                Err(error) => {
                    let (id, error) = (Some(context.id), error.into());
                    return Rejection { id, error }.to_json();
                }
            };
        if has_result_types {
            result.fill_missing_result_type();
        } else {
            result.strip_result_type_for_legacy_peer();
            result.strip_non_object_output_for_legacy_peer();
        }
        response(&context.id, result)
    }
}

fn is_sound(meta: &RequestMetaObject) -> bool {
    meta.protocol_version().is_none_or(|named| {
        ProtocolVersion::KNOWN_VERSIONS.contains(&named)
            && meta.missing_required_keys(&named).is_empty()
    })
}

fn response(id: &RequestId, result: impl Serialize) -> String {
    let jsonrpc = JsonRpcVersion2_0;
    serde_json::to_string(&Response {
        jsonrpc,
        id,
        result,
    })
    .unwrap_or_else(|error| {
        Rejection::new(
            Some(id.clone()),
            ErrorCode::INTERNAL_ERROR,
            error.to_string(),
        )
        .to_json()
    })
}
