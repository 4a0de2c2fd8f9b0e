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
    pub(super) proof: Proof,
}

#[derive(Clone)]
pub(super) enum Proof {
    Local,
    Key(Arc<Keyring>, Arc<Key>, Token),
    Account(Arc<Account>),
    Grant(Arc<Grant>),
}

impl Login {
    pub(super) fn new(caller: Caller, proof: Proof) -> Self {
        let caller = Arc::new(caller);
        Self { caller, proof }
    }

    /// Takes note of a newer token of the same caller.
    pub(super) fn renew(&self, newer: &Proof) {
        if let (Proof::Grant(grant), Proof::Grant(newer)) = (&self.proof, newer) {
            grant.extend(newer);
        }
    }

    pub fn token(&self) -> Option<&Token> {
        match &self.proof {
            Proof::Local => None,
            Proof::Key(.., token) => Some(token),
            Proof::Account(account) => Some(&account.token),
            Proof::Grant(grant) => Some(&grant.token),
        }
    }

    /// The newest token that has come in this login's session.
    pub(super) fn latest_token(&self) -> Option<Token> {
        match &self.proof {
            Proof::Grant(grant) => Some(grant.latest_token()),
            _ => self.token().cloned(),
        }
    }

    /// Checks that what the caller has begun may go on.
    pub async fn confirm(&self) -> Result<(), AuthError> {
        match &self.proof {
            Proof::Local => Ok(()),
            Proof::Key(keyring, key, _) => keyring.confirm(key),
            Proof::Account(account) => account.confirm().await,
            Proof::Grant(grant) => grant.confirm().map(drop),
        }
    }

    /// Resolves once it may not.
    pub async fn revoked(&self) -> AuthError {
        match &self.proof {
            Proof::Local => pending().await,
            Proof::Key(keyring, key, _) => keyring.revocation_of(key).await,
            Proof::Account(account) => account.revoked().await,
            Proof::Grant(grant) => grant.ended().await,
        }
    }

    /// Resolves once the person has been shut out, so that all their work should end. A key that
    /// is rotated, a token that runs out and an outage do not count.
    pub async fn barred(&self) {
        match &self.proof {
            Proof::Local | Proof::Grant(_) => pending().await,
            Proof::Key(keyring, key, _) => keyring.end_of_holder(key).await,
            Proof::Account(account) => while let AuthError::Outage(_) = account.revoked().await {},
        }
    }
}
