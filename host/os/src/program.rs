//! Finds this program's file, to start it again.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, io};

use bx_process::platform::has_proc;
use parking_lot::Mutex;

use crate::background::ProgramId;
use crate::memory;

/// Where there is no `/proc`: the program's file as it was first found, and held open since.
static ORIGINAL: LazyLock<io::Result<Original>> = LazyLock::new(|| {
    let path = env::current_exe().or_else(|error| started_as().ok_or(error))?;
    // On macOS it is the path that was typed, which may be a link.
    let path = path.canonicalize()?;
    Ok(Original {
        file: File::open(&path)?,
        id: ProgramId::of(&path),
        path,
        copy: Mutex::default(),
    })
});

struct Original {
    path: PathBuf,
    id: Option<ProgramId>,
    file: File,
    copy: Mutex<Option<PathBuf>>,
}

/// Where this program is installed, free of links. An upgrade puts another file there.
///
/// Call it early: without `/proc`, the first call decides which file [`own_executable`] stands for.
pub fn installed_program() -> io::Result<PathBuf> {
    match has_proc() {
        true => env::current_exe(),
        false => Ok(original()?.path.clone()),
    }
}

/// A path that starts this very build of the program, even after an upgrade has replaced its file.
/// A worker must be of the host's build, since their frames may change between builds.
pub fn own_executable() -> io::Result<PathBuf> {
    match has_proc() {
        true => Ok("/proc/self/exe".into()),
        false => original()?.runnable_path(),
    }
}

fn original() -> io::Result<&'static Original> {
    let lost = |error| io::Error::other(format!("bx-mcp cannot find its own file: {error}"));
    ORIGINAL.as_ref().map_err(lost)
}

impl Original {
    fn runnable_path(&self) -> io::Result<PathBuf> {
        if ProgramId::of(&self.path) == self.id {
            return Ok(self.path.clone());
        }
        let mut copy = self.copy.lock();
        if let Some(path) = copy.as_ref().filter(|path| memory::is_own_file(path)) {
            return Ok(path.clone());
        }
        // A shared server may start from the copy after this process has gone, so it is not removed.
        let file = memory::temporary_copy(&mut memory::reader(&self.file)?)?;
        (file.as_file()).set_permissions(Permissions::from_mode(0o500))?;
        Ok(copy.insert(file.into_temp_path().keep()?).clone())
    }
}

/// The path that was given to `exec`, for Linux without `/proc`.
fn started_as() -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code, reason = "only libc has this value")]
    // SAFETY: the value is null, or a C string that lasts as long as the process.
    unsafe {
        use std::os::unix::ffi::OsStrExt;
        let name = libc::getauxval(libc::AT_EXECFN) as *const libc::c_char;
        if !name.is_null() {
            let name = std::ffi::CStr::from_ptr(name).to_bytes();
            return Some(std::ffi::OsStr::from_bytes(name).into());
        }
    }
    None
}
