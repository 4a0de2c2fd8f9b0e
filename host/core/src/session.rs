//! The one path of every call: authorize, admit, validate, run, check, record.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, watch};

use crate::admission::SessionLimits;
use crate::late_tools::{self, LateCall};
use crate::{
    Call, CallError, Caller, Catalog, Entry, Invocation, Item, Kind, Notice, Output, Permit,
    Plugin, PluginRequest, Registry, Request, TraceContext, tool_error,
};

#[derive(Clone, Copy)]
pub struct Settings {
    pub call_timeout: Duration,
    /// The time limit of a call that has become a task. With zero, none becomes one.
    pub task_timeout: Duration,
    /// Whether to offer the two fixed tools that list and call the others.
    pub late_tools: bool,
    /// Whether clients are shown only those two. The others can still be called.
    pub late_tools_only: bool,
    pub read_only: bool,
}

/// What the sessions on one choice of tool sets share.
#[derive(Clone)]
pub struct Dispatcher {
    pub settings: watch::Receiver<Settings>,
    pub catalog: watch::Receiver<Arc<Catalog>>,
    pub registry: Arc<Registry>,
}

impl Dispatcher {
    pub fn settings(&self) -> Settings {
        *self.settings.borrow()
    }
}

/// One client's view of the catalog, and its way to call what is in it.
pub struct Session {
    pub dispatcher: Arc<Dispatcher>,
    pub caller: Arc<Caller>,
    pub(crate) work_dir: Mutex<Arc<Path>>,
    limits: SessionLimits,
}

/// A result, with the place that its call keeps until the result has been sent.
type Outcome = Result<(Output, Permit), CallError>;
/// An entry of the catalog, and the values of its variables if it is a resource template.
type Match = (Entry, Map<String, Value>);
type Notices = Option<mpsc::Sender<Notice>>;

impl Session {
    pub fn new(dispatcher: Arc<Dispatcher>, caller: Arc<Caller>, work_dir: Arc<Path>) -> Self {
        Self {
            dispatcher,
            caller,
            work_dir: Mutex::new(work_dir),
            limits: SessionLimits::default(),
        }
    }

    /// Calls that have begun keep the work dir that they began with.
    pub fn set_work_dir(&self, work_dir: Arc<Path>) {
        *self.work_dir.lock() = work_dir;
    }

