//! Asks Forgejo who owns a token. The text of a reply is never logged or passed on, since a 401
//! repeats the token.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use bx_core::Identity;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Verdict;
use crate::auth::{Allowed, AuthError, ForgejoConfig, Token, fetch};

/// Further requests wait, so that strangers cannot flood Forgejo through this server.
const MAX_OPEN_REQUESTS: usize = 32;
const MAX_PAGES: u32 = 40;

pub struct Api {
    pub config: ForgejoConfig,
    client: reqwest::Client,
    newcomers: Semaphore,
    /// Rechecks have their own queue. Otherwise a flood of bad tokens would look like an outage, and
    /// delay a revocation.
    rechecks: Semaphore,
    is_down: AtomicBool,
}

#[derive(Deserialize)]
struct User {
    id: i64,
    login: String,
}

#[derive(Deserialize)]
struct Team {
    name: String,
    organization: Organization,
}

/// `username` is the older key for `name`.
#[derive(Deserialize)]
struct Organization {
    name: Option<String>,
    username: Option<String>,
}

impl Api {
    pub fn new(config: ForgejoConfig, client: reqwest::ClientBuilder) -> reqwest::Result<Self> {
        Ok(Self {
            config,
            client: client.redirect(redirect::Policy::none()).build()?,
            newcomers: Semaphore::new(MAX_OPEN_REQUESTS),
            rechecks: Semaphore::new(MAX_OPEN_REQUESTS),
            is_down: AtomicBool::new(false),
        })
    }

    pub async fn identify(&self, token: &Token, is_recheck: bool) -> Verdict {
        let limit = self.config.timeout;
        let verdict = timeout(limit, self.ask(token, is_recheck)).await;
        let verdict =
            verdict.unwrap_or_else(|_| Err(outage(format!("it timed out after {limit:?}"))));
        let is_down = matches!(verdict, Err(AuthError::Outage(_)));
        let was_down = self.is_down.swap(is_down, Ordering::Relaxed);
        if let (Err(AuthError::Outage(cause)), false) = (&verdict, was_down) {
            tracing::warn!("new callers are refused. {cause}");
        }
        verdict
    }

    async fn ask(&self, token: &Token, is_recheck: bool) -> Verdict {
        let queue = match is_recheck {
            true => &self.rechecks,
            false => &self.newcomers,
        };
        let _permit = queue.acquire().await;
        let User { id, login } = self.get("user", token).await?;
        if !self.allows(&login, token).await? {
            return Err(AuthError::Forbidden(format!(
                "The Forgejo account {login} is not on this server's allow list"
            )));
        }
        let (id, name) = (format!("forgejo:{id}"), login);
        Ok(Identity { id, name })
    }

    async fn allows(&self, login: &str, token: &Token) -> Result<bool, AuthError> {
        let Some(allowed) = &self.config.allow else {
            return Ok(true);
        };
        let is_own =
            |it: &Allowed| matches!(it, Allowed::Login(name) if name.eq_ignore_ascii_case(login));
        if allowed.iter().any(is_own) {
            return Ok(true);
        }
        if allowed.iter().all(|it| matches!(it, Allowed::Login(_))) {
            return Ok(false);
        }
        // Members of an organisation are in one of its teams, and listing those needs no further scope.
        let is_allowed = |team: &Team| allowed.iter().any(|it| team.is(it));
        match self.has_any("user/teams", token, is_allowed).await {
            Err(AuthError::Forbidden(_)) => {}
            verdict => return verdict,
        }
        // Newer Giteas hide teams from a token that is limited to public things, but may list its
        // public organisations.
        let is_allowed = |own: &Organization| {
            allowed.iter().any(|it| matches!(it, Allowed::Members { organization, team: None } if own.is(organization)))
        };
        match self.has_any("user/orgs", token, is_allowed).await {
            Ok(false) | Err(AuthError::Forbidden(_)) => Err(AuthError::Forbidden(format!(
                "Forgejo does not show the teams of {login} to this token; make one that is not limited to public repositories and organizations, with the scopes read:user and read:organization"
            ))),
            verdict => verdict,
        }
    }

    /// Whether any page of `list` has an item that `is_wanted`.
    async fn has_any<T: DeserializeOwned>(
        &self,
        list: &str,
        token: &Token,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<bool, AuthError> {
        for page in 1..=MAX_PAGES {
            let path = format!("{list}?page={page}&limit=50");
            let items: Vec<T> = self.get(&path, token).await?;
            if items.iter().any(&is_wanted) {
                return Ok(true);
            }
            // A short page need not be the last: the server may have a smaller limit.
            if items.is_empty() {
                break;
            }
        }
        Ok(false)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, token: &Token) -> Result<T, AuthError> {
        let mut credentials =
            HeaderValue::try_from(format!("token {}", token.expose())).map_err(outage)?;
        credentials.set_sensitive(true);
        let url = format!("{}api/v1/{path}", self.config.server);
        let request = self.client.get(url).header(AUTHORIZATION, credentials);
        let reply = request.send().await;
        let reply = reply.map_err(|error| outage(fetch::root_cause(error)))?;
        let unknown = "Forgejo does not know this token; it is wrong or has been revoked";
        let refused = "Forgejo refuses this token: it lacks the scope read:user, or its account is barred or must first change its password or set up 2FA";
        match reply.status() {
            StatusCode::OK => Ok(()),
            StatusCode::UNAUTHORIZED => Err(AuthError::Unknown(unknown.into())),
            StatusCode::FORBIDDEN => Err(AuthError::Forbidden(refused.into())),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(outage(format!("it answered {status}")))
            }
            status => Err(outage(format!(
                "it answered {status}; check MCP_FORGEJO_SERVER"
            ))),
        }?;
        let body = fetch::body(reply).await.map_err(outage)?;
        serde_json::from_slice(&body)
            .map_err(|_| outage("its reply is not that of Forgejo's API; check MCP_FORGEJO_SERVER"))
    }
}

impl Team {
    fn is(&self, allowed: &Allowed) -> bool {
        let Allowed::Members { organization, team } = allowed else {
            return false;
        };
        self.organization.is(organization)
            && (team.as_ref()).is_none_or(|team| team.eq_ignore_ascii_case(&self.name))
    }
}

impl Organization {
    fn is(&self, name: &str) -> bool {
        let own = self.name.as_ref().or(self.username.as_ref());
        own.is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

fn outage(cause: impl Display) -> AuthError {
    AuthError::Outage(format!(
        "Forgejo is unavailable, so the token cannot be checked: {cause}"
    ))
}
