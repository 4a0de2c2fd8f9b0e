//! One log line for each call. It never holds arguments, which can be secrets.

use std::time::Instant;

use super::{Caller, Output, Refusal};
use crate::catalog::Kind;
use crate::metrics;

const MAX_NAME: usize = 128;

/// Writes its line when dropped, so that a cancelled call has one too.
pub struct Audit<'a> {
    caller: &'a Caller,
    kind: Kind,
    name: String,
    started: Instant,
    outcome: &'static str,
}

impl<'a> Audit<'a> {
    pub fn begin(caller: &'a Caller, kind: Kind, name: &str) -> Self {
        let mut audit = Self {
            caller,
            kind,
            name: String::new(),
            started: Instant::now(),
            outcome: "cancelled",
        };
        audit.rename(name);
        audit
    }

    pub fn rename(&mut self, name: &str) {
        name[..name.floor_char_boundary(MAX_NAME)].clone_into(&mut self.name);
    }

    pub fn end(mut self, outcome: &Result<Output, Refusal>) {
        self.outcome = match outcome {
            Ok(output) if output.is_error() => "error",
            Ok(output) if output.is_input_required() => "input_required",
            Ok(_) => "ok",
            Err(Refusal::Unknown(_)) => "unknown",
            Err(Refusal::InvalidArguments(_)) => "invalid",
            Err(Refusal::Failed(_)) => "failed",
        };
    }
}

impl Drop for Audit<'_> {
    fn drop(&mut self) {
        let Self {
            kind,
            name,
            outcome,
            ..
        } = self;
        let time = self.started.elapsed();
        if *kind == Kind::Tool {
            // A caller can make up any number of names.
            let label = if *outcome == "unknown" {
                metrics::OTHER
            } else {
                name.as_str()
            };
            let is_error = !matches!(*outcome, "ok" | "input_required" | "cancelled");
            metrics::count_call(label, is_error, time);
        }
        let (caller, ms) = (self.caller.name(), time.as_secs_f64() * 1000.0);
        tracing::info!("call caller={caller:?} {kind}={name:?} outcome={outcome} ms={ms:.1}");
    }
}
