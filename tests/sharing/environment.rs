//! Which variables a shared server gets, and which keep relays apart.

use serde_json::{Value, json};

use super::{Shared, pid_in};
use crate::support::Client;

/// What the probe plugin reports to a new relay that has these variables.
fn report(shared: &Shared, variables: &[(&str, &str)]) -> Value {
    let mut command = shared.relay_command(&[]);
    let mut relay = Client::connect(command.envs(variables.iter().copied()));
    relay.call("whereabouts", json!({})).structured().clone()
}

fn value<'a>(report: &'a Value, name: &str) -> Option<&'a str> {
    let mut variables = report["environment"].as_array().unwrap().iter();
    variables.find_map(|it| it.as_str()?.strip_prefix(name)?.strip_prefix('='))
}

#[test]
fn one_projects_variables_do_not_reach_another() {
    let shared = Shared::new();
    let first = report(&shared, &[("DATABASE_URL", "a"), ("LANG", "zh_CN.UTF-8")]);
    let second = report(&shared, &[("DATABASE_URL", "b"), ("LANG", "C")]);
    assert_eq!(pid_in(&first), pid_in(&second));
    assert_eq!(value(&second, "DATABASE_URL"), None);
    assert_eq!(value(&second, "LANG"), Some("zh_CN.UTF-8"));
}

#[test]
fn relays_that_differ_in_a_variable_that_the_server_gets_do_not_share_it() {
    let shared = Shared::new();
    shared.configure(
        "shared_env = ['AWS_*']
        plugins.probe.needs = ['${env:IN_SETTINGS:-a}']
        limits.other.env = ['IN_LIMITS']",
    );
    let entry = json!({"command": "absent", "args": ["${IN_ENTRY}"], "disabled": true});
    shared.write("plugins/test/other.mcp.json", entry.to_string());
    for name in [
        "PATH",
        "AWS_PROFILE",
        "IN_SETTINGS",
        "IN_LIMITS",
        "IN_ENTRY",
    ] {
        let [a, b, a_again] = ["/a", "/b", "/a"].map(|it| report(&shared, &[(name, it)]));
        assert_eq!([value(&a, name), value(&b, name)], [Some("/a"), Some("/b")]);
        assert_eq!(pid_in(&a), pid_in(&a_again));
    }
}
