//! Which limits this kernel can enforce. Asking restricts nothing.

use serde::{Deserialize, Serialize};

use crate::isolation::{self, landlock_abi};

/// A limit that rests on one feature of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Reads,
    Writes,
    /// The denial of TCP alone.
    Tcp,
    /// The closing of all sockets, and of signals to other processes.
    Isolation,
    /// The hiding of other processes' environment, where removed variables could be found again.
    Env,
    Memory,
}

impl Limit {
    pub fn is_enforceable(self) -> bool {
        match self {
            // The first version forbids every move between folders, which breaks most programs.
            Self::Env => landlock_abi() >= 2,
            Self::Reads => landlock_abi() >= 1,
            Self::Writes => landlock_abi() >= 3,
            Self::Tcp => landlock_abi() >= 4,
            Self::Isolation => {
                let support = isolation::support();
                support.sockets && support.signals
            }
            Self::Memory => bx_process::Subtree::is_supported(),
        }
    }

    /// What a system must have to enforce it.
    pub fn requirement(self) -> &'static str {
        match self {
            Self::Reads => "Landlock (Linux 5.13)",
            Self::Env => "Landlock 2 (Linux 5.19)",
            Self::Writes => "Landlock 3 (Linux 6.2)",
            Self::Tcp => "Landlock 4 (Linux 6.7)",
            Self::Isolation => {
                "seccomp and Landlock 2 (Linux 5.19), or with `network = true` Landlock 6 (Linux 6.12)"
            }
            Self::Memory => "pidfds (Linux 5.3) and /proc/PID/task/TID/children",
        }
    }
}

/// The limits that were asked for and do not hold in full.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unenforced(pub Vec<Limit>);

impl Unenforced {
    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }
}

/// Whether this kernel can enforce the limits on writes and on TCP.
pub fn is_fully_supported() -> bool {
    Limit::Tcp.is_enforceable()
}
