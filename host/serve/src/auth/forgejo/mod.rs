//! Remembers what Forgejo said of each token, and asks again when that has grown old.

mod api;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bx_core::Identity;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{AuthError, ForgejoConfig, Token};
use api::Api;

const MAX_REMEMBERED: usize = 4096;
const MAX_TOKEN_LENGTH: usize = 2048;
/// Short, so that someone who has just been added to a team soon gets in.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(5);
/// How long an open session waits for Forgejo before it goes on with the last verdict.
const SESSION_TIMEOUT: Duration = Duration::from_secs(1);
/// How long past its time that verdict serves open sessions while Forgejo gives no new one.
const OUTAGE_GRACE: Duration = Duration::from_secs(60 * 60);

type Verdict = Result<Identity, AuthError>;

pub struct Forgejo {
    api: Arc<Api>,
    accounts: Mutex<HashMap<Token, Arc<Account>>>,
}

/// What is known of one token. A session holds its own, so the cache may forget it at any time.
pub struct Account {
    pub token: Token,
    api: Arc<Api>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Forgejo's last answer, and its time. An outage is never stored here.
    verdict: Option<(Instant, Verdict)>,
    /// The request to Forgejo that is under way. Concurrent callers share it.
    question: Option<Shared<BoxFuture<'static, Verdict>>>,
    is_unreachable: bool,
}

impl Forgejo {
    pub fn new(config: &ForgejoConfig, client: reqwest::ClientBuilder) -> Result<Self> {
        if config.allow.is_none() {
            // This is logged as an error, so that no log level hides it.
            tracing::error!(
                "WARNING: MCP_FORGEJO_ALLOW is not set, so ANY account on {} can use these tools, a shell included; set it to the logins, @org or @org/team to let in",
                config.server
            );
        }
        Ok(Self {
            api: Arc::new(Api::new(config.clone(), client)?),
            accounts: Mutex::default(),
        })
    }

    /// Whether the account is checked with this server and this allow list.
    pub fn vouches_for(&self, account: &Account) -> bool {
        self.api.config == account.api.config
    }

    pub fn account(&self, token: &Token) -> Result<Arc<Account>, AuthError> {
        let text = token.expose();
        if text.len() > MAX_TOKEN_LENGTH || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = "That is not a Forgejo access token";
            return Err(AuthError::Unknown(cause.into()));
        }
        let mut accounts = self.accounts.lock();
        if accounts.len() >= MAX_REMEMBERED && !accounts.contains_key(token) {
            // Bad tokens go first, so that a flood of them does not push out the good.
            accounts.retain(|_, account| matches!(account.fresh_verdict(), Some(Ok(_))));
            if accounts.len() > MAX_REMEMBERED / 2 {
                accounts.clear();
            }
        }
        let account = accounts.entry(token.clone()).or_insert_with(|| {
            Arc::new(Account {
                token: token.clone(),
                api: self.api.clone(),
                state: Mutex::default(),
            })
        });
        Ok(account.clone())
    }
}

impl Account {
    /// Checks a new caller. Only a fresh verdict lets them in.
    pub async fn identify(self: &Arc<Self>) -> Verdict {
        match self.fresh_verdict() {
            Some(verdict) => verdict,
            None => self.ask().await,
        }
    }

    /// Checks a caller who is already in. An outage must not stall them, end their session, or hide
    /// a refusal that is already known.
    pub async fn confirm(self: &Arc<Self>) -> Result<(), AuthError> {
        let (None, Some(last)) = (self.fresh_verdict(), self.verdict_for_outage()) else {
            return self.identify().await.map(drop);
        };
        let is_unreachable = self.state.lock().is_unreachable;
        let answer = self.ask();
        if is_unreachable {
            return last;
        }
        match timeout(SESSION_TIMEOUT, answer).await {
            Ok(Err(AuthError::Outage(_))) => last,
            Ok(verdict) => verdict.map(drop),
            Err(_) => {
                let mut state = self.state.lock();
                state.is_unreachable |= state.question.is_some();
                last
            }
        }
    }

    pub async fn revoked(self: &Arc<Self>) -> AuthError {
        loop {
            sleep(self.api.config.recheck / 20).await;
            if let Err(error) = self.confirm().await {
                return error;
            }
        }
    }

    fn fresh_verdict(&self) -> Option<Verdict> {
        let state = self.state.lock();
        let (given, verdict) = state.verdict.as_ref()?;
        let lifetime = match verdict {
            Ok(_) => self.api.config.recheck,
            Err(_) => self.api.config.recheck.min(REFUSAL_LIFETIME),
        };
        (given.elapsed() < lifetime).then(|| verdict.clone())
    }

    /// What holds for a caller who is already in, while Forgejo gives no answer.
    fn verdict_for_outage(&self) -> Option<Result<(), AuthError>> {
        let grace = self.api.config.recheck.saturating_add(OUTAGE_GRACE);
        match self.state.lock().verdict.as_ref()? {
            (given, Ok(_)) => (given.elapsed() < grace).then_some(Ok(())),
            (_, Err(refusal)) => Some(Err(refusal.clone())),
        }
    }

    /// The question is a task, so its answer is recorded even if nobody waits for it.
    fn ask(self: &Arc<Self>) -> Shared<BoxFuture<'static, Verdict>> {
        let account = self.clone();
        let question = async move {
            // A refused token waits with the new ones, so that it cannot hold up others' rechecks.
            let is_recheck = matches!(account.state.lock().verdict, Some((_, Ok(_))));
            let verdict = account.api.identify(&account.token, is_recheck).await;
            let mut state = account.state.lock();
            state.question = None;
            state.is_unreachable = matches!(verdict, Err(AuthError::Outage(_)));
            if !state.is_unreachable {
                state.verdict = Some((Instant::now(), verdict.clone()));
            }
            verdict
        };
        let interrupted = |_| AuthError::Outage("The check with Forgejo was interrupted".into());
        let verdict = move |joined: Result<Verdict, _>| joined.map_err(interrupted)?;
        let start = || tokio::spawn(question).map(verdict).boxed().shared();
        self.state.lock().question.get_or_insert_with(start).clone()
    }
}
