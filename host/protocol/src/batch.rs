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

/// Limits how many of one client's batches run at once.
pub struct BatchQueue {
    free: Arc<Semaphore>,
    /// When any of the batches last got a reply or was sent.
    last_progress: Mutex<Instant>,
}

/// Holds a complete list's permit until the list has been sent.
struct Unsent {
    queue: Arc<BatchQueue>,
    _permit: Option<OwnedSemaphorePermit>,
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
    async fn acquire(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_owned().await.ok()
    }

    fn note_progress(&self) {
        *self.last_progress.lock() = Instant::now();
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.queue.note_progress();
    }
}

/// Keeps the order of the requests. The batch holds a permit from `queue` until its list has been
/// sent. If it stalls, it gives the permit back, and takes another when its list is complete.
pub async fn join(
    replies: Vec<Reply>,
    queue: Option<Arc<BatchQueue>>,
) -> io::Result<Option<Outgoing>> {
    let arrival = Instant::now();
    let mut permit = OptionFuture::from(queue.as_deref().map(BatchQueue::acquire))
        .await
        .flatten();
    let mut replies = stream::iter(replies).buffered(MAX_RUNNING_IN_BATCH);
    let mut list = Outgoing::reply(Vec::new())?;
    loop {
        let next = match queue.as_ref().filter(|_| permit.is_some()) {
            // Waiting behind stalled batches counts, so that many of them cost no longer than one.
            Some(queue) => {
                let quiet_since = arrival.max(*queue.last_progress.lock());
                timeout_at(quiet_since + STALL, replies.next()).await
            }
            None => Ok(replies.next().await),
        };
        let Ok(reply) = next else {
            permit = None;
            continue;
        };
        let Some(reply) = reply else { break };
        queue.iter().for_each(|queue| queue.note_progress());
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
    if let Some(queue) = queue {
        if permit.is_none() {
            permit = queue.acquire().await;
        }
        list.hold(Unsent {
            queue,
            _permit: permit,
        });
    }
    Ok(Some(list))
}
