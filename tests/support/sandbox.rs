use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use super::{Client, eventually, plugins};

/// One test's own home, work dir, plugin dir and temp folder.
pub struct Sandbox {
    root: TempDir,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        plugins::build_all();
        bx_test_support::deny_openat2_if_portable();
        let sandbox = Self {
            // On macOS the temp folder lies behind a link.
            root: tempfile::tempdir_in(env::temp_dir().canonicalize().unwrap()).unwrap(),
        };
        for folder in ["home", "work", "tmp", "plugins/test"] {
            fs::create_dir_all(sandbox.path(folder)).unwrap();
        }
        sandbox
    }

    /// Has the probe plugin in the set `test`.
    pub fn with_probe() -> Self {
        let sandbox = Self::new();
        sandbox.install("probe", "test");
        sandbox
    }

    /// `relative` starts with `home`, `work`, `plugins` or `tmp`, for those folders.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }

    /// In one step, so that a running server never sees an empty file or a part of one.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let drafts = tempfile::tempdir_in(&self.root).unwrap();
        let draft = drafts.path().join("draft");
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// Copies one of the workspace's plugins into a set.
    pub fn install(&self, plugin: &str, set: &str) -> PathBuf {
        self.write(
            format!("plugins/{set}/lib{plugin}.so"),
            fs::read(plugins::built(plugin)).unwrap(),
        )
    }

    pub fn configure(&self, toml: &str) {
        self.write("home/.config/bx-mcp/bx-mcp.toml", toml);
    }

    #[track_caller]
    pub fn wait_for_file(&self, relative: &str) {
        eventually(&format!("{relative} exists"), || {
            self.path(relative).exists()
        });
    }

    /// The binary, in the work dir, with nothing of the user's environment but `PATH`.
    pub fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(plugins::BINARY);
        command
            .args(arguments)
            .current_dir(self.path("work"))
            .env_clear()
            .envs(bx_test_support::switch())
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"))
            .env("MCP_PLUGIN_DIR", self.path("plugins"))
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    /// `start --stdio` with these flags.
    pub fn stdio_command(&self, flags: &[&str]) -> Command {
        self.command([&["start", "--stdio"], flags].concat())
    }

    /// A client that has shaken hands with `start --stdio`.
    pub fn serve(&self, flags: &[&str]) -> Client {
        Client::connect(&mut self.stdio_command(flags))
    }
}

impl Finished {
    /// Prints the command and its output, which the test runner shows on a failure.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        println!("$ {command:?}\n{stdout}{stderr}{}", output.status);
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    /// Its stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0));
        self.stdout
    }

    /// Its stderr.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1));
        self.stderr
    }
}
