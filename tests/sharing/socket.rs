//! Where the socket is, and which sockets a relay refuses.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::Shared;
use crate::support::processes::is_running;
use crate::support::{Client, Finished, assert_contains, eventually};

const FOLDER: &str = "home/.cache/bx-mcp/shared";
const NOBODY: u32 = 65534;

/// Listens at a path as the user `nobody`, and logs how much its first client sends.
const OTHER_USERS_SERVER: &str = r#"
import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
os.setuid(65534)
listener.listen()
print("listening", file=sys.stderr, flush=True)
print("received", len(listener.accept()[0].recv(100)), "bytes", file=sys.stderr, flush=True)
"#;

/// Runs a server to its end, and returns the path that its socket had.
fn socket_of_an_ended_server(shared: &Shared) -> PathBuf {
    shared.configure("shared_idle_timeout = 0.01");
    let relay = shared.relay(&[]);
    let (server, log) = (shared.server(), shared.servers()[0]["log"].take());
    let socket = PathBuf::from(log.as_str().unwrap()).with_extension("sock");
    assert_eq!(socket.metadata().unwrap().mode() & 0o777, 0o600);
    drop(relay);
    eventually("the server ends", || !is_running(server));
    assert!(!socket.exists());
    socket
}

fn refusal(shared: &Shared) -> String {
    Finished::of(&mut shared.relay_command(&[])).failure()
}

#[test]
fn a_folder_that_others_can_enter_or_a_link_is_refused() {
    let shared = Shared::new();
    socket_of_an_ended_server(&shared);
    let (folder, elsewhere) = (shared.path(FOLDER), shared.path("elsewhere"));
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    fs::set_permissions(&folder, Permissions::from_mode(0o770)).unwrap();
    assert_contains(&refusal(&shared), "other users can enter it");
    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    fs::rename(&folder, &elsewhere).unwrap();
    symlink(elsewhere, folder).unwrap();
    assert_contains(&refusal(&shared), "symbolic link");
}

#[test]
fn another_users_folder_socket_or_server_is_told_nothing() {
    if !rustix::process::geteuid().is_root() {
        return bx_test_support::skip("only root can make files and processes of another user");
    }
    let shared = Shared::new();
    let socket = socket_of_an_ended_server(&shared);
    let mut python = Command::new("python3");
    let other = Client::spawn(python.args(["-c", OTHER_USERS_SERVER]).arg(&socket));
    other.log.wait_for("listening");
    for path in [shared.path(FOLDER), socket] {
        chown(&path, Some(NOBODY), None).unwrap();
        assert_contains(&refusal(&shared), "belongs to another user (id 65534)");
        chown(&path, Some(0), None).unwrap();
    }
    // Now the files are ours, and only the kernel's word on the peer gives it away.
    assert_contains(&refusal(&shared), "belongs to another user (id 65534)");
    assert_eq!(other.log.wait_for("received"), "received 0 bytes");
}

#[test]
fn the_socket_goes_into_the_runtime_dir_however_long_its_path_is() {
    let shared = Shared::new();
    shared.configure("shared_idle_timeout = 0.01");
    let runtime_dir = shared.path("运行 dir".repeat(20));
    fs::create_dir(&runtime_dir).unwrap();
    let mut command = shared.relay_command(&[]);
    command.env("XDG_RUNTIME_DIR", &runtime_dir);
    if bx_test_support::is_portable() {
        let refused = Finished::of(&mut command);
        return assert_contains(&refused.failure(), "too long for a socket");
    }
    let mut relay = Client::connect(&mut command);
    assert_eq!(relay.call("echo", json!({"text": "hi"})).text(), "hi");
    let files = || fs::read_dir(runtime_dir.join("bx-mcp")).unwrap().count();
    assert_eq!(files(), 2);
    assert!(!shared.path(FOLDER).exists());
    drop(relay);
    eventually("only the log is left", || files() == 1);
}
