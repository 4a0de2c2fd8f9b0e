//! Follows the authenticated callers who have something running, and ends it once they are barred.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bx_core::Registry;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::Server;
use crate::auth::{AuthError, Login};

/// A caller who has made no request for this long, and has nothing running, is no longer followed.
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// By the caller's id.
#[derive(Default)]
pub struct Callers(Mutex<HashMap<String, Followed>>);

struct Followed {
    /// That of the latest request.
    login: Login,
    has_called: bool,
}

impl Server {
    /// Call this before each request that may start something.
    pub(super) fn follow(self: &Arc<Self>, login: &Login) {
        let Some(id) = login.caller.id() else { return };
        let mut callers = self.callers.0.lock();
        if let Some(followed) = callers.get_mut(id) {
            followed.has_called = true;
            if followed.login.token() != login.token() {
                followed.login = login.clone();
            }
            return;
        }
        let (login, has_called) = (login.clone(), true);
        callers.insert(id.to_owned(), Followed { login, has_called });
        tokio::spawn(self.clone().follow_until_barred(id.to_owned()));
    }

    async fn follow_until_barred(self: Arc<Self>, id: String) {
        let latest = || Some(self.callers.0.lock().get(&id)?.login.clone());
        let mut authenticators = self.live.clone();
        let mut authenticator = authenticators.borrow_and_update().authenticator.clone();
        while let Some(login) = latest() {
            let is_barred = tokio::select! {
                // The caller may have moved on to another token, which is then followed instead.
                () = login.barred() => latest().is_some_and(|it| it.token() == login.token()),
                new = super::next_authenticator(&mut authenticators, &authenticator) => {
                    authenticator = new;
                    match authenticator.readmit(&login).await {
                        Ok(login) => {
                            let mut callers = self.callers.0.lock();
                            callers.entry(id.clone()).and_modify(|it| it.login = login);
                            false
                        }
                        Err(error) => {
                            let is_barred = matches!(error, AuthError::Forbidden(_));
                            if is_barred {
                                cancel_calls_of(&id);
                            }
                            is_barred
                        }
                    }
                }
                () = sleep(FORGET_AFTER) => match self.forget_if_gone(&id) {
                    true => return,
                    false => false,
                },
            };
            if is_barred {
                self.callers.0.lock().remove(&id);
                let name = login.caller.name();
                tracing::info!("{name:?} is no longer let in, so all that runs for them ends");
                return self.projects.dismiss(&id);
            }
        }
    }

    fn forget_if_gone(&self, id: &str) -> bool {
        let is_served = self.projects.runs_anything_for(id);
        let mut callers = self.callers.0.lock();
        let has_called = (callers.get_mut(id)).is_some_and(|it| std::mem::take(&mut it.has_called));
        !is_served && !has_called && callers.remove(id).is_some()
    }

    /// After each change of the settings of authentication, ends the sessions whose owners would now be
    /// refused, or have other rights. It never returns.
    pub(super) async fn recheck_sessions(&self) {
        let mut authenticators = self.live.clone();
        let mut authenticator = authenticators.borrow_and_update().authenticator.clone();
        loop {
            authenticator = super::next_authenticator(&mut authenticators, &authenticator).await;
            for session in self.sessions.all() {
                let (token, caller) = (session.login.token(), &session.login.caller);
                let stays = match authenticator.readmit(&session.login).await {
                    Ok(login) => login.caller == *caller,
                    Err(AuthError::Forbidden(_)) => false,
                    // A token that has lapsed is refused at the session's next request anyway.
                    Err(_) => token.is_some(),
                };
                if !stays {
                    self.sessions.end(&session);
                }
            }
        }
    }
}

/// A call or a task ends by itself, and says why, when its login is barred. But that login answers to
/// the settings that let it in, so it never learns of newer ones.
fn cancel_calls_of(id: &str) {
    let calls = Registry::global().calls().into_iter();
    (calls.filter(|it| it.caller.id() == Some(id))).for_each(|it| it.cancel());
}
