//! A running server's view of the key file.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Caller, Identity};
use tokio::sync::watch;

use super::key_file::{self, Key};
use super::{AuthError, Token};

/// Each new request checks the file. The poll finds a revocation for the streams and calls that are open.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Keyring {
    path: PathBuf,
    keys: watch::Sender<Keys>,
}

struct Keys {
    stamp: Stamp,
    holders: HashMap<String, Caller>,
}

type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Keys {
    fn new(stamp: Stamp, keys: Vec<Key>) -> Self {
        let holders = keys.into_iter().map(|key| {
            let sets = key.sets();
            let identity = Some(Identity {
                id: format!("key:{}", key.id),
                name: key.name,
            });
            (key.sha256, Caller { identity, sets })
        });
        Self {
            stamp,
            holders: holders.collect(),
        }
    }
}

impl Keyring {
    pub fn follow(path: PathBuf) -> Result<Arc<Self>> {
        let keys = watch::Sender::new(Keys::new(stamp(&path), key_file::read(&path)?));
        let keyring = Arc::new(Self { path, keys });
        let followed = keyring.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                if followed.keys.receiver_count() > 0 {
                    followed.refresh();
                }
            }
        });
        Ok(keyring)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.borrow().holders.is_empty()
    }

    pub fn holder_of(&self, token: &Token) -> Result<Caller, AuthError> {
        self.refresh();
        self.keys
            .borrow()
            .holders
            .get(&token.sha256())
            .cloned()
            .ok_or_else(unknown)
    }

    pub async fn revocation_of(&self, token: &Token) -> AuthError {
        let hash = token.sha256();
        let _ = self
            .keys
            .subscribe()
            .wait_for(|keys| !keys.holders.contains_key(&hash))
            .await;
        unknown()
    }

    fn refresh(&self) {
        if stamp(&self.path) == self.keys.borrow().stamp {
            return;
        }
        // Read under the lock, so that older content never replaces newer.
        self.keys.send_modify(|keys| {
            let stamp = stamp(&self.path);
            *keys = match key_file::read(&self.path) {
                Ok(read) => Keys::new(stamp, read),
                Err(error) => {
                    tracing::error!("no key is accepted: {error:#}");
                    Keys::new(stamp, Vec::new())
                }
            };
        });
    }
}

fn unknown() -> AuthError {
    AuthError::Unknown("The API key is unknown or has been revoked".into())
}
