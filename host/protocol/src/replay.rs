//! What a relay remembers of a conversation, so that it can go on with another server.
//!
//! The relay shows each line to a [`Replay`]. When the server is lost, calls in flight get an
//! error, since they may have had effects. All else is said again to the next server.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use bx_core::json::Object;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{ErrorCode, RequestId};

const INITIALIZE: &str = "initialize";
const SET_LEVEL: &str = "logging/setLevel";
const SUBSCRIBE: &str = "resources/subscribe";
const UNSUBSCRIBE: &str = "resources/unsubscribe";
const LISTEN: &str = "subscriptions/listen";
const CANCELLED: &str = "notifications/cancelled";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const UPDATED: &str = "notifications/resources/updated";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
const LISTS: [&str; 3] = ["tools", "prompts", "resources"];
/// The start of the ids of the relay's own requests.
const OWN_ID: &str = "bx-mcp-relay-";
/// A request with larger parameters is not kept, and fails like a call.
const MAX_KEPT: usize = 256 << 10;
/// A request that was open at more losses than this may be their cause, so it fails.
const MAX_REPEATS: u32 = 2;

#[derive(Default)]
pub struct Replay {
    /// The accepted requests whose effect lasts, by method and URI. `initialize` sorts first.
    state: BTreeMap<(String, String), Value>,
    open: HashMap<RequestId, OpenRequest>,
    count: u64,
    /// The server's questions that the client has not answered. They are found by the text of
    /// their ids, since some clients send a number back as a string.
    questions: HashMap<String, RequestId>,
    /// The relay's own requests, with what to tell the client when each is answered.
    own: HashMap<RequestId, Vec<u8>>,
}

struct OpenRequest {
    order: u64,
    /// The request, if it is safe to send twice.
    repeatable: Option<Value>,
    repeats: u32,
    /// Whether the client has had the acknowledgement of this `subscriptions/listen`.
    is_acknowledged: bool,
}

/// The keys that say what a message is. The rest is skipped, and left for its receiver to check.
#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<RequestId>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

impl Envelope<'_> {
    fn params(&self) -> Option<Value> {
        match self.params.map(RawValue::get) {
            Some(text) if text.len() > MAX_KEPT => None,
            text => serde_json::from_str(text.unwrap_or("{}")).ok(),
        }
    }

    fn cancelled_id(&self) -> Option<RequestId> {
        RequestId::deserialize(&self.params()?["requestId"]).ok()
    }
}

fn envelopes(line: &[u8], takes_batches: bool) -> Vec<Envelope<'_>> {
    let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
    let parse = |text| Some(serde_json::from_slice::<Object<Envelope>>(text).ok()?.0);
    if !takes_batches || !line.trim_ascii_start().starts_with(b"[") {
        return Vec::from_iter(parse(line));
    }
    let batch: Vec<&RawValue> = serde_json::from_slice(line).unwrap_or_default();
    let texts = batch.into_iter().map(|raw| raw.get().as_bytes());
    texts.filter_map(parse).collect()
}

fn is_repeatable(method: &str) -> bool {
    let others = ["server/discover", "ping", "tasks/get", UNSUBSCRIBE, LISTEN];
    has_lasting_effect(method) || others.contains(&method) || method.ends_with("/list")
}

fn has_lasting_effect(method: &str) -> bool {
    [INITIALIZE, SET_LEVEL, SUBSCRIBE].contains(&method)
}

impl Replay {
    /// Takes note of a line that the server has been sent.
    pub fn sent(&mut self, line: &[u8]) {
        for message in envelopes(line, self.takes_batches()) {
            match (message.id.clone(), message.method.as_deref()) {
                (Some(id), Some(method)) => {
                    let params = is_repeatable(method).then(|| message.params()).flatten();
                    let request =
                        |it| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": it});
                    let request = OpenRequest {
                        order: self.count,
                        repeatable: params.map(request),
                        repeats: 0,
                        is_acknowledged: false,
                    };
                    self.count += 1;
                    self.open.entry(id).or_insert(request);
                }
                (Some(id), None) => drop(self.questions.remove(&id.to_string())),
                (None, Some(CANCELLED)) => {
                    message.cancelled_id().and_then(|id| self.open.remove(&id));
                }
                (None, _) => {}
            }
        }
    }

