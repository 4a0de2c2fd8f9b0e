//! The example plugin that the guide explains, served by the real binary against its mock API.

#[path = "../../examples/tracker/src/mock.rs"]
mod mock;

use std::fs::{self, File};
use std::path::Path;
use std::sync::LazyLock;

use serde_json::json;

use crate::support::{Finished, PATIENCE, Sandbox, assert_contains, plugins};

/// With `--workspace`, its dependencies have the features of `cargo test --workspace`, which has
/// therefore built it already. It is built apart from the other plugins, so that they get no tokio.
static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut cargo = plugins::cargo();
    cargo.args(["build", "--workspace", "--example", "mock_tracker"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    Finished::of(cargo.current_dir(plugins::repository())).success();
    let folder = Path::new(plugins::BINARY).with_file_name("deps");
    fs::read(folder.join(bx_os::library_file_name("tracker"))).unwrap()
});

fn with_tracker(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/libtracker.so", &*LIBRARY);
    sandbox.configure(&format!("[plugins.tracker]\n{settings}"));
    sandbox
}

#[test]
fn a_cancelled_request_costs_nobody_the_plugins_state() {
    let mock::Mock { url, events } = mock::start(0).unwrap();
    let next_event = || events.recv_timeout(PATIENCE).unwrap();
    let sandbox = with_tracker(&format!(
        "token = '${{secret:tracker}}'\nrepository = 'ann/app'\nurl = '{url}'"
    ));
    let token = File::open(sandbox.write("token", "let-me-in")).unwrap();
    Finished::of(sandbox.command(["secret", "set", "tracker"]).stdin(token)).success();

    let mut client = sandbox.serve(&["--type", "test"]);
    let issue = json!({"title": "It is slow", "state": "open"});
    assert_eq!(
        client.call("get_issue", json!({"number": 1})).structured(),
        &issue
    );
    assert!(next_event().starts_with("200"));

    let slow = client.start_call("get_issue", json!({"number": 2}));
    assert_eq!(next_event(), "waiting");
    client.cancel(slow);
    assert_eq!(next_event(), "hung up");

    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let call =
        json!({"name": "get_issue", "arguments": {"number": 1}, "_meta": {"traceparent": trace}});
    assert_eq!(
        client.request("tools/call", call)["result"]["structuredContent"],
        issue
    );
    // Only the worker that made the first call has the ETag for this.
    let revalidation = next_event();
    assert!(revalidation.starts_with("304"), "{revalidation}");
    assert_contains(&revalidation, &format!("traceparent: {trace}"));
}

#[test]
fn check_lists_the_settings_and_names_all_their_faults() {
    let sandbox = with_tracker("tokn = 'hush'\nurl = 5");
    let check = || sandbox.run(&["plugin", "check", "../plugins/test/libtracker.so"]);
    let listed = "repository (string, required): The repository, as OWNER/NAME.";
    let faults = check().failure();
    for part in [
        "`tokn` is unknown; did you mean `token`?",
        "`repository` is required",
        "`url`: expected string, got a number",
        listed,
    ] {
        assert_contains(&faults, part);
    }

    sandbox.configure("[plugins.tracker]\ntoken = 'hush'\nrepository = 'ann/app'");
    let report = check().success();
    for part in ["tracker 0.1.0 loads", listed, "reaches only api.github.com"] {
        assert_contains(&report, part);
    }
    assert!(!report.contains("warning"), "{report}");
}
