//! Limits the calls that one client has open, on any transport. Each plugin has a backlog of its
//! own, so a plugin that hangs fills only that one.

use std::collections::BTreeMap;
use std::time::Duration;

use bx_protocol::{Account, Connection, Payload};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;

use crate::quota::Quota;

/// The bytes of one plugin's calls.
const MAX_BYTES: usize = 64 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const SHARE_FULL: &str = "The open calls of this plugin already hold its share of the 256 MiB for \
                          requests in flight; try again";

pub struct Backlog {
    max_calls: usize,
    max_wait: Duration,
    quotas: Mutex<BTreeMap<Account, Quota>>,
}

impl Backlog {
    pub fn new(max_calls: usize, max_wait: Duration) -> Self {
        Self {
            max_calls,
            max_wait,
            quotas: Mutex::default(),
        }
    }

    /// Finds room for the payload here and in its plugin's share of the memory budget, or says why
    /// there is none. It waits only while that plugin goes on finishing calls.
    pub async fn admit(
        &self,
        connection: &Connection,
        payload: &mut Payload,
    ) -> Result<OwnedSemaphorePermit, String> {
        let (account, mut waited) = (connection.account_for(payload), Duration::ZERO);
        loop {
            let outcome = self.try_admit(account, payload);
            if outcome.is_ok() || waited >= self.max_wait || account.is_stalled() {
                return outcome;
            }
            sleep(RETRY_INTERVAL).await;
            waited += RETRY_INTERVAL;
        }
    }

    fn try_admit(
        &self,
        account: Account,
        payload: &mut Payload,
    ) -> Result<OwnedSemaphorePermit, String> {
        // Each call counts for a least size, which limits their number.
        let least = payload.requests().count() * (MAX_BYTES / self.max_calls);
        let room = (self.quotas.lock().entry(account))
            .or_insert_with(|| Quota::new(MAX_BYTES, 0))
            .try_take(payload.size.max(least));
        match room {
            Some(room) if payload.try_charge(account) => Ok(room),
            Some(_) => Err(SHARE_FULL.into()),
            None => Err(format!(
                "Too many requests for this plugin are open: the limit is {} of them, or {} MiB",
                self.max_calls,
                MAX_BYTES >> 20
            )),
        }
    }
}
