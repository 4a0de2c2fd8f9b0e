//! Parses the bytes that a client sends. Whatever cannot be served becomes an error to send back.

use bx_core::ErrorObject;
use bx_core::json::{Budget, Object, replace_lone_surrogates};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::memory::{OVER_BUDGET, Reservation, SMALL_REQUEST};
use crate::truncated::request_id;
use crate::{Account, BUSY, ErrorCode, Request, RequestId, Revision, RpcError, known_revision};

pub const MAX_MESSAGE: usize = 16 << 20;
/// The message's own object, and the 127 levels that serde_json reads inside it.
const MAX_DEPTH: usize = 128;
const MAX_BATCH: usize = 256;
/// The host holds a request's text parsed and again as a frame, and the worker holds it too.
const MEMORY_PER_BYTE: usize = 3;
/// What one JSON value can take once the host and the worker have both parsed it.
const MEMORY_PER_VALUE: usize = 600;

pub enum Message {
    Request(Box<Request>),
    /// The client has cancelled its request of this id.
    Cancellation(RequestId),
    RootsChanged,
    OtherNotification,
    /// The answer to a question: its result or its error.
    Response(Option<RequestId>, Result<Value, ErrorObject>),
    Invalid(RpcError),
}

/// One line of stdio, or the body of one POST.
#[derive(Default)]
pub struct Payload {
    /// Exactly one, unless it is a batch.
    pub messages: Vec<Message>,
    pub is_batch: bool,
    /// The bytes of its text.
    pub size: usize,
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
    /// Parses `bytes` if the memory budget has room for them. `memory` is what the transport has
    /// reserved for them so far.
    pub async fn parse(bytes: &[u8], mut memory: Reservation) -> Self {
        let size = bytes.len();
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let (bytes, budget) = (bytes.trim_ascii(), Budget::default());
        let refuse = |error: RpcError| Self::invalid(error.with_id(request_id(bytes, bytes)));
        if let Err(limit) = budget.admit(bytes) {
            return refuse(RpcError::invalid_request(limit.to_string()));
        }
        let needed = |values| bytes.len() * MEMORY_PER_BYTE + values * MEMORY_PER_VALUE;
        // A small message is parsed in any case, since it may be a cancellation that frees memory.
        let estimate = needed(budget.values());
        if estimate > SMALL_REQUEST && !memory.grow_to(estimate).await {
            return refuse(RpcError::new(BUSY, OVER_BUDGET));
        }
        let is_batch = bytes.starts_with(b"[");
        let messages = match is_batch {
            true => parse_batch(bytes, &budget),
            false => parse_message(bytes, &budget).map(|message| vec![message]),
        };
        let mut payload = match messages {
            Ok(messages) => Self {
                messages,
                is_batch,
                size,
                memory,
            },
            Err(error) => return Self::invalid(error),
        };
        // Arguments that came as JSON text have added to the count of values.
        if payload.may_take_long() && !payload.memory.try_grow_to(needed(budget.values())) {
            payload.refuse(OVER_BUDGET);
        }
        payload
    }

    /// The payload of a message over the size limit, of which only the start and the end were kept.
    pub fn too_large(head: &[u8], tail: &[u8]) -> Self {
        let text = format!("The request is over the limit of {} MiB", MAX_MESSAGE >> 20);
        Self::invalid(RpcError::invalid_request(text).with_id(request_id(head, tail)))
    }

