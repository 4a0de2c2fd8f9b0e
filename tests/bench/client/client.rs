use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::Server;
use crate::http::Endpoint;
use crate::transport::{self, Flavour, Pipes, SESSION_REVISION, STATELESS_REVISION, Transport};

pub struct Client {
    transport: Box<dyn Transport>,
    is_stateless: bool,
    last_id: u64,
}

pub struct Answer {
    pub id: u64,
    pub result: Value,
    /// When its last byte came, which is before it was parsed.
    pub arrived: Instant,
}

impl Client {
    /// Shakes hands over the server's stdin and stdout.
    pub fn over_stdio(server: &mut Server) -> Result<Self> {
        let mut client = Self::new(Box::new(Pipes::of(server)?), false);
        client.shake_hands()?;
        Ok(client)
    }

    /// Connects to a port on loopback.
    pub fn over_http(port: u16, flavour: Flavour) -> Result<Self> {
        Self::connect(&Endpoint::new(port), flavour)
    }

    /// Like [`over_http`](Self::over_http), with an API key in every request.
    pub fn with_key(port: u16, flavour: Flavour, key: &str) -> Result<Self> {
        Self::connect(&Endpoint::new(port).with_key(key), flavour)
    }

    fn connect(endpoint: &Endpoint, flavour: Flavour) -> Result<Self> {
        let transport = transport::connect(endpoint, flavour)?;
        let mut client = Self::new(transport, flavour == Flavour::Stateless);
        if matches!(flavour, Flavour::Session | Flavour::LegacySse) {
            client.shake_hands()?;
        }
        Ok(client)
    }

    fn new(transport: Box<dyn Transport>, is_stateless: bool) -> Self {
        Self {
            transport,
            is_stateless,
            last_id: 0,
        }
    }

    fn shake_hands(&mut self) -> Result<()> {
        let identity = json!({"name": "bx-bench", "version": "1"});
        let params = json!({"protocolVersion": SESSION_REVISION, "capabilities": {}, "clientInfo": identity});
        self.request("initialize", params)?;
        self.transport
            .notify(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Answer> {
        let id = self.send(method, params)?;
        let answer = self.receive()?;
        ensure!(
            answer.id == id,
            "request {id} got the answer to {}",
            answer.id
        );
        Ok(answer)
    }

    /// A call's answer, and how long it took to come.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<(Answer, Duration)> {
        let params = json!({"name": tool, "arguments": arguments});
        let start = Instant::now();
        let answer = self.request("tools/call", params)?;
        let time = answer.arrived - start;
        Ok((answer, time))
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> Result<u64> {
        let request = self.next_request(method, params);
        self.transport.send(&request)?;
        Ok(self.last_id)
    }

    /// Has the server announce changed tools, as an editor would.
    pub fn listen(&mut self) -> Result<()> {
        let params = json!({"notifications": {"toolsListChanged": true}});
        let request = self.next_request("subscriptions/listen", params);
        self.transport.listen(&request)
    }

    fn next_request(&mut self, method: &str, mut params: Value) -> Value {
        self.last_id += 1;
        if self.is_stateless {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS_REVISION,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let mut request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method});
        request["params"] = params;
        request
    }

    /// The next answer to any request.
    pub fn receive(&mut self) -> Result<Answer> {
        loop {
            let text = self.transport.receive().context("no answer came")?;
            let arrived = Instant::now();
            let mut message: Value = serde_json::from_str(&text).with_context(|| text.clone())?;
            if message.get("method").is_some() {
                continue;
            }
            let (Some(id), Some(result)) = (message["id"].as_u64(), message.get_mut("result"))
            else {
                bail!("the server answered {text}");
            };
            return Ok(Answer {
                id,
                result: result.take(),
                arrived,
            });
        }
    }

    /// Cancels the only request under way, in the way that the transport has for it.
    pub fn cancel(&mut self, id: u64) -> Result<()> {
        let params = json!({"requestId": id});
        self.transport.cancel(
            &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}),
        )
    }
}

impl Answer {
    pub fn is_error(&self) -> bool {
        self.result["isError"] == true
    }

    /// The text of a tool's success.
    pub fn text(&self) -> Result<&str> {
        let text = self.result["content"][0]["text"].as_str();
        text.filter(|_| !self.is_error())
            .with_context(|| format!("the tool answered {}", self.result))
    }
}
