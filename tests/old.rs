//! The `old` set across processes, and under the confinement that it asks for.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Client, Finished, Sandbox, assert_contains, processes};

const OLD: &[&str] = &["--type", "old"];

fn board(client: &mut Client) -> Vec<String> {
    let result = client.call("bixiu_talk", json!({"since": 0}));
    let messages = result.structured()["messages"].as_array().unwrap();
    messages
        .iter()
        .map(|it| it["message"].as_str().unwrap().into())
        .collect()
}

#[test]
fn what_was_acknowledged_survives_sigkill() {
    let sandbox = Sandbox::new();
    for round in 0..3 {
        let mut server = sandbox.serve(OLD);
        server
            .call(
                "memory",
                json!({"action": "write", "name": format!("note {round}"), "content": "保存"}),
            )
            .text();
        let posts: Vec<u64> = (0..20)
            .map(|post| {
                server.start_call("bixiu_talk", json!({"message": format!("{round}.{post}")}))
            })
            .collect();
        let answered = server.receive(|message| posts.iter().any(|id| message["id"] == *id));
        assert!(
            answered["result"]["structuredContent"]["posted"].is_number(),
            "{answered}"
        );
        // The workers go first, innermost first, so that they die among their other writes.
        for worker in processes::descendants(server.pid()).into_iter().rev() {
            _ = kill_process(Pid::from_raw(worker.cast_signed()).unwrap(), Signal::KILL);
        }
        server.kill();

        let mut next = sandbox.serve(OLD);
        let post = posts.iter().position(|id| answered["id"] == *id).unwrap();
        assert!(board(&mut next).contains(&format!("{round}.{post}")));
        let notes = next.call("memory", json!({"action": "search", "query": "保存"}));
        assert_eq!(notes.text().matches("保存").count(), round + 1);
    }
}

#[test]
fn two_servers_share_the_file() {
    let sandbox = Sandbox::new();
    let mut servers = [sandbox.serve(OLD), sandbox.serve(OLD)];
    let mut calls = Vec::new();
    for number in 0..30 {
        let id = servers[number % 2]
            .start_call("bixiu_talk", json!({"message": format!("{number:02}")}));
        calls.push((number % 2, id));
    }
    for (server, id) in calls {
        assert_contains(servers[server].finish_call(id).text(), "Posted");
    }
    for server in &mut servers {
        let mut messages = board(server);
        messages.sort();
        assert_eq!(
            messages,
            (0..30)
                .map(|number| format!("{number:02}"))
                .collect::<Vec<_>>()
        );
    }
    servers[0]
        .call(
            "memory",
            json!({"action": "write", "name": "a", "content": "shared"}),
        )
        .text();
    assert_eq!(
        servers[1]
            .call("memory", json!({"action": "read", "name": "a"}))
            .text(),
        "shared"
    );
}

#[test]
fn a_person_answers_a_waiting_agent_from_the_command_line() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.serve(OLD);
    let waiting = agent.start_call(
        "bixiu_talk",
        json!({"message": "Deploy?", "wait_ms": 240_000}),
    );
    let seen = sandbox
        .run(&["call", "bixiu_talk", "since=0", "wait_ms=60000"])
        .success();
    assert_contains(&seen, "Deploy?");

    let mut answer = sandbox.command(["call", "bixiu_talk", "message=可以, a=b", "sender=me"]);
    assert_contains(
        &Finished::of(answer.current_dir(sandbox.path("tmp"))).success(),
        "Posted #2",
    );
    assert_contains(agent.finish_call(waiting).text(), "me: 可以, a=b");
}

#[test]
fn archives_and_copies_work_when_confined() {
    let sandbox = Sandbox::new();
    sandbox.write("work/src/中文.txt", "text");
    let mut server = sandbox.serve(OLD);
    server
        .call(
            "archive",
            json!({"action": "create", "path": "a.zip", "files": ["src"]}),
        )
        .text();
    server
        .call("archive", json!({"action": "extract", "path": "a.zip"}))
        .text();
    for _ in 0..2 {
        server
            .call(
                "copy_file",
                json!({"source": "a/src", "destination": "b", "overwrite": true}),
            )
            .text();
    }
    assert_eq!(
        fs::read_to_string(sandbox.path("work/b/中文.txt")).unwrap(),
        "text"
    );
}