    /// Takes note of a line from the server, and returns the lines that the client should get.
    pub fn received(&mut self, line: Vec<u8>) -> Vec<u8> {
        let mut replacement = None;
        for message in envelopes(&line, true) {
            match (message.id.clone(), message.method.as_deref()) {
                (Some(id), Some(_)) => drop(self.questions.insert(id.to_string(), id)),
                (Some(id), None) => {
                    replacement = self.own.remove(&id);
                    let request = self.open.remove(&id).and_then(|it| it.repeatable);
                    if let (Some(request), None) = (request, message.error) {
                        self.remember(request);
                    }
                }
                (None, Some(CANCELLED)) => {
                    let id = message.cancelled_id();
                    id.and_then(|id| self.questions.remove(&id.to_string()));
                }
                (None, Some(ACKNOWLEDGED)) => replacement = self.acknowledged(&message),
                (None, _) => {}
            }
        }
        replacement.unwrap_or(line)
    }

    /// Whether a request is open that could not be sent again.
    pub fn has_calls(&self) -> bool {
        self.open.values().any(|it| it.repeatable.is_none())
    }

    /// Forgets the server. Returns the lines that fail its calls and withdraw its questions.
    pub fn interrupt(&mut self, cause: &str) -> Vec<u8> {
        self.fail(cause, MAX_REPEATS)
    }

    /// Like [`Replay::interrupt`], for when no other server can be had. Only subscriptions stay open.
    pub fn give_up(&mut self, cause: &str) -> Vec<u8> {
        self.fail(cause, 0)
    }

    /// The lines that bring a new server to where the last one was.
    pub fn resume(&mut self) -> Vec<u8> {
        let mut lines = Vec::new();
        self.own.clear();
        for ((method, uri), request) in &self.state {
            let mut news = Vec::new();
            match method.as_str() {
                INITIALIZE => LISTS
                    .iter()
                    .for_each(|list| list_changed(&mut news, list, json!({}))),
                SUBSCRIBE => notify(&mut news, UPDATED, json!({"uri": uri})),
                _ => {}
            }
            let (id, mut request) = (format!("{OWN_ID}{}", self.own.len()), request.clone());
            request["id"] = id.as_str().into();
            push(&mut lines, &request);
            self.own.insert(RequestId::String(id.into()), news);
            if method == INITIALIZE {
                notify(&mut lines, "notifications/initialized", json!({}));
            }
        }
        let mut open = Vec::from_iter(self.open.values_mut());
        open.sort_by_key(|it| it.order);
        for request in open {
            request.repeats += 1;
            request
                .repeatable
                .iter()
                .for_each(|it| push(&mut lines, it));
        }
        lines
    }

    /// On other revisions the server refuses a batch as a whole, and never answers its ids.
    fn takes_batches(&self) -> bool {
        let handshake = self
            .state
            .values()
            .next()
            .filter(|it| it["method"] == INITIALIZE);
        handshake.is_none_or(|it| it["params"]["protocolVersion"] == "2025-03-26")
    }

    fn remember(&mut self, request: Value) {
        let method = request["method"].as_str().unwrap_or_default().to_owned();
        let names_uri = [SUBSCRIBE, UNSUBSCRIBE].contains(&&*method);
        let uri = request["params"]["uri"].as_str().filter(|_| names_uri);
        let uri = uri.unwrap_or_default().to_owned();
        if method == UNSUBSCRIBE {
            self.state.remove(&(SUBSCRIBE.into(), uri));
        } else if has_lasting_effect(&method) {
            self.state.insert((method, uri), request);
        }
    }

    /// A second acknowledgement comes from a new server. The client hears of changes in its place.
    fn acknowledged(&mut self, message: &Envelope) -> Option<Vec<u8>> {
        let params = message.params()?;
        let (meta, filter) = (&params["_meta"], &params["notifications"]);
        let id = RequestId::deserialize(&meta[SUBSCRIPTION_ID]).ok()?;
        if !std::mem::replace(&mut self.open.get_mut(&id)?.is_acknowledged, true) {
            return None;
        }
        let mut news = Vec::new();
        for list in LISTS {
            if filter[format!("{list}ListChanged")] == true {
                list_changed(&mut news, list, json!({"_meta": meta}));
            }
        }
        for uri in filter["resourceSubscriptions"]
            .as_array()
            .into_iter()
            .flatten()
        {
            notify(&mut news, UPDATED, json!({"uri": uri, "_meta": meta}));
        }
        Some(news)
    }

