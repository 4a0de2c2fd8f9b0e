//! Which sessions exist, and whose they are.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::session::{Launch, Session};

pub const MAX_RUNNING: usize = 64;
pub const MAX_FINISHED: usize = 32;

pub static SESSIONS: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

pub struct Registry {
    entries: Vec<Entry>,
    last_id: u64,
}

struct Entry {
    owner: Option<String>,
    session: Arc<Session>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            // Random, so that an id from before a reload does not name a new command.
            last_id: RandomState::new().hash_one(()) % 900_000 + 100_000,
        }
    }
}

impl Registry {
    pub fn start(&mut self, owner: Option<&str>, launch: Launch) -> Result<Arc<Session>, String> {
        if self.drop_oldest_finished() >= MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} commands are running, which is the limit. \
                 Wait for one, or end one with kill_process (see list_sessions)."
            ));
        }
        self.last_id += 1;
        let shell = launch.command.get_program().display().to_string();
        let session = Session::start(self.last_id, launch).map_err(|error| match error.kind() {
            std::io::ErrorKind::ArgumentListTooLong => "The command or its environment is too \
                long: Linux allows 128 KiB for each value, and usually 2 MiB in all. Put it in a \
                file, or send it with write_stdin."
                .to_owned(),
            _ => format!("Could not start {shell}: {error}."),
        })?;
        self.entries.push(Entry {
            owner: owner.map(str::to_owned),
            session: Arc::clone(&session),
        });
        Ok(session)
    }

    /// The caller's sessions, oldest first.
    pub fn list(&mut self, caller: Option<&str>) -> Vec<Arc<Session>> {
        self.drop_oldest_finished();
        let owned = self
            .entries
            .iter()
            .filter(|entry| entry.owner.as_deref() == caller);
        owned.map(|entry| Arc::clone(&entry.session)).collect()
    }

    /// Another caller's session is reported exactly as one that does not exist.
    pub fn get(&mut self, caller: Option<&str>, id: u64) -> Result<Arc<Session>, String> {
        let found = self
            .list(caller)
            .into_iter()
            .find(|session| session.id == id);
        found.ok_or_else(|| {
            format!(
                "No session {id}. Old finished sessions are dropped, and a restart ends all. \
                 See list_sessions."
            )
        })
    }

    pub fn remove(&mut self, id: u64) {
        self.entries.retain(|entry| entry.session.id != id);
    }

    /// Returns how many sessions are running.
    fn drop_oldest_finished(&mut self) -> usize {
        let sessions = self.entries.iter().map(|entry| &entry.session);
        let mut finished: Vec<_> = sessions
            .filter_map(|session| Some((session.state().finished?, session.id)))
            .collect();
        let running = self.entries.len() - finished.len();
        finished.sort_unstable();
        for &(_, id) in finished.iter().rev().skip(MAX_FINISHED) {
            self.remove(id);
        }
        running
    }
}
