//! The one path of every call: authorize, validate, run, check, audit. It knows no transport.

mod audit;
mod caller;
mod changes;
mod late_tools;
mod output;
mod request;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

use crate::catalog::{self, Catalog, Entry, Item, Kind};
use crate::config::Config;
use crate::supervisor::Notice;
use audit::Audit;
pub use caller::{Caller, Identity};
pub use output::{Output, PlainText, tool_error};
pub use request::Request;
use request::{PluginRequest, UseDetails};

/// Each takes a thread in a worker. Further calls wait their turn.
const MAX_CALLS_IN_FLIGHT: usize = 1024;

static CALL_SLOTS: Semaphore = Semaphore::const_new(MAX_CALLS_IN_FLIGHT);

/// Serves one choice of tool sets.
#[derive(Clone)]
pub struct Dispatcher {
    pub config: Arc<Config>,
    catalog: watch::Receiver<Arc<Catalog>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Also what a caller hears of something that is not theirs to see.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    InvalidArguments(String),
    #[error("{0}")]
    Failed(String),
}

impl Dispatcher {
    pub fn new(config: Arc<Config>, catalog: watch::Receiver<Arc<Catalog>>) -> Self {
        Self { config, catalog }
    }

    /// Holding on to a catalog keeps its workers running.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// What `caller` may see, sorted.
    pub fn list(&self, kind: Kind, caller: &Caller) -> Vec<Arc<Item>> {
        let catalog = self.catalog();
        let visible = catalog
            .entries(kind)
            .filter(|entry| caller.may_use(&entry.plugin));
        let mut items: Vec<_> = visible.map(|entry| entry.item.clone()).collect();
        if kind == Kind::Tool && self.config.late_tools {
            late_tools::add_to(&mut items, self.config.read_only);
        }
        items
    }

    pub fn instructions(&self, caller: &Caller) -> Option<String> {
        let catalog = self.catalog();
        let visible = catalog
            .plugins
            .iter()
            .filter(|plugin| caller.may_use(plugin));
        let texts: Vec<_> = visible
            .filter_map(|plugin| plugin.manifest.instructions.as_deref())
            .collect();
        (!texts.is_empty()).then(|| texts.join("\n\n"))
    }

    /// Returns the protocol's result, which may ask for input. A tool that exists always has a result,
    /// so that the model can read what went wrong. Dropping the future cancels the call.
    pub async fn run(
        &self,
        caller: &Caller,
        mut request: Request,
        notices: Option<mpsc::Sender<Notice>>,
    ) -> Result<Output, Refusal> {
        let mut audit = Audit::begin(caller, request.kind, &request.key);
        let is_tool = request.kind == Kind::Tool;
        let outcome = async {
            if is_tool
                && self.config.late_tools
                && let Some(result) = self.unwrap_late_call(caller, &mut request)?
            {
                return Ok(Output::Parsed(result));
            }
            audit.rename(&request.key);
            self.run_unaudited(caller, request, notices).await
        }
        .await;
        audit.end(&outcome);
        match outcome {
            Err(Refusal::InvalidArguments(text) | Refusal::Failed(text)) if is_tool => {
                Ok(Output::Parsed(tool_error(&text)))
            }
            outcome => outcome,
        }
    }

    async fn run_unaudited(
        &self,
        caller: &Caller,
        request: Request,
        notices: Option<mpsc::Sender<Notice>>,
    ) -> Result<Output, Refusal> {
        let Request {
            kind,
            key,
            arguments,
            conversation,
        } = request;
        // Taken first, so that a call that had to wait runs on the code of the moment it starts.
        let _slot = CALL_SLOTS.acquire().await;
        let (entry, variables) = self.find(caller, kind, &key)?;
        let (method, arguments, uri) = match kind {
            Kind::Tool => ("tools/call", validated(&entry.item, arguments)?, None),
            Kind::Prompt => ("prompts/get", validated(&entry.item, arguments)?, None),
            Kind::Resource | Kind::ResourceTemplate => {
                ("resources/read", variables.into(), Some(key.as_str()))
            }
        };
        let rest = UseDetails {
            uri,
            conversation: &conversation,
        };
        let answer = self
            .send(caller, &entry, method, arguments, rest, notices)
            .await?;
        if let Some(plain) = PlainText::read(&answer, &entry.item) {
            return Ok(Output::Plain(plain));
        }
        output::check(parse(answer, &entry)?, &entry.item)
            .map(Output::Parsed)
            .map_err(|cause| failure(&entry, &cause))
    }

