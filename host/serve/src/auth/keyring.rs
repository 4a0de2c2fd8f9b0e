//! A running server's view of the key file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Caller, Identity};
use bx_os::FileStamp;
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
    stamp: Option<FileStamp>,
    holders: HashMap<String, Caller>,
}

impl Keys {
    fn new(stamp: Option<FileStamp>, keys: Vec<Key>) -> Self {
        let holders = keys.into_iter().map(|key| {
            let sets = key.sets();
            let identity = Some(Identity {
                id: format!("key:{}", key.id),
                name: key.name,
            });
            (key.sha256, Caller { identity, sets })
        });
        let holders = holders.collect();
        Self { stamp, holders }
    }
}

impl Keyring {
    pub fn follow(path: PathBuf) -> Result<Arc<Self>> {
        let keys = watch::Sender::new(Keys::new(FileStamp::of_path(&path), key_file::read(&path)?));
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
        let holders = &self.keys.borrow().holders;
        holders.get(&token.sha256()).cloned().ok_or_else(unknown)
    }

    pub async fn revocation_of(&self, token: &Token) -> AuthError {
        let (hash, mut keys) = (token.sha256(), self.keys.subscribe());
        let _ = keys.wait_for(|it| !it.holders.contains_key(&hash)).await;
        unknown()
    }

    fn refresh(&self) {
        if FileStamp::of_path(&self.path) == self.keys.borrow().stamp {
            return;
        }
        // Read under the lock, so that older content never replaces newer.
        self.keys.send_modify(|keys| {
            let stamp = FileStamp::of_path(&self.path);
            let read = key_file::read(&self.path);
            let read = read.inspect_err(|error| tracing::error!("no key is accepted: {error:#}"));
            *keys = Keys::new(stamp, read.unwrap_or_default());
        });
    }
}

fn unknown() -> AuthError {
    AuthError::Unknown("The API key is unknown or has been revoked".into())
}
