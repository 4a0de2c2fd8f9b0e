//! How long an OAuth caller's open streams and calls may go on. Each newer token extends that.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::get_current_timestamp;
use parking_lot::Mutex;

use super::claims::Claims;
use crate::auth::{AuthError, Token};

/// A sleep does not count the time in which the machine is suspended, so none is longer than this.
const MAX_SLEEP: Duration = Duration::from_secs(60);

pub struct Grant {
    /// The token that it began with.
    pub token: Token,
    latest: Mutex<Latest>,
}

#[derive(Clone)]
struct Latest {
    /// In seconds since 1970.
    end: u64,
    token: Token,
    claims: Arc<Claims>,
}

impl Grant {
    pub(super) fn new(token: &Token, claims: Claims, end: u64) -> Self {
        let (token, claims) = (token.clone(), claims.into());
        Self {
            token: token.clone(),
            latest: Mutex::new(Latest { end, token, claims }),
        }
    }

    pub fn extend(&self, newer: &Self) {
        let newer = newer.latest.lock().clone();
        let mut latest = self.latest.lock();
        if newer.end >= latest.end {
            *latest = newer;
        }
    }

    pub fn latest_token(&self) -> Token {
        self.latest.lock().token.clone()
    }

    pub(super) fn latest_claims(&self) -> Arc<Claims> {
        self.latest.lock().claims.clone()
    }

    /// Returns the time that is left.
    pub fn confirm(&self) -> Result<Duration, AuthError> {
        let end = self.latest.lock().end;
        match end.checked_sub(get_current_timestamp()) {
            Some(seconds) => Ok(Duration::from_secs(seconds.saturating_add(1))),
            None => Err(AuthError::Unknown(
                "The access token has expired, and no newer one has come".into(),
            )),
        }
    }

    pub async fn ended(&self) -> AuthError {
        loop {
            match self.confirm() {
                Ok(left) => tokio::time::sleep(left.min(MAX_SLEEP)).await,
                Err(error) => return error,
            }
        }
    }
}
