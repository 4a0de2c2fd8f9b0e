//! What the feature `testing` adds to `test_plugin!()`.
#![cfg(feature = "testing")]

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use bx_plugin::testing::{TestPlugin, can_confine};
use bx_plugin::{Alias, Context, Needs, Plugin, Result, json, prompt, test_plugin, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    /// What the plugin may do.
    need: String,
    #[schemars(range(max = 9))]
    level: Option<u8>,
}

/// Repeats a text.
#[tool(aliases = [Alias::of("text", ["content"])])]
fn repeat(text: String, #[schemars(range(min = 1))] times: usize) -> String {
    text.repeat(times)
}

/// Greets.
#[prompt]
fn greet(name: String) -> String {
    name
}

/// Writes in the data dir.
#[tool]
fn save(context: &Context) -> Result<()> {
    Ok(fs::write(context.data_dir().join("saved"), "")?)
}

/// Reads a file.
#[tool]
fn read(path: PathBuf) -> Result<String> {
    Ok(fs::read_to_string(path)?)
}

/// Connects on loopback.
#[tool]
fn connect(port: u16) -> Result<()> {
    Ok(TcpStream::connect(("127.0.0.1", port)).map(drop)?)
}

fn setup(plugin: &mut Plugin) -> Result<()> {
    let settings: Settings = plugin.declare_settings()?;
    plugin.instructions(format!("{:?}", settings.level));
    plugin.needs(match &*settings.need {
        "save" => Needs::sandbox().write_data_dir(),
        "read" => Needs::sandbox().read_work_dir(),
        "connect" => Needs::sandbox().network(),
        _ => Needs::sandbox(),
    });
    Ok(())
}

bx_plugin::export!(repeat, greet, save, read, connect; setup);

fn needing(need: &str) -> TestPlugin {
    test_plugin!().settings(json!({"need": need}))
}

#[test]
fn arguments_are_renamed_repaired_and_validated() {
    let plugin = needing("");
    assert_eq!(
        plugin
            .call("repeat", json!({"content": "a", "times": "2"}))
            .text(),
        "aa"
    );
    let reply = plugin.call("repeat", json!({"txt": "a", "times": 0}));
    assert!(reply.is_error());
    for part in [
        "Invalid arguments for repeat:\n",
        "did you mean `text`?",
        "`times`: 0 is less",
    ] {
        assert!(reply.text().contains(part), "{}", reply.text());
    }
    assert!(
        plugin
            .prompt("greet", json!({}))
            .text()
            .contains("`name` is required")
    );
    assert!(
        !plugin
            .unchecked()
            .call("repeat", json!({"text": "a", "times": 0}))
            .is_error()
    );
}

#[test]
fn every_fault_of_the_settings_is_named() {
    let plugin = test_plugin!().settings(json!({"level": 10, "colour": 1}));
    let faults = plugin.manifest().unwrap_err();
    for part in [
        "`need` is required",
        "`level`: ",
        "`colour` is unknown",
        "What the plugin may do.",
    ] {
        assert!(faults.contains(part), "{faults}");
    }
    assert_eq!(plugin.call("save", json!({})).text(), faults);
}

#[test]
fn a_confined_call_may_do_just_what_the_plugin_needs() {
    if !can_confine() {
        return bx_test_support::skip("this kernel has no Landlock for TCP");
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let calls = [
        ("save", json!({})),
        ("read", json!({"path": "Cargo.toml"})),
        (
            "connect",
            json!({"port": listener.local_addr().unwrap().port()}),
        ),
    ];
    for (need, _) in &calls {
        let plugin = needing(need).confined();
        for (tool, arguments) in &calls {
            let reply = plugin.call(tool, arguments.clone());
            assert_eq!(
                reply.is_error(),
                tool != need,
                "{tool} with {need}: {}",
                reply.text()
            );
            assert_eq!(reply.text().contains("Permission denied"), tool != need);
        }
        // The test's own thread is not confined.
        fs::write(plugin.data_path("saved"), "").unwrap();
    }
}
