//! A remote server, on Streamable HTTP or on the legacy transport of HTTP with SSE.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};
use url::{Host, Url};

use crate::ClientError;
use crate::transport::{Monitor, Transport, decode};

const EVENT_STREAM: &str = "text/event-stream";
const SESSION_ID: &str = "mcp-session-id";

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;
type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<ClientError>>;

#[derive(Clone, Copy, PartialEq)]
pub enum HttpTransport {
    Streamable,
    Sse,
    /// Streamable HTTP, and legacy SSE if the server refuses that.
    Either,
}

/// Starts an HTTP client that speaks HTTPS and names bx-mcp as its user agent. Every HTTP client of
/// the host is made from this.
pub fn http_client_builder() -> reqwest::ClientBuilder {
    // reqwest is built without a TLS provider. Installing one fails only if it is already there.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().user_agent(concat!("bx-mcp/", env!("CARGO_PKG_VERSION")))
}

/// Whether the URL's host is this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

#[derive(Clone)]
pub struct HttpServer {
    client: reqwest::Client,
    url: Url,
    has_credentials: bool,
    monitor: Arc<Monitor>,
}

impl HttpServer {
    pub fn new(
        url: Url,
        headers: &[(String, String)],
        monitor: &Arc<Monitor>,
    ) -> Result<Self, ClientError> {
        let mut defaults = HeaderMap::new();
        for (name, value) in headers {
            let name = HeaderName::try_from(name).or(Err(ClientError::InvalidHeader))?;
            let value = value.trim().parse().or(Err(ClientError::InvalidHeader))?;
            let added = defaults.try_insert(name, value);
            added.or(Err(ClientError::InvalidHeader))?;
        }
        let has_credentials = defaults.contains_key(AUTHORIZATION);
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
        let client = builder.default_headers(defaults).build()?;
        Ok(Self {
            client,
            url,
            has_credentials,
            monitor: monitor.clone(),
        })
    }

    pub fn streamable_http(&self) -> Transport {
        // rmcp is not given the URL, which may hold a secret and could reach its log.
        let config = StreamableHttpClientTransportConfig::with_uri("");
        let transport = StreamableHttpClientTransport::with_client(self.clone(), config);
        Transport::StreamableHttp(transport)
    }

    /// Opens the event stream, whose first event names the URL to post messages to.
    pub async fn open_legacy_sse(&self) -> Result<Transport, ClientError> {
        let request = self.request(Method::GET, None, Headers::new());
        let response = self.fetch(request.header(ACCEPT, EVENT_STREAM)).await?;
        let base = response.url().clone();
        let mut events = self.events(response);
        let endpoint = next_data("endpoint", &mut events).await;
        let endpoint = endpoint.ok_or_else(|| self.monitor.take_error())?;
        let mut server = self.clone();
        server.url = match base.join(&endpoint) {
            Ok(url) if url.origin() == base.origin() => url,
            _ => return Err(ClientError::ForeignEndpoint),
        };
        let send = move |message| {
            let server = server.clone();
            async move { server.post(&message, None, Headers::new()).await.map(drop) }.boxed()
        };
        let messages = stream::unfold(events, |mut events| async {
            let data = next_data("message", &mut events).await?;
            Some((stream::iter(decode(data.as_bytes())), events))
        });
        let incoming = Arc::new(messages.fuse().flatten().boxed().into());
        Ok(Transport::Duplex(Box::new(send), incoming))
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
        let response = self.fetch(request).await;
        response.inspect_err(|error| self.monitor.record(error))
    }

    /// The body of an error is never read, because servers repeat the token in it.
    async fn fetch(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request.send().await?;
        let challenge = header(&response, WWW_AUTHENTICATE.as_str()).unwrap_or_default();
        let wants_sign_in = challenge.contains("resource_metadata") && !self.has_credentials;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED if wants_sign_in => Err(ClientError::SignInRequired),
            status => Err(ClientError::HttpStatus(status)),
        }
    }

    fn body(&self, response: Response) -> BoxStream<'static, Result<Vec<u8>, ClientError>> {
        let monitor = self.monitor.clone();
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|_| ClientError::BrokenResponse)?;
            monitor.count(chunk.len()).map(|()| chunk.into())
        });
        chunks.boxed()
    }

    fn events(&self, response: Response) -> Events {
        let monitor = self.monitor.clone();
        let events = SseStream::from_bytes_stream(self.body(response).map_ok(std::io::Cursor::new));
        let events = events.inspect_err(move |_| monitor.record(&ClientError::BrokenResponse));
        // rmcp parses the events of Streamable HTTP itself, so they are given to it in strict form.
        let events = events.map_ok(|mut event| {
            if let Some(Ok(message)) = event.data.as_ref().map(|it| decode(it.as_bytes())) {
                event.data = serde_json::to_string(&message).ok();
            }
            event
        });
        events.boxed()
    }
}

impl StreamableHttpClient for HttpServer {
    type Error = ClientError;

    async fn post_message(
        &self,
        _url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        let response = match self.post(&message, session.as_deref(), headers).await {
            Err(ClientError::HttpStatus(StatusCode::NOT_FOUND)) if session.is_some() => {
                return Err(StreamableHttpError::SessionExpired);
            }
            outcome => outcome.map_err(StreamableHttpError::Client)?,
        };
        if !matches!(message, ClientJsonRpcMessage::Request(_)) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session = header(&response, SESSION_ID).map(str::to_owned);
        let media_type = header(&response, CONTENT_TYPE.as_str()).unwrap_or_default();
        if media_type.to_lowercase().starts_with(EVENT_STREAM) {
            let events = self.events(response);
            return Ok(StreamableHttpPostResponse::Sse(events, session));
        }
        let body = self.body(response).try_concat().await;
        let answer = body.and_then(|body| match body.is_empty() {
            true => Err(ClientError::EmptyResponse),
            false => decode(&body),
        });
        let answer = answer.inspect_err(|error| self.monitor.record(error));
        let answer = answer.map_err(StreamableHttpError::Client)?;
        Ok(StreamableHttpPostResponse::Json(answer, session))
    }

    async fn delete_session(
        &self,
        _url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        // A server need not let clients end their sessions, so a refusal is no error.
        let request = self.request(Method::DELETE, Some(&session), headers);
        let _ = request.send().await;
        Ok(())
    }

    async fn get_stream(
        &self,
        _url: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> HttpResult<Events> {
        let mut request = self.request(Method::GET, session.as_deref(), headers);
        if let Some(id) = last_event_id {
            request = request.header("last-event-id", id);
        }
        match self.fetch(request.header(ACCEPT, EVENT_STREAM)).await {
            Ok(response) => Ok(self.events(response)),
            Err(ClientError::HttpStatus(status)) if status.is_client_error() => {
                Err(StreamableHttpError::ServerDoesNotSupportSse)
            }
            Err(error) => Err(StreamableHttpError::Client(error)),
        }
    }
}

/// Returns the data of the next event of this kind, or `None` at the end or an error.
async fn next_data(kind: &str, events: &mut Events) -> Option<String> {
    loop {
        let event = events.next().await?.ok()?;
        if event.event.as_deref().unwrap_or("message") == kind && event.data.is_some() {
            return event.data;
        }
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
