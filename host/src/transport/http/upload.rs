//! Reads a request's body within limits of size, time and shared memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Site;
use super::response::Refusal;
use crate::mcp::wire::MAX_MESSAGE;

/// A body up to this size takes nothing from the budget, so large ones cannot crowd it out.
pub const SMALL_BODY: usize = 64 << 10;
/// The bytes of all large requests that are being read or served.
const BUDGET: usize = 256 << 20;
const DISCARD_PATIENCE: Duration = Duration::from_secs(5);

pub struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET)))
    }
}

/// A request's part of the budget, to be kept until it is answered.
#[derive(Default)]
pub struct Share {
    permit: Option<OwnedSemaphorePermit>,
    pub size: usize,
}

/// What is left of a body.
pub struct Upload(Option<BodyDataStream>);

impl Upload {
    pub fn new(body: Body) -> Self {
        Self((!body.is_end_stream()).then(|| body.into_data_stream()))
    }

    pub async fn read(mut self, site: &Site, limit: usize) -> Result<(Vec<u8>, Share), Refusal> {
        let patience = site.config.upload_timeout;
        timeout(patience, self.collect(&site.uploads, limit))
            .await
            .unwrap_or_else(|_| {
                self.0 = None;
                let cause =
                    format!("The request's body did not arrive within the limit of {patience:?}");
                Err(Refusal::invalid(StatusCode::REQUEST_TIMEOUT, cause))
            })
    }

    async fn collect(
        &mut self,
        budget: &Budget,
        limit: usize,
    ) -> Result<(Vec<u8>, Share), Refusal> {
        let (mut bytes, mut share) = (Vec::new(), Share::default());
        let Some(chunks) = &mut self.0 else {
            return Ok((bytes, share));
        };
        if HttpBody::size_hint(chunks).lower() > limit as u64 {
            return Err(too_large());
        }
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| {
                Refusal::invalid(StatusCode::BAD_REQUEST, "The request's body broke off")
            })?;
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            share.grow(budget, chunk.len()).ok_or_else(|| {
                Refusal::busy(format!(
                    "Large requests already hold the limit of {} MiB; try again",
                    BUDGET >> 20
                ))
            })?;
            bytes.extend_from_slice(&chunk);
        }
        self.0 = None;
        Ok((bytes, share))
    }
}

/// Closing a socket with unread data resets it, and a client that is still sending would never see its refusal.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut rest), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(timeout(DISCARD_PATIENCE, async move {
                while let Some(Ok(_)) = rest.next().await {}
            }));
        }
    }
}

impl Share {
    fn grow(&mut self, budget: &Budget, bytes: usize) -> Option<()> {
        self.size += bytes;
        if self.size > SMALL_BODY {
            let more = budget
                .0
                .clone()
                .try_acquire_many_owned(bytes.try_into().ok()?)
                .ok()?;
            match &mut self.permit {
                Some(permit) => permit.merge(more),
                None => self.permit = Some(more),
            }
        }
        Some(())
    }
}

fn too_large() -> Refusal {
    Refusal::invalid(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("The request is over the limit of {} MiB", MAX_MESSAGE >> 20),
    )
}
