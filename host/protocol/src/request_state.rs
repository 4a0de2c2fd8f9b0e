//! Seals the state that a plugin keeps with the client while it waits for answers. A sealed state
//! cannot be altered, and is good only for the same request by the same caller.

use std::sync::LazyLock;
use std::time::Duration;

use bx_core::{Caller, Request, random};
use rmcp::model::{RequestStateCodec, SealOptions};
use serde_json::json;

use crate::RpcError;

const LIFETIME: Duration = Duration::from_secs(60 * 60);

/// The key exists only in this process, so a restart voids the states that clients hold.
static CODEC: LazyLock<Option<RequestStateCodec>> = LazyLock::new(|| {
    let key = random::bytes::<{ RequestStateCodec::MIN_KEY_LENGTH }>().ok()?;
    RequestStateCodec::try_new(key).ok()
});

pub fn seal(state: &str, caller: &Caller, request: &Request) -> Result<String, RpcError> {
    let no_key =
        || RpcError::internal("The system has no randomness with which to seal requestState.");
    let codec = CODEC.as_ref().ok_or_else(no_key)?;
    let binding = binding(caller, request);
    let options = SealOptions::new().associated_data(&binding).ttl(LIFETIME);
    Ok(codec.seal_with(state.as_bytes(), &options))
}

pub fn open(sealed: &str, caller: &Caller, request: &Request) -> Result<String, RpcError> {
    let binding = binding(caller, request);
    let state = || String::from_utf8(CODEC.as_ref()?.open_with(sealed, &binding).ok()?).ok();
    let invalid = "requestState is altered, expired, or from another request or caller; begin again without it";
    state().ok_or_else(|| RpcError::invalid_params(invalid))
}

fn binding(caller: &Caller, request: &Request) -> Vec<u8> {
    let id = caller.id();
    let mut binding = json!([id, request.kind.to_string(), request.key, request.arguments]);
    binding.sort_all_objects();
    binding.to_string().into_bytes()
}
