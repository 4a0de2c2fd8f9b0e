//! Confines this process, and all that it starts, with Landlock.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, LandlockStatus, RestrictSelfAttr,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus,
    path_beneath_rules,
};
use serde::{Deserialize, Serialize};

/// The first version that covers every kind of write. Later ones add rights that are not writes.
const WRITES: ABI = ABI::V3;
const TCP: ABI = ABI::V4;

/// What a process may do.
#[derive(Serialize, Deserialize)]
pub struct Policy {
    /// The only folders to write in, besides the temp folder. `None` sets no limit.
    pub writable: Option<Vec<PathBuf>>,
    pub deny_tcp: bool,
    /// Whether to end, and run no more plugin code, if the kernel cannot enforce all of it.
    pub required: bool,
}

/// The parts of a policy that this kernel cannot enforce in full.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Unenforced {
    pub writes: bool,
    pub network: bool,
}

impl Unenforced {
    pub fn any(self) -> bool {
        self.writes || self.network
    }
}

impl Policy {
    /// Applies the policy for good. Policies stack, so that an action must be allowed by all of them.
    pub fn enforce(&self) -> Unenforced {
        let fails = |outcome| !matches!(outcome, Ok(true));
        Unenforced {
            writes: self
                .writable
                .as_deref()
                .is_some_and(|folders| fails(limit_writes(folders))),
            network: self.deny_tcp && fails(deny_tcp()),
        }
    }
}

/// Whether this kernel can enforce every policy in full. Asking restricts nothing.
pub fn is_fully_supported() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessNet::from_all(TCP)).is_ok()
}

fn limit_writes(folders: &[PathBuf]) -> Result<bool, RulesetError> {
    for folder in folders {
        // A rule needs its folder to exist. If it cannot be made, it stays unwritable.
        let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    }
    let mut allowed = [folders, &[std::env::temp_dir(), "/dev/null".into()]].concat();
    if !folders.is_empty() {
        // So that a limited terminal plugin can still open a PTY.
        allowed.extend(["/dev/ptmx", "/dev/pts", "/dev/tty"].map(PathBuf::from));
    }
    let writes = AccessFs::from_write(WRITES);
    restrict(
        Ruleset::default()
            .handle_access(writes)?
            .create()?
            .add_rules(path_beneath_rules(allowed, writes))?,
        WRITES,
    )
}

fn deny_tcp() -> Result<bool, RulesetError> {
    // Any ruleset forbids moving files between folders unless it allows that by name.
    let ruleset = Ruleset::default()
        .handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?
        .handle_access(AccessFs::Refer)?;
    restrict(
        ruleset
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::Refer))?,
        TCP,
    )
}

/// Returns whether the kernel has version `needed` of Landlock, and applied the ruleset.
fn restrict(ruleset: RulesetCreated, needed: ABI) -> Result<bool, RulesetError> {
    // Older kernels bind only the threads started from here on. That covers every call, so it is
    // not counted as a gap; it misses only threads that the plugin started while it loaded.
    let status = ruleset.all_threads(true)?.restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced
        && matches!(status.landlock, LandlockStatus::Available { effective_abi, .. } if effective_abi >= needed))
}
