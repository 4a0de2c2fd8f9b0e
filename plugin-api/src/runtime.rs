//! Runs the future of an `async fn` handler, and drops it when its call is cancelled.
//!
//! The future is polled on the call's own thread, so it need not be `Send`, and one that blocks delays
//! no other call. The runtime's threads drive I/O, timers and spawned tasks.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};

use crate::context::CANCELLED;
use crate::{Context, Result};

/// The ABI has no way to wake a call, so a waiting one asks this often whether it was cancelled.
const CANCELLATION_POLL: Duration = Duration::from_millis(25);

pub(crate) struct Runtime {
    handle: Handle,
    owned: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            owned: Some(runtime),
        })
    }
}

impl Drop for Runtime {
    /// Only a test drops it. A plain drop would wait for blocking tasks, and panic in an async test.
    fn drop(&mut self) {
        if let Some(runtime) = self.owned.take() {
            runtime.shutdown_background();
        }
    }
}

impl Context<'_> {
    /// Runs a future on the plugin's tokio runtime, as `#[tool]` does for an `async fn`. Use it in a
    /// handler that is added at run time, or to make [state](crate::Plugin::state). It panics if it
    /// is called from async code.
    ///
    /// If the call is cancelled, the future is dropped at the `.await` where it stands, and this
    /// fails. An open [critical section](Self::critical_section) delays that.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// /// Waits for a day.
    /// #[bx_plugin::tool(read_only)]
    /// async fn wait() {
    ///     bx_plugin::tokio::time::sleep(Duration::from_secs(86_400)).await;
    /// }
    ///
    /// bx_plugin::export!(wait);
    ///
    /// fn main() {
    ///     let reply = bx_plugin::test_plugin!().call_until("wait", bx_plugin::json!({}), || true);
    ///     assert_eq!(reply.text(), "The call was cancelled.");
    /// }
    /// ```
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        // The runtime starts at a call and not in `setup`, so that the plugin's needs bind its threads.
        let runtime = self.plugin.runtime.get_or_make(Runtime::start)?;
        let cancellation = async {
            while self.open_sections.load(Relaxed) > 0 || !self.is_cancelled() {
                tokio::time::sleep(CANCELLATION_POLL).await;
            }
        };
        runtime.handle.block_on(async {
            tokio::select! {
                // In the other order, a future that is never idle would use up each turn's budget.
                biased;
                () = cancellation => Err(CANCELLED.into()),
                output = future => Ok(output),
            }
        })
    }
}