    /// Suggests values for an argument of a prompt or a resource template. `details` holds the
    /// protocol's `ref` and `argument`.
    pub async fn complete(
        &self,
        caller: &Caller,
        request: Request,
        details: Value,
    ) -> Result<Option<Value>, Refusal> {
        let _slot = CALL_SLOTS.acquire().await;
        let (entry, _) = self.find(caller, request.kind, &request.key)?;
        if !entry.plugin.manifest.completions {
            return Ok(None);
        }
        let (method, arguments) = ("completion/complete", request.arguments.into());
        let answer = self.send(caller, &entry, method, arguments, details, None);
        parse(answer.await?, &entry).map(Some)
    }

    fn find(
        &self,
        caller: &Caller,
        kind: Kind,
        key: &str,
    ) -> Result<(Entry, Map<String, Value>), Refusal> {
        let catalog = self.catalog();
        let named = catalog.get(kind, key).map(|entry| (entry, Map::new()));
        let is_resource = matches!(kind, Kind::Resource | Kind::ResourceTemplate);
        let mut candidates = named.into_iter().chain(
            is_resource
                .then(|| catalog.resources_at(key))
                .into_iter()
                .flatten(),
        );
        if let Some((entry, variables)) =
            candidates.find(|(entry, _)| caller.may_use(&entry.plugin))
        {
            return Ok((entry.clone(), variables));
        }
        let is_left_out = kind == Kind::Tool
            && catalog.get(kind, key).is_none()
            && catalog
                .plugins
                .iter()
                .filter(|plugin| caller.may_use(plugin))
                .flat_map(|plugin| &plugin.manifest.items)
                .any(|item| item.kind == kind && item.key == key);
        let known = self.list(kind, caller);
        let advice = match catalog::nearest(key, known.iter().map(|item| item.key.as_str())) {
            _ if is_left_out => "; it is left out by --read-only or --disable".to_owned(),
            // Only a late tool is listed and not in the catalog.
            Some(name) if name == key => "; call it directly".to_owned(),
            Some(name) => format!("; did you mean `{name}`?"),
            None => String::new(),
        };
        Err(Refusal::Unknown(format!(
            "Unknown {kind} `{}`{advice}",
            &key[..key.floor_char_boundary(200)]
        )))
    }

    async fn send(
        &self,
        caller: &Caller,
        entry: &Entry,
        method: &str,
        arguments: Value,
        rest: impl Serialize,
        notices: Option<mpsc::Sender<Notice>>,
    ) -> Result<Vec<u8>, Refusal> {
        let request = serde_json::to_vec(&PluginRequest {
            method,
            name: entry.item.name(),
            arguments,
            caller: caller.identity.as_ref(),
            rest,
        })
        .map_err(|error| Refusal::Failed(error.to_string()))?;
        let limit = self.config.call_timeout;
        match timeout(limit, entry.plugin.runner.call(request, notices)).await {
            Ok(answer) => answer.map_err(|it| failure(entry, &it.cause)),
            Err(_) => Err(failure(
                entry,
                &format!("it timed out after {limit:?} (see --call-timeout)"),
            )),
        }
    }
}

/// Takes out what a plugin's answer says to the host, and leaves its result.
fn parse(answer: Vec<u8>, entry: &Entry) -> Result<Value, Refusal> {
    let mut result: Map<_, _> = serde_json::from_slice(&answer)
        .map_err(|error| failure(entry, &format!("its result is not a JSON object: {error}")))?;
    if result.remove("refresh").is_some_and(|it| it == true) {
        entry.plugin.runner.refresh_wanted.notify_one();
    }
    match result
        .get("error")
        .and_then(|error| error["message"].as_str())
    {
        Some(message) => Err(Refusal::Failed(message.to_owned())),
        None => Ok(result.into()),
    }
}

fn validated(item: &Item, arguments: Map<String, Value>) -> Result<Value, Refusal> {
    let mut arguments = arguments.into();
    match item
        .input
        .as_ref()
        .map(|schema| schema.repair(&mut arguments))
    {
        Some(Err(faults)) => Err(Refusal::InvalidArguments(format!(
            "Invalid arguments for {}:\n{faults}",
            item.key
        ))),
        _ => Ok(arguments),
    }
}

fn failure(entry: &Entry, cause: &str) -> Refusal {
    Refusal::Failed(format!(
        "The plugin {} failed in {}: {cause}.",
        entry.plugin.name, entry.item.key
    ))
}
