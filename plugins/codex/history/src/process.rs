//! Names a process by its id and start time, so that a later one with the same id is another.

use std::sync::LazyLock;

use bx_plugin_kit::process::platform::has_proc;
use rustix::process::{Pid, getpriority_process};

/// This marks a start time that the process gave itself, and that no other can check.
const OWN_TIME: &str = "-at";

/// The name of this process.
pub fn current() -> String {
    static NAME: LazyLock<String> = LazyLock::new(|| name(std::process::id()).unwrap_or_default());
    NAME.clone()
}

/// Without `/proc`, any process that has the id counts. That errs toward asking for `force`.
pub fn is_running(process: &str) -> bool {
    let id = process.split('-').next().and_then(|id| id.parse().ok());
    match has_proc() && !process.contains(OWN_TIME) {
        true => id.and_then(name).is_some_and(|name| name == process),
        false => id.is_some_and(|id| id != std::process::id() && exists(id)),
    }
}

/// Any user may ask for a priority, and asking sends no signal.
fn exists(id: u32) -> bool {
    let pid = id.try_into().ok().and_then(Pid::from_raw);
    pid.is_some() && getpriority_process(pid).is_ok()
}

/// The name of the running process that has this id.
pub fn name(id: u32) -> Option<String> {
    if !has_proc() {
        return exists(id).then(|| format!("{id}{OWN_TIME}{}", crate::now()));
    }
    let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    // Field 3 is the state and field 22 the start time. They follow the command, in parentheses.
    let fields = status.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(fields).ok()?.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    Some(format!("{id}-{}", fields.nth(18)?))
}
