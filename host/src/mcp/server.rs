//! Answers one client's requests from a dispatcher.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CompleteRequestParams, CompleteResult,
    CompletionInfo, CustomRequest, CustomResult, ErrorCode, ErrorData, GetPromptRequestParams,
    GetPromptResponse, GetPromptResult, Implementation, InitializeRequestParams, InitializeResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    LoggingLevel, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, Reference, ServerCapabilities, ServerConfig, SetLevelRequestParams,
    SubscribeRequestParams, SubscriptionFilter, Tool, UnsubscribeRequestParams,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::announce::{self, MAX_SUBSCRIPTIONS};
use super::call::{Retry, protocol_error, tool_request, typed};
use crate::catalog::Kind;
use crate::dispatch::{Caller, Dispatcher, Request, tool_error};

pub type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;
/// Some clients read only the first page of a list, so there is only one.
type Page = Option<PaginatedRequestParams>;

pub struct Server {
    pub(super) dispatcher: Dispatcher,
    pub(super) caller: Arc<Caller>,
    /// Ends `subscriptions/listen`, which would otherwise never be answered.
    closing: CancellationToken,
    pub(super) session: Mutex<Session>,
}

/// What the revisions with a handshake keep between requests.
pub(super) struct Session {
    pub log_level: LoggingLevel,
    announcer: Option<AbortOnDropHandle<()>>,
    subscriptions: HashMap<String, AbortOnDropHandle<()>>,
}

impl Server {
    pub fn new(dispatcher: Dispatcher, caller: Arc<Caller>, closing: CancellationToken) -> Self {
        let session = Session {
            log_level: LoggingLevel::Info,
            announcer: None,
            subscriptions: HashMap::new(),
        };
        Self {
            dispatcher,
            caller,
            closing,
            session: Mutex::new(session),
        }
    }

    /// The catalog holds only definitions that passed [`super::check_definition`].
    fn list<T: DeserializeOwned>(&self, kind: Kind) -> Vec<T> {
        self.dispatcher
            .list(kind, &self.caller)
            .iter()
            .flat_map(|item| T::deserialize(&item.definition))
            .collect()
    }
}

impl ServerHandler for Server {
    /// Claims every capability, since a plugin that arrives later may need it.
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_completions()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_tools()
            .enable_tool_list_changed();
        let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        let mut info = ServerConfig::new(capabilities.build()).with_server_info(identity);
        info.instructions = self.dispatcher.instructions(&self.caller);
        info
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        let catalog = self.dispatcher.catalog();
        let entry = catalog
            .get(Kind::Tool, name)
            .filter(|entry| self.caller.may_use(&entry.plugin))?;
        Tool::deserialize(&entry.item.definition).ok()
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: Context,
    ) -> Answer<InitializeResult> {
        let result = self.negotiate_initialize(&request)?;
        request.protocol_version = result.protocol_version.clone();
        context.peer.set_peer_info(request);
        let changes = announce::list_changes(&self.dispatcher, &self.caller, None);
        self.session.lock().announcer = Some(announce::forward(changes, context.peer));
        Ok(result)
    }

    async fn list_tools(&self, _: Page, _: Context) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(self.list(Kind::Tool)))
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(self.list(Kind::Prompt)))
    }

    async fn list_resources(&self, _: Page, _: Context) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(
            self.list(Kind::Resource),
        ))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(
            self.list(Kind::ResourceTemplate),
        ))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let (request, retry) = tool_request(params);
        let outcome = self.serve_until_cancelled(request, retry, context).await;
        typed::<CallToolResult, _>(outcome, Some(tool_error))
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        context: Context,
    ) -> Answer<GetPromptResponse> {
        let request = Request::new(
            Kind::Prompt,
            params.name,
            params.arguments.unwrap_or_default(),
        );
        let retry = Retry {
            responses: params.input_responses,
            state: params.request_state,
        };
        let outcome = self.serve_until_cancelled(request, retry, context).await;
        typed::<GetPromptResult, _>(outcome, None)
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        let request = Request::new(Kind::Resource, params.uri, Default::default());
        let retry = Retry {
            responses: params.input_responses,
            state: params.request_state,
        };
        let outcome = self.serve_until_cancelled(request, retry, context).await;
        typed::<ReadResourceResult, _>(outcome, None)
    }

    async fn complete(
        &self,
        params: CompleteRequestParams,
        context: Context,
    ) -> Answer<CompleteResult> {
        let (kind, key) = match &params.r#ref {
            Reference::Prompt(prompt) => (Kind::Prompt, &prompt.name),
            Reference::Resource(resource) => (Kind::ResourceTemplate, &resource.uri),
            _ => return Ok(CompleteResult::default()),
        };
        let known = params
            .context
            .and_then(|it| it.arguments)
            .into_iter()
            .flatten();
        let request = Request::new(
            kind,
            key,
            known.map(|(name, value)| (name, value.into())).collect(),
        );
        let details = json!({"ref": params.r#ref, "argument": params.argument});
        let result = match context
            .ct
            .run_until_cancelled(self.dispatcher.complete(&self.caller, request, details))
            .await
        {
            Some(Ok(Some(result))) => result,
            Some(Err(refusal)) => return Err(protocol_error(refusal, Kind::Prompt, key)),
            _ => return Ok(CompleteResult::default()),
        };
        let mut completion = CompletionInfo::default();
        completion.values = Vec::deserialize(&result["completion"]["values"]).unwrap_or_default();
        completion.total = completion.values.len().try_into().ok();
        completion.has_more = Some(completion.values.len() > CompletionInfo::MAX_VALUES);
        completion.values.truncate(CompletionInfo::MAX_VALUES);
        Ok(CompleteResult::new(completion))
    }

    async fn on_custom_request(&self, request: CustomRequest, _: Context) -> Answer<CustomResult> {
        let method = &request.method[..request.method.floor_char_boundary(200)];
        Err(ErrorData::new(
            ErrorCode::METHOD_NOT_FOUND,
            format!("Unknown method `{method}`"),
            None,
        ))
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Answer<()> {
        self.session.lock().log_level = params.level;
        Ok(())
    }

    async fn subscribe(
        &self,
        SubscribeRequestParams { uri, .. }: SubscribeRequestParams,
        context: Context,
    ) -> Answer<()> {
        self.dispatcher
            .check_resource_exists(&self.caller, &uri)
            .map_err(|it| protocol_error(it, Kind::Resource, &uri))?;
        let updates = announce::resource_updates(&self.dispatcher, &self.caller, &uri).await;
        let subscriptions = &mut self.session.lock().subscriptions;
        if subscriptions.len() >= MAX_SUBSCRIPTIONS && !subscriptions.contains_key(&uri) {
            return Err(ErrorData::invalid_request(
                format!("The limit is {MAX_SUBSCRIPTIONS} subscriptions"),
                None,
            ));
        }
        subscriptions.insert(uri, announce::forward(updates, context.peer));
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        self.session.lock().subscriptions.remove(&params.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        accepted
            .resource_subscriptions
            .iter_mut()
            .for_each(|uris| uris.truncate(MAX_SUBSCRIPTIONS));
        Some(accepted)
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Answer<()> {
        tokio::select! {
            () = announce::listen(&subscription) => {}
            () = subscription.cancelled() => {}
            () = self.closing.cancelled() => {}
        }
        Ok(())
    }
}
