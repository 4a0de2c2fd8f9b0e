//! JSON-RPC error responses.

use bx_core::{CallError, Kind};
use rmcp::model::ErrorData;
use serde_json::json;

use crate::{ErrorCode, Outgoing, RequestId, Revision};

/// The server is over one of its limits, or is shutting down.
pub const BUSY: ErrorCode = ErrorCode(-32000);
/// The caller is not let in.
pub const DENIED: ErrorCode = ErrorCode(-32001);

#[derive(Clone, Debug)]
pub struct RpcError {
    /// The request that it answers, if that is known.
    pub id: Option<RequestId>,
    pub error: Box<ErrorData>,
}

impl RpcError {
    pub fn new(id: Option<RequestId>, code: ErrorCode, message: impl Into<String>) -> Self {
        let error = ErrorData::new(code, message.into(), None).into();
        Self { id, error }
    }

    pub fn invalid_request(id: Option<RequestId>, message: impl Into<String>) -> Self {
        Self::new(id, ErrorCode::INVALID_REQUEST, message)
    }

    pub fn batch_not_allowed() -> Self {
        Self::invalid_request(None, "Only protocol revision 2025-03-26 has batches")
    }

    pub(crate) fn answering(id: &RequestId, error: ErrorData) -> Self {
        let (id, error) = (Some(id.clone()), error.into());
        Self { id, error }
    }

    /// The response in the form that `revision` prescribes, or in plain JSON-RPC's if none is known.
    pub fn encode(mut self, revision: Option<&Revision>) -> Outgoing {
        if revision.is_some_and(|revision| !revision.has_initialize()) {
            // 2026-07-28 has servers keep their own codes out of JSON-RPC's reserved range.
            self.error.code = match self.error.code {
                BUSY => ErrorCode(-31000),
                DENIED => ErrorCode(-31001),
                ErrorCode::RESOURCE_NOT_FOUND => ErrorCode::INVALID_PARAMS,
                code => code,
            };
        }
        // JSON-RPC writes an unknown id as null. From 2025-11-25 on, it is left out.
        let omits_id = revision.is_some_and(|revision| *revision >= Revision::V_2025_11_25);
        let response = match self.id {
            None if omits_id => json!({"jsonrpc": "2.0", "error": self.error}),
            id => json!({"jsonrpc": "2.0", "id": id, "error": self.error}),
        };
        Outgoing::error(&response, self.error.code)
    }
}

pub(crate) fn from_call_error(error: CallError, kind: Kind, key: &str) -> ErrorData {
    match error {
        CallError::Unknown(text) if kind == Kind::Resource => {
            ErrorData::resource_not_found(text, Some(json!({"uri": key})))
        }
        CallError::Unknown(text) | CallError::InvalidArguments(text) => {
            ErrorData::invalid_params(text, None)
        }
        CallError::Failed(text) => ErrorData::internal_error(text, None),
    }
}
