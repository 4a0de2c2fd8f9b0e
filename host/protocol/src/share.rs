//! Each plugin's share of the memory budget, so that the calls of one that hangs leave room for others.
//!
//! A plugin may hold half of what the other plugins leave. So there is still room when several hang.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bx_core::{Kind, Session};
use parking_lot::Mutex;

use crate::action::{Action, Deferred};
use crate::memory::{LIMIT_FOR_LARGE_REQUESTS, SMALL_REQUEST};
use crate::{Connection, Payload, Request};

/// A plugin that holds less than this may take one more request of any size.
const MIN_SHARE: usize = 4 << 20;
/// A plugin with fewer open requests than this may take a small one, however large those are.
const MIN_REQUESTS: usize = 16;
/// A plugin that has finished no request for this long is not worth waiting for.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

static LOADS: Mutex<BTreeMap<Account, Load>> = Mutex::new(BTreeMap::new());

/// The plugin that a payload counts against. Payloads that are not for just one plugin, such as a
/// mixed batch, share an account of their own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account(Option<u64>);

struct Load {
    bytes: usize,
    requests: usize,
    /// When a request last ended, or came while none was open.
    last_progress: Instant,
}

/// A request's part of its plugin's share, which is given back when this is dropped.
pub(crate) struct Charge {
    account: Account,
    bytes: usize,
}

impl Account {
    /// Whether its requests have stopped ending, so that to wait for room would be in vain.
    pub fn is_stalled(self) -> bool {
        LOADS.lock().get(&self).is_none_or(Load::is_stalled)
    }

    pub(crate) fn try_charge(self, bytes: usize) -> Option<Charge> {
        let mut loads = LOADS.lock();
        match loads.get(&self) {
            Some(load) if !load.has_room(bytes, &loads) => return None,
            Some(_) => {}
            // This forgets the plugins that have been removed.
            None => loads.retain(|_, load| load.requests > 0 || !load.is_stalled()),
        }
        let load = loads.entry(self).or_insert_with(Load::new);
        if load.requests == 0 {
            load.last_progress = Instant::now();
        }
        load.bytes += bytes;
        load.requests += 1;
        let account = self;
        Some(Charge { account, bytes })
    }
}

impl Load {
    fn new() -> Self {
        Self {
            bytes: 0,
            requests: 0,
            last_progress: Instant::now(),
        }
    }

    fn is_stalled(&self) -> bool {
        self.last_progress.elapsed() >= STALL_TIMEOUT
    }

    fn has_room(&self, bytes: usize, all: &BTreeMap<Account, Self>) -> bool {
        if self.bytes < MIN_SHARE || bytes <= SMALL_REQUEST && self.requests < MIN_REQUESTS {
            return true;
        }
        let of_others = all.values().map(|load| load.bytes).sum::<usize>() - self.bytes;
        self.bytes + bytes <= LIMIT_FOR_LARGE_REQUESTS.saturating_sub(of_others) / 2
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(load) = LOADS.lock().get_mut(&self.account) {
            load.bytes -= self.bytes;
            load.requests -= 1;
            load.last_progress = Instant::now();
        }
    }
}

impl Connection {
    pub fn account_for(&self, payload: &Payload) -> Account {
        let deferred = payload.requests().filter(|it| it.may_take_long());
        let mut plugins = deferred.map(|it| plugin_for(it, &self.0.session));
        let first = plugins.next().flatten();
        Account(first.filter(|_| plugins.all(|other| other == first)))
    }
}

fn plugin_for(request: &Request, session: &Session) -> Option<u64> {
    match &request.action {
        Ok(Action::Deferred(Deferred::Call(call))) => {
            session.plugin_number(call.kind, session.target_key(call))
        }
        Ok(Action::Deferred(Deferred::Subscribe(uri))) => {
            session.plugin_number(Kind::Resource, uri)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_plugin_gets_half_of_what_the_others_leave() {
        let [first, second, third] = [1, 2, 3].map(|it| Account(Some(u64::MAX - it)));
        let fill = |it: Account| Vec::from_iter(std::iter::from_fn(|| it.try_charge(MIB)));
        let charges = [first, second].map(fill);
        assert_eq!(charges.each_ref().map(Vec::len), [128, 64]);
        assert!(first.try_charge(1).is_none());

        let large = third.try_charge(60 * MIB);
        assert!(large.is_some() && third.try_charge(MIB).is_none());
        assert!(third.try_charge(SMALL_REQUEST).is_some());
        drop((charges, large));
        assert_eq!(fill(third).len(), 128);
    }
}
