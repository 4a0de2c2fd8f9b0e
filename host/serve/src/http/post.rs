//! A POST: whose it is, which transport it belongs to, and how its reply travels.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use bx_protocol::{ErrorCode, Inbox, MAX_MESSAGE, Message, Outbox, Outgoing, Payload, Revision};
use futures::{FutureExt, StreamExt, stream};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use tokio::task::JoinError;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Port;
use super::head::{self, Head, SESSION_HEADER};
use super::response::{self, HttpError, KEEP_ALIVE_INTERVAL, Response};
use super::session::InUse;
use super::sessions::{Named, PendingStream};
use super::stateless::{self, is_stateless};
use super::upload::Upload;
use crate::auth::{Login, Token};

/// The body of a caller who is not let in is read only for its id, and for a token in `clientInfo`.
const MAX_STRANGERS_BODY: usize = 64 << 10;
/// How long a large request waits for room in the memory budget.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(5);

/// A request's reply, if one is owed.
pub type Outcome = Result<Option<Outgoing>, HttpError>;

struct Post<'a> {
    port: &'a Arc<Port>,
    head: Head,
    payload: Payload,
    size: usize,
}

pub async fn answer(
    port: &Arc<Port>,
    mut head: Head,
    upload: Upload,
) -> Result<Response, HttpError> {
    let server = &port.server;
    let mut named = (head.session_id.as_ref()).and_then(|id| server.sessions.find(port, id));
    let mut login = authenticate(port, &head, named.as_ref()).await;
    let (limit, patience) = match login {
        Ok(_) => (MAX_MESSAGE, MEMORY_TIMEOUT),
        Err(_) => (MAX_STRANGERS_BODY, Duration::ZERO),
    };
    let (body, memory) = match upload.read(limit, server.settings.upload_timeout).await {
        Ok(read) => read,
        Err(error) => return Err(login.err().unwrap_or(error)),
    };
    let (payload, size) = (Payload::parse(&body, memory, patience).await, body.len());
    drop(body);

    let mut is_outdated = false;
    if head.token.is_none() && !server.settings.strict_auth {
        head.token = payload
            .request()
            .and_then(|it| Token::new(it.api_key.as_ref()?));
        is_outdated = head.token.is_some();
    }
    // A stateless request has none of a session's rights. Legacy SSE, like stdio, carries any revision.
    if matches!(&named, Some(Named::Session(session)) if session.legacy_stream.is_none())
        && is_stateless(&head, &payload)
    {
        (named, head.session_id, is_outdated) = (None, None, true);
    }
    if is_outdated {
        login = authenticate(port, &head, named.as_ref()).await;
    } else if let Ok(earlier) = &login
        // The token may have been revoked while the body was on its way.
        && let Err(error) = earlier.confirm().await
    {
        login = Err(error.into());
    }

    let id = payload.id();
    let outcome = match login {
        Ok(login) => {
            Post {
                port,
                head,
                payload,
                size,
            }
            .serve(login, named.as_ref())
            .await
        }
        Err(error) => Err(error),
    };
    outcome.map_err(|error| {
        let error = error.answering(id);
        // The Python client of legacy SSE ignores the status, and would wait for a reply for ever.
        if let Some(Named::Pending(stream)) = named {
            stream.outbox.try_send(error.error.clone().encode(None));
        }
        error
    })
}

async fn authenticate(port: &Port, head: &Head, named: Option<&Named>) -> Result<Login, HttpError> {
    let owner = match named {
        Some(Named::Session(session)) => &session.login,
        Some(Named::Pending(PendingStream {
            login: Some(login), ..
        })) => login,
        None if head.session_id.is_some() => return Err(HttpError::no_such_session()),
        _ => return port.authenticate(head).await,
    };
    port.authenticate_owner(owner, head).await?;
    Ok(owner.clone())
}

