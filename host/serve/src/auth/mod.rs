//! Decides who a caller is, from a token. It knows nothing of HTTP requests or of the protocol.

mod config;
mod expiry;
mod fetch;
mod forgejo;
pub mod key_file;
mod keyring;
mod login;
mod oauth;
mod token;
mod work_dirs;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bx_core::{Caller, Identity, Sets};
use sha2::{Digest, Sha256};

pub use config::{
    Allowed, AuthConfig, AuthMethod, ForgejoConfig, KeyRule, OAuthAllowed, OAuthConfig,
};
pub use expiry::Expiry;
use forgejo::Forgejo;
use keyring::Keyring;
use login::Credential;
pub use login::Login;
pub use oauth::METADATA_PATH;
use oauth::OAuth;
pub use token::Token;
pub use work_dirs::WorkDirTemplate;
use work_dirs::WorkDirs;

/// Why a caller is not let in. The text never contains a token.
#[derive(Clone, Debug)]
pub enum AuthError {
    /// The token is missing, or belongs to nobody.
    Unknown(String),
    /// The caller is known, but is not allowed in.
    Forbidden(String),
    /// The fault is not the caller's, as when Forgejo or the issuer could not be asked.
    Outage(String),
    /// An OAuth client can get in with another token.
    Challenge {
        cause: String,
        /// The error code of RFC 6750. `None` if no token came.
        error: Option<&'static str>,
        /// The value of `WWW-Authenticate`, which tells the client how to get one.
        header: String,
    },
}

impl AuthError {
    pub const INSUFFICIENT_SCOPE: &str = "insufficient_scope";
}

pub struct Authenticator {
    method: Method,
    work_dirs: Option<WorkDirs>,
}

enum Method {
    Keys(Arc<Keyring>, KeyRule),
    Forgejo(Box<Forgejo>),
    OAuth(Box<OAuth>),
}

impl Authenticator {
    /// `http_client` is called only if another server is to be asked.
    pub fn new(
        config: &AuthConfig,
        data_dir: &Path,
        http_client: fn() -> reqwest::ClientBuilder,
    ) -> Result<Self> {
        let method = match &config.method {
            AuthMethod::Keys(rule) => {
                let keyring = Keyring::follow(key_file::path(data_dir))?;
                if keyring.is_empty() && *rule != KeyRule::UnlessLocal {
                    tracing::warn!(
                        "every caller needs a key, and there is none yet; make one with `bx-mcp key add NAME`"
                    );
                }
                Method::Keys(keyring, *rule)
            }
            AuthMethod::Forgejo(config) => {
                Method::Forgejo(Forgejo::new(config, http_client())?.into())
            }
            AuthMethod::OAuth(config) => Method::OAuth(OAuth::new(config, http_client())?.into()),
        };
        let work_dirs = config.work_dir_template.clone().map(WorkDirs::new);
        Ok(Self { method, work_dirs })
    }

    /// The document at [`METADATA_PATH`], if callers sign in with OAuth.
    pub fn resource_metadata(&self) -> Option<String> {
        match &self.method {
            Method::OAuth(oauth) => Some(oauth.metadata().to_string()),
            _ => None,
        }
    }

    pub async fn authenticate(
        &self,
        token: Option<&Token>,
        is_local: bool,
    ) -> Result<Login, AuthError> {
        let (mut caller, credential) = self.identify(token, is_local).await?;
        if let (Some(work_dirs), Some(identity), None) =
            (&self.work_dirs, &caller.identity, &caller.work_dir)
        {
            caller.work_dir = Some(work_dirs.of(identity)?);
        }
        Ok(Login::new(caller, credential))
    }

    /// Authenticates a caller again who was let in under earlier settings.
    pub async fn readmit(&self, login: &Login) -> Result<Login, AuthError> {
        if let (Method::OAuth(oauth), Credential::Grant(grant)) = (&self.method, &login.credential)
        {
            oauth.ensure_still_allowed(grant)?;
        }
        let token = login.latest_token();
        self.authenticate(token.as_ref(), token.is_none()).await
    }

    /// Checks that a further request of a session, with `token`, comes from the session's `owner`.
    pub async fn authenticate_owner(
        &self,
        owner: &Login,
        token: Option<&Token>,
        is_local: bool,
    ) -> Result<(), AuthError> {
        // The settings may have changed since the session opened. And an OAuth session outlives its
        // first token, so that token is checked like any other.
        let can_confirm = match (&self.method, &owner.credential) {
            (Method::Keys(..), Credential::Key(..)) => true,
            (Method::Forgejo(forgejo), Credential::Account(account)) => {
                forgejo.vouches_for(account)
            }
            _ => false,
        };
        if !can_confirm || token != owner.token() {
            let (caller, credential) = self.identify(token, is_local).await?;
            if caller.id() != owner.caller.id() {
                let cause = "This session belongs to another caller";
                return Err(AuthError::Forbidden(cause.into()));
            }
            owner.renew(&credential);
        }
        owner.confirm().await
    }

    async fn identify(
        &self,
        token: Option<&Token>,
        is_local: bool,
    ) -> Result<(Caller, Credential), AuthError> {
        let required = |what| {
            let cause =
                || format!("Authentication required: send {what} as `Authorization: Bearer`");
            token.ok_or_else(|| AuthError::Unknown(cause()))
        };
        let person = |identity: Identity| Caller {
            identity: Some(identity),
            ..Caller::LOCAL
        };
        match &self.method {
            Method::Keys(keyring, rule) => {
                let needs_none = is_local && *rule == KeyRule::UnlessLocal;
                if needs_none && token.is_none() {
                    return Ok((Caller::LOCAL, Credential::Local));
                }
                let token = required("a key from `bx-mcp key add`")?;
                let key = match keyring.find(token) {
                    // A wrong key, such as a placeholder in an editor's config, is no worse than none.
                    Err(_) if needs_none => return Ok((Caller::LOCAL, Credential::Local)),
                    key => key?,
                };
                keyring::ensure_in_force(&key)?;
                let mut caller = key.holder();
                if *rule != KeyRule::AlwaysAndBySet {
                    caller.sets = Sets::Every;
                }
                Ok((caller, Credential::Key(keyring.clone(), key, token.clone())))
            }
            Method::Forgejo(forgejo) => {
                let account = forgejo.account(required("a Forgejo access token")?)?;
                Ok((
                    person(account.identify().await?),
                    Credential::Account(account),
                ))
            }
            Method::OAuth(oauth) => {
                // Boxed, so that the other methods' futures stay small.
                let (identity, grant) = Box::pin(oauth.identify(token)).await?;
                Ok((person(identity), Credential::Grant(grant.into())))
            }
        }
    }
}

/// A hash that is the same in every release, since ids and the names of folders are made of it.
fn fingerprint(text: &str) -> u128 {
    let hash = Sha256::digest(text);
    (hash.iter().take(16)).fold(0, |high, byte| high << 8 | u128::from(*byte))
}
