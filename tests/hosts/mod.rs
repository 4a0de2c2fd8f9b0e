//! The `hosts` limit, and the other ways out that it closes.
//!
//! Every target is a server, socket or process that the test made, and names go to a fake resolver.

#[cfg(target_os = "linux")]
mod isolation;
mod proxy;
mod servers;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::json;

use crate::sandbox::user;
use crate::support::plugins::compile_c;
use crate::support::{Client, Sandbox};

/// Whether the kernel can enforce all of `hosts`. If it cannot, the test is reported as skipped.
fn can_isolate() -> bool {
    if bx_test_support::skip_if_portable("isolation") {
        return false;
    }
    let support = bx_os::isolation::support();
    let can = support.proxy && support.signals && bx_os::isolation::landlock_abi() >= 3;
    if !can {
        bx_test_support::skip("the kernel lacks seccomp, or Landlock 3, which came with Linux 6.2");
    }
    can
}

/// A web server that says hello. Asked for a tunnel, it plays a proxy and the server behind it.
struct Site {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, heads) = (listener.local_addr().unwrap().port(), Arc::default());
        let site = Self { port, heads };
        let heads = site.heads.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let answer = |head: String| {
                    let is_tunnel = head.starts_with("CONNECT");
                    heads.lock().push(head);
                    let _ = (&stream).write_all(match is_tunnel {
                        true => b"HTTP/1.1 200 OK\r\n\r\n",
                        false => b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5\r\n\r\nhello",
                    });
                    is_tunnel
                };
                while answer(
                    Vec::from_iter(lines.by_ref().take_while(|it| !it.is_empty())).join("\n"),
                ) {}
            }
        });
        site
    }

    fn url(&self, host: &str) -> String {
        format!("http://{host}:{}/", self.port)
    }

    /// The line and headers of each request so far.
    fn requests(&self) -> Vec<String> {
        self.heads.lock().clone()
    }
}

/// A server, run by a user who is not root, with the plugin `attempt` in every set.
struct Host {
    client: Client,
    _sandbox: Sandbox,
}

/// What differs between the tests' servers.
#[derive(Default)]
struct Setup<'a> {
    settings: &'a str,
    /// The entry of another MCP server, which is the plugin `other`.
    server: Option<serde_json::Value>,
    /// A bundled set to serve in place of the probe's.
    set: Option<&'a str>,
    variables: &'a [(&'a str, &'a str)],
    /// The version of Landlock to pretend to have.
    landlock: Option<u32>,
}

impl Setup<'_> {
    fn start(self) -> Host {
        let sandbox = Sandbox::with_probe();
        sandbox.configure(self.settings);
        sandbox.write("plugins/attempt.py", include_str!("../fixtures/attempt.py"));
        if let Some(entry) = self.server {
            sandbox.write("plugins/other.mcp.json", entry.to_string());
        }
        if let Some(set) = self.set {
            sandbox.install(set, set);
        }
        let resolver = sandbox.write("work/resolver.so", compile_c("fake_resolver.c", &[]));
        let mut preloaded = resolver.display().to_string();
        if let Some(version) = self.landlock {
            let shim = compile_c("older_landlock.c", &[&format!("VERSION={version}")]);
            preloaded += &format!(":{}", sandbox.write("work/landlock.so", shim).display());
        }
        let set = self.set.unwrap_or("test");
        let mut command = user::command(&sandbox, &["start", "--stdio", "--type", set]);
        command
            .env("LD_PRELOAD", preloaded)
            .envs(self.variables.iter().copied());
        Host {
            client: Client::connect(&mut command),
            _sandbox: sandbox,
        }
    }
}

impl Host {
    /// `limits` are the lines under `[limits.attempt]`.
    fn with_limits(limits: &str) -> Self {
        let settings = &format!("[limits.attempt]\n{limits}");
        Setup {
            settings,
            ..Setup::default()
        }
        .start()
    }

    /// Runs Python code in the plugin and in a child of it, which must both succeed or both fail.
    #[track_caller]
    fn attempt(&mut self, code: &str) -> Result<(), [String; 2]> {
        let code = format!("import os, signal, socket, urllib.request\n{code}");
        let [own, child] = [false, true].map(|in_child| {
            self.client
                .call("run_code", json!({"code": code, "in_child": in_child}))
        });
        assert_eq!(
            own.is_error(),
            child.is_error(),
            "{code}\n{own:?}\n{child:?}"
        );
        match own.is_error() {
            true => Err([own, child].map(|result| result.error().to_owned())),
            false => Ok(()),
        }
    }

    /// Both errors of the attempt must hold each of `parts`.
    #[track_caller]
    fn assert_refused(&mut self, code: &str, parts: &[&str]) {
        for error in self.attempt(code).expect_err(code) {
            for part in parts {
                crate::support::assert_contains(&error, part);
            }
        }
    }
}

/// The arguments with which the probe, or `fixtures/subject.py`, fetches `url` in a child.
fn fetch_in_shell(url: &str) -> serde_json::Value {
    let command = format!("python3 -c \"import urllib.request; {}\"", fetch(url));
    json!({"action": "shell", "target": command})
}

/// Python code that fetches `url` through the proxy that the environment names, if any.
fn fetch(url: &str) -> String {
    format!("assert urllib.request.urlopen('{url}').read() == b'hello'")
}
