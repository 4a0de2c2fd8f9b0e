use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{PATIENCE, eventually};

/// A server's stderr, which is also printed when a test fails.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<String>>);

impl Log {
    pub fn follow(stream: impl Read + Send + 'static) -> Self {
        let log = Self::default();
        let text = log.0.clone();
        thread::spawn(move || {
            for line in BufReader::new(stream).lines().map_while(Result::ok) {
                eprintln!("{line}");
                *text.lock() += &(line + "\n");
            }
        });
        log
    }

    pub fn lines_with(&self, part: &str) -> Vec<String> {
        self.0
            .lock()
            .lines()
            .filter(|line| line.contains(part))
            .map(String::from)
            .collect()
    }

    /// The first line that holds `part`.
    #[track_caller]
    pub fn wait_for(&self, part: &str) -> String {
        eventually(&format!("the log has {part:?}"), || {
            self.0.lock().contains(part)
        });
        self.lines_with(part).remove(0)
    }
}

#[derive(Debug)]
pub struct ToolResult(pub Value);

impl ToolResult {
    #[track_caller]
    pub fn of(response: Value) -> Self {
        Self(
            response
                .get("result")
                .unwrap_or_else(|| panic!("no result in {response}"))
                .clone(),
        )
    }

    pub fn is_error(&self) -> bool {
        self.0["isError"] == true
    }

    /// The text of a success.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert!(!self.is_error(), "{}", self.0);
        self.0["content"][0]["text"].as_str().unwrap()
    }

    /// The text of a failure.
    #[track_caller]
    pub fn error(&self) -> &str {
        assert!(self.is_error(), "{}", self.0);
        self.0["content"][0]["text"].as_str().unwrap()
    }

    #[track_caller]
    pub fn structured(&self) -> &Value {
        assert!(!self.is_error(), "{}", self.0);
        &self.0["structuredContent"]
    }
}

/// Speaks to a server over stdio. Dropping it kills the server.
pub struct Client {
    server: Child,
    input: Option<ChildStdin>,
    output: Receiver<String>,
    /// Messages that came while the test waited for another.
    pub unclaimed: Vec<Value>,
    last_id: u64,
    /// Goes into every request's `_meta`.
    pub meta: Value,
    pub log: Log,
}

impl Client {
    /// Makes no handshake.
    pub fn spawn(command: &mut Command) -> Self {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (lines, output) = mpsc::channel();
        let stdout = BufReader::new(server.stdout.take().unwrap());
        thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| lines.send(line))
        });
        let log = Log::follow(server.stderr.take().unwrap());
        Self {
            input: server.stdin.take(),
            server,
            output,
            unclaimed: Vec::new(),
            last_id: 0,
            meta: Value::Null,
            log,
        }
    }

    pub fn connect(command: &mut Command) -> Self {
        Self::connect_as(command, "2025-11-25", json!({}))
    }

    pub fn connect_as(command: &mut Command, revision: &str, capabilities: Value) -> Self {
        let mut client = Self::spawn(command);
        if revision >= "2026-07-28" {
            client.meta = json!({
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            });
            return client;
        }
        let identity = json!({"name": "test", "version": "1"});
        let reply = client.request("initialize", json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": identity}));
        assert_eq!(reply["result"]["protocolVersion"], revision);
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.input
            .as_mut()
            .unwrap()
            .write_all(&[line.as_ref(), b"\n"].concat())
            .unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Returns the request's id.
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        for (key, value) in self.meta.as_object().into_iter().flatten() {
            params["_meta"][key] = value.clone();
        }
        self.send_line(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        );
        self.last_id
    }

    /// The first message, old or new, that `is_wanted`.
    #[track_caller]
    pub fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unclaimed.iter().position(&is_wanted) {
            return self.unclaimed.remove(index);
        }
        loop {
            let line = self
                .output
                .recv_timeout(PATIENCE)
                .expect("the message did not come");
            let message =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("stdout has {line:?}"));
            if is_wanted(&message) {
                return message;
            }
            self.unclaimed.push(message);
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.receive(|message| message["id"] == id && message.get("method").is_none())
    }

    /// The next notification or request with this method.
    #[track_caller]
    pub fn message(&mut self, method: &str) -> Value {
        self.receive(|message| message["method"] == method)
    }

    /// The whole response.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    pub fn start_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn finish_call(&mut self, id: u64) -> ToolResult {
        ToolResult::of(self.response(id))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> ToolResult {
        let id = self.start_call(tool, arguments);
        self.finish_call(id)
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        let reply = self.request("tools/list", json!({}));
        reply["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    /// Waits for `list_changed` until the tools are these.
    #[track_caller]
    pub fn await_tools(&mut self, expected: &[&str]) {
        self.message("notifications/tools/list_changed");
        while self.tool_names() != expected {
            self.message("notifications/tools/list_changed");
        }
    }

    /// Closes the server's input, and waits for it to exit.
    pub fn close(&mut self) -> ExitStatus {
        self.input = None;
        eventually("the server exits", || {
            self.server.try_wait().unwrap().is_some()
        });
        self.server.wait().unwrap()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.server.kill();
        self.server.wait().unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.kill();
    }
}
