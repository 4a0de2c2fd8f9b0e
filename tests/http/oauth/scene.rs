//! A user who signs in to a remote server, which is a second bx-mcp that the issuer guards.

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::{Child, Stdio};

use serde_json::json;
use tokio::net::TcpSocket;
use url::{Position, Url};

use super::*;
use crate::support::http::{Reply, Request};
use crate::support::{Client, Log, eventually};

/// The user's machine, which has the remote server as the plugin `far`.
pub struct Scene {
    pub user: Sandbox,
    pub issuer: Issuer,
    pub url: String,
    pub remote: (Server, Sandbox),
}

/// `plugin login`, while it waits for the user.
pub struct Waiting {
    pub process: Child,
    pub errors: Log,
    _output: Log,
    /// Where the issuer sends the browser.
    pub answer: Url,
}

impl Scene {
    pub fn new() -> Self {
        let (user, remote, issuer) = (Sandbox::new(), Sandbox::with_probe(), Issuer::start());
        // While it is bound and not listening, the server may bind the port, and nobody else is given it.
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        reserved.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = reserved.local_addr().unwrap();
        configure(
            &remote,
            &issuer,
            &format!("http://{address}"),
            "oauth_scopes = ['mcp']",
        );
        let port = address.port().to_string();
        let server =
            Server::start(&mut remote.command(["start", "--type", "test", "--port", &port]));
        let url = format!("http://{address}/mcp");
        user.write("plugins/test/far.mcp.json", json!({"url": url}).to_string());
        Self {
            user,
            issuer,
            url,
            remote: (server, remote),
        }
    }

    pub fn begin(&self, flags: &[&str]) -> Waiting {
        let mut command = self
            .user
            .command([&["plugin", "login", "far"], flags].concat());
        command
            .env("MCP_CLIENT_SECRET", "client-secret")
            .stdin(Stdio::piped());
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = Log::follow(process.stdout.take().unwrap());
        let errors = Log::follow(process.stderr.take().unwrap());
        let link = Url::parse(&output.wait_for("/authorize")).unwrap();
        Waiting {
            answer: Url::parse(visit(&link).json().as_str().unwrap()).unwrap(),
            process,
            errors,
            _output: output,
        }
    }

    pub fn sign_in(&self, flags: &[&str]) {
        let mut waiting = self.begin(flags);
        assert_eq!(visit(&waiting.answer).status, 200);
        assert!(
            waiting.process.wait().unwrap().success(),
            "{:?}",
            waiting.errors.lines_with("")
        );
    }

    pub fn serve(&self) -> Client {
        let mut command = self.user.stdio_command(&["--type", "test"]);
        let mut client = Client::connect(command.env("MCP_LOG_LEVEL", "NOTSET"));
        wait_for_tools(&mut client);
        client
    }

    pub fn listing(&self) -> String {
        self.user.run(&["plugin", "list", "--type", "test"]).stdout
    }
}

impl Waiting {
    pub fn paste(&mut self, text: &str) {
        write!(self.process.stdin.as_mut().unwrap(), "{text}\r\n").unwrap();
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn visit(url: &Url) -> Reply {
    let address = url.authority().parse().unwrap();
    Request::new(address, "GET", &url[Position::BeforePath..]).send()
}

pub fn wait_for_tools(client: &mut Client) {
    eventually("the tools are listed", || !client.tool_names().is_empty());
}

#[track_caller]
pub fn caller(client: &mut Client) -> String {
    let result = client.call("whereabouts", json!({}));
    result.structured()["caller"].as_str().unwrap().to_owned()
}
