//! The ways out that do not lead through the proxy.

use std::fs::{self, Permissions};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use serde_json::json;

use super::{Host, Setup, Site, can_isolate, fetch};
use crate::support::assert_contains;

const OTHER_PROCESSES: [&str; 4] = ["unix", "unix datagram", "abstract", "signal"];
const INTERNET: [&str; 4] = ["tcp", "fast open", "listen", "udp"];

/// The ways that work, from the plugin and from a child of it.
fn open_ways(host: &mut Host) -> Vec<&'static str> {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
    let folder = tempfile::tempdir().unwrap();
    let [stream, datagram] = ["stream", "datagram"].map(|name| folder.path().join(name));
    let name = SocketAddr::from_abstract_name(stream.to_str().unwrap()).unwrap();
    let _sockets = (
        UnixListener::bind(&stream).unwrap(),
        UnixDatagram::bind(&datagram).unwrap(),
        UnixListener::bind_addr(&name).unwrap(),
    );
    for path in [folder.path(), &stream, &datagram] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    let attempts = [
        format!("socket.socket().connect(('127.0.0.1', {tcp_port}))"),
        format!("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {tcp_port}))"),
        "socket.create_server(('127.0.0.1', 0))".to_owned(),
        format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"),
        format!("socket.socket(socket.AF_UNIX).connect({stream:?})"),
        format!("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram:?})"),
        format!("socket.socket(socket.AF_UNIX).connect('\\0' + {stream:?})"),
        // The server runs as the plugin's user, and this signal does nothing to it.
        format!("os.kill({}, signal.SIGCONT)", host.client.pid()),
    ];
    let ways = INTERNET.into_iter().chain(OTHER_PROCESSES).zip(attempts);
    ways.filter_map(|(way, code)| host.attempt(&code).is_ok().then_some(way))
        .collect()
}

#[test]
fn without_limits_every_way_is_open() {
    let mut host = Host::with_limits("");
    assert_eq!(open_ways(&mut host), [INTERNET, OTHER_PROCESSES].concat());
    host.attempt("assert os.getuid() != 0 and 'HTTPS_PROXY' not in os.environ")
        .unwrap();
}

#[test]
fn hosts_and_sandbox_each_close_every_way() {
    if !can_isolate() {
        return;
    }
    for limits in ["hosts = ['127.0.0.1']", "hosts = []", "sandbox = true"] {
        assert_eq!(
            open_ways(&mut Host::with_limits(limits)),
            [""; 0],
            "{limits}"
        );
    }
}

#[test]
fn a_sandbox_with_the_network_still_closes_other_processes() {
    if !can_isolate() {
        return;
    }
    if bx_os::isolation::landlock_abi() < 6 {
        return bx_test_support::skip("the kernel lacks Landlock 6, which came with Linux 6.12");
    }
    let mut host = Host::with_limits("sandbox = true\nnetwork = true");
    assert_eq!(open_ways(&mut host), INTERNET);
}

#[test]
fn a_program_that_ignores_the_proxy_is_told_why_it_failed() {
    if !can_isolate() {
        return;
    }
    let (site, mut host) = (Site::start(), Host::with_limits("hosts = ['127.0.0.1']"));
    let connect = format!("socket.socket().connect(('127.0.0.1', {}))", site.port);
    let named = format!("may not connect to 127.0.0.1:{} by itself", site.port);
    for (code, refusal) in [
        (connect.as_str(), named.as_str()),
        ("socket.socket(type=socket.SOCK_DGRAM)", "may not use UDP"),
        (
            "socket.socket().bind(('127.0.0.1', 0))",
            "may not listen on 127.0.0.1:0",
        ),
    ] {
        host.assert_refused(code, &[refusal, "network = true under [limits.attempt]"]);
    }
    host.assert_refused("socket.socket(socket.AF_INET6)", &["not supported"]);
    host.assert_refused("socket.socket().listen()", &["Invalid argument"]);
}

