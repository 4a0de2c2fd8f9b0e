use std::sync::Mutex;

use bx_plugin::testing::TestPlugin;
use bx_plugin::{json, test_plugin};

use crate::mock::{self, Mock};

fn plugin_for(url: &str) -> TestPlugin {
    test_plugin!().settings(json!({"token": "let-me-in", "repository": "ann/app", "url": url}))
}

#[test]
fn an_issue_that_has_not_changed_comes_from_the_cache() {
    let Mock { url, events } = mock::start(0).unwrap();
    let plugin = plugin_for(&url);
    for status in ["200", "304"] {
        let reply = plugin.call("get_issue", json!({"number": 1}));
        assert_eq!(reply.structured()["title"], "It is slow");
        assert!(events.recv().unwrap().starts_with(status));
    }
}

#[test]
fn a_comment_is_posted_unless_it_is_empty() {
    let Mock { url, events } = mock::start(0).unwrap();
    let plugin = plugin_for(&url);
    let comment = |text| plugin.call("add_comment", json!({"number": 1, "text": text}));
    assert!(comment("").text().starts_with("Invalid arguments"));
    assert_eq!(comment("同意").text(), "/ann/app/issues/1#c7");
    assert!(events.recv().unwrap().ends_with(r#"{"body":"同意"}"#));
}

#[test]
fn a_cancelled_call_closes_its_request() {
    let Mock { url, events } = mock::start(0).unwrap();
    let (plugin, events) = (plugin_for(&url), Mutex::new(events));
    let has_arrived = || events.lock().unwrap().try_recv().is_ok();
    assert!(
        plugin
            .call_until("get_issue", json!({"number": 2}), has_arrived)
            .is_error()
    );
    assert_eq!(events.lock().unwrap().recv().unwrap(), "hung up");
}

#[test]
fn an_error_names_its_cause() {
    let Mock { url, .. } = mock::start(0).unwrap();
    let reply = plugin_for(&url).call("get_issue", json!({"number": 9}));
    assert!(reply.text().contains("404"), "{}", reply.text());

    // No server can listen on port 0.
    let reply = plugin_for("http://127.0.0.1:0").call("get_issue", json!({"number": 1}));
    assert!(reply.text().starts_with("error sending request"));
    assert!(reply.text().contains("os error"), "{}", reply.text());
}
