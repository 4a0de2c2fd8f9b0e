//! Decides who a caller is, from a token. It knows nothing of HTTP requests or of the protocol.

mod config;
mod forgejo;
pub mod key_file;
mod keyring;
mod token;

use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bx_core::{Caller, Sets};

pub use config::{Allowed, AuthConfig, ForgejoConfig, KeyRule};
use forgejo::{Account, Forgejo};
use keyring::Keyring;
pub use token::Token;

/// Why a caller is not let in. The text never contains a token.
#[derive(Clone, Debug)]
pub enum AuthError {
    /// The token is missing, or belongs to nobody.
    Unknown(String),
    /// The caller is known, but is not allowed in.
    Forbidden(String),
    /// Forgejo could not be asked.
    Outage(String),
}

pub enum Authenticator {
    Keys(Arc<Keyring>, KeyRule),
    Forgejo(Box<Forgejo>),
}

/// A caller who was let in, with what is needed to check that again later.
#[derive(Clone)]
pub struct Login {
    pub caller: Arc<Caller>,
    proof: Proof,
}

#[derive(Clone)]
enum Proof {
    Local,
    Key(Arc<Keyring>, Token),
    Account(Arc<Account>),
}

impl Authenticator {
    /// `http_client` is called only if Forgejo is to be asked.
    pub fn new(
        config: &AuthConfig,
        data_dir: &Path,
        http_client: fn() -> reqwest::ClientBuilder,
    ) -> Result<Self> {
        Ok(match config {
            AuthConfig::Keys(rule) => {
                let keyring = Keyring::follow(key_file::path(data_dir))?;
                if keyring.is_empty() && *rule != KeyRule::UnlessLocal {
                    tracing::warn!(
                        "every caller needs a key, and there is none yet; make one with `bx-mcp key add NAME`"
                    );
                }
                Self::Keys(keyring, *rule)
            }
            AuthConfig::Forgejo(config) => {
                Self::Forgejo(Forgejo::new(config, http_client())?.into())
            }
        })
    }

    pub async fn authenticate(
        &self,
        token: Option<&Token>,
        is_local: bool,
    ) -> Result<Login, AuthError> {
        let required = |what| {
            let cause =
                || format!("Authentication required: send {what} as `Authorization: Bearer`");
            token.ok_or_else(|| AuthError::Unknown(cause()))
        };
        let (caller, proof) = match self {
            Self::Keys(keyring, rule) => {
                let token = required("a key from `bx-mcp key add`");
                match token.and_then(|token| Ok((keyring.holder_of(token)?, token))) {
                    Ok((mut caller, token)) => {
                        if *rule != KeyRule::AlwaysAndBySet {
                            caller.sets = Sets::Every;
                        }
                        (caller, Proof::Key(keyring.clone(), token.clone()))
                    }
                    // A wrong key, such as a placeholder in an editor's config, is no worse than none.
                    Err(_) if is_local && *rule == KeyRule::UnlessLocal => {
                        (Caller::LOCAL, Proof::Local)
                    }
                    Err(error) => return Err(error),
                }
            }
            Self::Forgejo(forgejo) => {
                let account = forgejo.account(required("a Forgejo access token")?)?;
                let (identity, sets) = (Some(account.identify().await?), Sets::Every);
                (Caller { identity, sets }, Proof::Account(account))
            }
        };
        let caller = Arc::new(caller);
        Ok(Login { caller, proof })
    }
}

impl Login {
    pub fn token(&self) -> Option<&Token> {
        match &self.proof {
            Proof::Local => None,
            Proof::Key(_, token) => Some(token),
            Proof::Account(account) => Some(&account.token),
        }
    }

    /// Checks that the caller would still be let in.
    pub async fn confirm(&self) -> Result<(), AuthError> {
        match &self.proof {
            Proof::Local => Ok(()),
            Proof::Key(keyring, token) => keyring.holder_of(token).map(drop),
            Proof::Account(account) => account.confirm().await,
        }
    }

    /// Resolves once the caller would no longer be let in.
    pub async fn revoked(&self) -> AuthError {
        match &self.proof {
            Proof::Local => pending().await,
            Proof::Key(keyring, token) => keyring.revocation_of(token).await,
            Proof::Account(account) => account.revoked().await,
        }
    }
}
