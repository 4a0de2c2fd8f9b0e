use std::time::Instant;

use bx_plugin::{Context, tool};

use crate::outcome::Status;
use crate::registry::SESSIONS;
use crate::session::Session;

/// Lists your running and recent sessions.
#[tool(read_only)]
pub fn list_sessions(context: &Context) -> String {
    let sessions = SESSIONS.lock().list(context.caller());
    if sessions.is_empty() {
        return "No sessions.".into();
    }
    sessions
        .iter()
        .map(|session| describe(session))
        .collect::<Vec<_>>()
        .join("\n")
}

fn describe(session: &Session) -> String {
    let state = session.state();
    format!(
        "{} [{}; {} s; {} bytes unread{}] {}",
        session.id,
        Status::of(&state).summary(),
        (state.finished.unwrap_or_else(Instant::now) - session.started).as_secs(),
        state.transcript.len() - state.unread_from,
        if session.tty { "; tty" } else { "" },
        session.label,
    )
}
