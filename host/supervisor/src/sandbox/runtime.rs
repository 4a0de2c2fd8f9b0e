//! Finds what a plugin's program needs to read in order to run: its interpreter, its packages, and
//! the toolchains on `PATH`, wherever the user has installed them.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::sandbox::SYSTEM_FOLDERS;

use super::paths::{is_within, real, resolve};
use super::python;
use crate::installed::{VERSIONS_FOLDER, VersionHold};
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
const FOUND_THROUGH_HOME: [&str; 7] = [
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
/// Each link that is followed slows the start.
const MAX_LINKS_IN_PATH: usize = 64;
/// WSL puts Windows' folders in `PATH`. They lie here, and are large and slow to list.
const WINDOWS_DRIVES: &str = "/mnt/c";

/// The program that a worker becomes. For a library it is empty.
#[derive(Default)]
pub struct OwnProgram {
    /// An interpreter or a server, by its path or its name in `PATH`.
    pub command: Option<PathBuf>,
    /// Its script, and other files and folders that belong to it.
    pub files: Vec<PathBuf>,
    /// The variables that its entry sets.
    pub variables: Vec<(String, String)>,
    /// The folders that a server's arguments name. They are not granted, but a denial suggests them.
    pub named_folders: Vec<PathBuf>,
    /// Whether it is a server that would start in the work dir, and names nothing there.
    pub may_leave_work_dir: bool,
    /// These keep an installed plugin's files, and its virtual environment, while the worker runs.
    pub version: Option<VersionHold>,
    pub environment: Option<Arc<File>>,
}

/// What a program needs. The paths exist, and may lead through links.
pub struct Runtime {
    pub readable: Vec<PathBuf>,
    /// The folders in which Python looks for modules.
    pub listable: Vec<PathBuf>,
}

impl OwnProgram {
    fn search_path(&self) -> Vec<PathBuf> {
        let own = self.variables.iter().rfind(|(name, _)| name == "PATH");
        let path = own
            .map(|(_, value)| OsString::from(value))
            .or_else(|| env::var_os("PATH"));
        env::split_paths(&path.unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into())).collect()
    }

    /// If `path` lies in an installed plugin, keeps that version and makes all its files the program's own.
    pub fn include_version_at(&mut self, path: &Path) {
        self.version = VersionHold::of(path);
        (self.files).extend(self.version.as_ref().map(|it| it.folder.clone()));
    }

    /// Notes what the arguments of a server that would start in `current_dir` name.
    pub fn note_arguments(&mut self, args: &[String], current_dir: &Path, work_dir: &Path) {
        self.include_version_at(current_dir);
        let values = args.iter().map(|word| match word.starts_with('-') {
            true => word.split_once('=').map_or("", |(_, value)| value),
            false => word,
        });
        let named = values.filter(|it| !it.is_empty() && current_dir.join(it).exists());
        let named = Vec::from_iter(named.map(Path::new));
        let paths = named.iter().map(|it| current_dir.join(it));
        self.named_folders = Vec::from_iter(paths.filter(|it| it.is_dir()));

        // All of a user's servers lie in the home folder, so that says nothing about one of them.
        let holds_home = users_home().is_some_and(|it| it.starts_with(work_dir));
        let mut own = self
            .command
            .iter()
            .chain(&self.files)
            .chain(&self.named_folders);
        let lies_there = !holds_home && own.any(|it| it.starts_with(work_dir));
        self.may_leave_work_dir =
            current_dir == work_dir && !lies_there && named.iter().all(|it| it.is_absolute());
    }

    /// Finds `command` as a shell in `current_dir` would.
    pub fn find(&self, command: &Path, current_dir: &Path) -> Result<PathBuf, String> {
        let shown = command.display();
        let typed = command.strip_prefix(current_dir).unwrap_or(command);
        let not_found = |cause: String| match typed.to_string_lossy().contains(' ') {
            true => format!(
                "its command `{}` was not found; `command` names only the program, so move any \
                 arguments to `args`",
                typed.display()
            ),
            false => cause,
        };
        if command.iter().count() > 1 {
            let path = current_dir.join(command);
            return match path.metadata() {
                Ok(_) if is_executable(&path) => Ok(path),
                Ok(_) => Err(format!("its command {shown} is not an executable file")),
                Err(error) => Err(not_found(format!(
                    "its command {shown} was not found: {error}"
                ))),
            };
        }
        let folders = self.search_path().into_iter();
        let mut candidates = folders.map(|folder| current_dir.join(folder).join(command));
        candidates.find(|it| is_executable(it)).ok_or_else(|| {
            not_found(format!(
                "its command `{shown}` was not found in PATH; install it, or give its full path"
            ))
        })
    }
}

/// The toolchains in `home` that programs look for in `$HOME`.
pub fn found_through_home(home: &Path) -> Vec<PathBuf> {
    let toolchains = FOUND_THROUGH_HOME.iter().map(|it| home.join(it));
    let mut found = python::libraries_in(&home.join(".local"));
    found.extend(toolchains.filter(|it| it.exists()));
    found
}

