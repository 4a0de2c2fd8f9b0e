//! All that a mounted server and a client say to each other passes through, on every transport and
//! between any two revisions.

mod passing;
mod questions;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Client, Sandbox, eventually};

const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/relay/mock.py");
const OLD: &str = "2025-11-25";
const NEW: &str = "2026-07-28";

/// The mock, mounted as the plugin `mock`.
struct Mounted {
    sandbox: Sandbox,
    revision: &'static str,
    remote: Option<Child>,
}

impl Mounted {
    fn new(transport: &str, revision: &'static str) -> Self {
        let sandbox = Sandbox::new();
        let folder = sandbox.path("work");
        let arguments = [MOCK, transport, revision, folder.to_str().unwrap()];
        let (mut entry, mut remote) = (json!({"command": "python3", "args": arguments}), None);
        if transport != "stdio" {
            let mut command = Command::new("python3");
            let server = remote.insert(
                command
                    .args(arguments)
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap(),
            );
            let url = BufReader::new(server.stdout.take().unwrap()).lines().next();
            entry = json!({"url": url.unwrap().unwrap()});
        }
        sandbox.write("plugins/test/mock.mcp.json", entry.to_string());
        Self {
            sandbox,
            revision,
            remote,
        }
    }

    /// Returns once the mock's tools are listed.
    fn client(&self, revision: &str, capabilities: Value) -> Client {
        let mut command = self.sandbox.stdio_command(&["--type", "test"]);
        let mut client = Client::connect_as(&mut command, revision, capabilities);
        eventually("the mock is mounted", || !client.tool_names().is_empty());
        client
    }

    fn wait_for(&self, mark: &str) {
        self.sandbox.wait_for_file(&format!("work/{mark}"));
    }

    fn create(&self, mark: &str) {
        self.sandbox.write(format!("work/{mark}"), "");
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        if let Some(server) = &mut self.remote {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}

/// The JSON that the mock has written as a result's text.
#[track_caller]
fn json_in(result: &Value) -> Value {
    let text = result["content"][0]["text"].as_str();
    let parsed = text.and_then(|text| serde_json::from_str(text).ok());
    parsed.unwrap_or_else(|| panic!("no JSON text in {result}"))
}
