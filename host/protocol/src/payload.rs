//! Parses the bytes that a client sends. Whatever cannot be served becomes an error to send back.

use std::time::Duration;

use bx_core::json::{Budget, Object};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::memory::{OVER_BUDGET, Reservation, SMALL_REQUEST};
use crate::truncated::{leading_id, trailing_id};
use crate::{BUSY, ErrorCode, Request, RequestId, RpcError};

pub const MAX_MESSAGE: usize = 16 << 20;
/// The message's own object, and the 127 levels that serde_json reads inside it.
const MAX_DEPTH: usize = 128;
const MAX_BATCH: usize = 256;
/// The host holds a request's text parsed and again as a frame, and the worker holds it too.
const MEMORY_PER_BYTE: usize = 3;
/// What one JSON value can take once the host and the worker have both parsed it.
const MEMORY_PER_VALUE: usize = 600;
/// Enough of a message's end to hold its id.
const TAIL: usize = 256;

pub enum Message {
    Request(Box<Request>),
    Notification {
        method: String,
        params: Value,
    },
    /// The answer to a question: its result, or the text of its error.
    Response(Option<RequestId>, Result<Value, String>),
    Invalid(RpcError),
}

/// One line of stdio, or the body of one POST.
pub struct Payload {
    /// Exactly one, unless it is a batch.
    pub messages: Vec<Message>,
    pub is_batch: bool,
    pub(crate) memory: Reservation,
}

/// The keys of a message. Their values are skipped without recursion, so the id is known even if
/// the rest is nested too deep.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// Tells a key that is null from a key that is absent.
fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl Payload {
    /// Parses `bytes` if the memory budget has room for them within `patience`. `memory` is what
    /// the transport has reserved for them so far.
    pub async fn parse(bytes: &[u8], mut memory: Reservation, patience: Duration) -> Self {
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let (bytes, budget) = (bytes.trim_ascii(), Budget::default());
        let id = || {
            leading_id(bytes).or_else(|| trailing_id(&bytes[bytes.len().saturating_sub(TAIL)..]))
        };
        if let Err(limit) = budget.admit(bytes) {
            return Self::invalid(RpcError::invalid_request(id(), limit.to_string()));
        }
        let needed = |values| bytes.len() * MEMORY_PER_BYTE + values * MEMORY_PER_VALUE;
        // A small message is parsed in any case, since it may be a cancellation that frees memory.
        let estimate = needed(budget.values());
        if estimate > SMALL_REQUEST && !memory.grow_to(estimate, patience).await {
            return Self::invalid(RpcError::new(id(), BUSY, OVER_BUDGET));
        }
        let mut payload = Self::parse_counted(bytes, &budget);
        // Arguments that came as JSON text have added to the count.
        let values = budget.values();
        if payload.may_take_long() && !memory.try_grow_to(needed(values)) {
            payload.refuse(OVER_BUDGET);
        }
        Self { memory, ..payload }
    }

    /// The payload of a message over the size limit, of which only the start and the end were kept.
    pub fn too_large(head: &[u8], tail: &[u8]) -> Self {
        let text = format!("The request is over the limit of {} MiB", MAX_MESSAGE >> 20);
        Self::invalid(RpcError::invalid_request(
            leading_id(head).or_else(|| trailing_id(tail)),
            text,
        ))
    }

    fn new(messages: Vec<Message>, is_batch: bool) -> Self {
        Self {
            messages,
            is_batch,
            memory: Reservation::default(),
        }
    }

    fn invalid(error: RpcError) -> Self {
        Self::new(vec![Message::Invalid(error)], false)
    }

    fn parse_counted(bytes: &[u8], budget: &Budget) -> Self {
        let parse = |bytes| parse_message(bytes, budget).unwrap_or_else(Message::Invalid);
        if !bytes.starts_with(b"[") {
            return Self::new(vec![parse(bytes)], false);
        }
        match serde_json::from_slice::<Vec<&RawValue>>(bytes) {
            Ok(batch) if (1..=MAX_BATCH).contains(&batch.len()) => Self::new(
                batch.iter().map(|it| parse(it.get().as_bytes())).collect(),
                true,
            ),
            Ok(_) => {
                let text = format!("A batch holds from 1 to {MAX_BATCH} messages");
                Self::invalid(RpcError::invalid_request(None, text))
            }
            Err(error) => Self::invalid(not_json(None, &error)),
        }
    }

    /// Its message, unless it is a batch.
    pub fn single(&self) -> Option<&Message> {
        self.messages.first().filter(|_| !self.is_batch)
    }

    /// Its request, if that is all that it holds.
    pub fn request(&self) -> Option<&Request> {
        self.requests().next().filter(|_| !self.is_batch)
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.messages.iter().filter_map(|message| match message {
            Message::Request(request) => Some(&**request),
            _ => None,
        })
    }

    /// The id with which to answer it as a whole.
    pub fn id(&self) -> Option<RequestId> {
        match self.single()? {
            Message::Request(request) => Some(request.id.clone()),
            Message::Invalid(error) => error.id.clone(),
            _ => None,
        }
    }

    /// Whether its answer waits for a plugin or an event. Otherwise the host answers it at once.
    pub fn may_take_long(&self) -> bool {
        self.requests().any(Request::may_take_long)
    }

    /// Turns each of its requests into a "busy" error, and keeps its other messages.
    pub fn refuse(&mut self, cause: &str) {
        for message in &mut self.messages {
            if let Message::Request(request) = message {
                *message = Message::Invalid(RpcError::new(Some(request.id.clone()), BUSY, cause));
            }
        }
    }
}

