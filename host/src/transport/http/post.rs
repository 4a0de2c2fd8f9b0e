//! A POST: whose it is, which transport it belongs to, and how its reply travels.

use std::future::pending;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderValue, StatusCode};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::JoinError;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Port;
use super::request::Head;
use super::response::{self, KEEP_ALIVE_INTERVAL, Refusal, Response};
use super::session::InUse;
use super::sessions::{Guest, Named};
use super::upload::{SMALL_BODY, Share, Upload};
use crate::auth::{Pass, Token};
use crate::mcp::Connection;
use crate::mcp::http::{self, SESSION_HEADER, Served};
use crate::mcp::wire::{MAX_MESSAGE, Payload};

struct Post<'a> {
    port: &'a Arc<Port>,
    head: Head,
    payload: Payload,
    share: Share,
}

pub async fn answer(port: &Arc<Port>, mut head: Head, upload: Upload) -> Result<Response, Refusal> {
    let mut named = head
        .session_id
        .as_ref()
        .and_then(|id| port.site.sessions.find(port, id));
    let mut admission = admit(port, &head, named.as_ref()).await;
    // A stranger's body is read only for its id, and for a token in `clientInfo`.
    let limit = if admission.is_ok() {
        MAX_MESSAGE
    } else {
        SMALL_BODY
    };
    let (body, share) = match upload.read(&port.site, limit).await {
        Ok(read) => read,
        Err(refusal) => return Err(admission.err().unwrap_or(refusal)),
    };
    let mut must_ask_again = false;
    if head.token.is_none() {
        head.token = http::api_key(&body).as_deref().and_then(Token::new);
        must_ask_again = head.token.is_some();
    }
    let payload = Payload::parse(&body);
    drop(body);
    // A stateless request has none of a session's rights. Legacy SSE, like stdio, carries any revision.
    if matches!(&named, Some(Named::Session(session)) if !session.is_legacy)
        && is_stateless(&head, &payload)
    {
        (named, head.session_id, must_ask_again) = (None, None, true);
    }
    if must_ask_again {
        admission = admit(port, &head, named.as_ref()).await;
    } else if let Ok(pass) = &admission
        // The token may have been revoked while the body was on its way.
        && let Err(denial) = pass.confirm().await
    {
        admission = Err(denial.into());
    }

    let id = payload.id();
    let post = Post {
        port,
        head,
        payload,
        share,
    };
    let outcome = match admission {
        Ok(pass) => post.serve(pass, named.as_ref()).await,
        Err(refusal) => Err(refusal),
    };
    outcome.map_err(|refusal| {
        let refusal = refusal.answering(id);
        // The Python client of legacy SSE heeds no status, and would wait for ever.
        if let Some(Named::Guest(guest)) = named {
            let _ = guest.mailbox.outbox.try_send(refusal.to_json());
        }
        refusal
    })
}

async fn admit(port: &Port, head: &Head, named: Option<&Named>) -> Result<Pass, Refusal> {
    let (gate, token) = (&port.site.gate, head.token.as_ref());
    let owner = match named {
        Some(Named::Session(session)) => &session.pass,
        Some(Named::Guest(Guest {
            pass: Some(pass), ..
        })) => pass,
        None if head.session_id.is_some() => return Err(Refusal::no_such_session()),
        _ => return Ok(gate.admit(token, head.is_local).await?),
    };
    gate.readmit(owner, token, head.is_local).await?;
    Ok(owner.clone())
}

/// Either sign will do, so that a header and a body that disagree are refused. A handshake,
/// though, may ask for any revision and be offered an older one.
fn is_stateless(head: &Head, payload: &Payload) -> bool {
    let by_header = http::names_stateless_revision(&head.parts.headers);
    if payload.is_initialize() {
        by_header && payload.is_stateless()
    } else {
        by_header || payload.is_stateless()
    }
}

