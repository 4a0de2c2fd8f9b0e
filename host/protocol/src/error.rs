//! JSON-RPC error responses.

use bx_core::{CallError, Kind};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{ErrorCode, Outgoing, RequestId, Revision};

/// The server is over one of its limits, or is shutting down.
pub const BUSY: ErrorCode = ErrorCode(-32000);
/// The caller is not authenticated, or not allowed.
pub const DENIED: ErrorCode = ErrorCode(-32001);

#[derive(Clone, Debug, Serialize)]
pub struct RpcError {
    /// The request that it answers, if that is known.
    #[serde(skip)]
    pub id: Option<RequestId>,
    pub code: ErrorCode,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
    /// Whether another server gave it, so that its code is not one of this host's.
    #[serde(skip)]
    pub(crate) is_relayed: bool,
}

impl RpcError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            id: None,
            code,
            message: message.into(),
            data: None,
            is_relayed: false,
        }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    pub(crate) fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, message)
    }

    pub fn batch_not_allowed() -> Self {
        Self::invalid_request("Only protocol revision 2025-03-26 has batches")
    }

    pub fn unsupported_revision(name: &str) -> Self {
        let data = json!({"requested": crate::clip(name), "supported": Revision::KNOWN_VERSIONS});
        let code = ErrorCode::UNSUPPORTED_PROTOCOL_VERSION;
        Self::new(code, "Unsupported protocol version").with_data(data)
    }

    pub(crate) fn from_call(error: CallError, kind: Kind, key: &str) -> Self {
        match error {
            CallError::Unknown(text) if kind == Kind::Resource => {
                Self::new(ErrorCode::RESOURCE_NOT_FOUND, text).with_data(json!({"uri": key}))
            }
            CallError::Failed(text) => Self::internal(text),
            CallError::Refused(text) => Self::new(BUSY, text),
            CallError::Relayed(error) => Self {
                data: error.data.map(Box::new),
                is_relayed: true,
                ..Self::new(ErrorCode(error.code), error.message)
            },
            error => Self::invalid_params(error.to_string()),
        }
    }

    pub fn with_id(self, id: Option<RequestId>) -> Self {
        Self { id, ..self }
    }

    pub(crate) fn with_data(self, data: Value) -> Self {
        let data = Some(data.into());
        Self { data, ..self }
    }

    /// The response in the form that `revision` prescribes, or in plain JSON-RPC's if none is known.
    pub fn encode(mut self, revision: Option<&Revision>) -> Outgoing {
        if revision.is_some_and(|revision| !revision.has_initialize()) {
            // 2026-07-28 has servers keep their own codes out of JSON-RPC's reserved range.
            self.code = match self.code {
                BUSY if !self.is_relayed => ErrorCode(-31000),
                DENIED if !self.is_relayed => ErrorCode(-31001),
                ErrorCode::RESOURCE_NOT_FOUND => ErrorCode::INVALID_PARAMS,
                code => code,
            };
        }
        // JSON-RPC writes an unknown id as null. From 2025-11-25 on, it is left out.
        let omits_id = revision.is_some_and(|revision| *revision >= Revision::V_2025_11_25);
        let mut response = Outgoing::message(&match &self.id {
            None if omits_id => json!({"jsonrpc": "2.0", "error": self}),
            id => json!({"jsonrpc": "2.0", "id": id, "error": self}),
        });
        (response.is_reply, response.error_code) = (true, Some(self.code));
        response
    }
}
