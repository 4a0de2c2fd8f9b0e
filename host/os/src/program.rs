//! Finds this program's file, to start it again.

use std::fs::{self, File, OpenOptions, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, io};

use bx_process::platform::has_proc;
use parking_lot::Mutex;

use crate::background::ProgramId;
use crate::memory;

/// How the name of the folder that holds a copy of the program begins.
const COPY_FOLDER: &str = "bx-mcp-program-";
/// The link beside a copy, which tells it where the program is installed.
const INSTALLED_LINK: &str = "installed";

/// Where there is no `/proc`: the program's file as it was first found, and held open since.
static ORIGINAL: LazyLock<io::Result<Original>> = LazyLock::new(|| {
    let path = env::current_exe().or_else(|error| started_as().ok_or(error))?;
    // On macOS it is the path that was typed, which may be a link.
    let path = path.canonicalize()?;
    let is_copy = (path.parent().and_then(Path::file_name))
        .is_some_and(|name| name.to_string_lossy().starts_with(COPY_FOLDER));
    Ok(Original {
        file: File::open(&path)?,
        id: ProgramId::of_file(&path),
        installed: match is_copy {
            true => fs::read_link(path.with_file_name(INSTALLED_LINK))?,
            false => path.clone(),
        },
        path,
    })
});

static COPY: Mutex<Option<PathBuf>> = Mutex::new(None);

struct Original {
    path: PathBuf,
    id: Option<ProgramId>,
    file: File,
    installed: PathBuf,
}

/// Where this program is installed, free of links. An upgrade puts another file there.
///
/// Call it early: without `/proc`, the first call decides which file [`own_executable`] stands for.
pub fn installed_program() -> io::Result<PathBuf> {
    match has_proc() {
        true => env::current_exe(),
        false => Ok(original()?.installed.clone()),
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
        if ProgramId::of_file(&self.path) == self.id {
            return Ok(self.path.clone());
        }
        // In a shared folder, another user may take the name of what a cleaner has removed.
        let user = rustix::process::geteuid().as_raw();
        let is_own = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.uid() == user);
        let mut copy = COPY.lock();
        match copy
            .as_ref()
            .filter(|it| it.ancestors().take(2).all(is_own))
        {
            Some(path) => Ok(path.clone()),
            None => Ok(copy.insert(self.copy()?).clone()),
        }
    }

    /// A shared server may start from the copy after this process has gone, so it is never removed.
    fn copy(&self) -> io::Result<PathBuf> {
        let mut builder = tempfile::Builder::new();
        let private = Permissions::from_mode(0o700);
        let folder = builder.prefix(COPY_FOLDER).permissions(private).tempdir()?;
        symlink(&self.installed, folder.path().join(INSTALLED_LINK))?;
        let (path, mut options) = (folder.path().join("bx-mcp"), OpenOptions::new());
        let mut file = options
            .write(true)
            .create_new(true)
            .mode(0o500)
            .open(&path)?;
        io::copy(&mut memory::reader(&self.file)?, &mut file)?;
        let _ = folder.keep();
        Ok(path)
    }
}

impl ProgramId {
    /// That of the build that this process runs.
    pub fn own() -> Option<Self> {
        match has_proc() {
            true => Self::of_file("/proc/self/exe".as_ref()),
            false => original().ok()?.id,
        }
    }

    /// That of the build at `path`. A copy that [`own_executable`] has made counts as its original.
    pub fn of(path: &Path) -> Option<Self> {
        let is_copy = COPY.lock().as_deref() == Some(path);
        if is_copy {
            Self::own()
        } else {
            Self::of_file(path)
        }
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
