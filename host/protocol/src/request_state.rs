//! Seals the state that a plugin keeps with the client while it waits for answers. A sealed state
//! cannot be altered, and is good only for the same request by the same caller.

use std::sync::OnceLock;
use std::time::Duration;

use bx_core::{Caller, Request, random};
use rmcp::model::{RequestStateCodec, SealOptions};
use serde_json::json;

use crate::RpcError;

const LIFETIME: Duration = Duration::from_secs(60 * 60);

static CODEC: OnceLock<Option<RequestStateCodec>> = OnceLock::new();

/// Gives replicas one key, so that each opens what another has sealed. Call it before serving.
pub fn set_request_state_key(key: &[u8]) -> Result<(), String> {
    let (length, least) = (key.len(), RequestStateCodec::MIN_KEY_LENGTH);
    let codec = RequestStateCodec::try_new(key.to_vec())
        .map_err(|_| format!("the key has {length} bytes, and needs at least {least}"))?;
    let is_set = CODEC.set(Some(codec)).is_ok();
    is_set
        .then_some(())
        .ok_or_else(|| "another key is in use".into())
}

/// Unless a key was set, it exists only in this process, so a restart voids the states that clients hold.
fn codec() -> Option<&'static RequestStateCodec> {
    let random = || {
        let key = random::bytes::<{ RequestStateCodec::MIN_KEY_LENGTH }>().ok()?;
        RequestStateCodec::try_new(key).ok()
    };
    CODEC.get_or_init(random).as_ref()
}

pub fn seal(state: &str, caller: &Caller, request: &Request) -> Result<String, RpcError> {
    let no_key =
        || RpcError::internal("The system has no randomness with which to seal requestState.");
    let codec = codec().ok_or_else(no_key)?;
    let binding = binding(caller, request);
    let options = SealOptions::new().associated_data(&binding).ttl(LIFETIME);
    Ok(codec.seal_with(state.as_bytes(), &options))
}

pub fn open(sealed: &str, caller: &Caller, request: &Request) -> Result<String, RpcError> {
    let binding = binding(caller, request);
    let state = || String::from_utf8(codec()?.open_with(sealed, &binding).ok()?).ok();
    let invalid = "requestState is altered, expired, or from another request or caller; begin again without it";
    state().ok_or_else(|| RpcError::invalid_params(invalid))
}

fn binding(caller: &Caller, request: &Request) -> Vec<u8> {
    let id = caller.id();
    let mut binding = json!([id, request.kind.to_string(), request.key, request.arguments]);
    binding.sort_all_objects();
    binding.to_string().into_bytes()
}
