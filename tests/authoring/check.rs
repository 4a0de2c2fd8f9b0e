use serde_json::json;

use crate::support::{Sandbox, assert_contains, plugins};

#[test]
fn check_reports_each_kind_of_fault() {
    let sandbox = Sandbox::new();
    let check = |file: &str, content: Vec<u8>| {
        sandbox.write(format!("work/{file}"), content);
        sandbox.run(&["plugin", "check", file])
    };
    let with_schema = |schema| {
        let manifest =
            json!({"tools": [{"name": "tool", "description": "Does it.", "inputSchema": schema}]});
        plugins::scripted(&[&plugins::c_string("MANIFEST", manifest)])
    };
    for (file, content, cause) in [
        ("a.so", plugins::scripted(&["MAJOR=2"]), "ABI version 2"),
        (
            "b.so",
            plugins::scripted(&["ON_LOAD=__builtin_trap()"]),
            "SIG",
        ),
        (
            "c.so",
            plugins::scripted(&["MANIFEST=\"{}\""]),
            "missing field `tools`",
        ),
        (
            "d.so",
            with_schema(json!({"type": "object", "required": 1})),
            "not a valid schema",
        ),
        ("e.dll", plugins::scripted(&[]), "ends in .so"),
    ] {
        assert_contains(&check(file, content).failure(), cause);
    }
    assert_contains(
        &sandbox.run(&["plugin", "check", "absent.so"]).failure(),
        "cannot be read",
    );
    assert_contains(
        &sandbox.run(&["plugin", "check", "."]).failure(),
        "is a folder",
    );

    let rejected = check(
        "f.so",
        with_schema(json!({"type": "object", "properties": {"a": {"type": "array"}}})),
    );
    assert_eq!(rejected.code, Some(1));
    assert_contains(
        &rejected.stdout,
        "error: tool `tool`: some clients reject the array without `items`",
    );
    assert_contains(
        &check("g.so", plugins::scripted(&[])).success(),
        "warning: tool `scripted`: it has no description",
    );
}

#[test]
fn the_bundled_plugins_pass_the_check_without_a_warning() {
    let sandbox = Sandbox::new();
    for set in ["terminal", "codex", "git", "old", "todo"] {
        let report = sandbox
            .run(&["plugin", "check", plugins::built(set).to_str().unwrap()])
            .success();
        assert!(!report.contains("warning"), "{report}");
    }
}

#[test]
fn c_and_python_plugins_declare_their_settings_too() {
    let sandbox = Sandbox::new();
    let schema = json!({
        "type": "object",
        "properties": {"port": {"type": "integer", "description": "Where it listens."}, "user": {}},
        "required": ["port", "user"],
    });
    let tool =
        json!({"name": "tool", "description": "Does it.", "inputSchema": {"type": "object"}});
    let manifest = json!({"tools": [tool], "settings_schema": schema});
    sandbox.write(
        "work/libin_c.so",
        plugins::scripted(&[&plugins::c_string("MANIFEST", manifest)]),
    );
    sandbox.write(
        "work/in_python.py",
        format!("TOOL_DEFINITION = {tool}\nSETTINGS_SCHEMA = {schema}\ndef handle(req_id, arguments, settings): ...\n"),
    );
    for (name, file) in [("in_c", "libin_c.so"), ("in_python", "in_python.py")] {
        let check = |settings| {
            sandbox.configure(&format!("[plugins.{name}]\n{settings}"));
            sandbox.run(&["plugin", "check", file])
        };
        let faults = check("port = '80'").failure();
        assert_contains(&faults, "`port`: expected integer, got a string");
        assert_contains(&faults, "`user` is required");
        assert_contains(
            &check("port = 80\nuser = 'ann'").success(),
            "  setting port (integer, required): Where it listens.\n",
        );
    }
}
