//! Turns a client's call into a request to the server.

use bx_core::{ErrorObject, Invocation, LOG_LEVELS};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::channel::{CAPABILITIES_KEY, CLIENT_KEY, Channel, LOG_LEVEL_KEY, REVISION_KEY};
use super::router::METHOD_NOT_FOUND;
use super::{Relay, RelayError};

/// The index of `info`, which a client gets until it chooses a level.
const DEFAULT_LOG_LEVEL: usize = 1;
const PROGRESS_TOKEN: &str = "progressToken";
/// The keys of `_meta` that describe one connection, and so are not passed on to another.
const OF_CONNECTION: [&str; 5] = [
    REVISION_KEY,
    CAPABILITIES_KEY,
    CLIENT_KEY,
    LOG_LEVEL_KEY,
    PROGRESS_TOKEN,
];

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_responses: Option<&'a Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_state: Option<&'a str>,
    #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
    meta: Map<String, Value>,
}

impl Relay {
    /// Returns the server's result as JSON, or its error under [`ErrorObject::KEY`]. Dropping the
    /// future cancels the call.
    pub async fn call(&self, invocation: &Invocation<'_>) -> Result<Vec<u8>, RelayError> {
        let (request, router) = (&invocation.request, &self.main.router);
        let client_is_stateless = request.conversation.is_stateless;
        let channel = self.channel_for(client_is_stateless).await;
        let is_for_client = request.completion.is_none() && !request.conversation.client.is_host();
        let may_ask = is_for_client && !channel.is_stateless;
        if may_ask {
            if self.capability("logging").is_object() {
                Box::pin(self.lower_log_level(request.conversation.log_level)).await?;
            }
            if router.roots.may_be_stale(request.conversation) {
                Box::pin(channel.update_roots(invocation)).await;
            }
        }
        let id = router.next_id();
        let _running = router.calls.enter(id, invocation, may_ask).await;
        let meta = meta(channel, id, invocation);
        let mut in_flight = match request.completion {
            Some(completion) => {
                let mut params = json!({"ref": completion.r#ref, "argument": completion.argument, "_meta": meta});
                if params["ref"]["name"].is_string() {
                    params["ref"]["name"] = request.name.into();
                }
                if *request.arguments != json!({}) {
                    params["context"] = json!({"arguments": request.arguments});
                }
                channel.send(id, request.method, params)?
            }
            None => {
                let mut params = Params {
                    meta,
                    uri: request.uri,
                    ..Params::default()
                };
                if request.uri.is_none() {
                    (params.name, params.arguments) = (Some(request.name), Some(request.arguments));
                }
                if channel.is_stateless {
                    let responses = &request.conversation.responses;
                    params.input_responses = Some(responses).filter(|it| !it.is_empty());
                    params.request_state = request.conversation.state.as_deref();
                }
                channel.send(id, request.method, params)?
            }
        };
        let result = match in_flight.outcome().await? {
            Ok(result) => result,
            // A server of 2024-11-05 has no way to say beforehand that it cannot complete.
            Err(error) if error.code == METHOD_NOT_FOUND && request.completion.is_some() => {
                json!({"completion": {"values": []}}).to_string()
            }
            Err(error) => json!({ErrorObject::KEY: error}).to_string(),
        };
        Ok(result.into_bytes())
    }

    /// The session has one level for all clients, so it gets the lowest that any has asked for.
    /// Each client's own level is applied later.
    async fn lower_log_level(&self, chosen: Option<usize>) -> Result<(), RelayError> {
        let mut current = self.log_level.lock().await;
        // The server keeps its own default until some client chooses a level.
        let Some(level) = chosen.or(current.and(Some(DEFAULT_LOG_LEVEL))) else {
            return Ok(());
        };
        if current.is_none_or(|it| level < it) {
            let params = json!({"level": LOG_LEVELS.get(level)});
            let set = self.main.request("logging/setLevel", params).await;
            // The call itself has not been sent.
            let _ = set.map_err(|error| RelayError {
                is_unsent: true,
                ..error
            })?;
            *current = Some(level);
        }
        Ok(())
    }
}

fn meta(channel: &Channel, id: i64, invocation: &Invocation) -> Map<String, Value> {
    let conversation = invocation.request.conversation;
    let mut meta = invocation.meta.clone();
    meta.retain(|key, _| !OF_CONNECTION.contains(&key.as_str()));
    // Two clients can choose the same token, so the server gets one of the relay's.
    if invocation.meta.contains_key(PROGRESS_TOKEN) {
        meta.insert(PROGRESS_TOKEN.into(), id.into());
    }
    channel.describe_client(&mut meta, conversation.client_capabilities.as_deref());
    if channel.is_stateless {
        // An older client gets messages without asking for them.
        let default = (!conversation.is_stateless).then_some(DEFAULT_LOG_LEVEL);
        if let Some(level) = conversation.log_level.or(default) {
            meta.insert(LOG_LEVEL_KEY.into(), json!(LOG_LEVELS.get(level)));
        }
    }
    meta
}
