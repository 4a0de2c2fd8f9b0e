//! Lets a call finish or roll back a change before the host kills the plugin's process.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bx_plugin_abi::{BxCall, kind};

use crate::context::CANCELLED;
use crate::{Context, Result};

/// A guard from [`Context::critical_section`]. The section ends when the guard is dropped.
#[must_use = "the critical section ends as soon as this guard is dropped"]
pub struct CriticalSection<'call> {
    call: &'call BxCall<'call>,
    open_sections: &'call AtomicU32,
}

impl Context<'_> {
    /// Begins a step that must not be cut short, such as replacing several files.
    ///
    /// The host normally kills a plugin whose call runs on for two seconds after a cancellation or
    /// a timeout. While the guard lives, the host waits for up to ten seconds more. The client does
    /// not wait, and [`Context::is_cancelled`] still reports the cancellation, so the step can
    /// choose between finishing and rolling back. The future of an `async fn` is not dropped meanwhile.
    ///
    /// This fails if the call is already cancelled, so that the step does not begin at all.
    /// Sections may nest. They do not protect against a crash, and bx-mcp 1.0 ignores them.
    ///
    /// ```
    /// use bx_plugin::{Context, Result, json};
    ///
    /// /// Swaps two files.
    /// #[bx_plugin::tool(destructive)]
    /// fn swap(context: &Context) -> Result<()> {
    ///     let [a, b, spare] = ["a", "b", "spare"].map(|name| context.work_dir().join(name));
    ///     let _section = context.critical_section()?;
    ///     std::fs::rename(&a, &spare)?;
    ///     std::fs::rename(&b, &a)?;
    ///     Ok(std::fs::rename(&spare, &b)?)
    /// }
    ///
    /// bx_plugin::export!(swap);
    ///
    /// fn main() {
    ///     let reply = bx_plugin::test_plugin!().call_until("swap", json!({}), || true);
    ///     assert_eq!(reply.text(), "The call was cancelled.");
    /// }
    /// ```
    pub fn critical_section(&self) -> Result<CriticalSection<'_>> {
        let is_cancelled = match self.call.send(kind::ENTER_CRITICAL, "") {
            // An older host has no critical sections, but it can still report a cancellation.
            kind::UNKNOWN => self.is_cancelled(),
            status => status == 1,
        };
        if is_cancelled {
            return Err(CANCELLED.into());
        }
        self.open_sections.fetch_add(1, Relaxed);
        Ok(CriticalSection {
            call: self.call,
            open_sections: &self.open_sections,
        })
    }
}

impl Drop for CriticalSection<'_> {
    fn drop(&mut self) {
        self.open_sections.fetch_sub(1, Relaxed);
        self.call.send(kind::LEAVE_CRITICAL, "");
    }
}
