use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::TOKEN;
use crate::support::plugins::answering;
use crate::support::processes::signal;
use crate::support::{Client, Sandbox, assert_contains, eventually};

const FILE: &str = "home/logs/audit.jsonl";
const LARGE_CALLS: usize = 40;

fn audited() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    configure(&sandbox, FILE, "");
    sandbox
}

fn configure(sandbox: &Sandbox, file: &str, more: &str) {
    sandbox.configure(&format!("audit_log = {:?}\n{more}", sandbox.path(file)));
}

fn parse(text: &str) -> Vec<Value> {
    let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    whole
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<Value> {
    parse(&fs::read_to_string(sandbox.path(file)).unwrap_or_default())
}

fn calls(sandbox: &Sandbox, file: &str) -> Vec<Value> {
    let lines = lines(sandbox, file).into_iter();
    lines.filter(|line| line["event"] == "call").collect()
}

#[track_caller]
fn wait_for(sandbox: &Sandbox, file: &str, part: &str) {
    eventually(&format!("{file} has {part}"), || {
        fs::read_to_string(sandbox.path(file)).is_ok_and(|it| it.contains(part))
    });
}

/// Makes over 1 MiB of lines, with calls of an unknown tool, which never wait.
fn fill_backlog(client: &mut Client) {
    let numbers = vec![u64::MAX; 50];
    let arguments = Value::from_iter((0..30).map(|it| (format!("n{it}"), json!(numbers))));
    for _ in 0..LARGE_CALLS {
        client.request(
            "tools/call",
            json!({"name": "unknown", "arguments": arguments}),
        );
    }
}

/// Each line of the fixture must still be written, with the same keys and values of the same types.
#[test]
fn every_event_has_a_line_in_the_first_format() {
    let sandbox = audited();
    let key = sandbox.add_key(&["ann"]);
    let mut server = sandbox.serve_http();
    let ann = server.post().bearer(&key);
    let text = format!("第一行\n{{\"v\":1}} {TOKEN}");
    ann.call("echo", json!({"text": text})).send();
    ann.call("misbehave", json!({"how": "abort"})).send();
    server.post().forwarded().bearer(TOKEN).ping().send();
    sandbox.write("plugins/test/libnew.so", answering("new", "here"));
    wait_for(&sandbox, FILE, r#""plugin":"new""#);
    sandbox.run(&["key", "revoke", "ann"]).success();
    wait_for(&sandbox, FILE, r#""change":"revoked""#);
    configure(&sandbox, FILE, "rate_limit = 1000");
    wait_for(&sandbox, FILE, r#""changed":["rate_limit"]"#);
    signal(server.pid(), Signal::TERM);
    assert!(server.wait_for_exit().success());

    let written = lines(&sandbox, FILE);
    let varies = [
        "time",
        "pid",
        "ms",
        "version",
        "work_dir",
        "caller_id",
        "cause",
    ];
    for expected in parse(include_str!("../fixtures/audit_v1.jsonl")) {
        let fits = |line: &Value| {
            expected.as_object().unwrap().iter().all(|(key, value)| {
                match varies.contains(&&**key) {
                    true => std::mem::discriminant(value) == std::mem::discriminant(&line[key]),
                    false => *value == line[key],
                }
            })
        };
        assert!(
            written.iter().any(fits),
            "{expected} is not in {written:#?}"
        );
    }
    assert_eq!(
        calls(&sandbox, FILE)[0]["work_dir"],
        json!(sandbox.path("work"))
    );
    assert!(!json!(written).to_string().contains("a1b2c3"));
    let mode = fs::metadata(sandbox.path(FILE))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn two_busy_servers_share_a_file_that_is_renamed_and_lose_no_line() {
    const EACH: usize = 600;
    let sandbox = audited();
    let mut clients = [(); 2].map(|()| sandbox.serve(&["--type", "test"]));
    let mut files = vec![FILE.to_owned()];
    for number in 0..EACH {
        for client in &mut clients {
            let id = client.start_call("echo", json!({"text": number.to_string()}));
            if number % 200 == 100 {
                client.finish_call(id);
            }
        }
        if number % 200 == 100 {
            wait_for(&sandbox, FILE, "echo");
            files.push(format!("{FILE}.{number}"));
            fs::rename(sandbox.path(FILE), sandbox.path(files.last().unwrap())).unwrap();
        }
    }
    assert!(clients.iter_mut().all(|client| client.close().success()));
    let all = Vec::from_iter(files.iter().flat_map(|file| calls(&sandbox, file)));
    let distinct = all
        .iter()
        .map(|it| format!("{} {}", it["pid"], it["arguments"]));
    assert_eq!(
        (all.len(), BTreeSet::from_iter(distinct).len()),
        (2 * EACH, 2 * EACH)
    );
}

#[test]
fn a_truncated_or_torn_file_goes_on_with_whole_lines() {
    let sandbox = audited();
    let path = sandbox.write(FILE, r#"{"v":1,"torn"#);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    let mut client = sandbox.serve(&["--type", "test"]);
    wait_for(&sandbox, FILE, "torn\n{\"v\":1,");
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o640
    );
    File::create(&path).unwrap();
    let held = client.start_call("hold", json!({"name": "a"}));
    sandbox.wait_for_file("work/a.started");
    client.cancel(held);
    assert!(client.close().success());
    assert_eq!(calls(&sandbox, FILE)[0]["outcome"], "cancelled");
}

#[test]
fn a_file_that_is_left_while_the_server_runs_ends_by_saying_so() {
    const NEXT: &str = "home/next.jsonl";
    let sandbox = audited();
    let _client = sandbox.serve(&["--type", "test"]);
    wait_for(&sandbox, FILE, "start");
    configure(&sandbox, NEXT, "");
    wait_for(
        &sandbox,
        FILE,
        r#""stop","cause":"audit_log was changed to "#,
    );
    wait_for(&sandbox, NEXT, "settings");
    sandbox.configure("");
    wait_for(
        &sandbox,
        NEXT,
        r#""stop","cause":"audit_log was turned off""#,
    );
    assert_eq!(lines(&sandbox, NEXT)[0]["event"], "start");
}

#[test]
fn calls_wait_for_a_slow_file_and_none_is_lost() {
    let sandbox = audited();
    let mut client = sandbox.serve(&["--type", "test"]);
    let file = File::open(sandbox.path(FILE)).unwrap();
    file.lock().unwrap();
    fill_backlog(&mut client);
    let waiting = client.start_call("scribble", json!({"path": "late"}));
    client.request("ping", json!({}));
    assert!(!sandbox.path("work/late").exists());
    drop(file);
    assert!(!client.finish_call(waiting).is_error());
    assert!(client.close().success());
    assert_eq!(calls(&sandbox, FILE).len(), LARGE_CALLS + 1);
}

#[test]
fn when_the_file_cannot_be_written_calls_are_refused_until_it_can() {
    let sandbox = audited();
    let mut client = sandbox.serve(&["--type", "test"]);
    wait_for(&sandbox, FILE, "start");
    fs::remove_file(sandbox.path(FILE)).unwrap();
    fs::create_dir(sandbox.path(FILE)).unwrap();
    assert_eq!(client.call("echo", json!({"text": "kept"})).text(), "kept");
    client.log.wait_for("cannot write the audit_log");
    fill_backlog(&mut client);
    let refused = client.call("scribble", json!({"path": "unrecorded"}));
    assert_contains(
        refused.error(),
        "cannot write its audit_log: Is a directory",
    );
    assert!(!sandbox.path("work/unrecorded").exists());

    fs::remove_dir(sandbox.path(FILE)).unwrap();
    client.log.wait_for("is written again");
    assert_eq!(
        client.call("echo", json!({"text": "again"})).text(),
        "again"
    );
    wait_for(&sandbox, FILE, "again");
    assert_eq!(calls(&sandbox, FILE).len(), LARGE_CALLS + 3);

    fs::remove_file(sandbox.path(FILE)).unwrap();
    fs::create_dir(sandbox.path(FILE)).unwrap();
    client.call("echo", json!({"text": "last words"}));
    client.close();
    client.log.wait_for(r#""arguments":{"text":"last words"}"#);
    let refusal = sandbox
        .run(&["start", "--stdio", "--type", "test"])
        .failure();
    assert_contains(&refusal, "cannot write the audit_log");
}
