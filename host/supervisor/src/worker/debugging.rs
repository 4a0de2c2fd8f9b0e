//! What workers do for a plugin's author under `bx-mcp call`: report a fault's frames, and wait for a debugger.

use std::io::{self, PipeWriter, Write};
use std::sync::OnceLock;
use std::{env, process};

use rustix::process::{Pid, getppid};
use serde_json::json;

use crate::frame::{self, Kind};

const VARIABLE: &str = "BX_WORKER_DEBUGGING";
/// A library's worker logs this, followed by its process id, before its first call.
pub const WAITING: &str = "waiting for a debugger in process ";
/// And it logs this once the debugger lets it go on.
pub const RESUMED: &str = "running under a debugger";
const MAX_FRAMES: usize = 32;
/// Parts of the names of the functions that call a plugin's own code.
const ENTRIES: [&str; 4] = [
    "bx_plugin::export::Export",
    "bx_plugin::handler::",
    "bx_plugin_abi::",
    "libloading::",
];

static MODE: OnceLock<Mode> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    ReportFaults,
    /// The debugger shows a fault better, so this reports none.
    AwaitDebugger,
}

impl Mode {
    /// The value names the host, so that a bx-mcp that a plugin starts does not inherit the mode.
    fn value(self, host: u32) -> String {
        format!("{self:?} {host}")
    }
}

/// Sets the mode of every worker that this process starts from now on.
pub fn enable(mode: Mode) {
    let _ = MODE.set(mode);
}

/// The variable that tells a new worker the mode.
pub(crate) fn variable() -> Option<(&'static str, String)> {
    Some((VARIABLE, MODE.get()?.value(process::id())))
}

/// The mode that the host asked this worker for.
#[derive(Clone, Copy)]
pub(super) struct Debugging {
    mode: Mode,
    host: Pid,
}

impl Debugging {
    /// Call it before the worker forks, while the host is its parent.
    pub fn requested() -> Option<Self> {
        let (value, host) = (env::var(VARIABLE).ok()?, getppid()?);
        let mut modes = [Mode::ReportFaults, Mode::AwaitDebugger].into_iter();
        let mode = modes.find(|it| it.value(host.as_raw_pid().cast_unsigned()) == value)?;
        Some(Self { mode, host })
    }

    pub fn before_load(self, replies: &PipeWriter) -> io::Result<()> {
        if self.mode == Mode::ReportFaults {
            let replies = replies.try_clone()?;
            bx_os::faults::report_to(move |backtrace| {
                log(
                    &replies,
                    frame::NO_CALL,
                    "error",
                    &describe_fault(&backtrace.to_string()),
                );
            });
        }
        Ok(())
    }

    pub fn before_first_call(self, replies: &PipeWriter, id: u64) {
        if self.mode == Mode::AwaitDebugger {
            let waiting = format!("{WAITING}{}", process::id());
            bx_os::faults::await_debugger(self.host, || log(replies, id, "debug", &waiting));
            log(replies, id, "debug", RESUMED);
        }
    }
}

fn log(mut replies: &PipeWriter, id: u64, level: &str, message: &str) {
    let entry = json!({"level": level, "message": message}).to_string();
    let _ = replies.write_all(&frame::encode(Kind::Log, id, entry.as_bytes()));
}

/// Keeps the frames between the signal handler and the entry to the plugin, but for Rust's own.
fn describe_fault(backtrace: &str) -> String {
    // A frame is a line `NUMBER: NAME`, and then a line `at FILE:LINE` if the place is known.
    let backtrace = backtrace.replace("\n             at ", " at ");
    let frames = Vec::from_iter(
        backtrace
            .lines()
            .filter_map(|it| Some(it.split_once(": ")?.1)),
    );
    let handler = frames.iter().position(|it| it.contains("report_fault"));
    let is_entry = |frame: &str| ENTRIES.iter().any(|it| frame.contains(it));
    let is_noise = |frame: &str| {
        ["<unknown>", "__restore_rt", " at /rustc/"]
            .iter()
            .any(|it| frame.contains(it))
    };
    let own = (frames[handler.map_or(0, |at| at + 1)..].iter())
        .take_while(|it| !is_entry(it))
        .filter(|it| !is_noise(it));
    match String::from_iter(own.take(MAX_FRAMES).map(|frame| format!("\n    {frame}"))) {
        lines if lines.is_empty() => {
            "it crashed in code that is stripped or optimised; a debug build shows where".into()
        }
        lines => format!("it crashed in:{lines}"),
    }
}
