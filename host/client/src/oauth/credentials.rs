//! Puts a plugin's access token into its requests, and renews it.
//!
//! Many issuers let a refresh token be used only once, and end the whole sign-in if it comes a second
//! time. So processes take turns, and each reads the store again when its turn has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bx_os::FileStamp;
use parking_lot::Mutex;
use reqwest::{RequestBuilder, Response, StatusCode};
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::task::spawn_blocking;
use url::{Position, Url};

use super::store::{Login, Logins, Tokens};
use super::{LoginError, token_endpoint};
use crate::ClientError;
use crate::http::challenge_of;

/// After a renewal has failed, the issuer is left alone for this long.
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);

/// Is told a plugin's name and its secrets whenever those change, to keep them out of the log.
pub type HideTokens = fn(&str, &[&str]);

type Found = Result<Option<Arc<Login>>, LoginError>;

/// One plugin's sign-in to one server, which need not exist yet. It follows the store.
pub struct Credentials {
    pub(super) store: Logins,
    pub(super) plugin: String,
    /// Without the parts that may hold a secret.
    pub(super) url: String,
    hide: HideTokens,
    last_read: Mutex<(Option<FileStamp>, Found)>,
    /// The last renewal's failure. It is locked during a renewal.
    renewal: tokio::sync::Mutex<Option<(Instant, LoginError)>>,
    /// Whether the server has refused a fresh token, so that one more would not help.
    refuses_fresh_tokens: AtomicBool,
}

impl Credentials {
    pub fn new(store: Logins, plugin: &str, url: &Url, hide: HideTokens) -> Arc<Self> {
        let (origin, path) = (
            url.origin(),
            &url[Position::BeforePath..Position::AfterPath],
        );
        Arc::new(Self {
            store,
            plugin: plugin.to_owned(),
            url: origin.ascii_serialization() + path,
            hide,
            last_read: Mutex::new((None, Ok(None))),
            renewal: tokio::sync::Mutex::default(),
            refuses_fresh_tokens: AtomicBool::new(false),
        })
    }

    /// It changes when the user signs in or out, and not when a token is renewed.
    pub fn sign_in_id(&self) -> Option<String> {
        Some(self.current().ok()??.id.clone())
    }

    pub(super) fn owns(&self, login: &Login) -> bool {
        login.plugin == self.plugin && login.url == self.url
    }

    /// Reads the store only if it has changed.
    pub(super) fn current(&self) -> Found {
        let mut last_read = self.last_read.lock();
        let stamp = FileStamp::of_path(self.store.path());
        if stamp != last_read.0 {
            *last_read = (stamp, self.read());
        }
        last_read.1.clone()
    }

    fn read(&self) -> Found {
        let login = self.store.read()?.into_iter().find(|it| self.owns(it));
        if let Some(Login { tokens, client, .. }) = &login {
            let secrets = [&tokens.access].into_iter().chain(&tokens.refresh);
            let secrets = secrets.chain(&client.secret).map(String::as_str);
            (self.hide)(&self.plugin, &Vec::from_iter(secrets));
        }
        Ok(login.map(Arc::new))
    }

    /// Sends a request with the access token, if there is one. A server that answers 401 has not run
    /// the request, so it is sent once more with a new token.
    pub(crate) async fn send(
        self: &Arc<Self>,
        request: RequestBuilder,
    ) -> Result<Response, ClientError> {
        // A damaged store matters only to a server that turns out to need a token.
        let Ok(Some(mut login)) = self.current() else {
            return Ok(request.send().await?);
        };
        // If this fails, the old token may still work.
        if login.tokens.are_due()
            && let Ok(Some(renewed)) = self.renew(&login).await
        {
            login = renewed;
        }
        let second = request.try_clone();
        let mut response = request.bearer_auth(&login.tokens.access).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && !self.refuses_fresh_tokens.load(Relaxed)
            && let Some(second) = second
            && let Some(renewed) = self.renew(&login).await.map_err(ClientError::Login)?
            && renewed.tokens.access != login.tokens.access
        {
            response = second.bearer_auth(&renewed.tokens.access).send().await?;
        }
        let is_refused = response.status() == StatusCode::UNAUTHORIZED;
        self.refuses_fresh_tokens.store(is_refused, Relaxed);
        Ok(response)
    }

    /// What the user can do about a refusal, if signing in would help.
    pub(crate) fn advice_for(&self, response: &Response) -> Option<LoginError> {
        let challenge = WWWAuthenticateParams::parse(challenge_of(response), response.url());
        let command = match self.plugin.contains(' ') {
            true => format!("bx-mcp plugin login '{}'", self.plugin),
            false => format!("bx-mcp plugin login {}", self.plugin),
        };
        match response.status() {
            StatusCode::UNAUTHORIZED => Some(match self.current() {
                Err(error) => error,
                Ok(Some(_)) => LoginError::Expired { command },
                Ok(None) if challenge_of(response).contains("resource_metadata") => {
                    LoginError::Missing { command }
                }
                Ok(None) => LoginError::Unauthorized { command },
            }),
            StatusCode::FORBIDDEN if challenge.is_insufficient_scope() => {
                // The user will paste the command into a shell.
                let is_plain = |it: char| it.is_ascii_alphanumeric() || " _-.:/".contains(it);
                let scope = challenge
                    .scope
                    .filter(|it| it.len() < 500 && it.chars().all(is_plain));
                let command = format!(
                    "{command} --scope '{}'",
                    scope.as_deref().unwrap_or("SCOPE")
                );
                Some(LoginError::Scope { command })
            }
            _ => None,
        }
    }

    /// Returns the sign-in with newer tokens than those of `stale`, if any can be had.
    async fn renew(self: &Arc<Self>, stale: &Arc<Login>) -> Found {
        let (this, stale) = (self.clone(), stale.clone());
        // In a task of its own, a new refresh token is saved even if the call is cancelled.
        let renewal = tokio::spawn(async move {
            let mut last_failure = this.renewal.lock().await;
            if let Some((when, error)) = &*last_failure
                && when.elapsed() < RENEWAL_PAUSE
            {
                return Err(error.clone());
            }
            let outcome = this.renew_under_lock(&stale).await;
            *last_failure = (outcome.as_ref().err()).map(|it| (Instant::now(), it.clone()));
            outcome
        });
        renewal.await.map_err(failed)?
    }

    async fn renew_under_lock(&self, stale: &Login) -> Found {
        let (store, plugin) = (self.store.clone(), self.plugin.clone());
        let lock = spawn_blocking(move || store.lock_for_renewal(&plugin)).await;
        let _lock = lock.map_err(failed)?.map_err(failed)?;
        let login = match self.read()? {
            Some(login) if login.tokens == stale.tokens => login,
            newer => return Ok(newer),
        };
        let Some(token) = &login.tokens.refresh else {
            return Ok(Some(login));
        };
        let tokens = token_endpoint::refresh(&login, token)
            .await
            .map_err(failed)?;
        let tokens = tokens.unwrap_or_else(|| Tokens {
            refresh: None,
            ..login.tokens.clone()
        });
        // If the user has signed in or out meanwhile, that stands.
        let save = move |logins: &mut Vec<Login>| {
            if let Some(stored) = logins.iter_mut().find(|it| it.id == login.id) {
                stored.tokens = tokens;
            }
        };
        let store = self.store.clone();
        (spawn_blocking(move || store.update(save)).await).map_err(failed)??;
        self.read()
    }
}

fn failed(cause: impl ToString) -> LoginError {
    LoginError::Renewal(cause.to_string())
}
