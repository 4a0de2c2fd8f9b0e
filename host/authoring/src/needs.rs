//! Says in words what a plugin's stated needs allow it, and what they leave open.

use anyhow::{Result, anyhow};
use bx_supervisor::{Confinement, Limits, Settings};
use serde_json::{Map, Value};

pub fn describe_needs(
    name: &str,
    needs: &Map<String, Value>,
    settings: &Settings,
) -> Result<String> {
    Ok(match limits(needs)? {
        limits if limits == Limits::default() => {
            "none stated, so it runs with all your rights".to_owned()
        }
        limits => Confinement::of(settings, name, &limits).to_string() + &open_parts(&limits),
    })
}

/// A list of limits says nothing of what it leaves open, and that is what the user must weigh.
fn open_parts(limits: &Limits) -> String {
    let parts = [
        (limits.reads.is_none(), "; reads all your files"),
        (limits.writes.is_none(), "; writes all your files"),
        (
            limits.hosts.is_none() && limits.network != Some(false),
            "; reaches any host",
        ),
    ];
    parts.into_iter().filter(|it| it.0).map(|it| it.1).collect()
}

pub fn limits(needs: &Map<String, Value>) -> Result<Limits> {
    Limits::from_needs(needs).map_err(|cause| anyhow!(cause))
}
