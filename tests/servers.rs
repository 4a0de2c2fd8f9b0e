//! Other MCP servers as plugins: their files, and their life. `servers/mock.py` plays the server.

mod entries;
mod faults;
mod late_start;
mod life;
mod names;
mod remote;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Sandbox, eventually};

const MOCK: &str = include_str!("servers/mock.py");
const SCRIPT: &str = "scripts/mock.py";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(SCRIPT, MOCK);
    sandbox
}

/// An entry that runs the mock, with `more` keys. Each start adds a line to the file `starts`.
fn entry(sandbox: &Sandbox, more: Value) -> Value {
    let mut entry = json!({"command": "python3", "args": [sandbox.path(SCRIPT)]});
    for (key, value) in more.as_object().unwrap() {
        entry[key] = value.clone();
    }
    entry["env"]["STARTS"] = json!(sandbox.path("starts"));
    entry
}

fn mount(sandbox: &Sandbox, name: &str, more: Value) {
    write(sandbox, name, &entry(sandbox, more));
}

fn write(sandbox: &Sandbox, name: &str, content: &Value) {
    sandbox.write(
        format!("plugins/test/{name}.mcp.json"),
        format!("{content:#}"),
    );
}

fn line_count(sandbox: &Sandbox, file: &str) -> usize {
    fs::read_to_string(sandbox.path(file)).map_or(0, |text| text.lines().count())
}

/// Starts bx-mcp, and waits until it lists exactly `tools`.
#[track_caller]
fn serve(sandbox: &Sandbox, tools: &[&str]) -> Client {
    let mut client = sandbox.serve(&["--type", "test"]);
    wait_for_tools(&mut client, tools);
    client
}

#[track_caller]
fn wait_for_tools(client: &mut Client, tools: &[&str]) {
    eventually(&format!("the tools are {tools:?}"), || {
        client.tool_names() == tools
    });
}

/// What the mock says of itself in answer to a call.
#[track_caller]
fn facts(client: &mut Client, tool: &str) -> Value {
    client.call(tool, json!({})).structured().clone()
}

#[track_caller]
fn pid(client: &mut Client, tool: &str) -> u32 {
    facts(client, tool)["pid"].as_u64().unwrap() as u32
}

fn plugin_list(sandbox: &Sandbox) -> String {
    sandbox.run(&["plugin", "list", "--type", "test"]).success()
}
