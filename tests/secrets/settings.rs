//! Placeholders in plugins' settings: who gets a value, who does not, and what a change does.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{STORE, assert_lacks, set};
use crate::support::plugins::{c_string, compile_c};
use crate::support::processes::descendants;
use crate::support::{Client, Finished, Sandbox, assert_contains, eventually};

/// Has the plugins `a` and `b`, each with a tool of its name that repeats its setting `token`.
fn sandbox_with(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        let library = compile_c("indiscreet.c", &[&c_string("TOOL", name)]);
        sandbox.write(format!("plugins/test/lib{name}.so"), library);
    }
    sandbox.configure(settings);
    sandbox
}

pub fn serve(sandbox: &Sandbox, tools: &[&str]) -> Client {
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("the tools are listed", || client.tool_names() == tools);
    client
}

/// The id of the plugin's process, and its token.
pub fn ask(client: &mut Client, tool: &str) -> (String, String) {
    let result = client.call(tool, json!({}));
    let (pid, token) = result.text().split_once(' ').unwrap();
    (pid.into(), token.into())
}

/// The content of every file below `folder`.
pub fn contents(folder: &Path) -> String {
    let content = |entry: fs::DirEntry| match fs::read(entry.path()) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => contents(&entry.path()),
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(content).collect()
}

#[test]
fn placeholders_are_expanded_at_any_depth_and_other_text_keeps_its_meaning() {
    let sandbox = sandbox_with(
        r#"[plugins.a]
nested = { list = ["Bearer ${secret:db}", 1], region = "${env:REGION}/${env:ZONE:-z1}" }
released = "$HOME ${HOME} ${file} {path} $$"
escaped = "$${secret:db}"
"#,
    );
    set(&sandbox, "db", "a \"quoted\" 值\n${env:REGION}");
    Finished::of(sandbox.command(["call", "a"]).env("REGION", "eu")).success();
    let request = fs::read(sandbox.path("work/a.request")).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&request).unwrap()["settings"],
        json!({
            "nested": {"list": ["Bearer a \"quoted\" 值\n${env:REGION}", 1], "region": "eu/z1"},
            "released": "$HOME ${HOME} ${file} {path} $$",
            "escaped": "${secret:db}",
        })
    );
    let list = sandbox.run(&["plugin", "list", "--type", "test"]).success();
    assert_contains(&list, "not served: it needs the variable REGION");
}

