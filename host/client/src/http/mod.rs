//! Requests to a remote server, and the bounded reading of its answers. Both HTTP transports are
//! built on these.

mod legacy_sse;
mod streamable;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, AUTHORIZATION, WWW_AUTHENTICATE};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::model::ClientJsonRpcMessage;
use serde_json::json;
use sse_stream::{Sse, SseStream};
use url::Url;

use crate::ClientError;
use crate::http_client::{http_client_builder, is_loopback};
use crate::oauth::Credentials;
use crate::relay::{Delivered, RelayError};
use crate::transport::{Monitor, decode};

const EVENT_STREAM: &str = "text/event-stream";
const SESSION_ID: &str = "mcp-session-id";

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone, Copy, PartialEq)]
pub enum HttpTransport {
    Streamable,
    Sse,
    /// Streamable HTTP, and legacy SSE if the server refuses that.
    Either,
}

#[derive(Clone)]
pub struct HttpServer {
    client: reqwest::Client,
    url: Url,
    has_authorization_header: bool,
    credentials: Option<Arc<Credentials>>,
    /// Whether the server has let a stream be opened by GET, so that a refusal means a lost session.
    had_stream: Arc<AtomicBool>,
    monitor: Arc<Monitor>,
}

/// The request that a response belongs to.
#[derive(Clone, Copy, Default)]
struct Origin {
    id: Option<i64>,
    /// rmcp must see a list of tools, which says what arguments to repeat in headers.
    is_tool_list: bool,
}

impl HttpServer {
    /// If `addresses` are given, they are used in place of what the host's name resolves to.
    pub fn new(
        url: Url,
        headers: &[(String, String)],
        addresses: Option<&[SocketAddr]>,
        monitor: &Arc<Monitor>,
    ) -> Result<Self, ClientError> {
        let mut defaults = HeaderMap::new();
        for (name, value) in headers {
            let name = HeaderName::try_from(name).or(Err(ClientError::InvalidHeader))?;
            let value = value.trim().parse().or(Err(ClientError::InvalidHeader))?;
            let added = defaults.try_insert(name, value);
            added.or(Err(ClientError::InvalidHeader))?;
        }
        let has_authorization_header = defaults.contains_key(AUTHORIZATION);
        // The headers hold secrets that are meant for this origin alone.
        let origin = url.origin();
        let same_origin = Policy::custom(move |attempt| {
            if attempt.url().origin() != origin {
                return attempt.stop();
            }
            Policy::default().redirect(attempt)
        });
        let mut builder = http_client_builder().redirect(same_origin);
        if is_loopback(&url) {
            builder = builder.no_proxy();
        }
        if let Some((domain, addresses)) = url.domain().zip(addresses) {
            builder = builder.resolve_to_addrs(domain, addresses);
        }
        let client = builder.default_headers(defaults).build()?;
        Ok(Self {
            client,
            url,
            has_authorization_header,
            credentials: None,
            had_stream: Arc::default(),
            monitor: monitor.clone(),
        })
    }

    pub fn with_credentials(self, credentials: Option<Arc<Credentials>>) -> Self {
        Self {
            credentials,
            ..self
        }
    }

    fn request(&self, method: Method, session: Option<&str>, headers: Headers) -> RequestBuilder {
        let request = self.client.request(method, self.url.clone());
        let request = request.headers(HeaderMap::from_iter(headers));
        match session {
            Some(id) => request.header(SESSION_ID, id),
            None => request,
        }
    }

    async fn post(
        &self,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        headers: Headers,
    ) -> Result<Response, ClientError> {
        let request = self.request(Method::POST, session, headers).json(message);
        let request = request.header(ACCEPT, "application/json, text/event-stream");
        self.send(request).await
    }

    async fn send_signed_in(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        match &self.credentials {
            Some(credentials) => credentials.send(request).await,
            None => Ok(request.send().await?),
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let error = match self.send_signed_in(request).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        self.monitor.record(&error);
        if let (
            ClientError::Connect {
                is_unsent: true, ..
            },
            Some(router),
        ) = (&error, &self.monitor.router)
        {
            router.lose(error.clone().into());
        }
        Err(error)
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        self.check_status(self.send(request).await?)
    }

    fn lose_session(&self) {
        if let Some(router) = &self.monitor.router {
            router.lose(RelayError::new("the server has forgotten its session"));
        }
    }

    /// The body of an error is not shown, because servers repeat the token in it.
    fn check_status(&self, response: Response) -> Result<Response, ClientError> {
        if response.status().is_success() {
            return Ok(response);
        }
        if let Some(advice) = (self.credentials.as_ref()).and_then(|it| it.advice_for(&response)) {
            return Err(ClientError::Login(advice));
        }
        let wants_sign_in =
            challenge_of(&response).contains("resource_metadata") && !self.has_authorization_header;
        match response.status() {
            StatusCode::UNAUTHORIZED if wants_sign_in => Err(ClientError::SignInRequired),
            status => Err(ClientError::HttpStatus(status)),
        }
    }

    fn check_post(&self, response: Response) -> Result<Response, ClientError> {
        let checked = self.check_status(response);
        checked.inspect_err(|error| self.monitor.record(error))
    }

    /// `size` counts the bytes of the message that is being read.
    fn body(
        &self,
        response: Response,
        size: Arc<AtomicUsize>,
    ) -> BoxStream<'static, Result<Vec<u8>, ClientError>> {
        let monitor = self.monitor.clone();
        let chunks = response.bytes_stream().map(move |chunk| {
            let broken = |_: &_| monitor.record(&ClientError::BrokenResponse);
            let chunk = chunk
                .inspect_err(broken)
                .or(Err(ClientError::BrokenResponse))?;
            let size = size.fetch_add(chunk.len(), Relaxed) + chunk.len();
            monitor.count(chunk.len(), size).map(|()| chunk.into())
        });
        chunks.boxed()
    }

    fn events(&self, response: Response, origin: Origin) -> Events {
        let (server, size) = (self.clone(), Arc::<AtomicUsize>::default());
        let body = self.body(response, size.clone());
        let events = SseStream::from_bytes_stream(body.map_ok(std::io::Cursor::new));
        let monitor = self.monitor.clone();
        let events = events.inspect_err(move |error| {
            if !matches!(error, sse_stream::Error::Body(_)) {
                monitor.record(&ClientError::BrokenResponse);
            }
        });
        let events = events.map_ok(move |mut event| {
            size.store(0, Relaxed);
            if event.event.as_deref().is_none_or(|kind| kind == "message") {
                event.data = event.data.and_then(|data| server.for_rmcp(data, origin));
            }
            event
        });
        events.boxed()
    }

    /// Hands a message to the relay, if there is one, and returns what rmcp needs to see of it.
    /// rmcp parses the events of Streamable HTTP itself, so they are given to it in strict form.
    fn for_rmcp(&self, message: String, origin: Origin) -> Option<String> {
        let strict = || serde_json::to_string(&decode(message.as_bytes()).ok()?).ok();
        match self.monitor.divert(message.as_bytes(), origin.id) {
            None => strict().or(Some(message)),
            Some(Delivered::Response(id)) => {
                let whole = origin.is_tool_list.then(strict).flatten();
                whole
                    .or_else(|| Some(json!({"jsonrpc": "2.0", "id": id, "result": {}}).to_string()))
            }
            Some(Delivered::Other) => None,
        }
    }
}

pub fn challenge_of(response: &Response) -> &str {
    header(response, WWW_AUTHENTICATE.as_str()).unwrap_or_default()
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
