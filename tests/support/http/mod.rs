//! A server on a port, and the requests that each kind of client makes of it.

mod client;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::client::Log;
use super::{Sandbox, eventually};
pub use client::{Reply, Request};

pub const STREAMABLE: &str = "application/json, text/event-stream";

/// Keeps a port from every other program, and refuses connections to it. Port 0 takes a free one.
pub fn closed_port(host: Ipv4Addr, port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((host, port).into()).unwrap();
    socket
}

/// Dropping it kills the server.
pub struct Server {
    process: Child,
    pub address: SocketAddr,
    pub output: Log,
    pub log: Log,
}

impl Sandbox {
    /// `start` with the set `test`, on a free port.
    pub fn http_command(&self) -> Command {
        self.command(["start", "--type", "test", "--port", "0"])
    }

    pub fn serve_http(&self) -> Server {
        Server::start(&mut self.http_command())
    }

    pub fn add_key(&self, arguments: &[&str]) -> String {
        self.run(&[&["key", "add"], arguments].concat())
            .success()
            .trim_end()
            .to_owned()
    }
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = Log::follow(process.stdout.take().unwrap());
        let log = Log::follow(process.stderr.take().unwrap());
        let mut server = Self {
            process,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            output,
            log,
        };
        let line = server.output.wait_for("http://");
        let address = line.trim_end_matches('/').rsplit('/').next().unwrap();
        server.address = address.parse().unwrap();
        server
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually("the server exits", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.process.wait().unwrap()
    }

    /// The most memory that it has held, in MiB.
    pub fn peak_memory(&self) -> usize {
        super::processes::memory_mib(self.pid(), "VmHWM")
    }

    pub fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.address, method, target)
    }

    pub fn get(&self, target: &str) -> Request {
        self.request("GET", target)
    }

    /// With the headers that `curl -d` sends.
    pub fn post(&self) -> Request {
        self.request("POST", "/")
            .header("Accept", "*/*")
            .header("Content-Type", "application/x-www-form-urlencoded")
    }

    /// A request on 2026-07-28.
    pub fn stateless(&self, method: &str, mut params: Value) -> Request {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        let mut request = self
            .post()
            .header("MCP-Protocol-Version", "2026-07-28")
            .header("Mcp-Method", method);
        if let Some(name) = params["name"].as_str() {
            request = request.header("Mcp-Name", name);
        }
        request.header("Accept", STREAMABLE).rpc(method, params)
    }

    /// Opens a session, and returns a POST that names it and brings no token.
    #[track_caller]
    pub fn open_session(&self, opening: Request) -> Request {
        let reply = opening.initialize(json!({})).send();
        assert_eq!(reply.status, 200);
        let id = reply.header("mcp-session-id").unwrap();
        self.post()
            .header("Accept", STREAMABLE)
            .header("Mcp-Session-Id", id)
    }

    /// Opens a legacy SSE stream, and returns it with a POST to its endpoint.
    #[track_caller]
    pub fn open_legacy(&self, target: &str) -> (Reply, Request) {
        let mut stream = self.get(target).send();
        let (name, endpoint) = stream.event().unwrap();
        assert_eq!(name, "endpoint");
        (stream, self.request("POST", &endpoint))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
