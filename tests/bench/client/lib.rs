//! A blocking MCP client that does as little as it can, so that what is timed is the server.

mod client;
mod http;
mod process;
mod sandbox;
mod transport;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use self::client::{Answer, Client};
pub use self::process::{Server, Usage};
pub use self::sandbox::Sandbox;
pub use self::transport::Flavour;

/// What has not happened after this long counts as lost.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until there is a value.
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = ask()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs `work` on a thread for each item, and gives the first error, if any.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = (items.into_iter())
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        (threads.into_iter())
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}
