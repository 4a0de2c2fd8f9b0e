//! The log's line for each call and each refusal.

use bx_core::{EndedCall, Event, Observer};

use super::scrub;

const MAX_CAUSE: usize = 300;

pub struct Log;

impl Observer for Log {
    fn observe(&self, event: Event<'_>) {
        match event {
            Event::CallEnded(ended) if tracing::enabled!(tracing::Level::INFO) => log_call(ended),
            Event::Refused { peer, cause } => {
                let peer = peer.map(|it| format!(" peer={it}")).unwrap_or_default();
                let cause = scrub::own_text(cause, MAX_CAUSE);
                tracing::warn!("refused{peer} cause={cause:?}");
            }
            // Whoever emits another event words its line in the log.
            _ => {}
        }
    }
}

fn log_call(ended: &EndedCall<'_>) {
    let (caller, kind, name) = (
        ended.call.caller.name(),
        ended.call.kind,
        scrub::name(ended.call),
    );
    let (outcome, ms) = (ended.outcome.name(), ended.duration.as_secs_f64() * 1000.0);
    let cause = scrub::cause(ended, MAX_CAUSE).map(|it| format!(" cause={it:?}"));
    let cause = cause.unwrap_or_default();
    tracing::info!("call caller={caller:?} {kind}={name:?} outcome={outcome} ms={ms:.1}{cause}");
}
