//! A repository, and the part of it that lies in the work dir.
//!
//! Paths go to git and come from it relative to the repository's root. The caller types them
//! relative to `repo_path`, and is shown them relative to the scope.

use std::ffi::{OsStr, OsString};
use std::fs::{File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{Root, given};

use crate::guard::{Guard, plain_root};
use crate::run::{Call, Git, check};

/// Marks a pathspec as a plain path from the root. `--literal-pathspecs` would leak into hooks.
pub const LITERAL: &str = ":(top,literal)";
/// Linux's own limit.
const MAX_PATH_BYTES: usize = 4096;

pub struct Repo<'a> {
    pub git: Git<'a>,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The work dir's path from the root. It is empty if the whole repository is in the work dir.
    pub scope: PathBuf,
    pub work_dir: Root,
}

impl<'a> Repo<'a> {
    pub fn open(context: &'a Context<'a>, repo_path: Option<&str>) -> Result<Self> {
        Self::around(context, given(repo_path).unwrap_or(".").as_ref())
    }

    fn around(context: &'a Context<'a>, folder: &Path) -> Result<Self> {
        let mut work_dir = Root::open(context.work_dir())?;
        // A change that a kill left half done must not be staged. The sets that change files keep
        // their journals in data dirs beside this one, and report a failure in their own calls.
        for set in ["codex", "old"] {
            work_dir = work_dir.journal_in(context.data_dir().with_file_name(set));
            for note in work_dir.recover().unwrap_or_default() {
                context.note(note);
            }
        }
        let dir = work_dir.resolve(folder)?.absolute();
        if !dir.is_dir() {
            bail!(
                "`{}` is not a folder. `repo_path` names a folder of a repository.",
                folder.display()
            );
        }
        let mut git = Git::new(context, dir)?;
        let (root, git_dir) =
            match plain_root(&git.dir).filter(|root| root.starts_with(work_dir.path())) {
                Some(root) => (root.to_owned(), root.join(".git")),
                None => {
                    let (root, git_dir) = locate(&git)?;
                    git.guard = Guard::for_repository(&git, &git_dir)?;
                    (root, git_dir)
                }
            };
        let scope = work_dir
            .path()
            .strip_prefix(&root)
            .unwrap_or("".as_ref())
            .to_owned();
        Ok(Self {
            git,
            root,
            git_dir,
            scope,
            work_dir,
        })
    }

    /// The repository that is checked out at a gitlink's `path`, if there is one.
    pub fn submodule(&self, path: &OsStr) -> Result<Option<Self>> {
        let dir = self.root.join(path);
        // A link or a crafted index must lead neither elsewhere nor in a circle.
        let is_below = dir != self.root && dir.canonicalize().is_ok_and(|real| real == dir);
        if !is_below || !dir.join(".git").exists() {
            return Ok(None);
        }
        Ok(Some(Self::around(self.git.context, &dir)?).filter(|found| found.root == dir))
    }

    /// Where a path that the caller typed lies, from the root.
    pub fn path(&self, typed: &str) -> Result<PathBuf> {
        if typed.is_empty() {
            bail!("A path is empty. Name a file or folder, or \".\" for all.");
        }
        let wanted = self.git.dir.strip_prefix(self.work_dir.path())?.join(typed);
        let place = match self.work_dir.resolve_nofollow(&wanted) {
            Ok(place) => place.absolute(),
            // An absolute path may spell the work dir itself by a link.
            Err(_)
                if (self.work_dir.resolve(typed)).is_ok_and(|it| it.absolute() == self.git.dir) =>
            {
                self.git.dir.clone()
            }
            Err(error) => self.below_a_file(&wanted).ok_or(error)?,
        };
        match place.strip_prefix(&self.root) {
            Ok(path) => Ok(path.to_owned()),
            Err(_) => bail!(
                "`{typed}` is not in the repository at {}.",
                self.root.display()
            ),
        }
    }

