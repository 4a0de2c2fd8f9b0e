//! Seals the state that a plugin keeps with the client while it waits for answers. A sealed state
//! cannot be altered, and is good only for the same request by the same caller.

use std::sync::LazyLock;
use std::time::Duration;

use bx_core::{Caller, Request, random};
use rmcp::model::{ErrorData, RequestStateCodec, SealOptions};
use serde_json::json;

const LIFETIME: Duration = Duration::from_secs(60 * 60);

/// The key exists only in this process, so a restart voids the states that clients hold.
static CODEC: LazyLock<Option<RequestStateCodec>> = LazyLock::new(|| {
    let key = random::bytes::<{ RequestStateCodec::MIN_KEY_LENGTH }>().ok()?;
    RequestStateCodec::try_new(key).ok()
});

pub fn seal(state: &str, caller: &Caller, request: &Request) -> Result<String, String> {
    let codec = CODEC
        .as_ref()
        .ok_or("The system has no randomness with which to seal requestState.")?;
    let binding = binding(caller, request);
    let options = SealOptions::new().associated_data(&binding).ttl(LIFETIME);
    Ok(codec.seal_with(state.as_bytes(), &options))
}

pub fn open(sealed: &str, caller: &Caller, request: &Request) -> Result<String, ErrorData> {
    let state = CODEC
        .as_ref()
        .and_then(|codec| codec.open_with(sealed, &binding(caller, request)).ok());
    let invalid = "requestState is altered, expired, or from another request or caller; begin again without it";
    (state.and_then(|state| String::from_utf8(state).ok()))
        .ok_or_else(|| ErrorData::invalid_params(invalid, None))
}

fn binding(caller: &Caller, request: &Request) -> Vec<u8> {
    let id = caller.identity.as_ref().map(|identity| &identity.id);
    let mut binding = json!([id, request.kind.to_string(), request.key, request.arguments]);
    binding.sort_all_objects();
    binding.to_string().into_bytes()
}
