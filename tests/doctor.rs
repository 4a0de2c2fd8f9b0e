//! `doctor`: what it finds, the remedies that it gives, and what it never shows.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::secrets::{STORE, assert_lacks, set};
use crate::support::plugins::compile_c;
use crate::support::{Finished, Sandbox, assert_contains};

/// The findings, after checking what holds for every report.
fn findings(finished: Finished) -> Vec<Value> {
    assert_lacks(&format!("{finished:?}"), "hunter22");
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(finished.code, Some((report["errors"] != 0).into()));
    let findings = report["findings"].as_array().unwrap().clone();
    for finding in &findings {
        assert_eq!(finding["status"] == "ok", finding["fix"].is_null());
    }
    findings
}

fn examine(sandbox: &Sandbox) -> Vec<Value> {
    findings(sandbox.run(&["doctor", "--json"]))
}

fn with_message<'a>(findings: &'a [Value], part: &str) -> Vec<&'a Value> {
    let has_part = |it: &&Value| it["message"].as_str().unwrap().contains(part);
    findings.iter().filter(has_part).collect()
}

#[track_caller]
fn assert_found(findings: &[Value], status: &str, message: &str, fix: &str) {
    let [finding] = with_message(findings, message)[..] else {
        panic!("not one finding has {message:?}");
    };
    assert_eq!(finding["status"], status);
    assert_contains(finding["fix"].as_str().unwrap_or_default(), fix);
}

#[test]
fn a_fresh_install_has_no_error_and_lists_its_plugins() {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/helper.py", "VALUE = 1");
    let text = sandbox.run(&["doctor"]).success();
    let headings = Vec::from_iter(text.lines().filter(|line| !line.starts_with(' ')));
    assert_eq!(
        headings[..5],
        ["machine", "settings", "secrets", "plugins", "editors"]
    );
    assert!(headings[5].starts_with("0 errors"));
    assert_contains(&text, "todo: 2 tools; no writes");
    assert!(!sandbox.path(STORE).exists());
}

#[test]
fn a_kernel_without_landlock_is_named_with_the_plugins_that_it_leaves_open() {
    let sandbox = Sandbox::new();
    sandbox.configure("[limits.git]\nsandbox = true");
    let shim = sandbox.write("no_landlock.so", compile_c("no_landlock.c", &[]));
    let mut doctor = sandbox.command(["doctor", "--json"]);
    let found = findings(Finished::of(doctor.env("LD_PRELOAD", shim)));
    assert_found(&found, "warning", "cannot enforce `writes`", "Landlock");
    assert_found(&found, "warning", "todo: 2 tools", "require_confinement");
    assert_found(&found, "warning", "cannot enforce `sandbox`", "Linux 6.2");
    assert_found(&found, "warning", "git will not start", "use such a kernel");
    assert_found(&found, "error", "git is not served", "use a kernel that");
}

#[test]
fn limits_that_miss_their_plugin_come_with_the_line_to_write() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("server.py", include_str!("fixtures/indiscreet.py"));
    let server = |tool| json!({"command": "python3", "args": [script, tool]});
    sandbox.write("plugins/github.mcp.json", server("a").to_string());
    let servers = json!({"mcpServers": {"gh": server("b"), "My Notes": server("c")}});
    sandbox.write("plugins/x.mcp.json", servers.to_string());
    let tool =
        "TOOL_DEFINITION = {'name': 'd', 'description': 'D', 'inputSchema': {'type': 'object'}}
def handle(req_id, arguments, settings): pass";
    sandbox.write("plugins/shout.py", tool);
    for (settings, message, fix) in [
        (
            "plugins.github.sandbox = true",
            "[plugins.github]",
            "[limits.github]",
        ),
        (
            "limits.GitHub.sandbox = true",
            "[limits.GitHub]",
            "[limits.github]",
        ),
        ("limits.x.sandbox = true", "gh is not served", "[limits.gh]"),
        (
            "plugins.my_notes.network = false",
            "[plugins.my_notes]",
            "[limits.\"My Notes\"]",
        ),
        ("plugins.gh.env.TOKEN = 'x'", "[plugins.gh]", "x.mcp.json"),
        (
            "plugins.shout.sandbox = true",
            "[plugins.shout]",
            "move `sandbox` under [limits.shout]",
        ),
        (
            "limits.'shout.py'.writes = []",
            "[limits.\"shout.py\"]",
            "write [limits.shout]",
        ),
        (
            "limits.Git.writes = []",
            "[limits.Git]",
            "write [limits.git]",
        ),
    ] {
        sandbox.configure(settings);
        let found = examine(&sandbox);
        let is_refused = fix.starts_with("[limits.");
        assert_found(
            &found,
            if is_refused { "error" } else { "warning" },
            message,
            fix,
        );
    }
    sandbox.configure("plugins.shout.sandbox = true\n[limits.shout]");
    assert!(with_message(&examine(&sandbox), "[plugins.shout]").is_empty());
}

