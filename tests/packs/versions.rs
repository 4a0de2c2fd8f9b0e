//! A running server, through installs, upgrades, rollbacks and removal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::json;

use super::{answer, greeter, greeting, install, pack, plugin_dir};
use crate::support::{Sandbox, assert_contains, eventually, plugins};

#[test]
fn no_call_is_lost_and_a_call_in_flight_keeps_its_versions_files() {
    let sandbox = Sandbox::new();
    let [first, second] = ["1.0", "2.0"].map(|version| pack(&sandbox, version, ""));
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_contains(
        &install(&sandbox, &[&first, "--yes"]).success(),
        "Installed greeter 1.0",
    );
    client.await_tools(&["greet"]);

    let mut switch = |command: &[&str], expected: &str| {
        let is_done = AtomicBool::new(false);
        let output = thread::scope(|scope| {
            let switching = scope.spawn(|| {
                let finished = sandbox.run(command);
                is_done.store(true, Ordering::Relaxed);
                finished
            });
            while !is_done.load(Ordering::Relaxed) {
                assert_contains(client.call("greet", json!({})).text(), "你好");
            }
            switching.join().unwrap().success()
        });
        eventually("the other version serves", || {
            client.call("greet", json!({})).text() == expected
        });
        output
    };
    // It wants no more than before, so nothing is asked.
    assert_contains(
        &switch(&["plugin", "install", &second], "你好 2.0"),
        "replaces: greeter 1.0",
    );
    assert_contains(
        &switch(&["plugin", "rollback", "greeter"], "你好 1.0"),
        "from greeter 2.0 to greeter 1.0",
    );

    let waiting = client.start_call("greet", json!({"gate": "open"}));
    sandbox.wait_for_file("work/waiting");
    install(&sandbox, &[&second]).success();
    sandbox.run(&["plugin", "remove", "greeter"]).success();
    client.await_tools(&[]);
    sandbox.write("work/open", "");
    assert_eq!(client.finish_call(waiting).text(), "你好 1.0");
    eventually("the files go with their last user", || {
        plugin_dir(&sandbox)
            .into_keys()
            .eq([sandbox.path("plugins/test")])
    });
}

#[test]
fn an_installed_library_hides_the_authors_own_file_and_four_versions_are_kept() {
    let sandbox = Sandbox::new();
    let library = plugins::scripted(&[]);
    sandbox.write("plugins/test/libs.so", &library);
    let mut client = sandbox.serve(&["--type", "test"]);
    let mut await_edition = |number| {
        let name = plugins::edition_name(number);
        eventually(&name, || client.call("scripted", json!({})).text() == name);
    };
    for number in 1..=5 {
        sandbox.write("work/libs.so", plugins::edition(&library, number));
        assert_contains(
            &install(&sandbox, &["libs.so", "--yes"]).success(),
            "plugins/test/s.plugin.json",
        );
        await_edition(number);
    }
    assert_contains(
        &install(&sandbox, &["libs.so"]).success(),
        "installed already",
    );
    assert_contains(
        &install(&sandbox, &["libs.so", "--type", "other"]).failure(),
        "has its name",
    );
    for number in [4, 3, 2] {
        sandbox.run(&["plugin", "rollback", "s"]).success();
        await_edition(number);
    }
    assert_contains(
        &sandbox.run(&["plugin", "rollback", "s"]).failure(),
        "no earlier version",
    );
    assert_contains(
        &sandbox.run(&["plugin", "remove", "s"]).success(),
        "libs.so has the same name",
    );
    await_edition(0);
    sandbox.run(&["plugin", "remove", "s"]).success();
    assert_contains(
        &sandbox.run(&["plugin", "remove", "s"]).failure(),
        "no plugin is named",
    );
}

#[test]
fn a_plugin_is_installed_only_on_a_yes_and_only_in_its_set() {
    let sandbox = Sandbox::new();
    let file = pack(&sandbox, "1.0", "");
    let before = plugin_dir(&sandbox);
    assert_contains(
        &install(&sandbox, &[&file, "--type", "mine"]).failure(),
        "pass --yes",
    );
    let declined = answer(&sandbox, &file, "\n");
    assert_contains(&declined.stdout, "runs with all your rights");
    assert_contains(&declined.failure(), "did not agree");
    assert_eq!(plugin_dir(&sandbox), before);

    install(&sandbox, &[&file, "--type", "mine", "--yes"]).success();
    let tools = |set| sandbox.run(&["tools", "--type", set]).success();
    assert!(tools("mine").contains("greet") && !tools("test").contains("greet"));

    // The author's own saves lie on top, and take up one version.
    for text in ["draft 1", "draft 2"] {
        sandbox.write("work/project/greeting.txt", text);
        sandbox
            .run(&["plugin", "dev", "project", "--once", "--type", "mine"])
            .success();
    }
    assert_eq!(greeting(&sandbox), "draft 2");
    sandbox.run(&["plugin", "rollback", "greeter"]).success();
    assert_eq!(greeting(&sandbox), "你好 1.0");
}

#[test]
fn remove_takes_a_servers_entry_and_spares_what_the_user_wrote() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("plugins/mine.py", "TOOL_DEFINITION = []");
    let two = json!({"mcpServers": {"a": {"command": "false"}, "b": {"command": "false"}}});
    let several = sandbox.write("plugins/two.mcp.json", two.to_string());
    let one = sandbox.write("plugins/one.mcp.json", r#"{"command": "false"}"#);
    for (name, cause) in [
        ("mine", "only copy"),
        ("a", "other servers too"),
        ("git", "bundled"),
    ] {
        assert_contains(&sandbox.run(&["plugin", "remove", name]).failure(), cause);
    }
    sandbox.run(&["plugin", "remove", "one"]).success();
    assert_eq!(
        [script, several, one].map(|it| fs::exists(it).unwrap()),
        [true, true, false]
    );
}

#[test]
fn an_install_never_takes_a_working_file_away_and_names_a_clash() {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/greeter.py", greeter("1.0", "", ""));
    let needing = greeter(
        "2.0",
        "",
        "SETTINGS_SCHEMA = {'type': 'object', 'required': ['token']}",
    );
    sandbox.write("work/greeter.py", needing);
    let refused = install(&sandbox, &["greeter.py", "--yes"]);
    assert_contains(&refused.stdout, "hides: ");
    assert_contains(&refused.failure(), "token");
    assert_eq!(greeting(&sandbox), "bare 1.0");

    sandbox.write("work/my_twin.py", greeter("1.0", "", ""));
    assert_contains(
        &install(&sandbox, &["my_twin.py", "--yes"]).stderr,
        "my_twin.plugin.json: name clash",
    );
    assert_contains(
        &sandbox.run(&["plugin", "remove", "My-twin"]).failure(),
        "did you mean `my_twin`?",
    );
}
