//! Keeps the issuer's public keys up to date, while the issuer rotates them or is down.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::discovery::{self, PublicKey};
use crate::auth::OAuthConfig;

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Anybody can send a token with an unknown key, and so cause a fetch. At most this many are made
/// in each `oauth_recheck`.
const MAX_FETCHES: u32 = 30;

pub struct KeySet {
    config: OAuthConfig,
    client: reqwest::Client,
    /// The last keys that came, and when.
    keys: Mutex<Option<(Instant, Arc<[PublicKey]>)>>,
    /// When the last fetch ended, and how. It is locked during a fetch, so callers share one.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
}

impl KeySet {
    /// Fetches the keys in the background, now and then regularly.
    pub fn follow(config: OAuthConfig, client: reqwest::Client) -> Arc<Self> {
        let interval = config.recheck;
        let set = Arc::new(Self {
            config,
            client,
            keys: Mutex::default(),
            last_fetch: tokio::sync::Mutex::default(),
        });
        let followed = Arc::downgrade(&set);
        tokio::spawn(async move {
            while let Some(set) = Weak::upgrade(&followed) {
                // A failure has been logged, and the last keys stay.
                let _ = set.fetch().await;
                sleep(interval).await;
            }
        });
        set
    }

    /// Never waits. It is empty before the first fetch, and once an outage has outlasted its grace.
    pub fn current(&self) -> Arc<[PublicKey]> {
        let OAuthConfig { recheck, grace, .. } = self.config;
        match &*self.keys.lock() {
            Some((came, keys)) if came.elapsed() < recheck.saturating_add(grace) => keys.clone(),
            _ => Arc::default(),
        }
    }

    /// Fetches the keys, unless that has just been tried. The error speaks of the issuer as "it".
    pub async fn refresh(self: &Arc<Self>) -> Result<(), String> {
        // In a task of its own, the fetch ends even if the caller hangs up.
        let fetched = tokio::spawn(self.clone().fetch()).await;
        fetched.map_err(|error| error.to_string())?
    }

    async fn fetch(self: Arc<Self>) -> Result<(), String> {
        let (asked, pause) = (Instant::now(), self.config.recheck / MAX_FETCHES);
        let mut last_fetch = self.last_fetch.lock().await;
        if let Some((ended, outcome)) = &*last_fetch
            && asked.saturating_duration_since(*ended) <= pause
        {
            return outcome.clone();
        }
        let issuer = &self.config.issuer;
        let keys = timeout(FETCH_TIMEOUT, discovery::public_keys(&self.client, issuer)).await;
        let keys = keys.unwrap_or_else(|_| Err(format!("it timed out after {FETCH_TIMEOUT:?}")));
        let outcome = keys.map(|keys| *self.keys.lock() = Some((Instant::now(), keys.into())));
        let previous = last_fetch.replace((Instant::now(), outcome.clone()));
        if let Err(cause) = &outcome
            && previous.is_none_or(|(_, it)| it != outcome)
        {
            tracing::warn!("cannot get the keys of the OAuth issuer {issuer}: {cause}");
        }
        outcome
    }
}