/// `may_be_changed` are the folders that the plugin can write. `holds_personal` says whether a folder
/// is, or holds, the work dir or the home folder.
pub fn paths_of(
    program: &OwnProgram,
    may_be_changed: &[PathBuf],
    holds_personal: &dyn Fn(&Path) -> bool,
) -> Runtime {
    let (mut found, mut listable) = (Vec::new(), Vec::new());
    let mut search_path = program.search_path();
    search_path.retain(|folder| folder.is_absolute());
    let linked = linked_programs(&search_path, may_be_changed);
    let linked_folders = linked.iter().filter_map(|it| it.parent());
    for folder in BTreeSet::from_iter(linked_folders.chain(search_path.iter().map(|it| &**it))) {
        add_installation(folder, holds_personal, &mut found);
    }
    let is_in_bin = |path: &PathBuf| path.parent().is_some_and(|it| it.ends_with("bin"));
    found.extend(search_path);
    found.extend(linked.into_iter().filter(|it| !is_in_bin(it)));
    if let Some(home) = users_home() {
        found.extend(found_through_home(&home));
        found.extend(LINKED_FROM_PATH.map(|it| home.join(it)));
    }
    found.extend(env::var_os("RUSTUP_HOME").map(PathBuf::from));

    let command = program.command.as_ref();
    let command = command.and_then(|it| program.find(it, "/".as_ref()).ok());
    let interpreter = (command.as_deref()).and_then(|it| interpreter_of(it, program));
    for executable in command.iter().chain(&interpreter) {
        // A virtual environment's `python` is a link, and needs what lies beside both of its ends.
        let target = resolve(executable, may_be_changed);
        let ends = [executable].into_iter().chain(&target);
        for folder in ends.filter_map(|it| it.parent()) {
            add_installation(folder, holds_personal, &mut found);
        }
        found.extend(target);
        // A `.pth` file that came with the plugin, or in one of its wheels, could name any folder.
        let is_in_version = |it: &VersionHold| executable.starts_with(&it.folder);
        if program.environment.is_some() || program.version.as_ref().is_some_and(is_in_version) {
            continue;
        }
        for source in python::editable_sources(executable, may_be_changed) {
            let modules = python::modules_at(&source);
            if !modules.is_empty() && !holds_personal(&real(&source)) {
                found.extend(modules);
                listable.push(source);
            }
        }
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
    Runtime {
        readable: found,
        listable,
    }
}

/// The programs elsewhere that links in the user's own `PATH` folders lead to. The system's folders
/// hold too many links to follow, and nearly all of those stay in the system.
fn linked_programs(search_path: &[PathBuf], may_be_changed: &[PathBuf]) -> Vec<PathBuf> {
    let home = users_home().map(|it| real(&it));
    let is_users_own = |folder: &PathBuf| {
        let mut skipped = SYSTEM_FOLDERS.iter().chain([&WINDOWS_DRIVES]);
        home.as_ref().is_some_and(|it| folder.starts_with(it))
            || !skipped.any(|it| folder.starts_with(it))
    };
    // A target in the same folder, or in one of pipx's or uv's, is granted with that folder.
    let tools = Vec::from_iter(
        home.iter()
            .flat_map(|home| LINKED_FROM_PATH.map(|it| home.join(it))),
    );
    let leads_elsewhere = |link: &PathBuf| {
        (link.read_link()).is_ok_and(|it| it.iter().count() > 1 && !is_within(&it, &tools))
    };
    let folders = search_path
        .iter()
        .filter_map(|it| resolve(it, may_be_changed));
    let folders = folders.filter(|it| is_users_own(it) && !is_within(it, may_be_changed));
    let entries = folders.flat_map(fs::read_dir).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
    let links = links.map(|entry| entry.path()).filter(leads_elsewhere);
    let targets = links
        .take(MAX_LINKS_IN_PATH)
        .filter_map(|it| resolve(&it, may_be_changed));
    // Around a target that it can write, the plugin could forge an installation.
    Vec::from_iter(targets.filter(|it| is_executable(it) && !is_within(it, may_be_changed)))
}

fn is_executable(path: &Path) -> bool {
    (path.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// The program on a script's `#!` line. If that is `env`, it is the one that `env` finds in `PATH`.
fn interpreter_of(script: &Path, program: &OwnProgram) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(SHEBANG_SIZE)
        .read_to_end(&mut start)
        .ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = start.lines().next()?.split_whitespace();
    let path = Path::new(words.next()?);
    if path.ends_with("env") {
        let name = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        return program.find(name.as_ref(), "/".as_ref()).ok();
    }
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
    // An installed plugin is whole in its folder, and no part of a project around the plugin dir.
    let folders = || {
        script
            .ancestors()
            .skip(1)
            .take_while(|it| !it.ends_with(VERSIONS_FOLDER))
    };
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
        found.extend(beside.into_iter().flat_map(python::modules_in));
    }
}