#[test]
fn a_misspelled_placeholder_is_found() {
    let sandbox = Sandbox::new();
    sandbox.configure("plugins.terminal.env.A = '${secrets:a}'");
    let entry = json!({"command": "python3", "env": {"B": "${secret：b}"}});
    sandbox.write("plugins/x.mcp.json", entry.to_string());
    let found = examine(&sandbox);
    assert_found(&found, "warning", "${secrets:a}", "write `${secret:a}`");
    assert_found(&found, "error", "${secret：b}", "write `${secret:b}`");
}

#[test]
fn a_secret_in_plain_text_is_found_by_its_line_and_not_shown() {
    let sandbox = Sandbox::new();
    set(&sandbox, "one", "hunter22-stored");
    let settings = r#"[plugins.terminal.env]
API_KEY = "hunter22-by-name"
OTHER = "ghp_hunter22hunter22hunter22"
DATABASE = "postgres://me:hunter22@localhost/db"
# was: Bearer hunter22-in-a-comment
STORED_TOKEN = "${secret:one}"
HEADER = "Bearer ${env:TOKEN:-}"
MAX_TOKENS = "100000000"
KEY_FILE = "~/keys/deploy"
[limits.terminal]
env = ["GITHUB_TOKEN"]
"#;
    let entry = "{\"command\": \"x\", \"disabled\": true,\n\"env\": {\"TOKEN\": \"hunter22-entry\",\n\"API_KEY\": \"${secret:one}\"}}";
    sandbox.write("plugins/x.mcp.json", entry);
    for text in [
        settings,
        &format!("\u{feff}{}", settings.replace('\n', "\r\n")),
    ] {
        sandbox.configure(text);
        let found = examine(&sandbox);
        assert_eq!(with_message(&found, "secret in plain text").len(), 5);
        for place in ["toml:2:", "toml:3:", "toml:4:", "toml:5:", "x.mcp.json:2:"] {
            assert_found(&found, "warning", place, "bx-mcp secret set NAME");
        }
    }
}

#[test]
fn settings_that_cannot_be_used_do_not_stop_the_other_checks() {
    let sandbox = Sandbox::new();
    sandbox.write("work/.mcp.json", "{");
    for (settings, message) in [
        ("\n[plugins.a]\ntoken = \"hunter22", "bx-mcp.toml: line 3: "),
        ("[plugins]\ntoken = 'hunter22'", "string, expected a map"),
        ("prot = 1", "unknown field `prot`"),
        ("work_dir = 'gone'", "cannot use the work dir"),
    ] {
        sandbox.configure(settings);
        let found = examine(&sandbox);
        let errors = found.iter().filter(|it| it["status"] == "error");
        let errors = Vec::from_iter(errors.cloned());
        assert_found(&errors, "error", message, "correct");
        assert_found(&errors, "error", ".mcp.json", "");
        assert_found(&found, "warning", "were not checked", "mend the settings");
    }
}

#[test]
fn each_fault_of_a_plugin_or_an_editor_comes_with_its_remedy() {
    let sandbox = Sandbox::with_probe();
    sandbox.install("probe", "");
    sandbox.write("plugins/libbroken.so", "not a library");
    sandbox.configure(
        "type = 'test'
auth_method = 'magic'
disable = ['no_such_tool']
[plugins.terminal]
env = { TOKEN = '${secret:absent}' }
[plugins.todo]
colour = 'red'
[limits.githbu]
network = false",
    );
    let entry = json!({"mcpServers": {"bx": {"command": "no-such-program-here"}}});
    sandbox.write("work/.mcp.json", entry.to_string());
    let found = examine(&sandbox);
    for (status, message, fix) in [
        ("error", "`magic`", "use apikey"),
        (
            "error",
            "terminal is not served",
            "bx-mcp secret set absent",
        ),
        ("error", "todo is not served", "[plugins.todo]"),
        ("error", "broken is not served", "libbroken.so"),
        ("warning", "[limits.githbu]", "plugin list"),
        ("warning", "`no_such_tool`", "plugin list"),
        ("warning", "`whereabouts`", "rename"),
        ("warning", ".mcp.json:1", ""),
    ] {
        assert_found(&found, status, message, fix);
    }
}

#[test]
fn a_store_that_is_open_to_others_or_damaged_is_reported() {
    let sandbox = Sandbox::new();
    set(&sandbox, "one", "hunter22");
    assert!(with_message(&examine(&sandbox), "open to other").is_empty());
    fs::write(
        sandbox.path(STORE),
        r#"{"version": 1, "secrets": "hunter22"}"#,
    )
    .unwrap();
    fs::set_permissions(sandbox.path(STORE), Permissions::from_mode(0o644)).unwrap();
    let found = examine(&sandbox);
    assert_found(&found, "warning", "(mode 644)", "chmod 600");
    assert_found(&found, "error", "is damaged", "set the secrets again");
}
