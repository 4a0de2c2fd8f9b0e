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

use super::call::{tool_request, typed};
use super::origin::Origin;
use super::server::Server;
use super::wire::Rejection;
use crate::dispatch::{Output, PlainText, tool_error};

pub struct DirectCall {
    params: CallToolRequestParams,
    origin: Origin,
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
        peer: Option<&Peer<RoleServer>>,
    ) -> Result<Box<Self>, Box<ClientJsonRpcMessage>> {
        match *message {
            JsonRpcMessage::Request(JsonRpcRequest {
                id,
                request: ClientRequest::CallToolRequest(mut call),
                ..
            }) if call.extensions.get().is_none_or(is_sound) => {
                let (meta, peer) = (call.extensions.remove().unwrap_or_default(), peer.cloned());
                let origin = Origin { id, meta, peer };
                let params = call.params;
                Ok(Box::new(Self { params, origin }))
            }
            _ => Err(message),
        }
    }

    /// Returns the reply. Dropping the future cancels the call.
    pub async fn answer(self: Box<Self>, server: &Server) -> Result<String, Rejection> {
        let Self { params, origin } = *self;
        let (request, retry) = tool_request(params);
        let has_result_types = !origin.revision().has_initialize();
        let outcome = match server.serve(request, retry, &origin).await {
            Ok(Output::Plain(text)) => {
                let result_type = has_result_types.then_some(ResultType::COMPLETE);
                return response(&origin.id, PlainResult { result_type, text });
            }
            outcome => outcome,
        };
        let mut result: ServerResult =
            match typed::<CallToolResult, CallToolResponse>(outcome, Some(tool_error)) {
                Ok(result) => result.into(),
                Err(error) => {
                    let (id, error) = (Some(origin.id), error.into());
                    return Err(Rejection { id, error });
                }
            };
        if has_result_types {
            result.fill_missing_result_type();
        } else {
            result.strip_result_type_for_legacy_peer();
            result.strip_non_object_output_for_legacy_peer();
        }
        response(&origin.id, result)
    }
}

fn is_sound(meta: &RequestMetaObject) -> bool {
    meta.protocol_version().is_none_or(|named| {
        ProtocolVersion::KNOWN_VERSIONS.contains(&named)
            && meta.missing_required_keys(&named).is_empty()
    })
}

fn response(id: &RequestId, result: impl Serialize) -> Result<String, Rejection> {
    let jsonrpc = JsonRpcVersion2_0;
    serde_json::to_string(&Response {
        jsonrpc,
        id,
        result,
    })
    .map_err(|error| {
        Rejection::new(
            Some(id.clone()),
            ErrorCode::INTERNAL_ERROR,
            error.to_string(),
        )
    })
}
