//! Changes a file that only its owner may read, such as the key file and the secret store.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The exclusive right to replace one file. Read the file after taking it.
///
/// Writers take turns, and the file is replaced in one step, so neither a race nor a kill loses
/// anything. Readers need no lock.
pub struct PrivateFile {
    path: PathBuf,
    /// The lock is on the folder, since the file may not exist and is replaced by each write.
    folder: File,
}

impl PrivateFile {
    /// Creates the file's folder if it is missing, and waits for other writers in it.
    pub fn lock(path: &Path) -> io::Result<Self> {
        // Replacing a link would leave the old content behind, in the file that it leads to.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(folder)?;
        let folder = File::open(folder)?;
        folder.lock()?;
        Ok(Self { path, folder })
    }

    /// Gives the file this content, and mode 0600.
    pub fn replace(self, content: &[u8]) -> io::Result<()> {
        // The name is fixed, so the next writer removes a draft that a killed one left behind.
        let draft = self.path.with_added_extension("new");
        let _ = fs::remove_file(&draft);
        let mut options = OpenOptions::new();
        let mut file = options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(content)
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::rename(&draft, &self.path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.folder.sync_all()
    }
}
