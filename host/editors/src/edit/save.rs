//! Replaces an editor's file in one step, and keeps a copy of what it held.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// `original` is what `file` held when it was read, or `None` if it did not exist.
/// Returns the path of the backup.
pub fn replace(file: &Path, original: Option<&str>, text: &str) -> Result<Option<PathBuf>> {
    // A link into a repository of dotfiles must stay a link.
    let target = match file.canonicalize() {
        Ok(target) => target,
        Err(_) if file.is_symlink() => bail!("it is a link to a file that does not exist"),
        Err(_) => path::absolute(file)?,
    };
    let folder = target.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    // Two runs of bx-mcp take turns. An editor takes no lock, so the content is compared too.
    let lock = File::open(folder)?;
    lock.lock()?;
    let metadata = target.metadata().ok();
    let is_read_only = metadata
        .as_ref()
        .is_some_and(|it| it.permissions().readonly());
    ensure!(!is_read_only, "it is read-only");

    let mut builder = tempfile::Builder::new();
    // A new file gets the usual mode, less the umask.
    let mode = if metadata.is_some() { 0o600 } else { 0o666 };
    let mut draft = builder
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    if let Some(metadata) = metadata {
        // Only root may give a file away, and only root could take one over by mistake.
        let _ = fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()));
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    let backup = original.map(|original| back_up(file, original)).transpose();
    let backup = backup.context("cannot make a backup")?;
    ensure!(
        fs::read(&target).ok().as_deref() == original.map(str::as_bytes),
        "another program has changed it meanwhile; try again"
    );
    draft.persist(&target)?;
    Ok(backup)
}

/// Writes `FILE.bak`, or `FILE.bak.2` and so on: an earlier backup is never overwritten.
/// Only its owner can read it, since it may hold secrets.
fn back_up(file: &Path, original: &str) -> Result<PathBuf> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(0o600);
    let (mut backup, mut number) = (file.with_added_extension("bak"), 1);
    loop {
        match options.open(&backup) {
            Ok(mut copy) => {
                let written = copy
                    .write_all(original.as_bytes())
                    .and_then(|()| copy.sync_all());
                written.inspect_err(|_| drop(fs::remove_file(&backup)))?;
                return Ok(backup);
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            Err(_)
                if backup.is_file()
                    && fs::read(&backup).is_ok_and(|it| it == original.as_bytes()) =>
            {
                return Ok(backup);
            }
            Err(_) => number += 1,
        }
        backup = file.with_added_extension(format!("bak.{number}"));
    }
}
