//! Runs the requests of a batch, and joins their replies into one list.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::Outgoing;
use crate::connection::Reply;

/// A batch's replies leave together, so these two limits bound what one client's batches hold.
const MAX_RUNNING_BATCHES: usize = 4;
const MAX_RUNNING_IN_BATCH: usize = 16;
/// A batch that gets no reply for this long lets another batch run.
const STALL: Duration = Duration::from_secs(1);

/// The turns of one client's batches.
pub struct BatchQueue {
    free: Arc<Semaphore>,
    /// When any of the batches last got a reply or was sent.
    last_progress: Mutex<Instant>,
}

/// The turn of a complete list, which ends when the list has been sent.
struct Unsent {
    turns: Arc<BatchQueue>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Default for BatchQueue {
    fn default() -> Self {
        Self {
            free: Arc::new(Semaphore::new(MAX_RUNNING_BATCHES)),
            last_progress: Mutex::new(Instant::now()),
        }
    }
}

impl BatchQueue {
    async fn take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_owned().await.ok()
    }

    fn note_progress(&self) {
        *self.last_progress.lock() = Instant::now();
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.turns.note_progress();
    }
}

/// Keeps the order of the requests. The batch holds one of `turns` until its list has been sent,
/// except that it gives the turn up if it stalls, and takes one again when its list is complete.
pub async fn join(
    replies: Vec<Reply>,
    turns: Option<Arc<BatchQueue>>,
) -> io::Result<Option<Outgoing>> {
    let arrival = Instant::now();
    let mut turn = OptionFuture::from(turns.as_deref().map(BatchQueue::take))
        .await
        .flatten();
    let mut replies = stream::iter(replies).buffered(MAX_RUNNING_IN_BATCH);
    let mut list = Outgoing::reply(Vec::new())?;
    loop {
        let next = match turns.as_ref().filter(|_| turn.is_some()) {
            // Waiting behind stalled batches counts, so that many of them cost no longer than one.
            Some(turns) => {
                let quiet_since = arrival.max(*turns.last_progress.lock());
                timeout_at(quiet_since + STALL, replies.next()).await
            }
            None => Ok(replies.next().await),
        };
        let Ok(reply) = next else {
            turn = None;
            continue;
        };
        let Some(reply) = reply else { break };
        turns.iter().for_each(|turns| turns.note_progress());
        let Some(reply) = reply else { continue };
        let separator = if list.size() == 0 { "[" } else { "," };
        for chunk in reply.into_chunks(separator, "") {
            list.append(chunk?)?;
        }
    }
    if list.size() == 0 {
        return Ok(None);
    }
    list.append(b"]".into())?;
    if let Some(turns) = turns {
        if turn.is_none() {
            turn = turns.take().await;
        }
        list.hold(Unsent { turns, _turn: turn });
    }
    Ok(Some(list))
}
