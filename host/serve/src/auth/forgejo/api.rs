//! Asks Forgejo who owns a token. The text of a reply is never logged or passed on, since a 401
//! repeats the token.

use std::error::Error;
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
use crate::auth::{Allowed, AuthError, ForgejoConfig, Token};

/// Further questions wait, so that strangers cannot flood Forgejo through this server.
const MAX_OPEN_QUESTIONS: usize = 32;
const MAX_REPLY: usize = 1 << 20;
const MAX_TEAM_PAGES: u32 = 40;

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
            newcomers: Semaphore::new(MAX_OPEN_QUESTIONS),
            rechecks: Semaphore::new(MAX_OPEN_QUESTIONS),
            is_down: AtomicBool::new(false),
        })
    }

    pub async fn identify(&self, token: &Token, is_recheck: bool) -> Verdict {
        let limit = self.config.timeout;
        let verdict = timeout(limit, self.ask(token, is_recheck))
            .await
            .unwrap_or_else(|_| Err(outage(format_args!("it timed out after {limit:?}"))));
        let was_down = self.is_down.swap(
            matches!(verdict, Err(AuthError::Outage(_))),
            Ordering::Relaxed,
        );
        if let (Err(AuthError::Outage(cause)), false) = (&verdict, was_down) {
            tracing::warn!("new callers are refused. {cause}");
        }
        verdict
    }

    async fn ask(&self, token: &Token, is_recheck: bool) -> Verdict {
        let queue = if is_recheck {
            &self.rechecks
        } else {
            &self.newcomers
        };
        let _turn = queue.acquire().await;
        let User { id, login } = self.get("user", token).await?;
        if !self.allows(&login, token).await? {
            return Err(AuthError::Forbidden(format!(
                "The Forgejo account {login} is not on this server's allow list"
            )));
        }
        Ok(Identity {
            id: format!("forgejo:{id}"),
            name: login,
        })
    }

    async fn allows(&self, login: &str, token: &Token) -> Result<bool, AuthError> {
        let Some(allowed) = &self.config.allow else {
            return Ok(true);
        };
        if allowed
            .iter()
            .any(|it| matches!(it, Allowed::Login(name) if name.eq_ignore_ascii_case(login)))
        {
            return Ok(true);
        }
        if allowed.iter().all(|it| matches!(it, Allowed::Login(_))) {
            return Ok(false);
        }
        // Members of an organisation are in one of its teams, and listing those needs no further scope.
        for page in 1..=MAX_TEAM_PAGES {
            let teams: Vec<Team> = self
                .get(&format!("user/teams?page={page}&limit=50"), token)
                .await?;
            if teams
                .iter()
                .any(|team| allowed.iter().any(|it| team.is(it)))
            {
                return Ok(true);
            }
            // A short page need not be the last: the server may have a smaller limit.
            if teams.is_empty() {
                break;
            }
        }
        Ok(false)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, token: &Token) -> Result<T, AuthError> {
        let mut credentials =
            HeaderValue::try_from(format!("token {}", token.expose())).map_err(outage)?;
        credentials.set_sensitive(true);
        let request = self
            .client
            .get(format!("{}api/v1/{path}", self.config.server));
        let mut reply = request
            .header(AUTHORIZATION, credentials)
            .send()
            .await
            .map_err(unreachable)?;
        match reply.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => {
                return Err(AuthError::Unknown(
                    "Forgejo does not know this token; it is wrong or has been revoked".into(),
                ));
            }
            StatusCode::FORBIDDEN => {
                let cause = "Forgejo refuses this token: it lacks the scope read:user, or its account is barred or must first change its password or set up 2FA";
                return Err(AuthError::Forbidden(cause.into()));
            }
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                return Err(outage(format_args!("it answered {status}")));
            }
            status => {
                return Err(outage(format_args!(
                    "it answered {status}; check MCP_FORGEJO_SERVER"
                )));
            }
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY {
                return Err(outage("its reply is over 1 MiB"));
            }
        }
        serde_json::from_slice(&body)
            .map_err(|_| outage("its reply is not that of Forgejo's API; check MCP_FORGEJO_SERVER"))
    }
}

impl Team {
    fn is(&self, allowed: &Allowed) -> bool {
        let Allowed::Members { organization, team } = allowed else {
            return false;
        };
        let own = self
            .organization
            .name
            .as_ref()
            .or(self.organization.username.as_ref());
        own.is_some_and(|own| own.eq_ignore_ascii_case(organization))
            && team
                .as_ref()
                .is_none_or(|team| team.eq_ignore_ascii_case(&self.name))
    }
}

fn outage(cause: impl Display) -> AuthError {
    AuthError::Outage(format!(
        "Forgejo is unavailable, so the token cannot be checked: {cause}"
    ))
}

/// Only the innermost error says what happened.
fn unreachable(error: reqwest::Error) -> AuthError {
    let mut cause: &dyn Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    outage(cause)
}
