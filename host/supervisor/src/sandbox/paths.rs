//! Finds where a path really leads, and grants a folder without some of what is in it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;

pub fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Follows the links in an absolute path, whose end need not exist.
///
/// It returns `None` if a link in one of the `writable` folders leads out of that folder. The plugin
/// could have made that link, in order to be given its target at the next start.
pub fn resolve(path: &Path, writable: &[PathBuf]) -> Option<PathBuf> {
    let mut rest = Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut real, mut links) = (PathBuf::from("/"), Vec::new());
    while let Some(name) = rest.pop() {
        if name == ".." {
            real.pop();
        } else if name != "." {
            // Pushing the `/` of an absolute target starts afresh.
            real.push(name);
            if let Ok(target) = real.read_link() {
                links.push(real.clone());
                real.pop();
                rest.extend(target.iter().rev().map(OsString::from));
            }
        }
        if links.len() > MAX_LINKS {
            return None;
        }
    }
    let holds_a_link = |folder: &&PathBuf| links.iter().any(|link| link.starts_with(folder));
    let stays_inside = writable
        .iter()
        .filter(holds_a_link)
        .all(|it| real.starts_with(it));
    stays_inside.then_some(real)
}

/// Follows all links. A path that loops stays as it is, and the kernel then refuses it.
pub fn real(path: &Path) -> PathBuf {
    resolve(path, &[]).unwrap_or_else(|| path.to_owned())
}

/// What a grant leaves out. All paths are resolved.
#[derive(Clone)]
pub struct Closed {
    /// These are left out of a folder that holds them, and can be granted by name.
    pub protected: Vec<PathBuf>,
    /// These are never granted, nor is a draft or backup beside them whose name begins with theirs.
    pub private: Vec<PathBuf>,
}

impl Closed {
    pub fn is_private(&self, path: &Path) -> bool {
        let starts_like = |file: &PathBuf| {
            (path.as_os_str().as_encoded_bytes()).starts_with(file.as_os_str().as_encoded_bytes())
        };
        self.private.iter().any(starts_like)
    }

    /// The first of the closed paths that lies below `folder`.
    pub fn below(&self, folder: &Path) -> Option<&PathBuf> {
        let mut closed = self.protected.iter().chain(&self.private);
        closed.find(|it| it.starts_with(folder) && *it != folder)
    }

    /// Adds `path` to `granted`. The kernel has no rule that denies, so for a folder that holds
    /// something closed, this adds all else that is in it now.
    pub fn grant_around(&self, path: &Path, granted: &mut Vec<PathBuf>) {
        if self.is_private(path) {
            return;
        }
        if self.below(path).is_none() {
            return granted.push(path.to_owned());
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let (path, is_link) = (
                entry.path(),
                entry.file_type().is_ok_and(|it| it.is_symlink()),
            );
            if !is_link && !self.protected.contains(&path) {
                self.grant_around(&path, granted);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_that_the_plugin_could_have_made_leads_only_within_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| real(folder.path()).join(name);
        fs::create_dir_all(at("work/sub")).unwrap();
        for (link, target) in [
            ("work/out", "../other"),
            ("work/in", "sub"),
            ("via", "work/out"),
            ("loop", "loop"),
        ] {
            symlink(target, at(link)).unwrap();
        }
        let writable = [at("work"), at("other")];
        assert_eq!(
            resolve(&at("work/in/new"), &writable),
            Some(at("work/sub/new"))
        );
        assert_eq!(resolve(&at("work/out"), &writable), None);
        assert_eq!(resolve(&at("via/x"), &writable), None);
        assert_eq!(resolve(&at("via/x"), &[]), Some(at("other/x")));
        assert_eq!(resolve(&at("loop"), &[]), None);
    }
}