impl Post<'_> {
    async fn serve(self, pass: Pass, named: Option<&Named>) -> Result<Response, Refusal> {
        if let Some(error) = self.payload.malformation() {
            return Ok(response::json(StatusCode::BAD_REQUEST, error));
        }
        let sessions = &self.port.site.sessions;
        let session = match named {
            Some(Named::Session(session)) => session.clone(),
            Some(Named::Guest(guest)) => match sessions.seat(self.port, guest, pass)? {
                Some(session) => session,
                None => self.port.resume(&guest.id, &self.head).await?,
            },
            None if is_stateless(&self.head, &self.payload) => return self.stateless(pass).await,
            None if self.payload.is_initialize() => sessions.open(self.port, pass)?,
            None => return self.anonymous(pass).await,
        };
        if session.is_legacy && self.head.names_session_in_url {
            self.on_legacy_stream(session)
        } else {
            self.in_session(session).await
        }
    }

    /// The revisions with sessions say that a lost connection cancels nothing, so the call is a task.
    async fn in_session(self, session: InUse) -> Result<Response, Refusal> {
        let (outbox, notices) = mpsc::channel(1);
        let call = self.port.site.calls.spawn(session.submit(
            self.port,
            self.payload,
            self.share,
            &outbox,
        )?);
        let reply = reply_of(call);
        let mut response = respond(reply, self.head.accepts_stream().then_some(notices)).await?;
        if let Ok(id) = HeaderValue::from_str(&session.id) {
            response.headers_mut().insert(SESSION_HEADER, id);
        }
        Ok(response)
    }

    fn on_legacy_stream(self, session: InUse) -> Result<Response, Refusal> {
        let reply = session.submit(self.port, self.payload, self.share, &session.mailbox.outbox)?;
        let port = self.port.clone();
        self.port.site.calls.spawn(async move {
            if let Some(reply) = reply
                .await
                .unwrap_or_else(|refusal| Some(refusal.to_json()))
            {
                session.deliver(&port, reply).await;
            }
        });
        Ok(response::empty(StatusCode::ACCEPTED))
    }

    /// Hanging up is the only way that this caller can cancel.
    async fn anonymous(self, pass: Pass) -> Result<Response, Refusal> {
        let (outbox, notices) = mpsc::channel(1);
        let connection = Connection::open(self.port.server(&pass), outbox.clone());
        let (id, site, share) = (self.payload.id(), self.port.site.clone(), self.share);
        let reply = connection.submit(self.payload, &outbox);
        // A task, so that the call's time limit holds although the client has stopped reading.
        let call = AbortOnDropHandle::new(tokio::spawn(async move {
            let _held = (connection, share);
            tokio::select! {
                biased;
                reply = reply => Ok(reply.map(|reply| reply.json)),
                refusal = site.interruption(&pass) => Err(refusal.answering(id)),
            }
        }));
        respond(
            reply_of(call),
            self.head.accepts_stream().then_some(notices),
        )
        .await
    }

    async fn stateless(self, pass: Pass) -> Result<Response, Refusal> {
        let may_stream = self.head.accepts_stream();
        if self.payload.needs_a_stream() && !may_stream {
            let advice = "This request is answered with a stream; send `Accept: text/event-stream`";
            return Err(Refusal::invalid(StatusCode::NOT_ACCEPTABLE, advice));
        }
        let (id, site, share) = (self.payload.id(), self.port.site.clone(), self.share);
        let served = http::serve_stateless(
            self.port.server(&pass),
            self.head.parts,
            self.payload,
            may_stream,
        );
        let response = tokio::select! {
            biased;
            served = served => match served {
                Served::Json(status, json) => return Ok(response::json(status, json)),
                Served::ByRmcp(response) => response,
            },
            refusal = site.interruption(&pass) => return Err(refusal),
        };
        if response.body().size_hint().exact().is_some() {
            return Ok(response);
        }
        Ok(response.map(|body| {
            let interruption = async move {
                let _held = share;
                response::message(site.interruption(&pass).await.answering(id).to_json())
            };
            let chunks = Some((body.into_data_stream(), Box::pin(interruption)));
            Body::from_stream(stream::unfold(chunks, |state| async {
                let (mut chunks, mut interruption) = state?;
                tokio::select! {
                    chunk = chunks.next() => Some((chunk?, Some((chunks, interruption)))),
                    error = &mut interruption => Some((Ok(error.into()), None)),
                }
            }))
        }))
    }
}

async fn reply_of<T>(
    task: impl Future<Output = Result<Result<T, Refusal>, JoinError>>,
) -> Result<T, Refusal> {
    (task.await).unwrap_or_else(|_| Err(Refusal::busy("bx-mcp failed; see its log")))
}

/// Plain JSON, unless the client takes a stream and the reply is not the first thing to send, or is long in coming.
async fn respond(
    reply: impl Future<Output = Result<Option<String>, Refusal>> + Send + 'static,
    notices: Option<mpsc::Receiver<String>>,
) -> Result<Response, Refusal> {
    let plain = |reply: Option<String>| match reply {
        Some(json) => response::json(StatusCode::OK, json),
        None => response::empty(StatusCode::ACCEPTED),
    };
    let Some(mut notices) = notices else {
        return reply.await.map(plain);
    };
    let mut reply = Box::pin(reply);
    let first = tokio::select! {
        biased;
        Some(notice) = notices.recv() => Some(notice),
        reply = &mut reply => return reply.map(plain),
        () = sleep(KEEP_ALIVE_INTERVAL) => None,
    };
    let rest = stream::unfold(Some((notices, reply)), |state| async {
        let (mut notices, mut reply) = state?;
        tokio::select! {
            biased;
            Some(notice) = notices.recv() => Some((notice, Some((notices, reply)))),
            reply = &mut reply => Some((reply.unwrap_or_else(|refusal| Some(refusal.to_json()))?, None)),
        }
    });
    let messages = stream::iter(first).chain(rest);
    Ok(response::event_stream(
        messages.map(response::message),
        pending(),
    ))
}
