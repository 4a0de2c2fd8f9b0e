//! Plays the host's part in a test's call.

use std::{panic, thread};

use bx_plugin_abi::{BxCall, Entry, kind};
use serde_json::{Map, Value};

#[cfg(feature = "testing")]
use super::checks;
#[cfg(all(feature = "testing", target_os = "linux"))]
use super::confinement;
use super::{Reply, TestPlugin};
use crate::Mutex;

impl TestPlugin {
    /// The manifest as a host holds it: from the load, or from the latest refresh.
    #[cfg(feature = "testing")]
    fn loaded_manifest(&self) -> Result<Value, String> {
        let mut loaded = self.instance.manifest.lock();
        loaded.get_or_insert_with(|| self.manifest()).clone()
    }

    /// Does what the host does before a call, and then makes it.
    fn run(
        &self,
        request: &Value,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Reply, String> {
        #[cfg(feature = "testing")]
        let request = &match self.is_checked {
            true => checks::request(&self.loaded_manifest()?, request)?,
            false => request.clone(),
        };
        #[cfg(all(feature = "testing", target_os = "linux"))]
        let manifest = self
            .is_confined
            .then(|| self.loaded_manifest())
            .transpose()?;
        let call = || {
            #[cfg(all(feature = "testing", target_os = "linux"))]
            if let Some(needs) = manifest.as_ref().and_then(|it| it.get("needs")) {
                confinement::restrict_this_thread(needs, &self.common_fields)?;
            }
            Ok(self.enter(self.handle, request, is_cancelled))
        };
        // Confinement cannot be lifted from a thread, and no runtime can be entered from another.
        if !self.is_confined && !is_in_async_code() {
            return call();
        }
        let outcome = thread::scope(|scope| scope.spawn(call).join());
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Repeats the request for as long as the plugin asks new questions that the test has answers to.
    pub(super) fn call_with_answers(
        &self,
        mut request: Value,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Reply {
        loop {
            let reply = self
                .run(&request, is_cancelled)
                .unwrap_or_else(Reply::refusal);
            if reply.result["refresh"] == true {
                *self.instance.manifest.lock() = None;
            }
            let questions = reply.result["inputRequests"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys);
            let answers: Option<Map<_, _>> = questions
                .map(|key| Some((key.clone(), self.answers.get(key)?.clone())))
                .collect();
            match answers
                .filter(|it| !it.is_empty() && Some(it) != request["inputResponses"].as_object())
            {
                Some(answers) => request["inputResponses"] = answers.into(),
                None => return reply,
            }
            request["requestState"] = reply.result["requestState"].clone();
        }
    }

    pub(super) fn enter(
        &self,
        entry: Entry,
        request: &Value,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Reply {
        let mut whole = self.common_fields.clone();
        whole.extend(request.as_object().cloned().unwrap_or_default());
        whole.insert("test_instance".into(), self.instance.id.into());
        let reply = Mutex::new(Reply::default());
        BxCall::enter(entry, &Value::from(whole).to_string(), &|kind, json| {
            match kind {
                kind::IS_CANCELLED => return is_cancelled().into(),
                kind::ENTER_CRITICAL if is_cancelled() => return 1,
                _ => {}
            }
            let json = serde_json::from_slice(json).unwrap_or_default();
            let mut reply = reply.lock();
            match kind {
                kind::RESULT => reply.result = json,
                kind::PROGRESS => reply.progress.push(json),
                kind::LOG | kind::SERVER_LOG => reply.logs.push(json),
                kind::ENTER_CRITICAL => reply.critical_sections += 1,
                kind::LEAVE_CRITICAL => {}
                _ => return kind::UNKNOWN,
            }
            0
        });
        reply.into_inner()
    }
}

fn is_in_async_code() -> bool {
    cfg_select! {
        feature = "async" => tokio::runtime::Handle::try_current().is_ok(),
        _ => false,
    }
}