    /// A catalog keeps its plugins' workers running, so it should not be held for long.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.dispatcher.catalog.borrow().clone()
    }

    pub fn settings(&self) -> Settings {
        self.dispatcher.settings()
    }

    /// Whether the caller may see and use an entry of the catalog.
    pub fn may_use(&self, Entry { plugin, item }: &Entry) -> bool {
        let is_barred = self.caller.read_only && item.kind == Kind::Tool && !item.is_read_only();
        self.caller.may_use(plugin) && !is_barred
    }

    /// The plugins that the caller may use.
    pub fn plugins(&self) -> Vec<Arc<Plugin>> {
        let mut plugins = self.catalog().plugins.clone();
        plugins.retain(|plugin| self.caller.may_use(plugin));
        plugins
    }

    /// The items that the caller may use, sorted by name.
    pub fn list(&self, kind: Kind) -> Vec<Arc<Item>> {
        let (catalog, settings) = (self.catalog(), self.settings());
        let visible = (catalog.entries(kind)).filter(|entry| self.may_use(entry));
        let mut items: Vec<_> = visible.map(|entry| entry.item.clone()).collect();
        if kind == Kind::Tool && settings.late_tools {
            late_tools::add_to(&mut items, settings.read_only || self.caller.read_only);
        }
        items
    }

    /// The instructions of those plugins, as one text.
    pub fn instructions(&self) -> Option<String> {
        let plugins = self.plugins();
        let texts = (plugins.iter()).filter_map(|plugin| plugin.manifest.instructions.as_deref());
        Some(Vec::from_iter(texts).join("\n\n")).filter(|text| !text.is_empty())
    }

    /// The item of that name, if the caller may use it.
    pub fn item(&self, kind: Kind, key: &str) -> Option<Arc<Item>> {
        Some(self.lookup(kind, key)?.0.item)
    }

    /// Runs a request to its result, which may ask the client for input. Dropping the future
    /// cancels the call.
    ///
    /// A tool that exists always has a result, so that the model can read what went wrong.
    pub async fn run(&self, request: &Request, notices: Notices) -> Outcome {
        let outcome = self.try_run(request, notices).await;
        outcome.or_else(|error| self.recover(error, request))
    }

    /// Like [`Session::run`], but a tool's call that got no result from its plugin is an error.
    pub async fn try_run(&self, request: &Request, notices: Notices) -> Outcome {
        let late = self.late_call(request);
        let target = match &late {
            Some(LateCall::Forward(inner)) => inner,
            _ => request,
        };
        let registration = self.register(target, request.completion.is_none());
        let result = match &late {
            Some(LateCall::Answer(result)) => {
                Ok((Output::Parsed(result.clone()), Permit::default()))
            }
            _ => self.execute(&registration.call, target, notices).await,
        };
        registration.finish(result.as_ref().map(|(output, _)| output));
        result
    }

    /// Turns the error of a tool's call into a result, unless the protocol has it stay an error.
    pub fn recover(&self, error: CallError, request: &Request) -> Outcome {
        // The model chose the name inside a late call, so it must be able to read that error too.
        let is_late = self.settings().late_tools && late_tools::is_late_tool(&request.key);
        match error {
            _ if request.kind != Kind::Tool => Err(error),
            CallError::Unknown(_) | CallError::Relayed(_) if !is_late => Err(error),
            _ => Ok((
                Output::Parsed(tool_error(&error.to_string())),
                Permit::default(),
            )),
        }
    }

    /// Waits for admission and runs the call, until it ends, times out or is cancelled.
    pub(crate) async fn execute(
        &self,
        call: &Call,
        request: &Request,
        notices: Notices,
    ) -> Outcome {
        let registry = &self.dispatcher.registry;
        if call.is_recorded && !request.conversation.is_next_round {
            registry.rate_limiter.admit(&call.caller)?;
        }
        let (entry, _) = match self.lookup(request.kind, &request.key) {
            Some(found) => found,
            None => {
                Box::pin(self.wait_for_servers(call, request.kind, &request.key)).await;
                self.find(request.kind, &request.key)?
            }
        };
        // The entry is not kept while the call waits, since it would keep an old version running.
        let (plugin, name) =
            (call.plugin).get_or_init(|| (entry.plugin.id.clone(), entry.plugin.name.clone()));
        let item = entry.item.clone();
        drop(entry);
        let work = async {
            let permit = self.limits.admit(plugin).await;
            let _running = plugin.running().acquire().await;
            if let Some(catch_up) = registry.catch_up().filter(|_| call.is_recorded) {
                catch_up.await.map_err(CallError::Refused)?;
            }
            call.is_running.store(true, Relaxed);
            Ok((self.invoke(call, request, notices).await?, permit))
        };
        let cause = tokio::select! {
            biased;
            result = work => return result,
            () = call.cancelled.notified() => "it was cancelled".to_owned(),
            cause = call.time_out() => match call.is_running() {
                true => plugin.last_failure().insert(cause).clone(),
                false => format!("{cause}, still waiting for the plugin's other calls to end"),
            }
        };
        Err(plugin_failed(name, &item.key, &cause))
    }

    async fn invoke(
        &self,
        call: &Call,
        request: &Request,
        notices: Notices,
    ) -> Result<Output, CallError> {
        // The item is looked up again, so that a call that had to wait runs on the newest version.
        let (Entry { plugin, item }, variables) = self.find(request.kind, &request.key)?;
        if !item.is_compiled() {
            // A first schema takes milliseconds to compile. The yield lets the plugin's start begin before that.
            plugin.backend.prepare(&call.work_dir);
            tokio::task::yield_now().await;
        }
        let valid_arguments = || item.prepare_arguments(&request.arguments);
        let is_completion = request.completion.is_some();
        let (method, arguments) = match request.kind {
            _ if is_completion && !plugin.manifest.completions => {
                return Ok(Output::Parsed(json!({})));
            }
            _ if is_completion => ("completion/complete", Cow::Borrowed(&request.arguments)),
            Kind::Tool => ("tools/call", valid_arguments()?),
            Kind::Prompt => ("prompts/get", valid_arguments()?),
            _ => ("resources/read", Cow::Owned(variables.into())),
        };
        let meta = call.meta_for_plugin();
        let invocation = Invocation {
            request: PluginRequest {
                method,
                name: item.name(),
                arguments: &arguments,
                caller: call.caller.identity.as_ref(),
                uri: (method == "resources/read").then_some(&request.key),
                trace: TraceContext::of(&meta),
                conversation: &request.conversation,
                completion: request.completion.as_ref(),
            },
            work_dir: &call.work_dir,
            meta: &meta,
            notices,
        };
        let answer = plugin.backend.call(invocation).await;
        *plugin.id.last_failure() = answer.as_ref().err().cloned();
        let answer = answer.map_err(|cause| plugin_failed(&plugin.name, &item.key, &cause))?;
        Output::read(&answer, &plugin, &item)
    }

    fn lookup(&self, kind: Kind, key: &str) -> Option<Match> {
        let catalog = self.dispatcher.catalog.borrow();
        let may_use = |plugin: &Plugin| self.caller.may_use(plugin);
        let listed = (catalog.matches(kind, key)).find(|(entry, _)| self.may_use(entry));
        match listed {
            Some((entry, variables)) => Some((entry.clone(), variables)),
            None if kind == Kind::Resource => Some((catalog.unlisted(key, may_use)?, Map::new())),
            None => None,
        }
    }

    pub(crate) fn find(&self, kind: Kind, key: &str) -> Result<Match, CallError> {
        self.lookup(kind, key).ok_or_else(|| {
            let shown = &key[..key.floor_char_boundary(200)];
            let advice = self.advice(kind, key);
            CallError::Unknown(format!("Unknown {kind} `{shown}`{advice}"))
        })
    }
}

pub(crate) fn plugin_failed(plugin: &str, item: &str, cause: &str) -> CallError {
    CallError::Failed(format!("The plugin {plugin} failed in {item}: {cause}."))
}
