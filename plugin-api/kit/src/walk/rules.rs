//! The ignore rules in force in one folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::RootPath;
use crate::root::{open_in, read_whole};

/// The names whose presence changes the rules in a folder.
pub(super) const SOURCES: [&str; 3] = [".git", ".gitignore", ".ignore"];

#[derive(Clone, Default)]
pub(super) struct Rules {
    innermost: Option<Arc<Layer>>,
    in_repository: bool,
}

struct Layer {
    patterns: Gitignore,
    /// How much of an absolute path names the folder that the patterns are relative to.
    prefix_length: usize,
    outer: Option<Arc<Layer>>,
}

impl Rules {
    /// The rules that `start` inherits, from as far up as its repository, or else the root.
    pub(super) fn above(start: &RootPath) -> Self {
        let start_path = start.absolute();
        let mut line: Vec<&Path> = start_path.ancestors().collect();
        let repository = line.iter().position(|folder| folder.join(".git").exists());
        line.truncate(repository.unwrap_or(start.relative().iter().count()) + 1);
        let mut rules = Self::default();
        for pair in line.windows(2).rev() {
            let (child, folder) = (pair[0], pair[1]);
            if let Ok(dir) = Dir::open_ambient_dir(folder, cap_std::ambient_authority()) {
                rules = rules.entering(&dir, folder, folder == start.root().path());
            }
            // Whoever names an ignored folder wants to see into it.
            if rules.ignores(child, true) {
                rules.innermost = None;
            }
        }
        rules
    }

    /// These rules and those of the folder `dir`, whose absolute path is `path`.
    pub(super) fn entering(&self, dir: &Dir, path: &Path, is_root: bool) -> Self {
        let mut rules = self.clone();
        let mut builder = GitignoreBuilder::new(".");
        let mut sources = Vec::new();
        if dir.symlink_metadata(".git").is_ok() {
            rules = Self {
                innermost: None,
                in_repository: true,
            };
            rules.add(GitignoreBuilder::new(".").build_global().0, path);
            sources.push(
                dir.open_dir(".git/info")
                    .ok()
                    .and_then(|info| read(&info, "exclude")),
            );
        }
        sources.extend([read(dir, ".gitignore"), read(dir, ".ignore")]);
        // Source archives, such as Debian's Linux, ship a file that ignores the whole tree.
        let keeps_catch_all = rules.in_repository || !is_root;
        for line in sources.iter().flatten().flat_map(|source| source.lines()) {
            if keeps_catch_all || !matches!(line, "*" | "/*") {
                // Like git, pass over a malformed pattern.
                _ = builder.add_line(None, line);
            }
        }
        if let Ok(patterns) = builder.build() {
            rules.add(patterns, path);
        }
        rules
    }

    fn add(&mut self, patterns: Gitignore, folder: &Path) {
        if !patterns.is_empty() {
            self.innermost = Some(Arc::new(Layer {
                patterns,
                prefix_length: folder.join("").as_os_str().len(),
                outer: self.innermost.take(),
            }));
        }
    }

    pub(super) fn ignores(&self, absolute: &Path, is_folder: bool) -> bool {
        let bytes = absolute.as_os_str().as_bytes();
        std::iter::successors(self.innermost.as_deref(), |layer| layer.outer.as_deref())
            .map(|layer| {
                let relative = OsStr::from_bytes(&bytes[layer.prefix_length..]);
                layer.patterns.matched(relative, is_folder)
            })
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

fn read(dir: &Dir, name: &str) -> Option<String> {
    let bytes = open_in(dir, name.as_ref()).and_then(read_whole).ok()?;
    Some(
        crate::Encoding::default()
            .decode_lossy(&bytes)
            .0
            .into_owned(),
    )
}
