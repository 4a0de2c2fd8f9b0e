//! What an operator wants to know of each plugin, served or not: its state, last error and log.
//!
//! A [`Report`] changes only with a load, so it is published with the catalog. Its [`Activity`] holds
//! what happens between loads.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Caller, Identity, Kind, Plugin, Session};

const MAX_LINES: usize = 200;
const MAX_LOG_BYTES: usize = 32 << 10;
const MAX_TEXT_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub struct Report {
    pub name: String,
    pub set: Option<String>,
    pub origin: String,
    pub load: Load,
    pub version: Option<String>,
    /// The limits that hold for it, in words.
    pub limits: Option<String>,
    /// Why its file is not served. An earlier version may be.
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
    pub activity: Arc<Activity>,
}

#[derive(Clone)]
pub enum Load {
    Pending,
    Serving(Arc<Plugin>),
    Failed,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Starting,
    Running,
    /// It is served, and its next call starts it.
    Idle,
    /// The same, but it did not stop by design.
    Crashed,
    Failed,
    Disabled,
}

impl Report {
    pub fn plugin(&self) -> Option<&Plugin> {
        match &self.load {
            Load::Serving(plugin) => Some(plugin),
            _ => None,
        }
    }

    pub fn state(&self) -> State {
        let history = self.activity.history.borrow();
        match self.load {
            Load::Pending => State::Starting,
            Load::Failed => State::Failed,
            Load::Disabled => State::Disabled,
            Load::Serving(_) if history.running > 0 => State::Running,
            Load::Serving(_) if history.is_down => State::Crashed,
            Load::Serving(_) => State::Idle,
        }
    }
}

impl Session {
    /// A report for each plugin in the sets that the caller may use.
    pub fn reports(&self) -> Vec<Report> {
        let mut reports = self.catalog().reports.clone();
        reports.retain(|report| self.caller.sets.include(report.set.as_deref()));
        reports
    }

    /// The names of a plugin's tools that the caller may use, sorted.
    pub fn tool_names_of(&self, plugin: &Plugin) -> Vec<String> {
        let catalog = self.catalog();
        let tools = catalog.entries(Kind::Tool);
        let own = tools.filter(|entry| entry.plugin.id == plugin.id && self.may_use(entry));
        own.map(|entry| entry.item.key.clone()).collect()
    }
}

/// The log, crashes and processes of one plugin in one work dir.
///
/// A plugin can print anything that it has been told. So what it says is for all to read only until
/// its first call, then for that caller alone, and for nobody once a second caller has used it.
#[derive(Default)]
pub struct Activity {
    history: watch::Sender<History>,
    /// The caller's id, or `None` for the user at this machine.
    first_caller: OnceLock<Option<String>>,
    has_second_caller: AtomicBool,
}

#[derive(Default)]
struct History {
    running: usize,
    is_down: bool,
    crashes: u64,
    last_error: Option<Line>,
    lines: VecDeque<Line>,
    size: usize,
    next_number: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    /// Counts from 0 in each log.
    pub number: u64,
    /// In milliseconds since 1970.
    pub time: u64,
    pub level: &'static str,
    /// `None` if it may hold another caller's data.
    pub text: Option<String>,
    /// Whether only the first caller may read it.
    #[serde(skip)]
    is_private: bool,
}

/// Counts as a running process or an open connection until it is dropped.
pub struct Running(Arc<Activity>);

impl Activity {
    /// Call this before the plugin gets the call.
    pub fn note_caller(&self, caller: Option<&Identity>) {
        let id = caller.map(|it| it.id.as_str());
        if (self.first_caller.get_or_init(|| id.map(String::from))).as_deref() != id {
            self.has_second_caller.store(true, Relaxed);
        }
    }

    /// Whether nobody else has used the plugin.
    pub fn is_exclusive_to(&self, caller: &Caller) -> bool {
        self.admits(caller) && !self.has_second_caller.load(Relaxed)
    }

    fn admits(&self, caller: &Caller) -> bool {
        (self.first_caller.get()).is_none_or(|it| it.as_deref() == caller.id())
    }

    pub fn begin_running(self: &Arc<Self>) -> Running {
        (self.history).send_modify(|it| (it.running, it.is_down) = (it.running + 1, false));
        Running(self.clone())
    }

