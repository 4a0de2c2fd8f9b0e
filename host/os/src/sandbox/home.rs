//! The home folder of a confined process.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Lists the links that were made, one on each line, so that they can be removed again.
const RECORD: &str = ".bx-mcp-links";

/// What the process is given of the user's home is linked into its own, so that `~/notes` and
/// `~/.gitconfig` are found where programs look for them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Home {
    pub folder: PathBuf,
    pub users_folder: PathBuf,
    /// Paths that are relative to both folders.
    pub links: Vec<String>,
    /// Whether it becomes the current folder too.
    pub is_current: bool,
}

impl Home {
    /// A link that cannot be made only costs convenience: the full path still works.
    pub(super) fn update_links(&self) {
        let record = self.folder.join(RECORD);
        let earlier = fs::read_to_string(&record).unwrap_or_default();
        let is_wanted = |name: &str| self.links.iter().any(|it| it == name);
        // To git, a settings file that it may not read is fatal, and one that is missing is not.
        for name in earlier.lines().filter(|name| !is_wanted(name)) {
            let link = self.folder.join(name);
            if link
                .read_link()
                .is_ok_and(|it| it == self.users_folder.join(name))
            {
                let _ = fs::remove_file(link);
            }
        }
        for name in &self.links {
            let link = self.folder.join(name);
            super::create_folder(link.parent().unwrap_or(Path::new("/")));
            let _ = symlink(self.users_folder.join(name), link);
        }
        let current = self.links.join("\n");
        if current != earlier {
            let _ = fs::write(record, current);
        }
    }
}