    fn fail(&mut self, cause: &str, max_repeats: u32) -> Vec<u8> {
        let mut lines = Vec::new();
        for (_, id) in self.questions.drain() {
            notify(
                &mut lines,
                CANCELLED,
                json!({"requestId": id, "reason": cause}),
            );
        }
        let stays = |open: &OpenRequest| match &open.repeatable {
            Some(request) => request["method"] == LISTEN || open.repeats < max_repeats,
            None => false,
        };
        let error = json!({"code": ErrorCode::INTERNAL_ERROR, "message": cause});
        for (id, _) in self.open.extract_if(|_, open| !stays(open)) {
            push(
                &mut lines,
                &json!({"jsonrpc": "2.0", "id": id, "error": error}),
            );
        }
        lines
    }
}

fn list_changed(lines: &mut Vec<u8>, list: &str, params: Value) {
    notify(lines, &format!("notifications/{list}/list_changed"), params);
}

fn notify(lines: &mut Vec<u8>, method: &str, params: Value) {
    push(
        lines,
        &json!({"jsonrpc": "2.0", "method": method, "params": params}),
    );
}

fn push(lines: &mut Vec<u8>, message: &Value) {
    lines.extend(message.to_string().bytes().chain([b'\n']));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(message: Value) -> Vec<u8> {
        message.to_string().into()
    }

    fn messages(lines: &[u8]) -> Vec<Value> {
        let messages = serde_json::Deserializer::from_slice(lines).into_iter();
        messages.map(Result::unwrap).collect()
    }

    fn column(lines: &[u8], key: &str) -> Value {
        messages(lines).iter().map(|it| it[key].clone()).collect()
    }

    #[test]
    fn only_what_the_server_accepted_and_still_holds_is_said_again() {
        let mut replay = Replay::default();
        for (method, params, outcome) in [
            (SUBSCRIBE, json!({"uri": "a"}), "result"),
            (SUBSCRIBE, json!({"uri": "b"}), "result"),
            (SUBSCRIBE, json!({"uri": "c"}), "error"),
            (UNSUBSCRIBE, json!({"uri": "a"}), "result"),
            (SET_LEVEL, json!({"level": "info"}), "result"),
            (SET_LEVEL, json!({"level": "error"}), "result"),
            (SET_LEVEL, json!({"level": "loud"}), "error"),
        ] {
            replay.sent(&line(json!({"id": 1, "method": method, "params": params})));
            replay.received(line(json!({"id": 1, outcome: {}})));
        }
        let expected = json!([{"level": "error"}, {"uri": "b"}]);
        assert_eq!(column(&replay.resume(), "params"), expected);
    }

    #[test]
    fn a_call_in_a_batch_fails_and_a_list_is_repeated_only_twice() {
        let mut replay = Replay::default();
        replay.sent(&line(json!([
            {"id": "call", "method": "tools/call"},
            {"id": "list", "method": "tools/list"},
            {"id": "cancelled", "method": "tools/call"},
            {"method": CANCELLED, "params": {"requestId": "cancelled"}},
        ])));
        assert!(replay.has_calls());
        for failed in [json!(["call"]), json!([])] {
            assert_eq!(column(&replay.interrupt("lost"), "id"), failed);
            assert_eq!(column(&replay.resume(), "id"), json!(["list"]));
        }
        assert_eq!(column(&replay.interrupt("lost"), "id"), json!(["list"]));
        assert!(replay.resume().is_empty());
    }

    #[test]
    fn only_an_unanswered_question_is_withdrawn() {
        let mut replay = Replay::default();
        for id in [1, 2] {
            replay.received(line(json!({"id": id, "method": "roots/list"})));
        }
        replay.sent(&line(json!({"id": "1", "result": {}})));
        let expected = json!([{"requestId": 2, "reason": "lost"}]);
        assert_eq!(column(&replay.interrupt("lost"), "params"), expected);
    }
}
