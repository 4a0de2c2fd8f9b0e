//! The tasks extension: a slow call is answered with a task, which the client then polls.
//!
//! A task is an ordinary call that nobody waits for any more, so plugins know nothing of it. This
//! file has the requests about tasks, `run` takes a call to its end, and `store` keeps the tasks.

mod run;
mod store;
mod task;

use std::sync::Arc;
use std::time::Duration;

use bx_core::{Kind, Request, TaskMark};
use serde_json::{Map, Value, json};

pub use run::tasks_ended;
pub use task::Task;

use crate::call::Exchange;
use crate::{ErrorCode, Outbox, Outgoing, RpcError, clip};
use task::End;

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// How long a call may take before it becomes a task. A quick call thus costs no polling.
const PATIENCE: Duration = Duration::from_secs(2);

pub enum TaskAction {
    Get,
    /// It holds answers, by the keys of their questions.
    Update(Map<String, Value>),
    Cancel,
}

/// What a tool's definition says in `execution.taskSupport`.
#[derive(Clone, Copy, PartialEq)]
pub enum Support {
    Unstated,
    Forbidden,
    Optional,
    Required,
}

impl Exchange {
    fn declares_tasks(&self) -> bool {
        !self.revision.has_initialize() && self.declared()["extensions"][EXTENSION].is_object()
    }

    pub fn check_declares_tasks(&self, needed_by: &str) -> Result<(), RpcError> {
        if self.declares_tasks() {
            return Ok(());
        }
        let text = format!(
            "{needed_by} needs the extension {EXTENSION}, which this request does not declare."
        );
        let required = json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}});
        Err(RpcError::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, text).with_data(required))
    }

    pub fn task_support(&self, request: &Request) -> Support {
        let session = &self.shared.session;
        let Some(item) = session.item(request.kind, session.target_key(request)) else {
            return Support::Unstated;
        };
        match item.definition["execution"]["taskSupport"].as_str() {
            Some("optional") => Support::Optional,
            // Another server says by the other two only whether it has tasks of its own.
            _ if item.is_relayed => Support::Unstated,
            Some("forbidden") => Support::Forbidden,
            Some("required") => Support::Required,
            _ => Support::Unstated,
        }
    }

    /// Marks a request that may become a task, and refuses one that must but cannot.
    pub fn allow_task(&self, request: &mut Request) -> Result<(), RpcError> {
        if self.revision.has_initialize() || request.kind != Kind::Tool {
            return Ok(());
        }
        let is_declared = self.declares_tasks();
        if is_declared && let Some(capabilities) = &mut request.conversation.client_capabilities {
            // Otherwise another server could answer with a task of its own, whose id means nothing here.
            let extensions = Arc::make_mut(capabilities)["extensions"].as_object_mut();
            extensions.and_then(|it| it.shift_remove(EXTENSION));
        }
        let timeout = self.shared.session.settings().task_timeout;
        match self.task_support(request) {
            _ if timeout.is_zero() => {}
            Support::Forbidden => {}
            _ if is_declared => request.conversation.task = Some(TaskMark::new(timeout).into()),
            Support::Required => self.check_declares_tasks(clip(&request.key))?,
            _ => {}
        }
        Ok(())
    }

    /// How long to wait for the result of a request that may become a task.
    pub fn patience(&self, support: Support) -> Duration {
        match support {
            Support::Optional => Duration::ZERO,
            _ => PATIENCE.min(self.shared.session.settings().call_timeout / 2),
        }
    }

    pub fn serve_task(&self, id: &str, action: TaskAction) -> Result<Value, RpcError> {
        self.check_declares_tasks("This method")?;
        let task = self.own_task(id).ok_or_else(|| {
            RpcError::invalid_params(format!(
                "Unknown task `{}`: it has expired, or belongs to another caller or to an earlier run of the server",
                clip(id)
            ))
        })?;
        match action {
            TaskAction::Get => return Ok(task.in_full()),
            TaskAction::Update(answers) => task.answer(answers),
            TaskAction::Cancel => task.end(End::Cancelled("The client cancelled it.")),
        }
        Ok(json!({}))
    }

    pub fn own_task(&self, id: &str) -> Option<Arc<Task>> {
        store::find(id, &self.shared.session.caller)
    }
}

/// Sends a task's state to a `subscriptions/listen` stream, now and at each change, until it ends.
pub async fn announce(task: Arc<Task>, meta: &Value, outbox: &Outbox) {
    let mut changes = task.changes();
    loop {
        let has_ended = changes.borrow_and_update().has_ended();
        let mut params = task.in_full();
        params["_meta"] = meta.clone();
        outbox
            .send(Outgoing::notification("notifications/tasks", params))
            .await;
        if has_ended || changes.changed().await.is_err() {
            return;
        }
    }
}