impl Post<'_> {
    async fn serve(self, login: Login, named: Option<&Named>) -> Result<Response, HttpError> {
        if let Some(Message::Invalid(error)) = self.payload.single() {
            return match error.error.code {
                bx_protocol::BUSY => Err(HttpError::busy(error.error.message.clone())),
                _ => Ok(HttpError::bad_request(error.clone())
                    .into_response(self.revision(named).as_ref())),
            };
        }
        let sessions = &self.port.server.sessions;
        let is_initialize = self
            .payload
            .request()
            .is_some_and(|it| it.method == "initialize");
        let session = match named {
            Some(Named::Session(session)) => session.clone(),
            Some(Named::Pending(stream)) => match sessions.establish(self.port, stream, login)? {
                Some(session) => session,
                None => self.port.resume(&stream.id, &self.head).await?,
            },
            None if is_stateless(&self.head, &self.payload) => {
                return self.without_session(login, true).await;
            }
            None if is_initialize => sessions.open(self.port, login)?,
            None => return self.without_session(login, false).await,
        };
        match session
            .legacy_stream
            .clone()
            .filter(|_| self.head.names_session_in_url)
        {
            Some(stream) => self.on_legacy_stream(session, &stream),
            None => self.in_session(session).await,
        }
    }

    fn revision(&self, named: Option<&Named>) -> Option<Revision> {
        match named {
            Some(Named::Session(session)) => session.connection.revision(),
            _ => head::revision(&self.head.parts),
        }
    }

    /// The channel for what is said before the reply, if the client takes a stream.
    fn channel(&self) -> (Option<Outbox>, Option<Inbox>) {
        (self.payload.may_take_long() && self.head.accepts_stream())
            .then(Outbox::channel)
            .unzip()
    }

    /// The revisions with sessions say that a lost connection cancels nothing, so the call is a task.
    async fn in_session(self, session: InUse) -> Result<Response, HttpError> {
        let (outbox, inbox) = self.channel();
        let call = session.submit(self.port, self.payload, self.size, outbox)?;
        let reply = self.port.server.calls.spawn(call).map(flatten);
        let revision = session.connection.revision();
        let mut response = match deliver(reply, inbox, revision.clone()).await {
            Delivery::Json(outcome) => json(outcome?, StatusCode::OK),
            // Clients before 2025-11-25 fail on the empty event that makes a stream resumable.
            Delivery::Stream(messages) if revision == Some(Revision::V_2025_11_25) => {
                session.streams.open(messages)
            }
            Delivery::Stream(messages) => response::event_stream(None, messages, pending()),
        };
        if let Ok(id) = HeaderValue::from_str(&session.id) {
            response.headers_mut().insert(SESSION_HEADER, id);
        }
        Ok(response)
    }

    fn on_legacy_stream(self, session: InUse, stream: &Outbox) -> Result<Response, HttpError> {
        let call = session.submit(self.port, self.payload, self.size, Some(stream.clone()))?;
        let port = self.port.clone();
        self.port.server.calls.spawn(async move {
            if let Some(reply) = call.await.unwrap_or_else(|it| Some(it.error.encode(None))) {
                session.push_to_legacy_stream(&port, reply);
            }
        });
        Ok(response::empty(StatusCode::ACCEPTED))
    }

    /// Serves a stateless request, or a script's. Such a caller cancels by hanging up.
    async fn without_session(
        self,
        login: Login,
        is_stateless: bool,
    ) -> Result<Response, HttpError> {
        let view = self.port.view(&login);
        if is_stateless {
            stateless::check(&self.head, &self.payload, &view)?;
        }
        let (connection, (outbox, inbox)) = (self.port.connect(view), self.channel());
        let (id, server) = (self.payload.id(), self.port.server.clone());
        let reply = connection.submit(self.payload, outbox.as_ref());
        drop(outbox);
        let reply = async move {
            let _connection = connection;
            tokio::select! {
                biased;
                reply = reply => Ok(reply),
                error = server.interruption(&login) => Err(error.answering(id)),
            }
        };
        Ok(
            match deliver(reply, inbox, head::revision(&self.head.parts)).await {
                Delivery::Json(outcome) => {
                    let reply = outcome?;
                    let code = reply.as_ref().and_then(|reply| reply.error_code);
                    let is_bad = code == Some(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY);
                    json(
                        reply,
                        if is_bad {
                            StatusCode::BAD_REQUEST
                        } else {
                            StatusCode::OK
                        },
                    )
                }
                Delivery::Stream(messages) => response::event_stream(None, messages, pending()),
            },
        )
    }
}

enum Delivery {
    Json(Outcome),
    Stream(stream::BoxStream<'static, Box<Outgoing>>),
}

/// Chooses plain JSON, unless something must be sent before the reply or the reply is slow to come.
/// A stream sends keep-alives, without which some clients give up after a minute.
async fn deliver(
    reply: impl Future<Output = Outcome> + Send + 'static,
    inbox: Option<Inbox>,
    revision: Option<Revision>,
) -> Delivery {
    let Some(mut inbox) = inbox else {
        return Delivery::Json(reply.await);
    };
    let mut reply = reply.boxed();
    let (outcome, first) = tokio::select! {
        biased;
        outcome = &mut reply => (Some(outcome), None),
        Some(message) = inbox.recv() => (None, Some(message)),
        () = sleep(KEEP_ALIVE_INTERVAL) => (None, None),
    };
    let reply = match outcome {
        Some(outcome) if inbox.is_empty() => return Delivery::Json(outcome),
        Some(outcome) => ready(outcome).boxed(),
        // As a task, the call keeps to its time limit even if the client stops reading.
        None => AbortOnDropHandle::new(tokio::spawn(reply))
            .map(flatten)
            .boxed(),
    };
    // The inbox closes when the call ends.
    let earlier =
        stream::iter(first).chain(stream::poll_fn(move |context| inbox.poll_recv(context)));
    let last = reply
        .map(move |outcome| outcome.unwrap_or_else(|it| Some(it.error.encode(revision.as_ref()))));
    Delivery::Stream(
        earlier
            .chain(
                last.map(|it| stream::iter(it.map(Box::new)))
                    .flatten_stream(),
            )
            .boxed(),
    )
}

fn flatten(joined: Result<Outcome, JoinError>) -> Outcome {
    joined.unwrap_or_else(|_| {
        Err(HttpError::busy(
            "bx-mcp failed while serving this request; see its log",
        ))
    })
}

fn json(reply: Option<Outgoing>, status: StatusCode) -> Response {
    match reply {
        Some(reply) => response::json(status, reply),
        None => response::empty(StatusCode::ACCEPTED),
    }
}
