//! Limits that cannot hold, and limits that are written wrongly.

use super::{Kind, user, with_needs, with_subject};
use crate::support::plugins::{compile_c, scripted};
use crate::support::{Client, Finished, Sandbox, assert_contains};

fn list_without_landlock(sandbox: &Sandbox) -> String {
    let shim = sandbox.write("no_landlock.so", compile_c("no_landlock.c", &[]));
    let mut command = user::command(sandbox, &["plugin", "list", "--type", "test"]);
    let finished = Finished::of(command.env("LD_PRELOAD", shim));
    finished.stdout + &finished.stderr
}

#[test]
fn a_sandbox_that_the_kernel_cannot_enforce_is_refused() {
    let by_settings =
        [Kind::Library, Kind::Python, Kind::Server].map(|it| with_subject(it, "sandbox = true"));
    for sandbox in by_settings
        .into_iter()
        .chain([with_needs("", &["sandbox"])])
    {
        let list = list_without_landlock(&sandbox);
        assert_contains(
            &list,
            "it may only run in a sandbox (`sandbox = true`), and this kernel cannot",
        );
        assert_contains(&list, "`reads` needs Landlock (Linux 5.13)");
        assert!(!list.contains("tools: attempt"));
    }
}

#[test]
fn a_refused_plugin_runs_no_code_and_the_others_serve() {
    let sandbox = Sandbox::new();
    sandbox.configure("limits.refused.sandbox = true");
    for name in ["refused", "free"] {
        let macros = [
            format!("ON_LOAD=touch(\"{name}\")"),
            format!("TOOL=\"{name}\""),
        ];
        sandbox.write(
            format!("plugins/test/lib{name}.so"),
            scripted(&[&macros[0], &macros[1]]),
        );
    }
    let shim = sandbox.write("no_landlock.so", compile_c("no_landlock.c", &[]));
    let mut command = user::command(&sandbox, &["start", "--stdio", "--type", "test"]);
    let mut client = Client::connect(command.env("LD_PRELOAD", shim));
    client.log.wait_for("it may only run in a sandbox");
    assert_eq!(client.tool_names(), ["free"]);
    assert!(sandbox.path("work/free").exists() && !sandbox.path("work/refused").exists());
}

#[test]
fn a_single_limit_that_the_kernel_cannot_enforce_is_reported() {
    let list = list_without_landlock(&with_subject(Kind::Library, "reads = []\nenv = []"));
    assert_contains(
        &list,
        "the system (NOT enforced by this kernel); no variables but",
    );
    assert_contains(&list, "HOME (NOT enforced by this kernel)");
}

#[test]
fn a_bad_limit_is_named() {
    for (limits, cause) in [
        (
            "writes = ['workdir']",
            "\"workdir\" is not `work_dir`, `data_dir`, or a path",
        ),
        ("reads = ['~/*.txt']", "is a pattern; name a folder"),
        ("memory = 512", "512 is not a size of at least 1 MB"),
        ("env = ['A=b']", "only the names of variables"),
        (
            "sandboxed = true",
            "unknown setting `limits.subject.sandboxed`",
        ),
        (
            "network = false\nhosts = ['localhost']",
            "remove either that or `hosts`",
        ),
    ] {
        let sandbox = with_subject(Kind::Python, limits);
        assert_contains(
            &sandbox
                .run(&["start", "--stdio", "--type", "test"])
                .failure(),
            cause,
        );
    }
}
