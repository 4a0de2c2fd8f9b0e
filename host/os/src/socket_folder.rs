//! A folder of Unix sockets that only this user can reach.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use bx_process::platform::has_proc;

use crate::memory::path_of;

/// It is held open and checked once, so nobody can put another folder in its place afterwards.
/// Without `/proc` it is reached by its path, which its parent folders must protect.
pub struct SocketFolder {
    path: PathBuf,
    folder: File,
}

impl SocketFolder {
    /// Makes the folder if it is missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        Self::open(path)
    }

    /// Refuses a link, another user's folder, and a folder that others can enter.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path.is_symlink() {
            return Err(untrusted("it is a symbolic link"));
        }
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let folder = OpenOptions::new()
            .read(true)
            .custom_flags(flags)
            .open(path)?;
        let metadata = folder.metadata()?;
        check_user(metadata.uid())?;
        if metadata.mode() & 0o077 != 0 {
            return Err(untrusted("other users can enter it; give it mode 700"));
        }
        let path = path.to_owned();
        Ok(Self { path, folder })
    }

    /// The path of an entry, for people to read.
    pub fn display_path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// A path of an entry for this process. With `/proc`, it fits the 107 bytes of a socket's address
    /// however long the folder's own path is.
    pub fn entry(&self, name: &str) -> PathBuf {
        match has_proc() {
            true => path_of(&self.folder).join(name),
            false => self.display_path(name),
        }
    }

    /// Locks the folder until the returned file is dropped. It is `None` while another has the lock.
    pub fn try_lock(&self) -> io::Result<Option<File>> {
        let lock = File::open(self.entry("."))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    /// Listens on a new socket, in place of any old one of that name.
    pub fn bind(&self, name: &str) -> io::Result<UnixListener> {
        let path = self.entry(name);
        if SocketAddr::from_pathname(&path).is_err() {
            let cause = "its path is too long for a socket; set XDG_RUNTIME_DIR to a folder of yours with a short path";
            return Err(io::Error::new(ErrorKind::InvalidInput, cause));
        }
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    /// Opens a file that only this user can read, to add to it.
    pub fn append_to(&self, name: &str) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.append(true).create(true).mode(0o600);
        options
            .custom_flags(libc::O_NOFOLLOW)
            .open(self.entry(name))
    }

    /// An entry's own metadata. It is an error if the entry is another user's.
    pub fn metadata(&self, name: &str) -> io::Result<Metadata> {
        let metadata = self.entry(name).symlink_metadata()?;
        check_user(metadata.uid()).map(|()| metadata)
    }
}

/// Fails unless `user` is the id of this process's user.
pub fn check_user(user: u32) -> io::Result<()> {
    match user == rustix::process::geteuid().as_raw() {
        true => Ok(()),
        false => Err(untrusted(&format!(
            "it belongs to another user (id {user})"
        ))),
    }
}

fn untrusted(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause)
}
