//! The ways in which a message reaches a server.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::Value;

use crate::http::{Connection, Endpoint};
use crate::{PATIENCE, Server};

pub const SESSION_REVISION: &str = "2025-11-25";
pub const STATELESS_REVISION: &str = "2026-07-28";

const JSON: &str = "Content-Type: application/json\r\n";

/// The kinds of HTTP client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Streamable HTTP, with a handshake and a session.
    Session,
    /// Streamable HTTP, with neither.
    Stateless,
    LegacySse,
    /// As `curl -d` would send it.
    BarePost,
}

impl Flavour {
    pub const ALL: [Self; 4] = [
        Self::Session,
        Self::Stateless,
        Self::LegacySse,
        Self::BarePost,
    ];
}

pub trait Transport: Send {
    fn send(&mut self, request: &Value) -> Result<()>;

    fn receive(&mut self) -> Result<String>;

    fn notify(&mut self, notification: &Value) -> Result<()> {
        self.send(notification)
    }

    fn cancel(&mut self, notification: &Value) -> Result<()> {
        self.notify(notification)
    }

    /// Opens the stream that tells of changes, where that is one of its own. `request` is the
    /// stateless way to ask for it.
    fn listen(&mut self, _request: &Value) -> Result<()> {
        Ok(())
    }
}

pub fn connect(endpoint: &Endpoint, flavour: Flavour) -> Result<Box<dyn Transport>> {
    let mut connection = Connection::open(endpoint)?;
    if flavour != Flavour::LegacySse {
        let (session, inbox) = (None, VecDeque::new());
        return Ok(Box::new(Posts {
            flavour,
            connection,
            session,
            inbox,
            is_waiting: false,
            changes: None,
        }));
    }
    connection.send("GET", "/sse", "Accept: text/event-stream\r\n", "")?;
    connection.read_head()?;
    Ok(Box::new(LegacySse {
        endpoint: connection.next_message()?.context("no endpoint event")?,
        posts: connection.another()?,
        events: connection,
    }))
}

pub struct Pipes {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Pipes {
    pub fn of(server: &mut Server) -> Result<Self> {
        let (input, output) = server
            .take_pipes()
            .context("the server has a client already")?;
        Ok(Self {
            input,
            output: BufReader::with_capacity(64 << 10, output),
        })
    }
}

impl Transport for Pipes {
    fn send(&mut self, request: &Value) -> Result<()> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        Ok(self.input.write_all(&line)?)
    }

    fn receive(&mut self) -> Result<String> {
        if self.output.buffer().is_empty() {
            let mut watched = [PollFd::new(self.output.get_ref(), PollFlags::IN)];
            let ready = poll(&mut watched, Some(&PATIENCE.try_into()?))?;
            ensure!(ready > 0, "the server was silent for {PATIENCE:?}");
        }
        let line = (&mut self.output).lines().next();
        Ok(line.context("the server closed its stdout")??)
    }
}

/// Each request is a POST, and the response holds its answer.
struct Posts {
    flavour: Flavour,
    connection: Connection,
    session: Option<String>,
    inbox: VecDeque<String>,
    is_waiting: bool,
    /// Held open, and never read.
    changes: Option<Connection>,
}

impl Posts {
    fn headers(&self, message: &Value) -> String {
        let streamable = format!("{JSON}Accept: application/json, text/event-stream\r\n");
        match (self.flavour, &self.session) {
            (Flavour::BarePost, _) => {
                "Content-Type: application/x-www-form-urlencoded\r\nAccept: */*\r\n".into()
            }
            (Flavour::Stateless, _) => {
                let [method, name] = [&message["method"], &message["params"]["name"]]
                    .map(|value| value.as_str().unwrap_or_default());
                format!(
                    "{streamable}MCP-Protocol-Version: {STATELESS_REVISION}\r\nMcp-Method: {method}\r\nMcp-Name: {name}\r\n"
                )
            }
            (_, Some(id)) => format!(
                "{streamable}MCP-Protocol-Version: {SESSION_REVISION}\r\nMcp-Session-Id: {id}\r\n"
            ),
            (_, None) => streamable,
        }
    }

    /// Reads to the response's end, so that a second answer in it does not go unseen.
    fn read_response(&mut self) -> Result<()> {
        self.is_waiting = false;
        self.session = self.connection.read_head()?.or(self.session.take());
        while let Some(message) = self.connection.next_message()? {
            self.inbox.push_back(message);
        }
        Ok(())
    }
}

impl Transport for Posts {
    fn send(&mut self, request: &Value) -> Result<()> {
        self.is_waiting = true;
        let headers = self.headers(request);
        self.connection
            .send("POST", "/mcp", &headers, &serde_json::to_string(request)?)
    }

    fn receive(&mut self) -> Result<String> {
        if self.is_waiting {
            self.read_response()?;
        }
        self.inbox
            .pop_front()
            .context("the response ended without one")
    }

    fn notify(&mut self, notification: &Value) -> Result<()> {
        self.send(notification)?;
        self.read_response()
    }

    fn listen(&mut self, request: &Value) -> Result<()> {
        let (method, body) = match self.flavour {
            Flavour::Session => ("GET", String::new()),
            Flavour::Stateless => ("POST", request.to_string()),
            _ => return Ok(()),
        };
        let headers = self.headers(request);
        let stream = self.changes.insert(self.connection.another()?);
        stream.send(method, "/mcp", &headers, &body)?;
        stream.read_head().map(drop)
    }

    /// Outside a session, hanging up is what cancels.
    fn cancel(&mut self, notification: &Value) -> Result<()> {
        let fresh = self.connection.another()?;
        let _busy = std::mem::replace(&mut self.connection, fresh);
        self.is_waiting = false;
        match self.flavour {
            Flavour::Session => self.notify(notification),
            _ => Ok(()),
        }
    }
}

/// Requests are posted to an endpoint, and all answers come on one stream.
struct LegacySse {
    events: Connection,
    posts: Connection,
    endpoint: String,
}

impl Transport for LegacySse {
    fn send(&mut self, request: &Value) -> Result<()> {
        self.posts.send(
            "POST",
            &self.endpoint,
            JSON,
            &serde_json::to_string(request)?,
        )?;
        self.posts.read_head()?;
        self.posts.next_message().map(drop)
    }

    fn receive(&mut self) -> Result<String> {
        self.events
            .next_message()?
            .context("the event stream ended")
    }
}
