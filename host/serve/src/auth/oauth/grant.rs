//! How long an OAuth caller's open streams and calls may go on. Each newer token extends that.

use std::time::Duration;

use jsonwebtoken::get_current_timestamp;
use parking_lot::Mutex;

use crate::auth::{AuthError, Token};

/// A sleep does not count the time in which the machine is suspended, so none is longer than this.
const MAX_SLEEP: Duration = Duration::from_secs(60);

pub struct Grant {
    /// The token that it began with.
    pub token: Token,
    /// Its end, in seconds since 1970, and the token that set it.
    latest: Mutex<(u64, Token)>,
}

impl Grant {
    pub fn new(token: &Token, end: u64) -> Self {
        Self {
            token: token.clone(),
            latest: Mutex::new((end, token.clone())),
        }
    }

    pub fn extend(&self, newer: &Self) {
        let newer = newer.latest.lock().clone();
        let mut latest = self.latest.lock();
        if newer.0 >= latest.0 {
            *latest = newer;
        }
    }

    pub fn latest_token(&self) -> Token {
        self.latest.lock().1.clone()
    }

    /// Returns the time that is left.
    pub fn confirm(&self) -> Result<Duration, AuthError> {
        let end = self.latest.lock().0;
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
