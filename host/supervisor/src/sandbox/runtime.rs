//! Finds what a plugin's program needs to read in order to run: its interpreter, its packages, and
//! the toolchains on `PATH`, wherever the user has installed them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::paths::{real, resolve};
use crate::limits::users_home;

/// What lies beside the `bin` folder of an installed program or a virtual environment.
const BESIDE_BIN: [&str; 8] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "conf",
    "ssl",
    "pyvenv.cfg",
];
/// Toolchains that their launchers look for in `$HOME`. They are linked into a plugin's own home.
pub const FOUND_THROUGH_HOME: [&str; 7] = [
    ".asdf",
    ".local/share/mise",
    ".local/share/uv/python",
    ".rustup",
    ".tool-versions",
    ".volta",
    ".config/mise/config.toml",
];
/// Where the links in `~/.local/bin` lead.
const LINKED_FROM_PATH: [&str; 3] = [
    ".local/pipx/venvs",
    ".local/share/pipx/venvs",
    ".local/share/uv/tools",
];
const SCRIPT_EXTENSIONS: [&str; 7] = ["cjs", "js", "mjs", "mts", "py", "rb", "ts"];
const PROJECT_FILES: [&str; 4] = ["package.json", "pyproject.toml", "deno.json", "Gemfile"];
/// The kernel reads as much of a script's first line.
const SHEBANG_SIZE: u64 = 256;

/// The program that a worker becomes. For a library it is empty.
pub struct OwnProgram {
    /// An interpreter or a server, by its path or its name in `PATH`.
    pub command: Option<PathBuf>,
    /// Its script, and other files and folders that belong to it.
    pub files: Vec<PathBuf>,
    /// The variables that its entry sets.
    pub variables: Vec<(String, String)>,
}

impl OwnProgram {
    fn search_path(&self) -> Vec<PathBuf> {
        let own = self.variables.iter().rfind(|(name, _)| name == "PATH");
        let path = own
            .map(|(_, value)| OsString::from(value))
            .or_else(|| env::var_os("PATH"));
        env::split_paths(&path.unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into())).collect()
    }

    /// Finds `command` as a shell in `current_dir` would.
    pub fn find(&self, command: &Path, current_dir: &Path) -> Result<PathBuf, String> {
        let shown = command.display();
        if command.iter().count() > 1 {
            let path = current_dir.join(command);
            return match path.metadata() {
                Ok(_) if is_executable(&path) => Ok(path),
                Ok(_) => Err(format!("its command {shown} is not an executable file")),
                Err(error) => Err(format!("its command {shown} was not found: {error}")),
            };
        }
        let folders = self.search_path().into_iter();
        let mut candidates = folders.map(|folder| current_dir.join(folder).join(command));
        candidates.find(|it| is_executable(it)).ok_or_else(|| {
            format!(
                "its command `{shown}` was not found in PATH; install it, or give its full path"
            )
        })
    }
}

/// The paths exist, and may lead through links. `may_be_changed` are the folders that the plugin can
/// write. `holds_personal` says whether a folder is, or holds, the work dir or the home folder.
pub fn paths_of(
    program: &OwnProgram,
    may_be_changed: &[PathBuf],
    holds_personal: &dyn Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut search_path = program.search_path();
    search_path.retain(|folder| folder.is_absolute());
    for folder in search_path {
        add_installation(&folder, holds_personal, &mut found);
        found.push(folder);
    }
    if let Some(home) = users_home() {
        found.extend(
            FOUND_THROUGH_HOME
                .iter()
                .chain(&LINKED_FROM_PATH)
                .map(|it| home.join(it)),
        );
    }
    found.extend(env::var_os("RUSTUP_HOME").map(PathBuf::from));

    let command = program.command.as_ref();
    let command = command.and_then(|it| program.find(it, "/".as_ref()).ok());
    let interpreter = command.as_deref().and_then(interpreter_of);
    for executable in command.iter().chain(&interpreter) {
        // A virtual environment's `python` is a link, and needs what lies beside both of its ends.
        let target = real(executable);
        for folder in [executable.parent(), target.parent()].into_iter().flatten() {
            add_installation(folder, holds_personal, &mut found);
        }
        found.push(target);
    }
    let is_script = |path: &&PathBuf| {
        SCRIPT_EXTENSIONS
            .iter()
            .any(|it| path.extension() == Some(it.as_ref()))
    };
    let scripts = program.files.iter().filter(is_script);
    for script in scripts.chain(command.iter().filter(|_| interpreter.is_some())) {
        if let Some(script) = resolve(script, may_be_changed) {
            add_packages(&script, holds_personal, &mut found);
        }
    }
    found.retain(|path| path.is_absolute() && path.exists());
    found
}