#[test]
fn a_plugins_own_processes_still_reach_each_other() {
    if !can_isolate() {
        return;
    }
    let mut host = Host::with_limits("sandbox = true\nhosts = ['localhost']");
    let signal = "import subprocess\nchild = subprocess.Popen(['sleep', '600'])\n\
                  child.terminate()\nassert child.wait() == -signal.SIGTERM";
    host.attempt(signal).unwrap();
    host.attempt("a, b = socket.socketpair()\na.send(b'x')\nassert b.recv(1) == b'x'")
        .unwrap();
    let unix = "path = f'{os.environ[\"TMPDIR\"]}/{os.getpid()}'\n\
                server = socket.create_server(path, family=socket.AF_UNIX)\n\
                socket.socket(socket.AF_UNIX).connect(path)";
    assert_eq!(
        host.attempt(unix).is_ok(),
        bx_os::isolation::support().own_unix_sockets
    );
}

#[test]
fn a_library_is_held_as_a_python_file_is() {
    if !can_isolate() {
        return;
    }
    let site = Site::start();
    let settings = "limits.probe.hosts = ['127.0.0.1']";
    let mut host = Setup {
        settings,
        ..Setup::default()
    }
    .start();
    let refused = host.client.call("connect", json!({"port": site.port}));
    assert_contains(
        refused.error(),
        "The plugin probe may not connect to 127.0.0.1:",
    );
    host.attempt(&fetch(&site.url("127.0.0.1"))).unwrap();
}

fn with_landlock(version: u32, limits: &str) -> Host {
    let settings = &format!("[limits.attempt]\n{limits}");
    Setup {
        settings,
        landlock: Some(version),
        ..Setup::default()
    }
    .start()
}

#[test]
fn older_versions_of_landlock_close_every_way_too() {
    if !can_isolate() {
        return;
    }
    for (version, sandbox) in [(1, false), (3, true), (6, true)] {
        let mut host = with_landlock(
            version,
            &format!("sandbox = {sandbox}\nhosts = ['localhost']"),
        );
        assert_eq!(open_ways(&mut host), [""; 0], "Landlock {version}");
        host.attempt(&fetch(&Site::start().url("localhost")))
            .unwrap();
        if version == 1 {
            host.client
                .log
                .wait_for("cannot confine the plugin attempt");
        }
    }
}

#[test]
fn without_landlocks_help_signals_reach_the_plugins_own_processes_only() {
    if !can_isolate() {
        return;
    }
    let mut host = with_landlock(4, "sandbox = true");
    let own = "import subprocess, threading
for send in os.kill, os.killpg:
    child = subprocess.Popen(['sleep', '600'], start_new_session=True)
    send(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM
signal.pthread_kill(threading.main_thread().ident, signal.SIGCONT)
os.kill(0, signal.SIGCONT)";
    host.attempt(own).unwrap();

    // The keeper leads the plugin's session.
    let server = host.client.pid();
    for (code, error) in [
        ("os.kill(os.getsid(0), signal.SIGCONT)", "not permitted"),
        ("os.killpg(os.getsid(0), signal.SIGCONT)", "No such process"),
        ("os.setpgid(0, os.getsid(0))", "not permitted"),
        ("os.kill(2 ** 31 - 1, 0)", "No such process"),
        (
            &format!("signal.pidfd_send_signal(os.pidfd_open({server}), 0)"),
            "not implemented",
        ),
        (
            &format!("import fcntl\nfcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {server})"),
            "not permitted",
        ),
    ] {
        host.assert_refused(code, &[error]);
    }
}

#[test]
fn a_sandbox_that_could_not_stop_signals_does_not_start() {
    if !can_isolate() {
        return;
    }
    let mut host = with_landlock(4, "sandbox = true\nnetwork = true");
    assert!(!host.client.tool_names().contains(&"run_code".to_owned()));
    host.client.log.wait_for("Linux 6.12");
}
