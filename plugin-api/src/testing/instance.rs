//! What one test's plugin has to itself, where a real one has a process and a data dir.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io, process};

use serde_json::Value;

use crate::Mutex;
use crate::export::Exports;

/// One run of a plugin. Its state goes when it is dropped.
pub struct Instance {
    pub id: u64,
    pub exports: &'static Exports,
    pub manifest: Mutex<Option<Result<Value, String>>>,
}

/// A new, empty folder, which is removed when this is dropped.
pub struct ScratchFolder(pub PathBuf);

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Instance {
    pub fn new(exports: &'static Exports) -> Arc<Self> {
        Arc::new(Self {
            id: next_id(),
            exports,
            manifest: Mutex::default(),
        })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.exports.forget(self.id);
    }
}

impl ScratchFolder {
    /// If the folder cannot be made, a tool that writes there says why.
    pub fn new(parent: &Path) -> Self {
        loop {
            let path = parent.join(format!("bx-plugin-test-{}-{}", process::id(), next_id()));
            if !fs::create_dir(&path).is_err_and(|it| it.kind() == io::ErrorKind::AlreadyExists) {
                return Self(path);
            }
        }
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
