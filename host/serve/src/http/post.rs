//! A POST: whose it is, and which transport it belongs to.

use std::sync::Arc;

use bx_protocol::{BUSY, ErrorCode, Inbox, Message, Outbox, Payload, Request, Revision};
use futures::FutureExt;
use hyper::StatusCode;
use hyper::header::HeaderValue;

use super::Port;
use super::delivery::{self, Delivery};
use super::head::{self, Head, SESSION_HEADER};
use super::response::{self, HttpError, Response};
use super::session::{HttpBacklog, InUse};
use super::sessions::Named;
use super::stateless::{self, is_stateless};
use super::upload::Upload;
use crate::auth::{Login, Token};

type Answer = Result<Response, HttpError>;

struct Post<'a> {
    port: &'a Arc<Port>,
    head: Head,
    payload: Payload,
}

pub async fn answer(port: &Arc<Port>, mut head: Head, upload: Upload) -> Answer {
    let (settings, sessions) = (port.server.settings(), &port.server.sessions);
    let authenticator = port.server.authenticator();
    let mut named = (head.session_id.as_ref()).and_then(|id| sessions.find(port, id));
    let mut login = authenticate(port, &head, named.as_ref()).await;
    let (body, memory) = match upload.read(login.is_err(), settings.upload_timeout).await {
        Ok(read) => read,
        Err(error) => return Err(login.err().unwrap_or(error)),
    };
    let payload = Payload::parse(&body, memory).await;
    drop(body);

    // The settings may have changed while the body was on its way.
    let mut must_authenticate_again = !Arc::ptr_eq(&authenticator, &port.server.authenticator());
    if head.token.is_none() && !settings.strict_auth {
        let key = payload.request().and_then(|it| it.api_key.as_deref());
        head.token = key.and_then(Token::new);
        must_authenticate_again |= head.token.is_some();
    }
    // A stateless request has none of a session's rights. Legacy SSE, like stdio, carries any revision.
    if matches!(&named, Some(Named::Session(session)) if session.legacy_stream.is_none())
        && is_stateless(&head, &payload)
    {
        (named, head.session_id, must_authenticate_again) = (None, None, true);
    }
    if must_authenticate_again {
        login = authenticate(port, &head, named.as_ref()).await;
    } else if let Ok(earlier) = &login
        // The token may have been revoked while the body was on its way.
        && let Err(error) = earlier.confirm().await
    {
        login = Err(error.into());
    }

    let id = payload.id();
    let post = Post {
        port,
        head,
        payload,
    };
    post.serve(login, named.as_ref()).await.map_err(|error| {
        let error = error.with_id(id);
        // The Python client of legacy SSE ignores the status, and would wait for a reply for ever.
        if let Some(Named::Pending(stream)) = named {
            stream.outbox.try_send(error.error.clone().encode(None));
        }
        error
    })
}

async fn authenticate(port: &Port, head: &Head, named: Option<&Named>) -> Result<Login, HttpError> {
    let owner = match named {
        Some(Named::Session(session)) => Some(&session.login),
        Some(Named::Pending(stream)) => stream.login.as_ref(),
        None if head.session_id.is_some() => return Err(HttpError::no_such_session()),
        None => None,
    };
    match owner {
        Some(owner) => (port.authenticate_owner(owner, head).await).map(|()| owner.clone()),
        None => port.authenticate(head).await,
    }
}

impl Post<'_> {
    async fn serve(self, login: Result<Login, HttpError>, named: Option<&Named>) -> Answer {
        let (login, sessions) = (login?, &self.port.server.sessions);
        if let Some(Message::Invalid(error)) = self.payload.single() {
            let revision = match named {
                _ if error.code == BUSY => return Err(HttpError::busy(&error.message)),
                Some(Named::Session(session)) => session.connection.revision(),
                _ => head::revision(&self.head.parts),
            };
            return Ok(HttpError::from(error.clone()).into_response(revision.as_ref()));
        }
        let is_handshake = |it: &Request| it.method == "initialize" && it.check(None).is_ok();
        let opens_session = self.payload.request().is_some_and(is_handshake);
        let session = match named {
            Some(Named::Session(session)) => session.clone(),
            Some(Named::Pending(stream)) => {
                match Box::pin(sessions.establish(self.port, stream, login)).await? {
                    Some(session) => session,
                    None => self.port.own_session(&stream.id, &self.head).await?,
                }
            }
            None if opens_session && !is_stateless(&self.head, &self.payload) => {
                Box::pin(sessions.open(self.port, login)).await?
            }
            None => return self.without_session(login).await,
        };
        match session.legacy_stream.clone() {
            Some(stream) if self.head.names_session_in_url => {
                self.on_legacy_stream(session, stream).await
            }
            _ => self.in_session(session).await,
        }
    }

    /// The channel for what is said before the reply, if the client takes a stream.
    fn channel(&self) -> (Option<Outbox>, Option<Inbox>) {
        let may_stream = self.payload.may_take_long() && self.head.accepts_stream();
        may_stream.then(Outbox::channel).unzip()
    }

    /// The revisions with sessions say that a lost connection cancels nothing, so the call is a task.
    async fn in_session(self, session: InUse) -> Answer {
        let (outbox, inbox) = self.channel();
        let call = session.submit(self.port, self.payload, outbox).await?;
        let reply = self.port.server.calls.spawn(call).map(delivery::flatten);
        let revision = session.connection.revision();
        // Clients before 2025-11-25 fail on the empty event that makes a stream resumable.
        let may_resume = revision == Some(Revision::V_2025_11_25);
        let mut response = match delivery::choose(reply, inbox, revision).await? {
            Delivery::Stream(messages) if may_resume => session.streams.open(messages),
            delivery => delivery.into_response(),
        };
        if let Ok(id) = HeaderValue::from_str(&session.id) {
            response.headers_mut().insert(SESSION_HEADER, id);
        }
        Ok(response)
    }

    async fn on_legacy_stream(self, session: InUse, stream: Outbox) -> Answer {
        let call = session
            .submit(self.port, self.payload, Some(stream))
            .await?;
        let port = self.port.clone();
        self.port.server.calls.spawn(async move {
            if let Some(reply) = call.await.unwrap_or_else(|it| Some(it.error.encode(None))) {
                session.push_to_legacy_stream(&port, reply);
            }
        });
        Ok(response::empty(StatusCode::ACCEPTED))
    }

    /// Serves a stateless request, or a script's. Such a caller cancels by hanging up.
    async fn without_session(mut self, login: Login) -> Answer {
        let view = self.port.view(&login).await?;
        if is_stateless(&self.head, &self.payload) {
            stateless::check(&self.head, &self.payload, &view)?;
        }
        let (connection, (outbox, inbox)) = (self.port.connect(view, &login), self.channel());
        let backlog = HttpBacklog::default();
        backlog.admit(&connection, &mut self.payload).await?;
        let (id, server) = (self.payload.id(), self.port.server.clone());
        let reply = connection.submit(self.payload, outbox.as_ref());
        drop(outbox);
        let reply = async move {
            let _connection = connection;
            tokio::select! {
                biased;
                reply = reply => Ok(reply),
                error = server.interruption(&login) => Err(error.with_id(id)),
            }
        };
        let lacks_capability = Some(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY);
        match delivery::choose(reply, inbox, head::revision(&self.head.parts)).await? {
            Delivery::Json(Some(reply)) if reply.error_code == lacks_capability => {
                Ok(response::json(StatusCode::BAD_REQUEST, reply))
            }
            delivery => Ok(delivery.into_response()),
        }
    }
}
