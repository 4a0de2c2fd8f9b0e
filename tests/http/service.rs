//! Running under systemd.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use rustix::process::Signal;

use crate::support::http::Server;
use crate::support::processes::signal;
use crate::support::{Finished, PATIENCE, Sandbox, assert_contains};

#[test]
fn the_unit_keeps_odd_paths_as_text_and_systemd_accepts_it() {
    let sandbox = Sandbox::new();
    let folder = "50%h $HOME \"a\" 项目\nUser=root";
    sandbox.write(format!("work/{folder}/file"), "");
    let mut print = sandbox.command([
        "service",
        "print",
        "--format",
        "systemd",
        "--type",
        "old",
        "--port",
        "7000",
        "--read-only",
        "--work-dir",
        folder,
    ]);
    print
        .env("MCP_REQUIRE_AUTH", "2")
        .env("TODO_ROOT", "/a b/%i/$x")
        .env("UNRELATED", "secret");
    let unit = Finished::of(&mut print).success();
    for part in [
        " start --type old --work-dir \"/",
        r#"/work/50%%h $$HOME \"a\" 项目\x0aUser=root" --plugin-dir /"#,
        " --read-only --port 7000\n",
        "\nEnvironment=MCP_REQUIRE_AUTH=2\n",
        "\nEnvironment=\"TODO_ROOT=/a b/%%i/$x\"\n",
        "\nType=notify\n",
        "\nKillMode=mixed\n",
        "\nExecReload=/bin/kill -HUP $MAINPID\n",
        "\nOOMPolicy=continue\n",
    ] {
        assert_contains(&unit, part);
    }
    assert!(!unit.contains("secret"));

    if !bx_test_support::has_program("systemd-analyze") {
        return;
    }
    let mut verify = Command::new("systemd-analyze");
    verify
        .args(["--user", "verify"])
        .arg(sandbox.write("bx-mcp.service", unit));
    verify
        .env("HOME", sandbox.path("home"))
        .env("XDG_RUNTIME_DIR", sandbox.path("tmp"));
    let verdict = verify.output().unwrap();
    let complaints = String::from_utf8_lossy(&verdict.stderr);
    assert!(
        verdict.status.success() && !complaints.contains("bx-mcp.service"),
        "{complaints}"
    );
}

#[test]
fn no_unit_is_printed_that_could_not_start() {
    let sandbox = Sandbox::new();
    let mut print = sandbox.command(["service", "print"]);
    assert_contains(
        &Finished::of(print.env("MCP_REQUIRE_AUTH", "yes")).failure(),
        "MCP_REQUIRE_AUTH",
    );
}

#[test]
fn systemd_hears_when_the_server_is_ready_and_when_it_stops() {
    let sandbox = Sandbox::new();
    let socket = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut message = [0; 64];
        let size = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..size]).trim().to_owned()
    };
    let server = Server::start(
        sandbox
            .http_command()
            .env("NOTIFY_SOCKET", sandbox.path("notify")),
    );
    assert_eq!(next(), "READY=1");
    assert_eq!(server.get("/healthz").send().json()["status"], "ok");
    signal(server.pid(), Signal::TERM);
    assert_eq!(next(), "STOPPING=1");
}
