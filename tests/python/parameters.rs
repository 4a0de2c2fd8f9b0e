//! What `handle` is given by name, and which of its parameters are left alone.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains, eventually};

const PRELUDE: &str = "import functools, json
def tool(name, *arguments):
    schema = {'type': 'object', 'properties': {it: {'type': 'string'} for it in arguments}}
    return {'name': name, 'description': 'A tool.', 'inputSchema': schema}
def reply(*values):
    return {'content': [{'type': 'text', 'text': json.dumps(values)}]}
TOOL_DEFINITION = tool('a', 'name')
";

fn with_tool_file(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/a.py", format!("{PRELUDE}{source}"));
    sandbox
}

#[test]
fn a_list_of_tools_gets_what_handle_names() {
    let sandbox = with_tool_file(
        "TOOL_DEFINITION = [tool('a', 'name'), tool('b')]
async def handle(req_id, arguments, name=None, settings={}, *, caller, data_dir, progress=None):
    progress(0, message='x' * 70000)
    progress(1, 2, 'half')
    return reply(name, settings, caller, data_dir)",
    );
    sandbox.configure("plugins.a.region = 'eu'");
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("it has loaded", || client.tool_names() == ["a", "b"]);
    client.meta = json!({"progressToken": "p"});
    let data_dir = sandbox.path("home/.local/share/bx-mcp/data/a");
    for name in ["a", "b"] {
        let given: Value = serde_json::from_str(client.call(name, json!({})).text()).unwrap();
        assert_eq!(given, json!([name, {"region": "eu"}, null, data_dir]));
        let report = client.message("notifications/progress");
        assert_eq!(report["params"]["message"], "half");
    }
}

#[test]
fn parameters_that_a_file_has_for_itself_are_left_alone() {
    let decorated = "def inject(function):
    @functools.wraps(function)
    def wrapper(req_id, arguments):
        return function(req_id, arguments, settings='own')
    return wrapper
@inject
def handle(req_id, arguments, settings): return reply(settings)";
    for (source, expected) in [
        (
            "def handle(i, a, **more): return reply(*more)",
            r#"["work_dir"]"#,
        ),
        ("def handle(i, a, name=None): return reply(name)", "[null]"),
        (
            "def handle(i, a, progress=False, data_dir='d'): return reply(progress, data_dir)",
            r#"[false, "d"]"#,
        ),
        (
            "def handle(caller, settings): return reply(settings)",
            "[{}]",
        ),
        (
            "def handle(i, a, data_dir=None, /): return reply(data_dir)",
            "[null]",
        ),
        (decorated, r#"["own"]"#),
    ] {
        let call = with_tool_file(source).run(&["call", "a"]);
        assert_eq!(call.success().trim_end(), expected, "{source}");
    }
}

#[test]
fn a_parameter_that_handle_lacks_is_named() {
    let handle = "def handle(req_id, arguments, **more): pass";
    let sandbox = with_tool_file(handle);
    sandbox.configure("plugins.a.token = 'x'");
    assert_contains(
        &sandbox.run(&["call", "a"]).stderr,
        "unknown setting `token`: its `handle` takes no settings; give `handle` a parameter named `settings`",
    );
    let sandbox = with_tool_file(&format!(
        "TOOL_DEFINITION = [tool('a'), tool('b')]\n{handle}"
    ));
    let list = sandbox.run(&["plugin", "list", "--type", "test"]).success();
    assert_contains(&list, "give it a parameter named `name`");
}

#[test]
fn a_file_states_its_version_and_gets_the_calls_trace_context() {
    let sandbox = Sandbox::new();
    let body = "return reply(req_id, trace_context.get('traceparent', 'none'))";
    let source = super::tool_file("traced", "__version__ = '4.5'", body);
    sandbox.write(
        "plugins/test/traced.py",
        source.replace("work_dir=None", "trace_context"),
    );
    let report = sandbox.run(&["plugin", "check", "../plugins/test/traced.py"]);
    assert_contains(&report.success(), "traced 4.5");
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(client.call("traced", json!({})).text(), "none");
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let meta = json!({"traceparent": format!("00-{trace}-b7ad6b7169203331-01")});
    let id = client.send("tools/call", json!({"name": "traced", "_meta": meta}));
    assert_contains(client.finish_call(id).text(), trace);
}
