//! A running server's view of the key file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use bx_core::{Event, Registry};
use bx_os::FileStamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::key_file::{self, Key};
use super::{AuthError, Token};

/// Each new request checks the file. The poll finds a change for the streams and calls that are
/// open, and for the log.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Open sessions outlive a change of the settings. With one keyring for all, each change of a key
/// is still reported once.
static FOLLOWED: Mutex<Weak<Keyring>> = Mutex::new(Weak::new());

pub struct Keyring {
    path: PathBuf,
    keys: watch::Sender<Keys>,
}

struct Keys {
    stamp: Option<FileStamp>,
    /// While it is, no key is accepted, and the rest is as it was when the file was last read.
    is_damaged: bool,
    by_hash: HashMap<String, Arc<Key>>,
    /// The keys that were in force at the last check.
    by_id: HashMap<String, Arc<Key>>,
}

impl Keys {
    fn find(&self, hash: &str) -> Result<&Arc<Key>, AuthError> {
        let key = self.by_hash.get(hash).filter(|_| !self.is_damaged);
        key.ok_or_else(|| AuthError::Unknown("The API key is unknown or has been revoked".into()))
    }

    /// A session has the rights that its key had at first, so it ends if those change.
    fn confirm(&self, key: &Key) -> Result<(), AuthError> {
        let current = self.find(&key.sha256)?;
        if !current.has_rights_of(key) {
            let cause = "The API key's rights have changed; connect again";
            return Err(AuthError::Unknown(cause.into()));
        }
        ensure_in_force(current)
    }

    fn have_expired(&self) -> bool {
        self.by_id.values().any(|key| key.has_expired())
    }

    /// Takes in new content, if there is any, and returns what has changed.
    fn update(&mut self, keys: Option<Vec<Key>>) -> Vec<(Arc<Key>, &'static str)> {
        if let Some(keys) = keys {
            let by_hash = |key: Key| (key.sha256.clone(), Arc::new(key));
            self.by_hash = keys.into_iter().map(by_hash).collect();
        }
        let mut before = std::mem::take(&mut self.by_id);
        let mut changes = Vec::new();
        for key in self.by_hash.values() {
            let is_in_force = !key.has_expired();
            let change = match before.remove(&key.id) {
                None => is_in_force.then_some("added"),
                Some(_) if !is_in_force => Some("expired"),
                Some(old) if old.sha256 != key.sha256 => Some("rotated"),
                Some(old) => (old != *key).then_some("changed"),
            };
            changes.extend(change.map(|it| (key.clone(), it)));
            if is_in_force {
                self.by_id.insert(key.id.clone(), key.clone());
            }
        }
        changes.extend(before.into_values().map(|key| (key, "revoked")));
        changes
    }
}

impl Keyring {
    pub fn follow(path: PathBuf) -> Result<Arc<Self>> {
        if let Some(keyring) = FOLLOWED.lock().upgrade().filter(|it| it.path == path) {
            return Ok(keyring);
        }
        let mut keys = Keys {
            stamp: FileStamp::of_path(&path),
            is_damaged: false,
            by_hash: HashMap::new(),
            by_id: HashMap::new(),
        };
        keys.update(Some(key_file::read(&path)?));
        let keys = watch::Sender::new(keys);
        let keyring = Arc::new(Self { path, keys });
        let followed = Arc::downgrade(&keyring);
        *FOLLOWED.lock() = followed.clone();
        tokio::spawn(async move {
            while let Some(keyring) = followed.upgrade() {
                keyring.refresh();
                if keyring.keys.borrow().have_expired() {
                    keyring.keys.send_modify(|keys| report(keys.update(None)));
                }
                drop(keyring);
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        });
        Ok(keyring)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.borrow().by_id.is_empty()
    }

    /// The key may have expired.
    pub fn find(&self, token: &Token) -> Result<Arc<Key>, AuthError> {
        self.refresh();
        self.keys.borrow().find(&token.sha256()).cloned()
    }

    pub fn confirm(&self, key: &Key) -> Result<(), AuthError> {
        self.refresh();
        self.keys.borrow().confirm(key)
    }

    /// Resolves once `key` opens nothing, which includes a rotation.
    pub async fn revocation_of(&self, key: &Key) -> AuthError {
        let mut keys = self.keys.subscribe();
        loop {
            if let Err(error) = keys.borrow_and_update().confirm(key) {
                return error;
            }
            // This cannot fail, since the sender is a part of `self`.
            let _ = keys.changed().await;
        }
    }

    /// Resolves once the holder of `key` has no key in force. A damaged file does not count.
    pub async fn end_of_holder(&self, key: &Key) {
        let mut keys = self.keys.subscribe();
        let _ = keys.wait_for(|it| !it.by_id.contains_key(&key.id)).await;
    }

    fn refresh(&self) {
        if FileStamp::of_path(&self.path) == self.keys.borrow().stamp {
            return;
        }
        // Read under the lock, so that older content never replaces newer.
        self.keys.send_modify(|keys| {
            keys.stamp = FileStamp::of_path(&self.path);
            let read = key_file::read(&self.path);
            let read = read.inspect_err(|error| tracing::error!("no key is accepted: {error:#}"));
            keys.is_damaged = read.is_err();
            report(keys.update(read.ok()));
        });
    }
}

pub fn ensure_in_force(key: &Key) -> Result<(), AuthError> {
    match key.expires.filter(|_| key.has_expired()) {
        Some(time) => Err(AuthError::Unknown(format!(
            "The API key of {} expired at {time}",
            key.name
        ))),
        None => Ok(()),
    }
}

fn report(changes: Vec<(Arc<Key>, &'static str)>) {
    for (key, change) in changes {
        let (name, id) = (&key.name, &key.caller_id());
        tracing::info!("key {change}: {name:?}");
        Registry::global().emit(Event::Key { name, id, change });
    }
}
