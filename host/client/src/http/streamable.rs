//! Streamable HTTP. rmcp runs the transport, and this makes its requests.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::TryStreamExt;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, RequestId};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};

use super::{EVENT_STREAM, Events, Headers, HttpServer, Origin, SESSION_ID, header};
use crate::ClientError;
use crate::transport::{Transport, decode};

/// The core admits no more calls of one plugin. rmcp's default would let 16 slow ones stall the rest.
const MAX_REQUESTS: usize = 2048;

type HttpResult<T> = Result<T, StreamableHttpError<ClientError>>;

impl HttpServer {
    pub fn streamable_http(&self) -> Transport {
        // rmcp is not given the URL, which may hold a secret and could reach its log.
        let config = StreamableHttpClientTransportConfig::with_uri("")
            .max_concurrent_requests(MAX_REQUESTS)
            // A relay's owner reconnects, since a new session needs its subscriptions and lists anew.
            .reinit_on_expired_session(self.monitor.router.is_none());
        let transport = StreamableHttpClientTransport::with_client(self.clone(), config);
        Transport::StreamableHttp(Arc::new(Mutex::new(Some(transport))), self.monitor.clone())
    }

    /// From 2026-07-28 on, some JSON-RPC errors come with one of these statuses.
    async fn refusal(&self, response: Response, origin: Origin) -> ClientError {
        let error = ClientError::HttpStatus(response.status());
        self.monitor.record(&error);
        if let Ok(body) = self.body(response, Arc::default()).try_concat().await {
            self.monitor.divert(&body, origin.id);
        }
        error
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
        let response = self.post(&message, session.as_deref(), headers).await;
        let response = response.map_err(StreamableHttpError::Client)?;
        let origin = match &message {
            ClientJsonRpcMessage::Request(request) => Some(Origin {
                id: match request.id {
                    RequestId::Number(id) => Some(id),
                    RequestId::String(_) => None,
                },
                is_tool_list: request.request.method() == "tools/list",
            }),
            _ => None,
        };
        match (&session, origin) {
            (Some(_), Some(_)) if means_no_session(response.status()) => {
                self.monitor
                    .record(&ClientError::HttpStatus(response.status()));
                self.lose_session();
                return Err(StreamableHttpError::SessionExpired);
            }
            (None, Some(origin))
                if self.monitor.router.is_some()
                    && matches!(response.status().as_u16(), 400 | 404) =>
            {
                return Err(StreamableHttpError::Client(
                    self.refusal(response, origin).await,
                ));
            }
            _ => {}
        }
        let response = self
            .check_post(response)
            .map_err(StreamableHttpError::Client)?;
        let Some(origin) = origin else {
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let session = header(&response, SESSION_ID).map(str::to_owned);
        let media_type = header(&response, CONTENT_TYPE.as_str()).unwrap_or_default();
        if media_type.to_lowercase().starts_with(EVENT_STREAM) {
            let events = self.events(response, origin);
            return Ok(StreamableHttpPostResponse::Sse(events, session));
        }
        let body = self.body(response, Arc::default()).try_concat().await;
        let answer = body.and_then(|body| {
            if body.is_empty() {
                return Err(ClientError::EmptyResponse);
            }
            let message = self.for_rmcp(String::from_utf8_lossy(&body).into_owned(), origin);
            decode(message.unwrap_or_default().as_bytes())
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
        // A server need not let clients end their sessions, so a refusal is not an error.
        let request = self.request(Method::DELETE, Some(&session), headers);
        let _ = self.send_signed_in(request).await;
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
            Ok(response) => {
                self.had_stream.store(true, Relaxed);
                Ok(self.events(response, Origin::default()))
            }
            Err(ClientError::HttpStatus(status)) if status.is_client_error() => {
                if means_no_session(status) && self.had_stream.load(Relaxed) {
                    self.lose_session();
                }
                Err(StreamableHttpError::ServerDoesNotSupportSse)
            }
            // rmcp would try for ever, while a call waited for the rest of its stream.
            Err(
                ClientError::Connect {
                    is_unsent: true, ..
                }
                | ClientError::Login(_),
            ) => Err(StreamableHttpError::ServerDoesNotSupportSse),
            Err(error) => Err(StreamableHttpError::Client(error)),
        }
    }
}

/// The specification says 404. Servers that follow the TypeScript SDK's examples say 400.
fn means_no_session(status: StatusCode) -> bool {
    matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
}
