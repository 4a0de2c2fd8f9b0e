//! The stored formats: a pack, and the record of an installed plugin.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::{greeter, greeting, install};
use crate::support::{Sandbox, assert_contains, plugins};

pub fn fixture(name: &str) -> PathBuf {
    plugins::repository()
        .join("tests/fixtures/packs_v1")
        .join(name)
}

#[test]
fn a_pack_of_format_1_installs_under_its_hash() {
    let sandbox = Sandbox::new();
    let file = fixture("greeter-1.0.bxpack");
    let with_hash = |hash: &str| {
        install(
            &sandbox,
            &[file.to_str().unwrap(), "--sha256", hash, "--yes"],
        )
    };
    assert_contains(&with_hash(&"0".repeat(64)).failure(), "its SHA-256 is");
    assert_contains(&with_hash("abc").failure(), "64 hexadecimal digits");
    assert_contains(
        &with_hash(
            &"d01a4aa3795e2aed640e3bc426527270895c707155b9d674e274d20b1d0ea4a3".to_uppercase(),
        )
        .success(),
        "needs: no writes",
    );
    assert_eq!(greeting(&sandbox), "你好 1.0");
}

#[test]
fn a_record_of_format_1_is_served_and_a_damaged_one_leaves_the_last_good_version() {
    let sandbox = Sandbox::new();
    let record = fs::read_to_string(fixture("greeter.plugin.json")).unwrap();
    for (folder, version) in [("dev-b", "2.0"), ("1.0-a", "1.0")] {
        let path = format!("plugins/.versions/greeter/{folder}/greeter.py");
        sandbox.write(path, greeter(version, "writes = []", ""));
    }
    sandbox.write("plugins/greeter.plugin.json", &record);
    assert_eq!(greeting(&sandbox), "bare 2.0");
    sandbox.write("work/greeter.py", greeter("3.0", "", ""));
    assert_contains(
        &install(&sandbox, &["greeter.py", "--yes"]).failure(),
        "must be signed",
    );
    assert_contains(
        &sandbox.run(&["plugin", "rollback", "greeter"]).success(),
        "needs: no writes",
    );

    let mut client = sandbox.serve(&["--type", "test"]);
    for (text, cause) in [
        (record[..40].to_owned(), "its record is damaged"),
        (
            record.replace("\"format\": 1", "\"format\": 2"),
            "upgrade bx-mcp",
        ),
        (record.replace("dev-b", ".."), "leaves the plugin's folder"),
        (record.clone(), "is missing"),
    ] {
        sandbox.write("plugins/greeter.plugin.json", text);
        client.log.wait_for(cause);
        assert_eq!(client.call("greet", json!({})).text(), "bare 1.0");
    }
    sandbox.write("plugins/greeter.plugin.json", "{");
    sandbox.run(&["plugin", "remove", "greeter"]).success();
    client.await_tools(&[]);
}