#[test]
fn a_new_skill_becomes_a_prompt_without_a_restart() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve(OLD);
    assert_contains(server.call("read_skill", json!({})).text(), "No skills");
    sandbox.write("work/.claude/skills/部署/SKILL.md", "Ship it");
    server.message("notifications/prompts/list_changed");
    let reply = server.request("prompts/get", json!({"name": "部署"}));
    assert_contains(&reply["result"]["messages"].to_string(), "Ship it");
}

const HTTPS_SERVER: &str = "
import http.server, socketserver, ssl
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server = socketserver.TCPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_address[1], flush=True)
server.serve_forever()
";

#[test]
fn https_checks_the_certificate_and_a_proxy_is_used_only_when_asked() {
    if !bx_test_support::has_program("openssl") {
        return;
    }
    let sandbox = Sandbox::new();
    for name in ["other", "cert"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out {name}.pem \
             -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        Finished::of(
            Command::new("openssl")
                .args(arguments.split(' '))
                .current_dir(sandbox.path("tmp")),
        )
        .success();
    }
    sandbox.write("tmp/index.html", "<h1>Secure</h1>");
    let mut site = Client::spawn(
        Command::new("python3")
            .args(["-c", HTTPS_SERVER])
            .current_dir(sandbox.path("tmp")),
    );
    let port: u16 = serde_json::from_value(site.receive(|_| true)).unwrap();
    let url = format!("url=https://127.0.0.1:{port}/");

    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let fetch_trusting = |certificate: &str| {
        let mut command = sandbox.command(["call", "fetch_url", &url]);
        for variable in ["ALL_PROXY", "HTTPS_PROXY", "https_proxy", "http_proxy"] {
            command.env(variable, format!("http://{}", proxy.local_addr().unwrap()));
        }
        let finished = Finished::of(command.env("SSL_CERT_FILE", sandbox.path(certificate)));
        finished.stdout + &finished.stderr
    };
    assert_contains(&fetch_trusting("tmp/cert.pem"), "not a public address");
    sandbox.configure("[plugins.old]\nallow_hosts = ['127.0.0.1']");
    assert_contains(&fetch_trusting("tmp/cert.pem"), "# Secure");
    assert_contains(&fetch_trusting("tmp/other.pem"), "invalid peer certificate");
    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    sandbox.configure("[plugins.old]\nallow_hosts = ['127.0.0.1']\nproxy = 'env'");
    proxy.set_nonblocking(false).unwrap();
    let listener = proxy.try_clone().unwrap();
    let tunnelled = thread::spawn(move || tunnel(&listener, port));
    assert_contains(&fetch_trusting("tmp/cert.pem"), "# Secure");
    // If the proxy was not used, this ends its wait, and the next line fails.
    drop(TcpStream::connect(proxy.local_addr().unwrap()));
    assert_eq!(
        tunnelled.join().unwrap(),
        format!("CONNECT 127.0.0.1:{port} HTTP/1.1")
    );
}

/// Joins one client of `proxy` to `port` on loopback, and returns the client's request line.
fn tunnel(proxy: &TcpListener, port: u16) -> String {
    let (client, _) = proxy.accept().unwrap();
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let mut head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(!head.is_empty(), "the proxy was not used");
    let site = TcpStream::connect(("127.0.0.1", port)).unwrap();
    (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &client, &mut &site).ok());
        io::copy(&mut &site, &mut &client).ok();
    });
    head.remove(0)
}

#[test]
fn the_skills_in_the_home_folder_are_read_when_confined() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.agents/skills/mine/SKILL.md", "Use $ARGUMENTS");
    let reply = sandbox.serve(OLD).request(
        "prompts/get",
        json!({"name": "mine", "arguments": {"task": "this"}}),
    );
    assert_contains(&reply["result"]["messages"].to_string(), "Use this");
}
