//! Hands each notification of a server to whoever it is for.

use std::borrow::Cow;

use bx_core::{Log, Notice, Progress};
use serde_json::{Map, Value};

use super::Router;
use super::router::number;
use super::subscriptions::Event;

const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

impl Router {
    /// `origin` is the request on whose stream the notification came.
    pub(super) fn on_notification(
        &self,
        method: &str,
        params: Map<String, Value>,
        origin: Option<i64>,
    ) {
        let field = |key| params.get(key).unwrap_or(&Value::Null);
        let listen = || number(&field("_meta")[SUBSCRIPTION_KEY]).or(origin);
        match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => {
                let call = number(field("progressToken"));
                if let (Some(call), Some(progress)) = (call, field("progress").as_f64()) {
                    let report = Progress {
                        progress,
                        total: None,
                        message: None,
                        relayed: params,
                    };
                    self.calls.tell(call, Notice::Progress(report));
                }
            }
            "message" => {
                let log = Notice::Log(self.record(params));
                match origin {
                    Some(call) => _ = self.calls.tell(call, log),
                    None => self.calls.tell_sole_client(log),
                }
            }
            "cancelled" => self.questions.withdraw(field("requestId")),
            "elicitation/complete" => match self.questions.take_elicited(field("elicitationId")) {
                Some(client) => client.notify(Notice::ElicitationComplete(params)),
                // A server can also name a URL elicitation in an error.
                None => self
                    .calls
                    .tell_sole_client(Notice::ElicitationComplete(params)),
            },
            "tools/list_changed" | "prompts/list_changed" | "resources/list_changed" => {
                self.list_changed.notify_one();
            }
            "resources/updated" => {
                let uri = field("uri").as_str().unwrap_or_default().into();
                self.subscriptions.publish(Event::Updated(uri, listen()));
            }
            "subscriptions/acknowledged" => {
                self.subscriptions.publish(Event::Acknowledged(listen()))
            }
            _ => {}
        }
    }

    /// Writes a message to the host's own log, as is done for every plugin.
    fn record(&self, mut params: Map<String, Value>) -> Log {
        let mut message = match params.get("data") {
            Some(Value::String(text)) => text.clone(),
            data => data.map(Value::to_string).unwrap_or_default(),
        };
        if let Cow::Owned(hidden) = (self.redact)(&message) {
            params.insert("data".into(), hidden.as_str().into());
            message = hidden;
        }
        let level = params.get("level").and_then(Value::as_str);
        let log = Log {
            level: level.unwrap_or("info").to_owned(),
            message,
            plugin: self.plugin.clone(),
            relayed: params,
        };
        log.record();
        log
    }
}