    /// Where `path` was before one of its folders became a file. Git still knows it by that name.
    fn below_a_file(&self, path: &Path) -> Option<PathBuf> {
        let bytes = path.as_os_str().as_bytes();
        if bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
            return None;
        }
        // A `..` has no file name, so none can be in what follows the file.
        let (part, file) = path
            .ancestors()
            .take_while(|part| part.file_name().is_some())
            .find_map(|part| Some((part, self.work_dir.resolve_nofollow(part).ok()?)))?;
        let below = path.strip_prefix(part).ok()?;
        file.metadata()
            .ok()?
            .is_file()
            .then(|| file.absolute().join(below))
    }

    /// Pathspecs for `files` or, if there are none, for the whole scope.
    pub fn pathspecs(&self, files: &[String]) -> Result<Vec<OsString>> {
        if files.is_empty() {
            return Ok(vec![literal(self.scope.as_os_str())]);
        }
        files
            .iter()
            .map(|file| Ok(literal(self.path(file)?.as_os_str())))
            .collect()
    }

    /// Pathspecs for all that lies outside the work dir, if anything can.
    pub fn outside(&self) -> Option<[OsString; 2]> {
        let scope = self.scope.as_os_str();
        (!scope.is_empty()).then(|| [literal("".as_ref()), excluding(scope)])
    }

    /// A path from the root as the caller sees it, on one line.
    pub fn shown(&self, path: &[u8]) -> String {
        let scope = self.scope.as_os_str().as_bytes();
        let inside = path
            .strip_prefix(scope)
            .and_then(|rest| rest.strip_prefix(b"/"));
        let text = String::from_utf8_lossy(inside.unwrap_or(path));
        match &*text {
            "" => "./".into(),
            odd if odd.contains(char::is_control) => format!("{odd:?}"),
            plain => plain.into(),
        }
    }

    /// What the caller must know to read a list of paths rightly.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let base = self.root.join(&self.scope);
        let paths =
            (base != self.git.dir).then(|| format!("Paths are relative to {}.", base.display()));
        let filters =
            "The repository's own filters were not run, so filtered files may seem changed.";
        paths
            .into_iter()
            .chain(self.git.guard.skips_a_filter.then(|| filters.into()))
    }

    /// A sentence to add to an empty result that a typo, a glob or an inner repository may explain.
    pub fn note_on_missing(&self, files: &[String]) -> String {
        let explain = |file: &String| {
            let path = self.root.join(self.path(file).ok()?);
            let mut folders = path.ancestors().take_while(|it| *it != self.root);
            if let Some(inner) = folders.find(|it| it.join(".git").exists()) {
                let inner = inner.strip_prefix(self.work_dir.path()).ok()?.display();
                return Some(format!(
                    " `{inner}` is a repository of its own; pass it as `repo_path` to look inside."
                ));
            }
            path.symlink_metadata()
                .is_err()
                .then(|| format!(" `{file}` does not exist; files are literal paths, not globs."))
        };
        files.iter().find_map(explain).unwrap_or_default()
    }

    /// `git log`, with all that settings could add to `format` turned off.
    pub fn log(&self, format: &str) -> Call<'a> {
        let fixed = [
            "--no-show-signature",
            "--no-follow",
            "--no-notes",
            "--decorate=short",
            "--no-color",
            "--encoding=UTF-8",
        ];
        // Git ignores the case of letters beyond ASCII only in a UTF-8 locale.
        self.git
            .read(["log", &format!("--format=tformat:{format}")])
            .args(fixed)
            .env("LC_ALL", "C.UTF-8")
    }

    /// Queues behind other writes, from any process, until the returned file is dropped.
    pub fn wait_for_turn(&self) -> Result<File> {
        let folder = File::open(&self.git_dir)?;
        // A wait inside `flock` could not be cancelled, and a hook can hold the turn for minutes.
        // Where the file system has no `flock`, git's own lock still keeps writes apart.
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            self.git.context.check_cancelled()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(folder)
    }

    /// Runs a writing command on `pathspecs`, however many they are.
    pub fn write_paths(&self, command: &[&str], pathspecs: &[OsString]) -> Result<()> {
        let command = [command, &["--pathspec-from-file=-", "--pathspec-file-nul"]].concat();
        let input = pathspecs.join("\0".as_ref());
        Ok(check(&self.git.write(&command, input.as_bytes())?.exit)?)
    }
}

pub fn literal(path: &OsStr) -> OsString {
    [LITERAL.as_ref(), path].into_iter().collect()
}

pub fn excluding(path: &OsStr) -> OsString {
    [":(top,literal,exclude)".as_ref(), path]
        .into_iter()
        .collect()
}

/// Asks git for the root and the git dir.
fn locate(git: &Git<'_>) -> Result<(PathBuf, PathBuf)> {
    // The one answer that could hold a line break comes last.
    let questions = [
        "rev-parse",
        "--is-inside-work-tree",
        "--show-cdup",
        "--absolute-git-dir",
    ];
    let answer = git.read(questions).answer()?.unwrap_or_default();
    let lines: Vec<_> = answer
        .strip_suffix(b"\n")
        .unwrap_or(&answer)
        .splitn(3, |&byte| byte == b'\n')
        .collect();
    if let [b"true", way_up, git_dir] = lines[..]
        && let Some(root) = git.dir.ancestors().nth(way_up.len() / "../".len())
    {
        return Ok((root.to_owned(), OsStr::from_bytes(git_dir).into()));
    }
    bail!(
        "This folder is not in a working tree: it is a bare repository or a `.git` folder, or \
         `core.worktree` points elsewhere. Pass a checkout as `repo_path`."
    )
}