    fn invalid(error: RpcError) -> Self {
        let mut payload = Self::default();
        payload.messages.push(Message::Invalid(error));
        payload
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

    /// A revision that one of its requests names for itself, and that has no batches.
    pub(crate) fn revision_without_batches(&self) -> Option<Revision> {
        let mut named = (self.requests()).filter_map(|it| known_revision(it.named_revision()?));
        named.find(|it| *it != Revision::V_2025_03_26)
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

    /// Counts its memory against a plugin's share until it has been served, if that has room.
    pub fn try_charge(&mut self, account: Account) -> bool {
        self.memory.try_charge(account)
    }

    /// Turns each of its requests into a "busy" error, and keeps its other messages.
    pub fn refuse(&mut self, cause: &str) {
        for message in &mut self.messages {
            if let Message::Request(request) = message {
                let id = Some(request.id.clone());
                *message = Message::Invalid(RpcError::new(BUSY, cause).with_id(id));
            }
        }
    }
}

fn not_json(error: serde_json::Error) -> RpcError {
    let text = format!("The message is not valid JSON: {error}");
    RpcError::new(ErrorCode::PARSE_ERROR, text)
}

fn invalid<T>(text: impl Into<String>) -> Result<T, RpcError> {
    Err(RpcError::invalid_request(text))
}

fn parse_batch(bytes: &[u8], budget: &Budget) -> Result<Vec<Message>, RpcError> {
    let batch: Vec<&RawValue> = serde_json::from_slice(bytes).map_err(not_json)?;
    if !(1..=MAX_BATCH).contains(&batch.len()) {
        return invalid(format!("A batch holds from 1 to {MAX_BATCH} messages"));
    }
    let parse = |raw: &RawValue| parse_message(raw.get().as_bytes(), budget);
    let messages = batch.into_iter().map(parse);
    Ok(Vec::from_iter(
        messages.map(|it| it.unwrap_or_else(Message::Invalid)),
    ))
}

fn parse_message(bytes: &[u8], budget: &Budget) -> Result<Message, RpcError> {
    let Ok(Object::<Envelope>(envelope)) = serde_json::from_slice(bytes) else {
        serde_json::from_slice::<&RawValue>(bytes).map_err(not_json)?;
        return invalid("A JSON-RPC message is a JSON object with no repeated key");
    };
    let id = match envelope.id.map(|id| serde_json::from_str(id.get())) {
        Some(Err(_)) if envelope.method.is_some() => {
            return invalid("An id is a string or an integer");
        }
        id => id.and_then(Result::ok),
    };
    // An error with the id of a bad response would look like the answer to a request with that id.
    let error_id = id.clone().filter(|_| !envelope.is_response());
    let message = envelope.read(id, budget);
    message.map_err(|error| error.with_id(error_id))
}

impl Envelope<'_> {
    fn is_response(&self) -> bool {
        self.method.is_none() && self.result.or(self.error).is_some()
    }

    fn read(&self, id: Option<RequestId>, budget: &Budget) -> Result<Message, RpcError> {
        if parse_value(self.jsonrpc)? != "2.0" {
            return invalid("A message needs \"jsonrpc\": \"2.0\"");
        }
        if self.is_response() {
            let value = parse_value(self.error.or(self.result))?;
            let answer = match self.error {
                Some(_) => Err(ErrorObject::deserialize(value).unwrap_or_default()),
                None => Ok(value),
            };
            return Ok(Message::Response(id, answer));
        }
        let Value::String(method) = parse_value(self.method)? else {
            return invalid(
                "Invalid JSON-RPC message: it has no request, notification or response in it",
            );
        };
        let params = parse_value(self.params)?;
        Ok(match (id, method.as_str()) {
            (Some(id), _) => Message::Request(Request::parse(id, method, params, budget).into()),
            (None, "notifications/cancelled") => RequestId::deserialize(&params["requestId"])
                .map_or(Message::OtherNotification, Message::Cancellation),
            (None, "notifications/roots/list_changed") => Message::RootsChanged,
            (None, _) => Message::OtherNotification,
        })
    }
}

/// An absent value is null.
fn parse_value(raw: Option<&RawValue>) -> Result<Value, RpcError> {
    let parse = |text: &str| {
        let repaired = |_| serde_json::from_slice(&replace_lone_surrogates(text.as_bytes()));
        serde_json::from_str(text).or_else(repaired)
    };
    match raw.map(RawValue::get).map_or(Ok(Value::Null), parse) {
        Err(error) if error.to_string().starts_with("recursion limit") => {
            let text = format!("The request is nested deeper than the limit of {MAX_DEPTH}");
            invalid(text)
        }
        parsed => parsed.map_err(not_json),
    }
}
