//! Starts what `tests/bench/install` put in place.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use bx_bench::{Client, Sandbox, Server};

use crate::table::milliseconds;

pub const NODE: &str = "node/node_modules/.bin/mcp-server-filesystem";
pub const PYTHON_GIT: &str = "python/bin/mcp-server-git";

pub struct Peers {
    pub sandbox: Sandbox,
    installed: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Tree {
    Go,
    Linux,
}

/// A server that has shaken hands over stdio.
pub struct Session {
    pub client: Client,
    pub server: Server,
}

impl Peers {
    pub fn new() -> Result<Self> {
        let installed = env::var_os("BX_BENCH_DIR").context("start this with tests/bench/run")?;
        Ok(Self {
            sandbox: Sandbox::new()?,
            installed: installed.into(),
        })
    }

    pub fn tree(&self, tree: Tree) -> PathBuf {
        self.installed.join(tree.to_string().to_lowercase())
    }

    pub fn bx_mcp(&self, sets: &str, folder: &Path) -> Result<Session> {
        self.connect(self.sandbox.bx_mcp(sets, folder).arg("--stdio"))
    }

    /// Like [`bx_mcp`](Self::bx_mcp), with the settings in the file `config`.
    pub fn bx_mcp_with(&self, sets: &str, folder: &Path, config: &Path) -> Result<Session> {
        let mut command = self.sandbox.bx_mcp(sets, folder);
        self.connect(command.arg("--stdio").arg("--config").arg(config))
    }

    /// Without the flag it lists only the tools that read.
    pub fn rust(&self, folder: &Path) -> Result<Session> {
        self.connect(
            self.command("rust/bin/rust-mcp-filesystem", folder)
                .arg("--allow-write")
                .arg(folder),
        )
    }

    pub fn node(&self, folder: &Path) -> Result<Session> {
        self.connect(self.command(NODE, folder).arg(folder))
    }

    pub fn python_git(&self, folder: &Path) -> Result<Session> {
        self.connect(&mut self.command(PYTHON_GIT, folder))
    }

    pub fn python_http(&self) -> Result<Server> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk_server.py");
        self.sandbox.spawn(
            self.command("python/bin/python", &self.sandbox.path("work"))
                .arg(script),
        )
    }

    /// FastMCP's proxy, in front of the servers in an `mcpServers` file.
    pub fn fastmcp(&self, servers: &Path) -> Result<Session> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fastmcp_proxy.py");
        let mut command = self.command("fastmcp/bin/python", &self.sandbox.path("work"));
        self.connect(command.arg(script).arg(servers))
    }

    /// Searches the files that bx-mcp does.
    pub fn ripgrep(&self, tree: Tree, arguments: &[&str]) -> Command {
        let mut command = self.command("ripgrep/rg", &self.tree(tree));
        command
            .args(["--hidden", "--glob", "!.git", "--line-number"])
            .args(arguments);
        command
    }

    pub fn program(&self, installed: &str) -> PathBuf {
        self.installed.join(installed)
    }

    fn command(&self, program: &str, folder: &Path) -> Command {
        self.sandbox.command(self.program(program), folder)
    }

    fn connect(&self, command: &mut Command) -> Result<Session> {
        let mut server = self.sandbox.spawn(command)?;
        let client = Client::over_stdio(&mut server).with_context(|| format!("{command:?}"))?;
        Ok(Session { client, server })
    }
}

/// A command's output, and the milliseconds from its start to its exit.
pub fn run(command: &mut Command) -> Result<(String, f64)> {
    let start = Instant::now();
    let output = command.output()?;
    let time = milliseconds(start.elapsed());
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok((stdout.into(), time))
}

impl fmt::Display for Tree {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Go => "Go",
            Self::Linux => "Linux",
        })
    }
}
