//! Has `uv` make a virtual environment with the dependencies of one Python file.
//!
//! Each list of dependencies gets a folder in `environments/PLUGIN/` of the data dir. It is built
//! once and never changed, so a later start needs neither uv nor the network.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use bx_process::{ProcessTree, describe_exit};

use crate::installed::{lock_shared, remove_unless_locked};
use crate::{PluginError, Settings};

/// A download may be large, so uv gets this many times `load_timeout`.
const TIMEOUT_FACTOR: u32 = 30;
/// Enough for each version to which a plugin can be rolled back.
const KEPT: usize = 4;
/// An empty file, which is written last.
const COMPLETE: &str = "bx-mcp-complete";
const MAX_OUTPUT_BYTES: u64 = 4 << 10;

/// All that decides what is in an environment.
#[derive(Hash)]
pub struct Request {
    pub dependencies: Vec<String>,
    /// An interpreter, or a range of versions.
    pub python: PathBuf,
    /// Building a package from source runs its code, and uv runs outside any sandbox.
    pub wheels_only: bool,
}

pub struct Environment {
    pub interpreter: PathBuf,
    /// Keeps the folder from being deleted.
    pub lock: File,
}

impl Request {
    /// Blocks while uv runs. It gives `None` if the environment is yet to be built, and there is no uv.
    pub fn environment(
        &self,
        plugin: &str,
        settings: &Settings,
        uv: Option<&Path>,
    ) -> Result<Option<Environment>, PluginError> {
        let all = environments_of(settings, plugin);
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let folder = all.join(format!("{:016x}", hasher.finish()));
        if let Some(environment) = open(&folder) {
            return Ok(Some(environment));
        }
        let Some(uv) = uv else { return Ok(None) };
        let unwritable = |error| format!("cannot write in {}: {error}", all.display());
        // Several servers may load the plugin at once, and take turns.
        let lock_file = fs::create_dir_all(&all).and_then(|()| File::open(&all));
        let lock_file = lock_file.map_err(unwritable)?;
        let _ = lock_file.lock();
        if open(&folder).is_none() {
            tracing::info!("installing the dependencies of the plugin {plugin} with uv");
            let limit = settings.load_timeout.saturating_mul(TIMEOUT_FACTOR);
            let _ = fs::remove_dir_all(&folder);
            let built = self.build(uv, &folder, limit);
            built.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
            fs::write(folder.join(COMPLETE), "").map_err(unwritable)?;
        }
        let environment = open(&folder);
        remove_all_but_newest(&all, KEPT);
        let _ = lock_file.unlock();
        Ok(environment)
    }

    fn build(&self, uv: &Path, folder: &Path, limit: Duration) -> Result<(), PluginError> {
        let command = |words: &[&str], python: &OsStr| {
            let mut command = Command::new(uv);
            command
                .args(words)
                .args(["--quiet", "--color=never", "--python"]);
            // uv reads the settings of the project that it starts in, and the work dir may be a stranger's.
            command
                .arg(python)
                .current_dir(folder.parent().unwrap_or(folder));
            command
        };
        let mut create = command(&["venv", "--no-project"], self.python.as_os_str());
        create.arg(folder);
        run(create, limit).map_err(|cause| format!("uv cannot make its environment: {cause}"))?;
        let mut install = command(&["pip", "install"], interpreter_in(folder).as_os_str());
        install.args(self.wheels_only.then_some("--no-build"));
        install.arg("--").args(&self.dependencies);
        let which = match self.wheels_only {
            true => "dependencies, which must be wheels since the plugin has limits",
            false => "dependencies",
        };
        Ok(run(install, limit)
            .map_err(|cause| format!("uv cannot install its {which}: {cause}"))?)
    }
}

fn interpreter_in(folder: &Path) -> PathBuf {
    folder.join("bin/python")
}

/// The interpreter is a link, which breaks when the system's Python is upgraded.
fn open(folder: &Path) -> Option<Environment> {
    let (lock, interpreter) = (lock_shared(folder)?, interpreter_in(folder));
    (folder.join(COMPLETE).exists() && interpreter.exists())
        .then_some(Environment { interpreter, lock })
}

fn run(mut command: Command, limit: Duration) -> Result<(), String> {
    let finish = || -> io::Result<_> {
        let (mut log, mut output) = (tempfile::tempfile()?, Vec::new());
        command.stdin(Stdio::null()).stdout(log.try_clone()?);
        command.stderr(log.try_clone()?);
        let status = ProcessTree::spawn(command)?.wait_timeout(limit)?;
        log.rewind()?;
        log.take(MAX_OUTPUT_BYTES).read_to_end(&mut output)?;
        Ok((status, output))
    };
    let (status, output) = finish().map_err(|error| error.to_string())?;
    match (status, String::from_utf8_lossy(&output).trim()) {
        (Some(status), _) if status.success() => Ok(()),
        (Some(status), "") => Err(format!("it {}", describe_exit(status))),
        (Some(_), output) => Err(output.to_owned()),
        (None, _) => Err(format!(
            "it did not finish in {limit:?}, which is {TIMEOUT_FACTOR} times `load_timeout`"
        )),
    }
}

fn environments_of(settings: &Settings, plugin: &str) -> PathBuf {
    settings.data_dir.join("environments").join(plugin)
}

/// Deletes the environments of a plugin that has been removed, but for those that a worker still uses.
pub fn remove_unused_environments(settings: &Settings, plugin: &str) {
    let all = environments_of(settings, plugin);
    remove_all_but_newest(&all, 0);
    let _ = fs::remove_dir(all);
}

fn remove_all_but_newest(all: &Path, count: usize) {
    let entries = fs::read_dir(all).into_iter().flatten().flatten();
    let mut folders = Vec::from_iter(entries.map(|it| it.path()));
    let built = |folder: &PathBuf| folder.join(COMPLETE).metadata().ok()?.modified().ok();
    folders.sort_by_cached_key(|folder| Reverse(built(folder)));
    for folder in folders.iter().skip(count) {
        remove_unless_locked(folder, || true);
    }
}
