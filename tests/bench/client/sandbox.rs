use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Server;

/// The folders `home`, `work`, `plugins`, `tmp` and `logs`, for servers that see nothing of the user's.
pub struct Sandbox {
    root: TempDir,
    binary: PathBuf,
    servers: AtomicU32,
}

impl Sandbox {
    /// `BX_MCP` names the binary.
    pub fn new() -> Result<Self> {
        let binary = env::var_os("BX_MCP").context("set BX_MCP to the path of bx-mcp")?;
        let sandbox = Self {
            root: tempfile::tempdir()?,
            binary: fs::canonicalize(&binary).with_context(|| format!("BX_MCP is {binary:?}"))?,
            servers: AtomicU32::new(0),
        };
        for folder in ["home", "work", "plugins", "tmp", "logs"] {
            fs::create_dir(sandbox.path(folder))?;
        }
        Ok(sandbox)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    /// Leaves the folders in place, to be looked at after a failure.
    pub fn keep(self) -> PathBuf {
        self.root.keep()
    }

    pub fn command(&self, program: impl AsRef<OsStr>, work_dir: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(work_dir)
            .env_clear()
            .envs(env::var_os("BX_PORTABLE").map(|it| ("BX_PORTABLE", it)))
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"));
        command
    }

    /// `bx-mcp start`, serving these tool sets.
    pub fn bx_mcp(&self, sets: &str, work_dir: &Path) -> Command {
        let mut command = self.bx_mcp_command(&["start", "--type", sets]);
        command.current_dir(work_dir);
        command
    }

    /// Any command of bx-mcp, in the folder `work`.
    pub fn bx_mcp_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.binary, &self.path("work"));
        command
            .args(arguments)
            .env("MCP_PLUGIN_DIR", self.path("plugins"));
        command
    }

    /// Replaces the settings file that bx-mcp reads by default. A running server never sees half of it.
    pub fn configure(&self, toml: &str) -> Result<()> {
        let folder = self.path("home/.config/bx-mcp");
        fs::create_dir_all(&folder)?;
        let draft = folder.join("draft");
        fs::write(&draft, toml)?;
        Ok(fs::rename(draft, folder.join("bx-mcp.toml"))?)
    }

    pub fn spawn(&self, command: &mut Command) -> Result<Server> {
        let number = self.servers.fetch_add(1, Relaxed);
        Server::spawn(command, self.path(&format!("logs/{number}.log")))
    }

    /// Builds a plugin from a C file under `tests/`, with these macros, each `NAME=VALUE`.
    pub fn compile(&self, source: &str, macros: &[String]) -> Result<Vec<u8>> {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let library = self.path("built.so");
        let status = Command::new("cc")
            .args([
                "-O2",
                "-shared",
                "-fPIC",
                "-fvisibility=hidden",
                "-I../plugin-api/abi/include",
            ])
            .args(macros.iter().map(|definition| format!("-D{definition}")))
            .args([source, "-o"])
            .arg(&library)
            .current_dir(tests)
            .status()
            .context("cannot run cc")?;
        ensure!(status.success(), "cannot compile {source}");
        Ok(fs::read(library)?)
    }

    /// Writes a library over `plugins/lib<name>.so` as `cp` would, with its `EDITION-0000` renumbered.
    pub fn install(&self, name: &str, library: &[u8], edition: u64) -> Result<()> {
        let (mut copy, label) = (library.to_vec(), format!("EDITION-{edition:04}"));
        for (at, window) in library.windows(label.len()).enumerate() {
            if window == b"EDITION-0000" {
                copy[at..at + label.len()].copy_from_slice(label.as_bytes());
            }
        }
        Ok(fs::write(
            self.path(&format!("plugins/lib{name}.so")),
            copy,
        )?)
    }
}
