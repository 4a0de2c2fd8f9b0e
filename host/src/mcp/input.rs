//! A plugin's questions to the client, and the state that it keeps while it waits.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use futures::future::try_join_all;
use rmcp::model::{
    ClientResult, CustomRequest, ErrorData, RequestStateCodec, SealOptions, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleServer, ServiceError};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::bridge::PartOf;
use super::origin::Origin;
use crate::dispatch::{Caller, Request};
use crate::random;

const STATE_LIFETIME: Duration = Duration::from_secs(60 * 60);

/// The key is this process's alone, so a restart voids the states that clients hold.
static CODEC: LazyLock<Option<RequestStateCodec>> = LazyLock::new(|| {
    let key = random::bytes::<{ RequestStateCodec::MIN_KEY_LENGTH }>().ok()?;
    RequestStateCodec::try_new(key).ok()
});

/// An input-required result.
#[derive(Deserialize)]
pub struct Questions {
    #[serde(default, rename = "inputRequests")]
    requests: BTreeMap<String, Question>,
    #[serde(rename = "requestState")]
    pub state: Option<String>,
}

#[derive(Deserialize)]
struct Question {
    method: Method,
    #[serde(default)]
    params: Map<String, Value>,
}

#[derive(Clone, Copy, Deserialize)]
enum Method {
    #[serde(rename = "elicitation/create")]
    Elicitation,
    #[serde(rename = "sampling/createMessage")]
    Sampling,
    #[serde(rename = "roots/list")]
    Roots,
}

impl Question {
    fn method_name(&self) -> &'static str {
        match self.method {
            Method::Elicitation => "elicitation/create",
            Method::Sampling => "sampling/createMessage",
            Method::Roots => "roots/list",
        }
    }

    /// The capability that it needs and the client lacks, with the part of it if that is what is lacking.
    fn lack(&self, capabilities: &Value) -> Option<(&'static str, Option<&'static str>)> {
        let name = self.method_name().split('/').next()?;
        let declared = &capabilities[name];
        let part = match self.method {
            Method::Elicitation if self.params.get("mode").is_some_and(|mode| mode == "url") => {
                Some("url")
            }
            // A client that names no mode takes forms.
            Method::Elicitation if declared["url"].is_object() => Some("form"),
            Method::Sampling if self.params.contains_key("tools") => Some("tools"),
            _ => None,
        };
        (!part.map_or(declared, |part| &declared[part]).is_object()).then_some((name, part))
    }
}

impl Questions {
    pub fn read(result: &Value) -> Result<Self, String> {
        serde_path_to_error::deserialize(result)
            .map_err(|error| format!("The plugin's request for input is malformed: {error}."))
    }

    /// In the form in which a client declares them.
    pub fn missing_capabilities(&self, declared: &Value) -> Option<Map<String, Value>> {
        let lacks = self
            .requests
            .values()
            .filter_map(|question| question.lack(declared));
        let missing: Map<_, _> = lacks
            .map(|(name, part)| {
                (
                    name.into(),
                    part.map_or(json!({}), |part| json!({part: {}})),
                )
            })
            .collect();
        (!missing.is_empty()).then_some(missing)
    }

    /// Puts the questions as requests, which is how the revisions before 2026-07-28 ask.
    pub async fn ask(
        &self,
        origin: &Origin,
        patience: Duration,
    ) -> Result<Map<String, Value>, String> {
        let peer = origin.peer.as_ref().ok_or("The client cannot be asked.")?;
        let answers = self.requests.iter().map(|(key, question)| async move {
            let method = question.method_name();
            let mut request = CustomRequest::new(method, Some(question.params.clone().into()));
            request.extensions.insert(PartOf(origin.id.clone()));
            let answer = timeout(
                patience,
                exchange(ServerRequest::CustomRequest(request), peer),
            );
            match answer
                .await
                .unwrap_or(Err(ServiceError::Timeout { timeout: patience }))
            {
                Ok(answer) => Ok((key.clone(), json!(answer))),
                Err(ServiceError::TransportSend(it)) => {
                    Err(format!("The client cannot be sent {method}: {}", it.error))
                }
                Err(error) => Err(format!("The client did not answer {method}: {error}")),
            }
        });
        Ok(try_join_all(answers).await?.into_iter().collect())
    }
}

/// Dropping the future withdraws the question, so that the client can close its dialog.
async fn exchange(
    question: ServerRequest,
    peer: &Peer<RoleServer>,
) -> Result<ClientResult, ServiceError> {
    let mut asked = peer
        .send_request_with_option(question, PeerRequestOptions::no_options())
        .await?;
    let (mut deliver, delivered) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! {
            Ok(answer) = &mut asked.rx => drop(deliver.send(answer)),
            () = deliver.closed() => drop(asked.cancel(None).await),
        }
    });
    delivered
        .await
        .unwrap_or(Err(ServiceError::TransportClosed))
}

pub fn lack_in_words(asker: &str, missing: &Map<String, Value>) -> String {
    let names: Vec<_> = missing.keys().map(String::as_str).collect();
    format!(
        "{asker} must ask the client for input, and this client has not declared the capability: {}.",
        names.join(", ")
    )
}

pub fn lack_as_error(asker: &str, missing: Map<String, Value>) -> ErrorData {
    let message = lack_in_words(asker, &missing).into();
    let mut error = ErrorData::missing_required_client_capability(
        serde_json::from_value(missing.into()).unwrap_or_default(),
    );
    error.message = message;
    error
}

/// Makes a state tamper-proof, and good only for the same request by the same caller.
pub struct Seal<'a> {
    pub caller: &'a Caller,
    pub request: &'a Request,
}

impl Seal<'_> {
    pub fn close(&self, state: &str) -> Result<String, String> {
        let codec = CODEC
            .as_ref()
            .ok_or("The system has no randomness with which to seal requestState.")?;
        let binding = self.binding();
        Ok(codec.seal_with(
            state.as_bytes(),
            &SealOptions::new()
                .associated_data(&binding)
                .ttl(STATE_LIFETIME),
        ))
    }

    pub fn open(&self, sealed: &str) -> Result<String, ErrorData> {
        let state = CODEC
            .as_ref()
            .and_then(|codec| codec.open_with(sealed, &self.binding()).ok());
        state.and_then(|state| String::from_utf8(state).ok()).ok_or_else(|| {
            let message = "requestState is altered, expired, or from another request or caller; begin again without it";
            ErrorData::invalid_params(message, None)
        })
    }

    fn binding(&self) -> Vec<u8> {
        let Request {
            kind,
            key,
            arguments,
            ..
        } = self.request;
        let mut binding = json!([
            self.caller.identity.as_ref().map(|it| &it.id),
            kind.to_string(),
            key,
            arguments
        ]);
        binding.sort_all_objects();
        binding.to_string().into_bytes()
    }
}
