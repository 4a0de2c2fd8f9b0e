//! Applies each saved `bx-mcp.toml` to a running server, whole or not at all.

use std::sync::Arc;

use anyhow::Result;
use bx_serve::auth::{AuthConfig, Authenticator};
use bx_serve::http::Live;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::LOG_LEVEL;
use super::projects::{Current, Projects};
use crate::config::{Changes, Config, HttpConfig, HttpFlags};
use crate::{logging, record};

/// What only a server on ports has.
pub struct HttpPart<'a> {
    flags: &'a HttpFlags,
    auth: Mutex<AuthConfig>,
    pub live: watch::Sender<Live>,
}

impl<'a> HttpPart<'a> {
    pub fn new(config: &Config, flags: &'a HttpFlags, http: HttpConfig) -> Result<Self> {
        let live = watch::Sender::new(Live {
            authenticator: authenticator(config, &http)?,
            settings: Arc::new(http.settings),
        });
        let auth = Mutex::new(http.auth);
        Ok(Self { flags, auth, live })
    }

    /// Does all that can fail. An authenticator stays if it can, since it remembers who was let in.
    fn prepare(&self, config: &Config) -> Result<(AuthConfig, Live)> {
        let http = HttpConfig::load(config, self.flags)?;
        let authenticator = match *self.auth.lock() == http.auth {
            true => self.live.borrow().authenticator.clone(),
            false => authenticator(config, &http)?,
        };
        let settings = Arc::new(http.settings);
        Ok((
            http.auth,
            Live {
                settings,
                authenticator,
            },
        ))
    }
}

fn authenticator(config: &Config, http: &HttpConfig) -> Result<Arc<Authenticator>> {
    let data_dir = &config.supervisor.data_dir;
    let authenticator = Authenticator::new(&http.auth, data_dir, bx_client::http_client_builder)?;
    http.warn_of_weak_auth();
    Ok(Arc::new(authenticator))
}

/// Runs `server`, and meanwhile applies each of the `changes`.
pub async fn alongside<T>(
    server: impl Future<Output = T>,
    mut changes: Changes,
    projects: &Projects,
    http: Option<&HttpPart<'_>>,
) -> T {
    let follow = async {
        loop {
            (changes.apply_next(async |it| Box::pin(apply(it, projects, http)).await)).await;
        }
    };
    tokio::select! {
        biased;
        outcome = server => outcome,
        never = follow => never,
    }
}

async fn apply(config: &Config, projects: &Projects, http: Option<&HttpPart<'_>>) -> Result<()> {
    let prepared = http.map(|it| it.prepare(config)).transpose()?;
    let views = prepared
        .as_ref()
        .map(|(_, live)| live.settings.sets.clone());
    let new = Current {
        views: views.unwrap_or_else(|| vec![config.sets.clone()]),
        config: Arc::new(config.clone()),
    };
    projects.try_settings(&new).await?;
    // This is the last step that can fail, and the first that changes anything.
    record::apply(&config.record)?;
    logging::set_level(config.log_level.unwrap_or(LOG_LEVEL));
    projects.reconfigure(new);
    if let Some((http, (auth, live))) = http.zip(prepared) {
        *http.auth.lock() = auth;
        http.live.send_replace(live);
    }
    Ok(())
}
