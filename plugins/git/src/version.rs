//! Refuses a git that is too old, before it can fail over an option that it does not know.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use bx_plugin::{Result, bail};

use crate::run::Git;

/// The first version with `--config-env`, which the guard needs.
const MINIMUM: (u32, u32) = (2, 31);

/// Each program is asked once. One that fails is asked again, since it may have been upgraded.
static ACCEPTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub fn check(git: &Git<'_>) -> Result<()> {
    let accepted = || ACCEPTED.lock().unwrap_or_else(PoisonError::into_inner);
    if accepted().contains(git.program()) {
        return Ok(());
    }
    let answer = git
        .bare_call()
        .args(["--version"])
        .text()?
        .unwrap_or_default();
    if parse(&answer).is_some_and(|version| version < MINIMUM) {
        let (major, minor) = MINIMUM;
        bail!(
            "The git tools need git {major}.{minor} or later, but `{}` is {answer}. Upgrade it, or \
             set `program` under [plugins.git] in bx-mcp.toml to a newer one.",
            git.program().display()
        );
    }
    accepted().insert(git.program().to_owned());
    Ok(())
}

/// Reads an answer such as `git version 2.39.5 (Apple Git-154)`.
fn parse(answer: &str) -> Option<(u32, u32)> {
    let mut numbers = answer.strip_prefix("git version ")?.split(['.', ' ', '-']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
