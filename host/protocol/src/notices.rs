//! Passes on what a plugin says besides its result: progress, log messages and questions.

use bx_core::{Listener, Log, Notice, Progress, Question};
use futures::{StreamExt, stream};
use rmcp::model::LoggingLevel;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use crate::call::Exchange;
use crate::connection::Shared;
use crate::{Outgoing, Revision};

/// What a client before 2026-07-28 gets until it sets a level.
const DEFAULT_LOG_LEVEL: LoggingLevel = LoggingLevel::Info;

impl Exchange {
    /// Returns when the channel closes, and then withdraws the questions that are still open.
    pub async fn relay(&self, notices: Option<mpsc::Receiver<Notice>>) {
        let Some(mut notices) = notices else { return };
        let mut last_progress = f64::NEG_INFINITY;
        if let Some(first) = self.next_question(&mut notices, &mut last_progress).await {
            // It is boxed, so that its state does not make every call's future large.
            Box::pin(self.relay_questions(first, notices, last_progress)).await;
        }
    }

    async fn relay_questions(
        &self,
        first: Question,
        mut notices: mpsc::Receiver<Notice>,
        mut last_progress: f64,
    ) {
        let (sender, mut questions) = mpsc::unbounded_channel();
        let ask = stream::poll_fn(|context| questions.poll_recv(context))
            .for_each_concurrent(None, |question| self.pass_on(question));
        let read = async {
            let mut next = Some(first);
            while let Some(question) = next {
                let _ = sender.send(question);
                next = self.next_question(&mut notices, &mut last_progress).await;
            }
        };
        tokio::select! {
            () = ask => {}
            () = read => {}
        }
    }

    /// Sends notices to the client until one is a question, or the channel closes.
    pub async fn next_question(
        &self,
        notices: &mut mpsc::Receiver<Notice>,
        last_progress: &mut f64,
    ) -> Option<Question> {
        loop {
            let notification = match notices.recv().await? {
                Notice::Question(question) => return Some(question),
                // The protocol requires each report to be further on than the last.
                Notice::Progress(report) if report.progress > *last_progress => {
                    *last_progress = report.progress;
                    self.progress_notification(report)
                }
                Notice::Progress(_) => None,
                Notice::Log(log) => {
                    let default = self.revision.has_initialize().then_some(DEFAULT_LOG_LEVEL);
                    let wanted = self.chosen_log_level().or(default);
                    wanted.and_then(|wanted| log_notification(log, wanted))
                }
                Notice::ElicitationComplete(params) => {
                    completion_notification(params, &self.revision)
                }
            };
            if let (Some(notification), Some(outbox)) = (notification, &self.outbox) {
                outbox.send(notification).await;
            }
        }
    }

    /// From 2026-07-28 on, each request names its own level, and one that names none gets no messages.
    pub fn chosen_log_level(&self) -> Option<LoggingLevel> {
        match self.revision.has_initialize() {
            true => self.shared.client.lock().log_level,
            false => self.log_level,
        }
    }

    fn progress_notification(&self, report: Progress) -> Option<Outgoing> {
        let params =
            json!({"progress": report.progress, "total": report.total, "message": report.message});
        let mut params = overlay(params, report.relayed);
        params["progressToken"] = self.progress_token.clone()?;
        Some(Outgoing::notification("notifications/progress", params))
    }
}

impl Listener for Shared {
    fn notify(&self, notice: Notice) {
        let client = self.client.lock();
        let (Some(outbox), Some(revision)) = (client.stream.upgrade(), client.revision.clone())
        else {
            return;
        };
        let wanted = client.log_level.unwrap_or(DEFAULT_LOG_LEVEL);
        drop(client);
        let notification = match notice {
            Notice::Log(log) => log_notification(log, wanted),
            Notice::ElicitationComplete(params) => completion_notification(params, &revision),
            Notice::Progress(_) | Notice::Question(_) => None,
        };
        if let Some(notification) = notification {
            outbox.try_send(notification);
        }
    }
}

fn log_notification(log: Log, wanted: LoggingLevel) -> Option<Outgoing> {
    let level = match log.level.to_ascii_lowercase() {
        name if name == "warn" => LoggingLevel::Warning,
        name => serde_json::from_value(name.into()).unwrap_or(LoggingLevel::Info),
    };
    let mut params = overlay(
        json!({"logger": log.plugin, "data": log.message}),
        log.relayed,
    );
    params["level"] = json!(level);
    let is_wanted = level as u8 >= wanted as u8;
    is_wanted.then(|| Outgoing::notification("notifications/message", params))
}

/// Only 2025-11-25 has this notification.
fn completion_notification(params: Map<String, Value>, revision: &Revision) -> Option<Outgoing> {
    let method = "notifications/elicitation/complete";
    (*revision == Revision::V_2025_11_25).then(|| Outgoing::notification(method, params.into()))
}

fn overlay(mut params: Value, relayed: Map<String, Value>) -> Value {
    for (key, value) in relayed.into_iter().filter(|(_, value)| !value.is_null()) {
        params[key] = value;
    }
    params
}
