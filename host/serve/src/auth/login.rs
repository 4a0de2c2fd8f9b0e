//! A caller who was let in, with what is needed to check that again later.

use std::future::pending;
use std::sync::Arc;

use bx_core::Caller;

use super::forgejo::Account;
use super::key_file::Key;
use super::keyring::Keyring;
use super::oauth::Grant;
use super::{AuthError, Token};

#[derive(Clone)]
pub struct Login {
    pub caller: Arc<Caller>,
    pub(super) credential: Credential,
}

#[derive(Clone)]
pub(super) enum Credential {
    Local,
    Key(Arc<Keyring>, Arc<Key>, Token),
    Account(Arc<Account>),
    Grant(Arc<Grant>),
}

impl Login {
    pub(super) fn new(caller: Caller, credential: Credential) -> Self {
        let caller = Arc::new(caller);
        Self { caller, credential }
    }

    /// Takes note of a newer token of the same caller.
    pub(super) fn renew(&self, newer: &Credential) {
        if let (Credential::Grant(grant), Credential::Grant(newer)) = (&self.credential, newer) {
            grant.extend(newer);
        }
    }

    pub fn token(&self) -> Option<&Token> {
        match &self.credential {
            Credential::Local => None,
            Credential::Key(.., token) => Some(token),
            Credential::Account(account) => Some(&account.token),
            Credential::Grant(grant) => Some(&grant.token),
        }
    }

    /// The newest token that has come in this login's session.
    pub(super) fn latest_token(&self) -> Option<Token> {
        match &self.credential {
            Credential::Grant(grant) => Some(grant.latest_token()),
            _ => self.token().cloned(),
        }
    }

    /// Checks that what the caller has begun may go on.
    pub async fn confirm(&self) -> Result<(), AuthError> {
        match &self.credential {
            Credential::Local => Ok(()),
            Credential::Key(keyring, key, _) => keyring.confirm(key),
            Credential::Account(account) => account.confirm().await,
            Credential::Grant(grant) => grant.confirm().map(drop),
        }
    }

    /// Resolves once it may not.
    pub async fn revoked(&self) -> AuthError {
        match &self.credential {
            Credential::Local => pending().await,
            Credential::Key(keyring, key, _) => keyring.revocation_of(key).await,
            Credential::Account(account) => account.revoked().await,
            Credential::Grant(grant) => grant.ended().await,
        }
    }

    /// Resolves once the person has been shut out, so that all their work should end. A key that
    /// is rotated, a token that runs out and an outage do not count.
    pub async fn barred(&self) {
        match &self.credential {
            Credential::Local | Credential::Grant(_) => pending().await,
            Credential::Key(keyring, key, _) => keyring.end_of_holder(key).await,
            Credential::Account(account) => {
                while let AuthError::Outage(_) = account.revoked().await {}
            }
        }
    }
}