#[test]
fn a_value_reaches_its_plugin_and_nothing_else() {
    let sandbox =
        sandbox_with("[plugins.a]\ntoken = '${secret:one}'\n[plugins.b]\ntoken = 'plain'");
    set(&sandbox, "one", "QZXJKV-WQZXJ");
    let mut client = serve(&sandbox, &["a", "b"]);
    client.request("logging/setLevel", json!({"level": "debug"}));
    assert_eq!(ask(&mut client, "a").1, "QZXJKV-WQZXJ");
    assert_eq!(ask(&mut client, "b").1, "plain");
    let notice = client.message("notifications/message").to_string();
    assert_contains(&notice, "logged ${secret:one}");
    client.log.wait_for("printed ${secret:one}");
    client.log.wait_for("logged ${secret:one}");

    let list = sandbox.run(&["plugin", "list", "--type", "test"]);
    assert_contains(&list.stdout, "a ${secret:one} (set test)");
    let library = sandbox.path("plugins/test/liba.so");
    let check = sandbox.run(&["plugin", "check", library.to_str().unwrap()]);
    let cache = contents(&sandbox.path("home/.cache"));
    assert_contains(&cache, r#""version":"plain""#);
    let mut places = vec![
        format!("{list:?} {check:?}"),
        cache,
        client.log.lines_with("").concat(),
        contents(&sandbox.path("tmp")),
        fs::read_to_string(sandbox.path("work/b.request")).unwrap(),
    ];
    for pid in descendants(client.pid()) {
        for file in ["cmdline", "environ"] {
            places.push(fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap());
        }
    }
    // Half of the value is looked for, since a line may have been cut in it.
    places.iter().for_each(|it| assert_lacks(it, "QZXJ"));
}

#[test]
fn a_changed_secret_reloads_only_the_plugin_that_uses_it() {
    let sandbox =
        sandbox_with("[plugins.a]\ntoken = '${secret:one}'\n[plugins.b]\ntoken = '${secret:two}'");
    set(&sandbox, "one", "one-first");
    set(&sandbox, "two", "two-first");
    let mut client = serve(&sandbox, &["a", "b"]);
    let b = ask(&mut client, "b");
    for value in ["one-second", "one-third"] {
        set(&sandbox, "unused", value);
        set(&sandbox, "one", value);
        eventually("a has the new value", || ask(&mut client, "a").1 == value);
    }
    assert_eq!(ask(&mut client, "b"), b);
}

#[test]
fn a_value_that_the_plugin_refuses_and_a_damaged_store_leave_it_serving() {
    let sandbox = sandbox_with("[plugins.a]\ntoken = '${secret:one}'");
    set(&sandbox, "one", "good-value");
    let mut client = serve(&sandbox, &["a", "b"]);
    let before = ask(&mut client, "a");
    set(&sandbox, "one", "bad-value");
    client.log.wait_for("the token ${secret:one} was refused");
    let list = sandbox.run(&["plugin", "list", "--type", "test"]).success();
    assert_contains(&list, "does not load: the token ${secret:one} was refused");
    assert_contains(&list, "still serves the last good version, a");
    sandbox.write(STORE, "{");
    client.log.wait_for("is damaged");
    assert_eq!(ask(&mut client, "a"), before);
}

#[test]
fn a_plugin_is_served_only_while_its_secret_is_set() {
    let sandbox = sandbox_with("[plugins.a]\ntoken = '${secret:one}'");
    let mut client = serve(&sandbox, &["b"]);
    client.log.wait_for("run `bx-mcp secret set one`");
    set(&sandbox, "one", "late-value");
    client.await_tools(&["a", "b"]);
    assert_eq!(ask(&mut client, "a").1, "late-value");
    sandbox.run(&["secret", "remove", "one"]).success();
    client.await_tools(&["b"]);
}

#[test]
fn a_bundled_plugin_takes_a_secret_from_a_store_of_version_1() {
    let sandbox = Sandbox::new();
    sandbox.write(STORE, include_str!("../fixtures/secrets_v1.json"));
    sandbox.configure("[plugins.terminal]\nenv = { TOKEN = '${secret:github}' }");
    let call = sandbox.run(&["call", "run_terminal_command", "command=echo $TOKEN"]);
    assert_contains(&call.success(), "fixture-value-1");
}

#[test]
fn a_misspelled_placeholder_is_passed_on_with_a_warning() {
    let sandbox = sandbox_with("[plugins.a]\ntoken = '${Secret:one}'");
    let mut client = serve(&sandbox, &["a", "b"]);
    assert_eq!(ask(&mut client, "a").1, "${Secret:one}");
    let warning = client.log.wait_for("in [plugins.a], `${Secret:one}`");
    assert_contains(&warning, "write `${secret:one}`");
}

#[test]
fn a_python_tool_follows_its_secret_and_its_traceback_hides_it() {
    let sandbox = Sandbox::new();
    sandbox.configure("[plugins.a]\ntoken = '${secret:one}'");
    let source =
        "TOOL_DEFINITION = {'name': 'a', 'description': 'A', 'inputSchema': {'type': 'object'}}
def handle(req_id, arguments, settings):
    if arguments:
        raise KeyError(settings['token'].encode())
    return {'content': [{'type': 'text', 'text': 'got ' + settings['token']}]}";
    sandbox.write("plugins/test/a.py", source);
    set(&sandbox, "one", "QZXJ-密");
    let mut client = serve(&sandbox, &["a"]);
    assert_eq!(ask(&mut client, "a").1, "QZXJ-密");
    let failed = client.call("a", json!({"fail": true}));
    assert_contains(failed.error(), "b'${secret:one}'");
    client.log.wait_for("a.py\", line 4, in handle");
    client.log.wait_for("printed: KeyError: b'${secret:one}'");
    assert_lacks(&client.log.lines_with("").concat(), "QZXJ");
    set(&sandbox, "one", "second");
    eventually("it has the new value", || {
        ask(&mut client, "a").1 == "second"
    });
}
