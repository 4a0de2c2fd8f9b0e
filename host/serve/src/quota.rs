//! Limits the bytes that one client has waiting in a queue.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Quota {
    room: Arc<Semaphore>,
    /// The least and the most that one item counts for.
    costs: (usize, usize),
}

impl Quota {
    /// Each item counts for at least `min_cost` bytes, which also limits their number.
    pub fn new(limit: usize, min_cost: usize) -> Self {
        let (room, costs) = (Arc::new(Semaphore::new(limit)), (min_cost, limit));
        Self { room, costs }
    }

    /// Waits for room. It is given back when the permit is dropped.
    pub async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let cost = bytes.clamp(self.costs.0, self.costs.1) as u32;
        self.room.clone().acquire_many_owned(cost).await.ok()
    }

    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let cost = bytes.clamp(self.costs.0, self.costs.1) as u32;
        self.room.clone().try_acquire_many_owned(cost).ok()
    }
}