fn not_json(id: Option<RequestId>, error: &serde_json::Error) -> RpcError {
    let text = format!("The message is not valid JSON: {error}");
    RpcError::new(id, ErrorCode::PARSE_ERROR, text)
}

fn parse_message(bytes: &[u8], budget: &Budget) -> Result<Message, RpcError> {
    let Object::<Envelope>(envelope) = serde_json::from_slice(bytes).map_err(|_| {
        match serde_json::from_slice::<&RawValue>(bytes) {
            Ok(_) => RpcError::invalid_request(
                None,
                "A JSON-RPC message is a JSON object with no repeated key",
            ),
            Err(error) => not_json(None, &error),
        }
    })?;
    let id = match envelope.id.map(|id| serde_json::from_str(id.get())) {
        Some(Err(_)) if envelope.method.is_some() => {
            return Err(RpcError::invalid_request(
                None,
                "An id is a string or an integer",
            ));
        }
        id => id.and_then(Result::ok),
    };
    // An error with the id of a bad response would look like the answer to a request with that id.
    let is_response = envelope.method.is_none() && envelope.result.or(envelope.error).is_some();
    let error_id = || id.clone().filter(|_| !is_response);
    let invalid = |text: &str| RpcError::invalid_request(error_id(), text);
    let value = |raw: Option<&RawValue>| {
        let parsed = raw.map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()));
        parsed.map_err(
            |error| match error.to_string().starts_with("recursion limit") {
                true => invalid(&format!(
                    "The request is nested deeper than the limit of {MAX_DEPTH}"
                )),
                false => not_json(error_id(), &error),
            },
        )
    };
    if value(envelope.jsonrpc)? != "2.0" {
        return Err(invalid("A message needs \"jsonrpc\": \"2.0\""));
    }
    match (value(envelope.method)?, &id) {
        (Value::String(method), Some(id)) => {
            let request = Request::parse(id.clone(), method, value(envelope.params)?, budget);
            Ok(Message::Request(request.into()))
        }
        (Value::String(method), None) => Ok(Message::Notification {
            method,
            params: value(envelope.params)?,
        }),
        _ if is_response && envelope.error.is_some() => {
            let text = value(envelope.error)?["message"].as_str().map(String::from);
            Ok(Message::Response(id, Err(text.unwrap_or_default())))
        }
        _ if is_response => Ok(Message::Response(id.clone(), Ok(value(envelope.result)?))),
        _ => Err(invalid(
            "Invalid JSON-RPC message: it has no request, notification or response in it",
        )),
    }
}
