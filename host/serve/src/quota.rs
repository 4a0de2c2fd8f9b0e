//! Limits the bytes that one client has waiting in a queue.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Quota {
    room: Arc<Semaphore>,
    limit: usize,
    min_cost: usize,
}

impl Quota {
    /// Each item counts for at least `min_cost` bytes, which also limits their number.
    pub fn new(limit: usize, min_cost: usize) -> Self {
        let room = Arc::new(Semaphore::new(limit));
        Self {
            room,
            limit,
            min_cost,
        }
    }

    /// Waits for room. It is given back when the permit is dropped.
    pub async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = self.room.clone();
        room.acquire_many_owned(self.cost(bytes)).await.ok()
    }

    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = self.room.clone();
        room.try_acquire_many_owned(self.cost(bytes)).ok()
    }

    fn cost(&self, bytes: usize) -> u32 {
        bytes.clamp(self.min_cost, self.limit) as u32
    }
}
