//! Turns a handler's panic into an error that names its place, and logs its backtrace.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;

use bx_plugin_abi::{BxCall, kind};
use serde_json::{Value, json};

use crate::Result;

const MAX_FRAMES: usize = 32;

thread_local! {
    /// The place and the frames of this thread's latest panic. Both are gone once it has unwound.
    static LATEST: Cell<Option<(String, Backtrace)>> = const { Cell::new(None) };
}

/// Runs `work`. If its panic reached `extern "C"`, it would abort the whole process.
pub(crate) fn catch_panic(
    call: &BxCall<'_>,
    work: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    record_panics();
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let latest = LATEST.take();
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        let text = text.unwrap_or("no message");
        let Some((place, backtrace)) = latest else {
            return Err(format!("The plugin panicked: {text}").into());
        };
        let frames = own_frames(&backtrace.to_string());
        let entry = json!({"level": "error", "message": format!("it panicked at {place}{frames}")});
        call.send(kind::SERVER_LOG, &entry.to_string());
        Err(format!("The plugin panicked: {text} (at {place})").into())
    })
}

fn record_panics() {
    static INSTALLED: Once = Once::new();
    // The hook cannot be changed during a panic, as when a failing test's guard calls a tool.
    if INSTALLED.is_completed() || thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            // This only walks the stack. Names are looked up if the panic ends a call.
            let latest = (info.location()).map(|it| (it.to_string(), Backtrace::force_capture()));
            let _ = LATEST.try_with(|cell| cell.set(latest));
            earlier(info);
        }));
    });
}

/// A line for each frame of the plugin and its dependencies, without those of Rust and of this crate.
fn own_frames(backtrace: &str) -> String {
    const ENTRIES: [&str; 2] = ["bx_plugin::export::Export", "bx_plugin::handler::"];
    const MACHINERY: [&str; 7] = [
        "__rust",
        "bx_plugin::",
        "core::",
        "std::",
        "tokio::runtime::",
        "tokio::task::coop::",
        "unknown>",
    ];
    let is_machinery = |frame: &str| {
        let name = frame.trim_start_matches('<');
        frame.contains(" at /rustc/") || MACHINERY.iter().any(|it| name.starts_with(it))
    };
    // A frame is a line `NUMBER: NAME`, and then a line `at FILE:LINE` if the place is known.
    let backtrace = backtrace.replace("\n             at ", " at ");
    let frames = backtrace
        .lines()
        .filter_map(|line| Some(line.split_once(": ")?.1));
    let own = frames
        .take_while(|frame| !ENTRIES.iter().any(|it| frame.contains(it)))
        .filter(|frame| !is_machinery(frame));
    own.take(MAX_FRAMES)
        .map(|frame| format!("\n    {frame}"))
        .collect()
}
