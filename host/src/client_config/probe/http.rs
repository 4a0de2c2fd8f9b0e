//! Probes a remote server, over Streamable HTTP or the older HTTP with SSE.

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::rc::Rc;

use futures::stream::{LocalBoxStream, StreamExt, TryStreamExt};
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE,
};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use url::Url;

use super::session::{self, Channel};
use super::{Deadline, Failure, MAX_BYTES};
use crate::client_config::clients::Transport;
use crate::client_config::lints;
use crate::client_config::target::Remote;

const EVENT_STREAM: &str = "text/event-stream";
const SESSION_ID: &str = "mcp-session-id";
const CHECK_URL: &str = "check the URL's path, and that `type` matches the server's transport";

pub async fn list_tools(remote: &Remote, deadline: Deadline) -> Result<Vec<String>, Failure> {
    let mut connection = Connection::new(remote)?;
    let outcome = deadline
        .bound(connection.list_tools(remote.transport))
        .await;
    if connection.headers.contains_key(SESSION_ID) {
        let _ = deadline
            .bound(connection.fetch(connection.request(Method::DELETE)))
            .await;
    }
    outcome
}

struct Connection {
    client: reqwest::Client,
    /// Where messages are posted.
    url: Url,
    headers: HeaderMap,
    /// Whether answers come on one long stream, rather than in each response.
    is_legacy: bool,
    incoming: LocalBoxStream<'static, Result<Sse, Failure>>,
    received_bytes: Rc<Cell<usize>>,
    last_status: Cell<Option<StatusCode>>,
}

impl Connection {
    fn new(remote: &Remote) -> Result<Self, Failure> {
        let url = Url::parse(&remote.url.value).map_err(|error| {
            Failure::new(
                format!("the URL is not valid: {error}"),
                "give its placeholders values",
            )
        })?;
        if !["http", "https"].contains(&url.scheme()) {
            return Err(Failure::inconclusive(
                "the probe speaks only stdio and HTTP",
            ));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
            let invalid = || {
                Failure::new(
                    "a header is not valid in HTTP",
                    "remove line breaks from values, and spaces from names",
                )
            };
            let name = HeaderName::try_from(name).map_err(|_| invalid())?;
            headers
                .try_insert(
                    name,
                    HeaderValue::try_from(value.trim()).map_err(|_| invalid())?,
                )
                .map_err(|_| invalid())?;
        }
        // The headers hold secrets that are meant for this origin alone.
        let origin = url.origin();
        let same_origin = redirect::Policy::custom(move |attempt| {
            if attempt.url().origin() == origin {
                redirect::Policy::default().redirect(attempt)
            } else {
                attempt.stop()
            }
        });
        let builder = crate::http_client::builder().redirect(same_origin);
        let client = if lints::is_local(&url) {
            builder.no_proxy()
        } else {
            builder
        }
        .build()
        .map_err(unreachable)?;
        let incoming = futures::stream::empty().boxed_local();
        Ok(Self {
            client,
            url,
            headers,
            is_legacy: false,
            incoming,
            received_bytes: Rc::default(),
            last_status: Cell::default(),
        })
    }

    async fn list_tools(&mut self, transport: Transport) -> Result<Vec<String>, Failure> {
        if transport == Transport::Sse {
            self.open_stream().await?;
        }
        let outcome = session::list_tools(self).await;
        // As the specification advises, these statuses mean that the server may be of the older kind.
        let may_be_legacy = matches!(
            self.last_status.get().map(|status| status.as_u16()),
            Some(400 | 404 | 405)
        );
        if outcome.is_err()
            && may_be_legacy
            && transport == Transport::HttpThenSse
            && self.open_stream().await.is_ok()
        {
            return session::list_tools(self).await;
        }
        outcome
    }

    async fn open_stream(&mut self) -> Result<(), Failure> {
        let response = self
            .fetch(self.request(Method::GET).header(ACCEPT, EVENT_STREAM))
            .await?;
        let base = response.url().clone();
        self.incoming = self.events(response);
        let endpoint = self.next_data("endpoint").await?;
        self.url = base
            .join(&endpoint)
            .ok()
            .filter(|url| url.origin() == base.origin())
            .ok_or_else(|| {
                Failure::new(
                    "the server names an endpoint on another origin",
                    "use the server's own address, or correct its base URL",
                )
            })?;
        self.is_legacy = true;
        Ok(())
    }

