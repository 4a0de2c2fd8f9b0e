//! Names a process by its id and start time, so that a later one with the same id is another.

use std::sync::LazyLock;

/// The name of this process. It is empty where `/proc` cannot be read.
pub fn current() -> String {
    static NAME: LazyLock<String> = LazyLock::new(|| name(std::process::id()).unwrap_or_default());
    NAME.clone()
}

pub fn is_running(process: &str) -> bool {
    let id = process.split('-').next().and_then(|id| id.parse().ok());
    id.and_then(name).is_some_and(|name| name == process)
}

/// The name of the running process that has this id.
pub fn name(id: u32) -> Option<String> {
    let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    // Field 3 is the state and field 22 the start time. They follow the command, in parentheses.
    let fields = status.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(fields).ok()?.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    Some(format!("{id}-{}", fields.nth(18)?))
}
