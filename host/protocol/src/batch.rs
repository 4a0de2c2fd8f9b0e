//! Runs the requests of a batch, and joins their replies into one list.

use std::io;
use std::sync::Arc;

use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use crate::Outgoing;
use crate::connection::Reply;

/// A batch's replies leave together, so these two limits bound what one client's batches hold.
pub const MAX_RUNNING_BATCHES: usize = 4;
const MAX_RUNNING_IN_BATCH: usize = 16;

/// Keeps the order of the requests. The batch holds one of `turns` until its list has been sent.
pub async fn join(
    replies: Vec<Reply>,
    turns: Option<Arc<Semaphore>>,
) -> io::Result<Option<Outgoing>> {
    let turn = OptionFuture::from(turns.map(Semaphore::acquire_owned)).await;
    let mut replies = stream::iter(replies).buffered(MAX_RUNNING_IN_BATCH);
    let mut list = Outgoing::reply(Vec::new())?;
    while let Some(reply) = replies.next().await {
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
    list.hold(turn);
    Ok(Some(list))
}
