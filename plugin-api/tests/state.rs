//! State that calls share, and what a panic leaves of it.

use std::fs;

use bx_plugin::{Context, Mutex, Plugin, Result, bail, json, test_plugin, tool};

struct Counter(Mutex<u32>);

/// Counts, and may then panic while it holds the lock.
#[tool]
fn count(should_panic: Option<bool>, #[state] counter: &Counter) -> String {
    let mut count = counter.0.lock();
    *count += 1;
    assert!(should_panic.is_none(), "on purpose");
    count.to_string()
}

/// Takes state that was never declared.
#[tool]
fn undeclared(#[state] number: &u8) -> u8 {
    *number
}

/// Lists the trace's headers.
#[tool]
fn trace(context: &Context) -> String {
    format!("{:?}", Vec::from_iter(context.trace_headers()))
}

fn setup(plugin: &mut Plugin) -> Result<()> {
    plugin.state(|context| {
        if context.data_dir().join("closed").exists() {
            bail!("not now");
        }
        Ok(Counter(Mutex::new(0)))
    });
    Ok(())
}

bx_plugin::export!(count, undeclared, trace; setup);

#[test]
fn state_outlasts_a_panic_and_a_refresh_but_not_a_restart() {
    let (plugin, other) = (test_plugin!(), test_plugin!());
    assert_eq!(plugin.call("count", json!({})).text(), "1");
    assert!(
        plugin
            .call("count", json!({"should_panic": true}))
            .is_error()
    );
    plugin.manifest().unwrap();
    assert_eq!(
        plugin.clone().caller("ann").call("count", json!({})).text(),
        "3"
    );
    assert_eq!(other.call("count", json!({})).text(), "1");
    assert_eq!(plugin.restarted().call("count", json!({})).text(), "1");
}

#[test]
fn state_that_could_not_be_made_is_tried_again() {
    let plugin = test_plugin!();
    fs::write(plugin.data_path("closed"), "").unwrap();
    assert_eq!(plugin.call("count", json!({})).text(), "not now");
    fs::remove_file(plugin.data_path("closed")).unwrap();
    assert_eq!(plugin.call("count", json!({})).text(), "1");
    assert!(
        plugin
            .call("undeclared", json!({}))
            .text()
            .contains("no state of type `u8`")
    );
}

#[test]
fn each_test_has_a_data_dir_that_goes_with_it() {
    let (plugin, other) = (test_plugin!(), test_plugin!());
    let file = plugin.data_path("a");
    fs::write(&file, "").unwrap();
    assert!(!other.data_path("a").exists());
    let plugin = plugin.restarted();
    assert!(file.exists());
    drop(plugin);
    assert!(!file.parent().unwrap().exists());
}

#[test]
fn a_panic_names_its_place_and_logs_only_the_plugins_frames() {
    let reply = test_plugin!().call("count", json!({"should_panic": true}));
    let start = "The plugin panicked: on purpose (at plugin-api/tests/state.rs:";
    assert!(reply.text().starts_with(start), "{}", reply.text());
    let logged = reply.logs()[0]["message"].as_str().unwrap();
    assert!(
        logged.lines().nth(1).unwrap().contains("count at "),
        "{logged}"
    );
    assert!(
        logged.lines().all(|it| it.contains("tests/state.rs")),
        "{logged}"
    );
}

#[test]
fn only_the_trace_context_of_meta_becomes_headers() {
    let plugin =
        test_plugin!().meta(json!({"baggage": "a=b", "traceparent": "00-1-2-01", "other": 5}));
    let expected = r#"[("traceparent", "00-1-2-01"), ("baggage", "a=b")]"#;
    assert_eq!(plugin.call("trace", json!({})).text(), expected);
}
