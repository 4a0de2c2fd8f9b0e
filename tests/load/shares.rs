//! The calls of a plugin that hangs fill only its own share of memory.

use serde_json::{Value, json};

use super::{MIB, health, sandbox_with_frozen_plugin};
use crate::support::http::Reply;
use crate::support::{assert_contains, eventually};

fn text(bytes: usize) -> Value {
    json!({"text": "x".repeat(bytes)})
}

#[test]
fn a_large_call_on_stdio_passes_hung_calls_of_any_shape() {
    let numbers = |count| json!({"list": vec![0; count]});
    let late = json!({"name": "frozen", "arguments": numbers(2000)});
    for (tool, arguments, count) in [
        ("frozen", numbers(2000), 256),
        ("frozen", numbers(230_000), 3),
        ("frozen", text(400_000), 170),
        ("bx_call_tool", late, 256),
    ] {
        let sandbox = sandbox_with_frozen_plugin();
        let mut client = sandbox.serve(&["--type", "test", "--late-tools"]);
        for _ in 0..count {
            client.start_call(tool, arguments.clone());
        }
        let large = json!({"name": "healthy", "arguments": text(5 * MIB)});
        assert_eq!(client.call("bx_call_tool", large).text(), "fine");
        assert_eq!(client.unclaimed[0]["error"]["code"], -32000);
    }
}

#[test]
fn hung_posts_with_no_session_get_only_their_own_plugin_refused() {
    let sandbox = sandbox_with_frozen_plugin();
    let server = sandbox.serve_http();
    // Each counts as 28.8 MiB, so a share holds four and the whole budget eight.
    let arguments = json!({"list": vec![0; 50_000]});
    let hung = server.post().call("frozen", arguments.clone());
    let _running = [(); 4].map(|()| hung.start());
    eventually("they run", || health(&server)["frozen"]["running"] == 4);
    for socket in [(); 4].map(|()| hung.start()) {
        Reply::read(socket).assert_refusal(503, "its share");
    }
    let mut reply = server.post().call("healthy", arguments).send();
    assert_contains(reply.result().text(), "fine");
}
