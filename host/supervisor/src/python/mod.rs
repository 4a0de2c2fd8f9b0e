//! Plugins that are Python tool files: the host copies one, and its worker becomes an interpreter.
//!
//! The copy includes the helper modules beside the file that it may import. A changed helper thus
//! reloads only the tools that use it, and a broken one leaves their last good version able to
//! restart. The copy is a line of JSON that lists the modules and holds the file's `script` block,
//! followed by the modules' bytes.

mod environment;
mod interpreter;
mod script;

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use bx_os::memory::{self, sealed_copy};
use memchr::memmem;
use serde_json::json;

pub use self::environment::remove_unused_environments;
pub use self::interpreter::Interpreter;
pub use self::script::ScriptMetadata;
use crate::discover::{self, PluginFile};
use crate::snapshot::Snapshot;
use crate::{ErrorKind, PluginError};

const MAX_SIZE: u64 = 16 << 20;

/// Returns `None` if a file changed meanwhile.
pub fn snapshot(tool: &PluginFile) -> Result<Option<Snapshot>, PluginError> {
    // An installed plugin never changes, so no scan lists the modules beside it.
    let folder = tool.installed.as_ref().and(tool.path.parent());
    let beside = folder.map_or_else(Vec::new, |it| discover::plugin_files(it, None));
    let listed = beside.iter().find(|it| it.path == tool.path);
    let Some(bundle) = bundle(listed.unwrap_or(tool))? else {
        return Err(ErrorKind::NotAPlugin.because("it has no TOOL_DEFINITION, so it is not a tool"));
    };
    let copy = sealed_copy(&tool.name, &mut &*bundle).map_err(PluginError::unreadable)?;
    Ok(tool.is_unchanged().then_some(Snapshot::Sealed(copy)))
}

/// Replaces this process, a worker's loader, with an interpreter that runs `worker.py`. It returns
/// only if that fails, with the reason.
pub fn exec(python: &OsStr, socket: &UnixStream, replies: &PipeWriter, snapshot: &File) -> String {
    let temp_dir = env::temp_dir();
    let prepare = || -> io::Result<Command> {
        let script = temp_dir.join("bx_mcp_worker.py");
        fs::write(&script, include_str!("worker.py"))?;
        // The snapshot goes as a file, since a wrapper around the interpreter may close descriptors.
        let mut copy = File::create(script.with_extension("snapshot"))?;
        io::copy(&mut memory::reader(snapshot)?, &mut copy)?;
        let mut command = Command::new(python);
        // -B leaves no `__pycache__` in the plugin dir. The interpreter starts away from the work dir,
        // so that no file there can pick it (as `.python-version` would) or pass for a module.
        command.arg("-B").arg(script).current_dir(&temp_dir);
        command.stdin(OwnedFd::from(socket.try_clone()?));
        command.stdout(replies.try_clone()?);
        Ok(command)
    };
    match prepare().map(|mut command| command.exec()) {
        Ok(error) => format!(
            "it needs Python, and `{}` cannot be run: {error}; install it, or set `python` in bx-mcp.toml",
            python.display()
        ),
        Err(error) => format!(
            "it cannot be copied to the temp folder {}: {error}; make room there, or set TMPDIR",
            temp_dir.display()
        ),
    }
}

/// Returns `None` if the file cannot be a tool. It is then never run, and needs no Python.
fn bundle(tool: &PluginFile) -> Result<Option<Vec<u8>>, PluginError> {
    let source = read(&tool.path).map_err(PluginError::unreadable)?;
    if !mentions(&source, "TOOL_DEFINITION") {
        return Ok(None);
    }
    let script = ScriptMetadata::parse(&source)?;
    let modules = with_helpers(tool, source).map_err(PluginError::unreadable)?;
    let index = modules.iter().map(|(file, source)| {
        json!({"name": file.name, "file": file.path.file_name().map(|it| it.to_string_lossy()), "size": source.len()})
    });
    let folder = tool.path.parent().map(|it| it.to_string_lossy());
    let index = json!({"folder": folder, "script": script, "modules": Vec::from_iter(index)});
    let mut bundle = format!("{index}\n").into_bytes();
    bundle.extend(modules.into_iter().flat_map(|(.., source)| source));
    Ok(Some(bundle))
}

/// The tool file, and the modules beside it that it may import.
pub fn python_modules(tool: &PluginFile) -> io::Result<Vec<&PluginFile>> {
    let modules = with_helpers(tool, read(&tool.path)?)?;
    Ok(modules.into_iter().map(|(file, _)| file).collect())
}

fn with_helpers(tool: &PluginFile, source: Vec<u8>) -> io::Result<Vec<(&PluginFile, Vec<u8>)>> {
    let mut modules = vec![(tool, source)];
    let mut unmentioned = Vec::from_iter(tool.siblings.iter().filter(|it| it.name != tool.name));
    let mut searched = 0;
    while let Some((_, source)) = modules.get(searched) {
        let mentioned = unmentioned.extract_if(.., |it| mentions(source, &it.name));
        for helper in Vec::from_iter(mentioned) {
            modules.push((helper, read(&helper.path)?));
        }
        searched += 1;
    }
    Ok(modules)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut source) = (File::open(path)?.take(MAX_SIZE + 1), Vec::new());
    let problem = if file.read_to_end(&mut source)? as u64 > MAX_SIZE {
        &format!("is over the limit of {} MiB", MAX_SIZE >> 20)
    } else if source.starts_with(b"\xff\xfe") || source.starts_with(b"\xfe\xff") {
        "is in UTF-16, which Python cannot run; save it as UTF-8"
    } else {
        return Ok(source);
    };
    Err(io::Error::other(format!("{} {problem}", path.display())))
}

fn mentions(source: &[u8], word: &str) -> bool {
    let is_part_of_a_name =
        |byte: Option<&u8>| byte.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
    memmem::find_iter(source, word).any(|at| {
        !is_part_of_a_name(source[..at].last()) && !is_part_of_a_name(source.get(at + word.len()))
    })
}
