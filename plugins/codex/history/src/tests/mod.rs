//! Tests of undo and checkpoints, on real folders.

mod checkpoints;
mod properties;
mod store;
mod undo;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bx_plugin_kit::{Result, Root};
use tempfile::TempDir;

use crate::{History, Limits, Recorder};

type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// A work dir and a data dir, side by side.
struct Project {
    root: Root,
    data_dir: PathBuf,
    limits: Limits,
    _folder: TempDir,
}

impl Project {
    fn new() -> Self {
        // In memory where that can be had, since each write is synced.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
        let folder = folder.unwrap();
        let (work_dir, data_dir) = (folder.path().join("work"), folder.path().join("data"));
        fs::create_dir(&work_dir).unwrap();
        Self {
            root: Root::open(work_dir).unwrap().journal_in(&data_dir),
            data_dir,
            limits: Limits {
                max_bytes: 1 << 20,
                max_age: Duration::from_secs(3600),
            },
            _folder: folder,
        }
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(path)
    }

    /// Writes a file as a person or a command would, with no record.
    fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) -> &Self {
        symlink(target, self.path(path)).unwrap();
        self
    }

    fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
        self
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn history(&self) -> History<'_> {
        self.history_of(None)
    }

    fn history_of(&self, caller: Option<&str>) -> History<'_> {
        History::new(&self.root, &self.data_dir, caller, self.limits)
    }

    /// Makes one recorded change, and returns why it was not kept, if it was not.
    fn change<'p>(
        &'p self,
        caller: Option<&str>,
        change: impl FnOnce(&mut Recorder<'p>) -> Result<()>,
    ) -> Result<Option<String>> {
        let transaction = self.root.exclusive_transaction()?;
        let mut recorder = self.history_of(caller).record("tool", transaction);
        change(&mut recorder)?;
        recorder.commit()
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Option<String> {
        self.write_as(None, path, content)
    }

    fn write_as(&self, caller: Option<&str>, path: &str, text: impl AsRef<[u8]>) -> Option<String> {
        let path = self.root.resolve(path).unwrap();
        let kept = self.change(caller, |it| it.write(&path, text.as_ref(), None).map(drop));
        kept.unwrap()
    }

    fn remove(&self, path: &str) -> Option<String> {
        let path = self.root.resolve_nofollow(path).unwrap();
        self.change(None, |it| it.remove(&path)).unwrap()
    }

    fn rename(&self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|path| self.root.resolve_nofollow(path).unwrap());
        let kept = self.change(None, |it| it.rename(&from, &to, true));
        assert_eq!(kept.unwrap(), None);
    }

    #[track_caller]
    fn undo(&self, steps: usize) -> crate::Undone {
        self.history().undo(steps, false, false).unwrap()
    }

    /// The mode and the content or target of everything in the work dir.
    fn snapshot(&self) -> Snapshot {
        let (mut all, mut pending) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            let mut content = Vec::new();
            if metadata.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if metadata.is_symlink() {
                content = path.read_link().unwrap().into_os_string().into_vec();
            } else if metadata.is_file() {
                content = fs::read(&path).unwrap();
            }
            let relative = path.strip_prefix(self.root.path()).unwrap().to_owned();
            all.insert(relative, (metadata.mode(), content));
        }
        all
    }

    fn stored(&self, folder: &str) -> Vec<PathBuf> {
        let entries = self.data_dir.join("history/v1").join(folder).read_dir();
        entries.unwrap().map(|it| it.unwrap().path()).collect()
    }

    /// A tree with every kind of thing that must come back, under `d`.
    fn sample() -> Self {
        let project = Self::new();
        let odd_name = std::ffi::OsString::from_vec(b"d/50% a\nb\xff".to_vec());
        fs::create_dir_all(project.path("d/empty/too")).unwrap();
        project
            .put("d/text", "中文\r\n")
            .put("d/private/key", [0, 159, 146, 150])
            .put("d/run", "#!/bin/sh\n")
            .put("d/read-only", "")
            .put(odd_name, "odd")
            .link("d/link", "text")
            .link("d/dangling", "/no/such place")
            .chmod("d/private", 0o700)
            .chmod("d/run", 0o755)
            .chmod("d/read-only", 0o444);
        project
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().map(|it| it.to_string()).unwrap_or_default();
    assert!(
        message.contains(expected),
        "expected {expected:?}, got {message:?}"
    );
}
