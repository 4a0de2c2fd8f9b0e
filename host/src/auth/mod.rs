//! Decides who a caller is, from a token. It knows nothing of HTTP requests or of the protocol.

mod forgejo;
pub mod key_file;
mod keyring;
mod token;

use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::config::{AuthConfig, KeyRule, Sets};
use crate::dispatch::Caller;
use forgejo::{Account, Forgejo};
use keyring::Keyring;
pub use token::Token;

/// Why a caller is kept out, in words that never hold a token.
#[derive(Clone, Debug)]
pub enum Denial {
    /// The token is missing, or is nobody's.
    Unknown(String),
    /// The caller is known, and not welcome.
    Forbidden(String),
    /// Forgejo gave no verdict.
    Outage(String),
}

pub struct Gate(Method);

enum Method {
    Keys(Arc<Keyring>, KeyRule),
    Forgejo(Box<Forgejo>),
}

/// A caller who was let in, and the means to tell whether they still would be.
#[derive(Clone)]
pub struct Pass {
    pub caller: Arc<Caller>,
    proof: Proof,
}

#[derive(Clone)]
enum Proof {
    Local,
    Key(Arc<Keyring>, Token),
    Account(Arc<Account>),
}

impl Gate {
    pub fn new(config: &AuthConfig, data_dir: &Path) -> Result<Self> {
        Ok(Self(match config {
            AuthConfig::Keys(rule) => {
                let keyring = Keyring::follow(key_file::path(data_dir))?;
                if keyring.is_empty() && *rule != KeyRule::UnlessLocal {
                    tracing::warn!(
                        "every caller needs a key, and there is none yet; make one with `bx-mcp key add NAME`"
                    );
                }
                Method::Keys(keyring, *rule)
            }
            AuthConfig::Forgejo(config) => Method::Forgejo(Box::new(Forgejo::new(config)?)),
        }))
    }

    pub async fn admit(&self, token: Option<&Token>, is_local: bool) -> Result<Pass, Denial> {
        let missing = |what| {
            Denial::Unknown(format!(
                "Authentication required: send {what} as `Authorization: Bearer`"
            ))
        };
        match &self.0 {
            Method::Keys(keyring, rule) => {
                let token = token.ok_or_else(|| missing("a key from `bx-mcp key add`"));
                match token.and_then(|token| Ok((keyring.holder_of(token)?, token))) {
                    Ok((mut caller, token)) => {
                        if *rule != KeyRule::AlwaysAndBySet {
                            caller.sets = Sets::Every;
                        }
                        Ok(Pass::new(
                            caller,
                            Proof::Key(keyring.clone(), token.clone()),
                        ))
                    }
                    // A wrong key, such as a placeholder in an editor's config, is no worse than none.
                    Err(_) if is_local && *rule == KeyRule::UnlessLocal => {
                        Ok(Pass::new(Caller::LOCAL, Proof::Local))
                    }
                    Err(denial) => Err(denial),
                }
            }
            Method::Forgejo(forgejo) => {
                let account =
                    forgejo.account(token.ok_or_else(|| missing("a Forgejo access token"))?)?;
                let caller = Caller {
                    identity: Some(account.identify().await?),
                    sets: Sets::Every,
                };
                Ok(Pass::new(caller, Proof::Account(account)))
            }
        }
    }

    /// For a further request of a session, which need bring no token, and may bring only its owner's.
    pub async fn readmit(
        &self,
        owner: &Pass,
        token: Option<&Token>,
        is_local: bool,
    ) -> Result<(), Denial> {
        let is_owner = match (token, owner.token()) {
            (None, Some(_)) => true,
            (Some(brought), Some(own)) if brought == own => true,
            _ => self.admit(token, is_local).await?.id() == owner.id(),
        };
        if !is_owner {
            return Err(Denial::Forbidden(
                "This session belongs to another caller".into(),
            ));
        }
        owner.confirm().await
    }
}

impl Pass {
    fn new(caller: Caller, proof: Proof) -> Self {
        Self {
            caller: Arc::new(caller),
            proof,
        }
    }

    fn id(&self) -> Option<&str> {
        self.caller
            .identity
            .as_ref()
            .map(|identity| identity.id.as_str())
    }

    pub fn token(&self) -> Option<&Token> {
        match &self.proof {
            Proof::Local => None,
            Proof::Key(_, token) => Some(token),
            Proof::Account(account) => Some(&account.token),
        }
    }

    /// Whether the caller would still be let in.
    pub async fn confirm(&self) -> Result<(), Denial> {
        match &self.proof {
            Proof::Local => Ok(()),
            Proof::Key(keyring, token) => keyring.holder_of(token).map(drop),
            Proof::Account(account) => account.confirm().await,
        }
    }

    /// Resolves once the caller would no longer be let in.
    pub async fn lapse(&self) -> Denial {
        match &self.proof {
            Proof::Local => pending().await,
            Proof::Key(keyring, token) => keyring.revocation_of(token).await,
            Proof::Account(account) => account.lapse().await,
        }
    }
}
