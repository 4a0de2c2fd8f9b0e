//! A client that sends exactly the headers that it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::client::ToolResult;
use crate::support::{PATIENCE, assert_contains};

#[derive(Clone)]
pub struct Request {
    address: SocketAddr,
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub fn new(address: SocketAddr, method: &str, target: &str) -> Self {
        let request = Self {
            address,
            method: method.into(),
            target: target.into(),
            headers: Vec::new(),
            body: Vec::new(),
        };
        request.header("Host", &address.to_string())
    }

    pub fn method(&self, method: &str) -> Self {
        Self {
            method: method.into(),
            ..self.clone()
        }
    }

    pub fn to(&self, target: &str) -> Self {
        Self {
            target: target.into(),
            ..self.clone()
        }
    }

    pub fn on_port(&self, port: u16) -> Self {
        Self {
            address: (self.address.ip(), port).into(),
            ..self.clone()
        }
    }

    pub fn without(&self, name: &str) -> Self {
        let mut request = self.clone();
        request.headers.retain(|(other, _)| other != name);
        request
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut request = self.without(name);
        request.headers.push((name.into(), value.into()));
        request
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    /// As a reverse proxy would pass it on.
    pub fn forwarded(&self) -> Self {
        self.header("X-Forwarded-For", "192.0.2.7")
    }

    pub fn body(&self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let request = self.header("Content-Length", &body.len().to_string());
        Self { body, ..request }
    }

    pub fn rpc_as(&self, id: usize, method: &str, params: Value) -> Self {
        self.body(
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        )
    }

    pub fn rpc(&self, method: &str, params: Value) -> Self {
        self.rpc_as(1, method, params)
    }

    pub fn ping(&self) -> Self {
        self.rpc("ping", json!({}))
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Self {
        self.rpc("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn initialize(&self, client: Value) -> Self {
        self.rpc(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        )
    }

    /// Sends it, and reads nothing.
    pub fn start(&self) -> TcpStream {
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let head = format!("{} {} HTTP/1.1\r\n{headers}\r\n", self.method, self.target);
        socket
            .write_all(&[head.as_bytes(), &self.body].concat())
            .unwrap();
        socket
    }

    pub fn send(&self) -> Reply {
        Reply::read(self.start())
    }

    pub fn status(&self) -> u16 {
        self.send().status
    }

    /// Whom the probe takes to be calling.
    #[track_caller]
    pub fn caller(&self) -> Value {
        self.call("whereabouts", json!({}))
            .send()
            .result()
            .structured()["caller"]
            .clone()
    }

    pub fn tool_names(&self) -> Vec<String> {
        let list = self.rpc("tools/list", json!({})).send().json();
        let tools = list["result"]["tools"].as_array().unwrap();
        tools
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// Dropping it hangs up.
pub struct Reply {
    pub status: u16,
    headers: Vec<String>,
    socket: BufReader<TcpStream>,
}

impl Reply {
    pub fn read(socket: TcpStream) -> Self {
        let mut socket = BufReader::new(socket);
        let head = (&mut socket).lines().map(Result::unwrap);
        let headers: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
        Self {
            status: headers[0][9..12].parse().unwrap(),
            headers,
            socket,
        }
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn take(&mut self, size: usize) -> String {
        let mut bytes = vec![0; size];
        self.socket.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    /// The body of a reply that is no stream.
    pub fn text(&mut self) -> String {
        self.take(self.header("content-length").unwrap().parse().unwrap())
    }

    #[track_caller]
    pub fn json(&mut self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn result(&mut self) -> ToolResult {
        ToolResult::of(self.json())
    }

    /// Returns the whole error.
    #[track_caller]
    pub fn assert_refusal(&mut self, status: u16, cause: &str) -> Value {
        let body = self.json();
        assert_eq!(self.status, status, "{body}");
        // The second code is that of 2026-07-28.
        assert_eq!(
            matches!(body["error"]["code"].as_i64(), Some(-32001 | -31001)),
            matches!(status, 401 | 403),
            "{body}"
        );
        assert_contains(body["error"]["message"].as_str().unwrap(), cause);
        body
    }

    /// The next chunk of a stream, or `None` at its end.
    pub fn chunk(&mut self) -> Option<String> {
        let mut size = String::new();
        self.socket.read_line(&mut size).unwrap();
        let size = usize::from_str_radix(size.trim(), 16)
            .ok()
            .filter(|size| *size > 0)?;
        Some(self.take(size + 2)[..size].to_owned())
    }

    /// The name and data of the next event, each of which the server sends as one chunk. `None` at the end.
    #[track_caller]
    pub fn event(&mut self) -> Option<(String, String)> {
        assert_eq!(self.header("content-type"), Some("text/event-stream"));
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let chunk = self.chunk()?;
            let field = |name| chunk.lines().find_map(|line| line.strip_prefix(name));
            if let Some(data) = field("data: ") {
                return Some((field("event: ").unwrap_or("message").into(), data.into()));
            }
        }
        panic!("the stream neither ended nor had an event");
    }

    #[track_caller]
    pub fn message(&mut self) -> Value {
        serde_json::from_str(&self.event().expect("the stream ended").1).unwrap()
    }
}
