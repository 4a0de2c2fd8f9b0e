//! Under load, one plugin's or client's trouble costs only its own calls, and memory is bounded.

mod hung_calls;
mod idle;
mod large_reads;
mod memory;
mod shares;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};

use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::plugins::{answering, c_string, scripted};
use crate::support::{Log, Sandbox, eventually};

const MIB: usize = 1 << 20;
const MEMORY_LIMIT_MIB: usize = 300;

/// Has a plugin whose calls never return, and a healthy one.
fn sandbox_with_frozen_plugin() -> Sandbox {
    let sandbox = Sandbox::new();
    let manifest = json!({
        "tools": [{"name": "frozen", "inputSchema": {"type": "object"}}],
        "resourceTemplates": [{"name": "item", "uriTemplate": "frozen://{id}"}],
    });
    let frozen = scripted(&[&c_string("MANIFEST", manifest), "ON_CALL=for (;;) pause()"]);
    sandbox.write("plugins/test/libfrozen.so", frozen);
    sandbox.write("plugins/test/libhealthy.so", answering("healthy", "fine"));
    sandbox
}

fn call(id: usize, tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

/// The plugin answers from one constant, so the memory that is measured is bx-mcp's own.
fn sandbox_with_large_results() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    let fill = r#"ON_LOAD=strcpy(text, "{\"content\": [{\"type\": \"text\", \"text\": \""); memset(text + strlen(text), 'x', 4 << 20); strcat(text, "\"}]}")"#;
    let macros = [
        &c_string("TOOL", "large"),
        "GLOBALS=static char text[5 << 20];",
        fill,
        "RESULT=text",
    ];
    sandbox.write("plugins/test/liblarge.so", scripted(&macros));
    sandbox
}

fn health(server: &Server) -> Value {
    server.get("/status").send().json()["health"].take()
}

/// A stdio server whose stdout nobody reads until the test does.
struct Unread {
    server: Child,
    input: ChildStdin,
    log: Log,
}

impl Unread {
    fn start(sandbox: &Sandbox) -> Self {
        Self::serving(sandbox, "test")
    }

    fn serving(sandbox: &Sandbox, set: &str) -> Self {
        let mut command = sandbox.stdio_command(&["--type", set]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = Log::follow(server.stderr.take().unwrap());
        let input = server.stdin.take().unwrap();
        Self { server, input, log }
    }

    fn send(&mut self, message: Value) {
        self.input
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    fn await_calls(&self, count: usize) {
        eventually("the calls have run", || {
            self.log.lines_with("outcome=ok").len() >= count
        });
    }

    /// The sizes of its next lines.
    fn read_lines(&mut self, count: usize) -> Vec<usize> {
        let lines =
            BufReader::with_capacity(MIB, self.server.stdout.as_mut().unwrap()).split(b'\n');
        lines.take(count).map(|line| line.unwrap().len()).collect()
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
