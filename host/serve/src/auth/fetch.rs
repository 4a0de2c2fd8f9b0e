//! Reads the replies of the servers that vouch for callers.

use std::error::Error;

const MAX_REPLY: usize = 1 << 20;

/// The error speaks of the other server as "it".
pub async fn body(mut reply: reqwest::Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(root_cause)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY {
            return Err("its reply is over 1 MiB".into());
        }
    }
    Ok(body)
}

/// Only the innermost error says what happened.
pub fn root_cause(error: reqwest::Error) -> String {
    let mut cause: &dyn Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}