    fn request(&self, method: Method) -> RequestBuilder {
        self.client
            .request(method, self.url.clone())
            .headers(self.headers.clone())
    }

    /// An error's body is never read: servers repeat the token in it.
    async fn fetch(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        self.last_status.set(Some(status));
        let offers_oauth = header(&response, WWW_AUTHENTICATE).contains("resource_metadata");
        let fix = match status.as_u16() {
            200..300 => return Ok(response),
            401 if offers_oauth && !self.headers.contains_key(AUTHORIZATION) => {
                return Err(Failure::inconclusive(
                    "the server asks for an OAuth sign-in (HTTP 401)",
                ));
            }
            401 | 403 => "check the credentials in the entry's headers",
            300..400 => "it redirects to another origin: write the final URL",
            400..500 => CHECK_URL,
            _ => "see the server's log",
        };
        Err(Failure::new(
            format!("the server answered HTTP {status}"),
            fix,
        ))
    }

    /// A response's events. A plain body counts as one.
    fn events(&self, response: Response) -> LocalBoxStream<'static, Result<Sse, Failure>> {
        let is_stream = header(&response, CONTENT_TYPE)
            .to_lowercase()
            .starts_with(EVENT_STREAM);
        let received = Rc::clone(&self.received_bytes);
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            received.set(received.get() + chunk.len());
            if received.get() > MAX_BYTES {
                Err(io::Error::from(io::ErrorKind::QuotaExceeded))
            } else {
                Ok(chunk)
            }
        });
        let broken = || Failure::new("the answer broke off or is garbled", "see the server's log");
        if is_stream {
            return SseStream::from_bytes_stream(chunks)
                .map_err(move |_| broken())
                .boxed_local();
        }
        let body = chunks.map_ok(Vec::from).try_concat();
        futures::stream::once(body)
            .map(move |body| {
                Ok(Sse::default().data(String::from_utf8_lossy(&body.map_err(|_| broken())?)))
            })
            .boxed_local()
    }

    async fn next_data(&mut self, kind: &str) -> Result<String, Failure> {
        while let Some(event) = self.incoming.next().await {
            let event = event.map_err(|failure| {
                if self.received_bytes.get() > MAX_BYTES {
                    Failure::too_much()
                } else {
                    failure
                }
            })?;
            let is_wanted = event.event.as_deref().unwrap_or("message") == kind;
            if let Some(data) = event.data.filter(|data| is_wanted && !data.is_empty()) {
                return Ok(data);
            }
        }
        Err(Failure::new(
            "the response ended without an MCP answer",
            CHECK_URL,
        ))
    }
}

impl Channel for Connection {
    async fn send(&mut self, message: &Value) -> Result<(), Failure> {
        let request = self
            .request(Method::POST)
            .header(ACCEPT, "application/json, text/event-stream")
            .json(message);
        let response = self.fetch(request).await?;
        let expects_answer = message.get("method").and(message.get("id")).is_some();
        if expects_answer && !self.is_legacy {
            if let Some(session) = response.headers().get(SESSION_ID) {
                self.headers.insert(SESSION_ID, session.clone());
            }
            self.incoming = self.events(response);
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Value, Failure> {
        serde_json::from_str(&self.next_data("message").await?)
            .map_err(|_| Failure::new("the answer is not JSON", CHECK_URL))
    }

    fn agree_on(&mut self, revision: &str) {
        if let Ok(revision) = HeaderValue::try_from(revision) {
            self.headers.insert("mcp-protocol-version", revision);
        }
    }
}

fn header(response: &Response, name: HeaderName) -> &str {
    response
        .headers()
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn unreachable(error: reqwest::Error) -> Failure {
    let fix = if error.url().is_some_and(|url| url.scheme() == "https") {
        "check the URL's host and port, and that the server speaks HTTPS there with a trusted certificate"
    } else {
        "check that the server is running, and the URL's host and port"
    };
    let error = error.without_url();
    let root = std::iter::successors(Some::<&dyn Error>(&error), |&error| error.source()).last();
    Failure::new("cannot connect", fix).quoting(root.map(ToString::to_string).unwrap_or_default())
}