    /// Adds the plugin's own words, whose secrets must have been removed.
    pub fn log(&self, level: &'static str, text: &str) {
        let line = self.line_of_plugin(level, text);
        self.history.send_modify(|it| _ = it.push(line));
    }

    /// Adds the host's words about a load, which quote no caller.
    pub fn log_load(&self, text: &str) {
        let line = Line::new("host", text);
        self.history.send_modify(|it| _ = it.push(line));
    }

    pub fn log_refusal(&self, cause: &str) {
        let line = Line::new("error", cause);
        (self.history).send_modify(|it| it.last_error = it.push(line).cloned());
    }

    /// The cause may quote the plugin.
    pub fn log_crash(&self, cause: &str) {
        let line = self.line_of_plugin("error", cause);
        self.history.send_modify(|it| {
            (it.crashes, it.is_down) = (it.crashes + 1, true);
            it.last_error = it.push(line).cloned();
        });
    }

    fn line_of_plugin(&self, level: &'static str, text: &str) -> Line {
        let mut line = Line::new(level, text);
        line.is_private = self.first_caller.get().is_some();
        line.text.take_if(|_| self.has_second_caller.load(Relaxed));
        line
    }

    fn shown_to(&self, caller: &Caller, line: &Line) -> Line {
        let mut line = line.clone();
        if line.is_private && !self.admits(caller) {
            line.text = None;
        }
        line
    }

    /// The lines that are still kept, from that number on.
    pub fn lines(&self, caller: &Caller, from: u64) -> Vec<Line> {
        let history = self.history.borrow();
        let new = history.lines.iter().filter(|line| line.number >= from);
        new.map(|line| self.shown_to(caller, line)).collect()
    }

    pub fn last_error(&self, caller: &Caller) -> Option<Line> {
        Some(self.shown_to(caller, self.history.borrow().last_error.as_ref()?))
    }

    pub fn crashes(&self) -> u64 {
        self.history.borrow().crashes
    }

    /// Resolves at the next change, counted from this call and not from the first poll.
    pub fn changed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut changes = self.history.subscribe();
        async move { _ = changes.changed().await }
    }
}

impl Line {
    fn new(level: &'static str, text: &str) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        Self {
            number: 0,
            time: u64::try_from(now.unwrap_or_default().as_millis()).unwrap_or(u64::MAX),
            level,
            text: Some(text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()),
            is_private: false,
        }
    }

    fn size(&self) -> usize {
        self.text.as_ref().map_or(0, String::len)
    }
}

impl History {
    fn push(&mut self, mut line: Line) -> Option<&Line> {
        line.number = self.next_number;
        self.next_number += 1;
        self.size += line.size();
        self.lines.push_back(line);
        while self.lines.len() > MAX_LINES || self.size > MAX_LOG_BYTES {
            self.size -= self.lines.pop_front()?.size();
        }
        self.lines.back()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.history.send_modify(|it| it.running -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(name: &str) -> Caller {
        let (id, name) = (name.to_owned(), name.to_owned());
        Caller {
            identity: Some(Identity { id, name }),
            ..Caller::LOCAL
        }
    }

    #[test]
    fn a_line_is_shown_only_to_a_caller_whom_alone_it_can_be_about() {
        let (activity, ann, bob) = (Activity::default(), caller("ann"), caller("bob"));
        activity.log("info", "start");
        activity.note_caller(ann.identity.as_ref());
        activity.log_crash("ann's");
        activity.note_caller(bob.identity.as_ref());
        activity.log("info", "anybody's");
        activity.log_load("loaded");
        let shown = |caller| {
            let lines = activity.lines(caller, 0).into_iter();
            Vec::from_iter(lines.map(|it| it.text.unwrap_or_default()))
        };
        assert_eq!(shown(&ann), ["start", "ann's", "", "loaded"]);
        for other in [&bob, &Caller::LOCAL] {
            assert_eq!(shown(other), ["start", "", "", "loaded"]);
            assert_eq!(activity.last_error(other).unwrap().text, None);
        }
    }

    #[test]
    fn the_log_keeps_its_newest_lines_within_both_limits() {
        for (line, kept) in [("x".to_owned(), MAX_LINES), ("中".repeat(5000), 8)] {
            let activity = Activity::default();
            (0..1000).for_each(|_| activity.log("info", &line));
            let lines = activity.lines(&Caller::LOCAL, 0);
            assert_eq!((lines.len(), lines[kept - 1].number), (kept, 999));
        }
    }
}
