//! Moves by copying, where a rename is refused: between file systems, and between any two folders
//! under the first version of Landlock (Linux 5.13 to 5.18).

use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;

use super::log::UndoLog;
use super::write::Attributes;
use crate::error::At;
use crate::open::open_in;
use crate::{Result, RootPath};

impl UndoLog<'_> {
    pub(super) fn move_by_copy(&mut self, from: &RootPath, to: &Path) -> Result<()> {
        let mut pending = vec![(from.relative().to_owned(), to.to_owned())];
        let mut modes = Vec::new();
        while let Some((from, to)) = pending.pop() {
            if let Some(mode) = self.copy_one(&from, &to).at(from.display())? {
                let names = self.names_in(&from).at(from.display())?;
                pending.extend(names.iter().map(|name| (from.join(name), to.join(name))));
                modes.push((to, mode));
            }
        }
        // A folder gets its own mode last, since that may not allow writing in it.
        let set_mode = |(folder, mode): &(PathBuf, u32)| self.set_mode(folder, *mode);
        modes.iter().rev().try_for_each(set_mode)?;
        self.remove(from.relative()).at(from)
    }

    /// Copies a file or a link. For a folder, creates an empty one and returns the mode that it
    /// should get.
    fn copy_one(&mut self, from: &Path, to: &Path) -> Result<Option<u32>> {
        let (folder, name) = self.parent(from)?;
        let metadata = folder.symlink_metadata(name)?;
        if metadata.is_dir() {
            self.make_folders(to)?;
            self.set_mode(to, metadata.mode() | 0o700)?;
            return Ok(Some(metadata.mode()));
        }
        if metadata.is_symlink() {
            self.symlink(to, &folder.read_link_contents(name)?)?;
        } else {
            let file = open_in(&folder, name)?;
            let attributes = Attributes {
                mode: None,
                modified: Some(metadata.modified()?.into_std()),
                original: Some(&file),
            };
            self.write(to, &file, &attributes)?;
        }
        Ok(None)
    }
}
