//! Finds out, before any plugin starts, which limits can hold.

use bx_os::sandbox::{Limit, Unenforced};

use crate::{Place, Settings};

/// Whether one key of `[limits.NAME]` can be enforced on this machine.
pub struct LimitSupport {
    pub limit: &'static str,
    pub is_enforced: bool,
    /// What a system must have for it.
    pub requires: &'static str,
}

pub fn kernel_support() -> Vec<LimitSupport> {
    let sandbox = LimitSupport {
        limit: "sandbox",
        is_enforced: Limit::Isolation.is_enforceable() && Limit::Writes.is_enforceable(),
        requires: "seccomp and Landlock 3 (Linux 6.2), or with `network = true` Landlock 6 (Linux 6.12)",
    };
    let others = [
        ("reads", Limit::Reads),
        ("writes", Limit::Writes),
        ("network", Limit::Tcp),
        ("hosts", Limit::Isolation),
        ("env", Limit::Env),
        ("memory", Limit::Memory),
    ];
    let others = others.map(|(key, limit)| LimitSupport {
        limit: key,
        is_enforced: limit.is_enforceable(),
        requires: limit.requirement(),
    });
    [sandbox].into_iter().chain(others).collect()
}

/// It has no semicolon, since in the host's messages that begins the remedy.
pub fn describe_lack(unenforced: &Unenforced) -> String {
    let lacks = unenforced.0.iter().map(|&limit| {
        let what = match limit {
            Limit::Reads => "`reads`",
            Limit::Writes => "`writes`",
            Limit::Tcp => "`network`",
            Limit::Isolation => "closing sockets and signals",
            Limit::Env => "`env`",
            Limit::Memory => "`memory`",
        };
        format!("{what} needs {}", limit.requirement())
    });
    let lacks = Vec::from_iter(lacks).join(", ");
    let back_end = match bx_os::is_portable() {
        true => ", and the portable back end enforces no limits",
        false => "",
    };
    format!("this kernel cannot enforce its limits: {lacks}{back_end}")
}

pub fn in_settings(plugin: &str) -> String {
    format!(
        "under {} in bx-mcp.toml",
        crate::table_header("limits", plugin)
    )
}

impl Settings {
    /// The faults of a plugin's `[limits.NAME]`, each with its remedy.
    pub fn check_limits(&self, plugin: &str) -> Vec<String> {
        let (limits, place) = (self.limits_of(plugin), in_settings(plugin));
        let mut faults = Vec::from_iter(limits.contradiction().map(|it| format!("{place}, {it}")));
        let unenforced = limits.unenforceable();
        if unenforced.any() {
            let outcome = match limits.sandbox || self.require_confinement {
                true => "will not start",
                false => "runs without some limits",
            };
            let lack = describe_lack(&unenforced);
            faults.push(format!(
                "the plugin {plugin} {outcome}, since {lack}; use such a kernel, or remove those keys {place}"
            ));
        }
        let is_missing = |it: &&Place| {
            **it != Place::DataDir && !it.path(self, plugin).is_some_and(|path| path.exists())
        };
        for missing in limits.reads.iter().flatten().filter(is_missing) {
            let path = missing.as_str();
            faults.push(format!(
                "{path} does not exist; create it, or remove it from `reads` {place}"
            ));
        }
        faults
    }
}