fn is_executable(path: &Path) -> bool {
    (path.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// The program on a script's `#!` line. If that is `env`, the real one is in `PATH`.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(SHEBANG_SIZE)
        .read_to_end(&mut start)
        .ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let path = Path::new(start.split_whitespace().next()?);
    is_executable(path).then(|| path.to_owned())
}

/// Adds the installation to which a folder of programs belongs.
fn add_installation(
    folder: &Path,
    holds_personal: &dyn Fn(&Path) -> bool,
    found: &mut Vec<PathBuf>,
) {
    let Some(prefix) = folder.parent() else {
        return;
    };
    match folder.file_name().and_then(OsStr::to_str) {
        // A version manager, such as pyenv, keeps its versions beside these.
        Some("shims") => found.push(prefix.to_owned()),
        // Here `share` holds the user's own data.
        Some("bin") if prefix.ends_with(".local") || holds_personal(&real(prefix)) => {
            found.extend([folder.to_owned(), prefix.join("lib")]);
        }
        Some("bin") if prefix.join("pkg/tool").is_dir() => {
            // Go compiles its standard library from these.
            found.extend(
                ["bin", "lib", "pkg", "src", "go.env", "VERSION"].map(|it| prefix.join(it)),
            );
        }
        Some("bin") => {
            found.push(folder.to_owned());
            found.extend(BESIDE_BIN.map(|name| prefix.join(name)));
            if let Some(base) = base_of_venv(prefix).filter(|it| it.ends_with("bin")) {
                found.extend([
                    base.with_file_name("lib"),
                    base.with_file_name("lib64"),
                    base,
                ]);
            }
        }
        _ => {}
    }
}

/// The folder of the interpreter from which a virtual environment was made.
fn base_of_venv(prefix: &Path) -> Option<PathBuf> {
    let file = Some(prefix.join("pyvenv.cfg")).filter(|it| it.is_file())?;
    let mut text = String::new();
    File::open(file)
        .ok()?
        .take(64 << 10)
        .read_to_string(&mut text)
        .ok()?;
    let home = text.lines().find_map(|line| line.strip_prefix("home = "))?;
    Some(home.trim().into())
}

/// Adds a script's project and the packages that it can import. The work dir and the home folder
/// are never taken for a project.
fn add_packages(script: &Path, holds_personal: &dyn Fn(&Path) -> bool, found: &mut Vec<PathBuf>) {
    let folders = || script.ancestors().skip(1);
    let is_project = |folder: &&Path| PROJECT_FILES.iter().any(|it| folder.join(it).is_file());
    match folders().find(is_project) {
        Some(project) if holds_personal(project) => {
            found.extend(PROJECT_FILES.map(|it| project.join(it)))
        }
        project => found.extend(project.map(Path::to_owned)),
    }
    found.extend(folders().map(|folder| folder.join("node_modules")));
    if script.extension().is_some_and(|it| it == "py") {
        let beside = script.parent().filter(|it| !holds_personal(it));
        let beside = beside
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        found.extend(beside.map(|entry| entry.path()).filter(|path| {
            path.extension() == script.extension() || path.join("__init__.py").is_file()
        }));
    }
}
