//! `env`.

use super::{Kind, Subject, has_sandbox, kinds, with_needs, with_subject};
use crate::support::assert_contains;
use crate::support::processes::descendants;

const VARIABLES: [(&str, &str); 3] = [("LANG", "C"), ("LC_TIME", "C"), ("API_TOKEN", "hunter2")];

fn check(mut subject: Subject, remedy: &str) {
    for name in ["LANG", "LC_TIME"] {
        assert_eq!(subject.attempt("variable", name).unwrap(), "C");
        assert_eq!(subject.shell(&format!("printenv {name}")).unwrap(), "C\n");
    }
    subject
        .shell("printenv PATH HOME TMPDIR BX_PRIVATE_FILES")
        .unwrap();
    let error = subject.attempt("variable", "API_TOKEN").unwrap_err();
    assert_contains(
        &error,
        &format!("is not given the variable API_TOKEN. {remedy}"),
    );
    assert!(!subject.shell("env").unwrap().contains("hunter2"));

    // The value is in the host and the keeper, and was in the worker before it was confined.
    let host = subject.0.pid();
    let mut readable = 0;
    for process in descendants(host).into_iter().chain([host]) {
        let path = format!("/proc/{process}/environ");
        for outcome in subject.both_ways("read", path.as_ref()) {
            assert!(!format!("{outcome:?}").contains("hunter2"), "{path}");
            readable += usize::from(outcome.is_ok());
        }
    }
    assert_eq!(readable, 2, "only the plugin's own environment is open");
}

#[test]
fn a_plugin_gets_only_the_variables_that_are_named() {
    for kind in kinds() {
        for sandbox_line in ["", "sandbox = true"] {
            let sandbox = with_subject(kind, &format!("env = ['LANG', 'LC_*']\n{sandbox_line}"));
            let mut subject = Subject::with_variables(&sandbox, &VARIABLES);
            if kind == Kind::Server {
                assert_eq!(subject.attempt("variable", "OWN").unwrap(), "own");
            }
            check(
                subject,
                r#"To allow it, set env = ["LANG", "LC_*", "API_TOKEN"] under [limits.subject]"#,
            );
        }
    }
}

#[test]
fn a_manifest_can_give_up_variables() {
    if has_sandbox() {
        let sandbox = with_needs("", &["env=LANG", "env=LC_*"]);
        check(
            Subject::with_variables(&sandbox, &VARIABLES),
            "That is not among the `env`",
        );
    }
}

#[test]
fn without_the_limit_every_variable_is_inherited() {
    for kind in kinds() {
        let sandbox = with_subject(kind, "reads = []");
        let mut subject = Subject::with_variables(&sandbox, &VARIABLES);
        assert_eq!(subject.attempt("variable", "API_TOKEN").unwrap(), "hunter2");
    }
}
