//! The records of one caller in one work dir. A log is only appended to, until it is swept.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

use crate::token::{self, Reader, Writer};
use crate::{Digest, State, now};

pub const CHANGES: &str = "changes";
pub const CHECKPOINTS: &str = "checkpoints";

/// What one call did.
pub struct Change {
    pub id: u64,
    pub time: u64,
    pub tool: String,
    /// The process that made it. It is empty for a caller who has a key, and so is known by that.
    pub process: String,
    /// `None` if the change could not be kept. It still counts, so that `undo` does not pass over it.
    pub operations: Option<Vec<Operation>>,
    /// A record is written before its transaction commits and confirmed after. Without that, the
    /// process was killed in between, and only the files can tell whether the change stands.
    pub is_confirmed: bool,
}

pub enum Operation {
    Set {
        path: PathBuf,
        before: State,
        after: State,
    },
    Move {
        from: PathBuf,
        to: PathBuf,
        state: State,
    },
}

/// What a later line says about a change.
#[derive(Clone, Copy)]
pub enum Mark {
    Confirmed,
    /// An undo is about to commit, so the change is in doubt again.
    Undoing,
    Undone,
}

impl Mark {
    pub fn write(self, id: u64, out: &mut Writer) {
        let word = match self {
            Self::Confirmed => "confirmed",
            Self::Undoing => "undoing",
            Self::Undone => "undone",
        };
        out.text(word).number(id).end_line();
    }
}

impl Change {
    pub fn new(tool: &str, process: String, operations: Option<Vec<Operation>>) -> Self {
        Self {
            id: RandomState::new().hash_one(()),
            time: now(),
            tool: tool.to_owned(),
            process,
            operations,
            is_confirmed: false,
        }
    }

    pub fn write(&self, out: &mut Writer) {
        let kind = self.operations.as_ref().map_or("lost", |_| "change");
        (out.text(kind).number(self.id).number(self.time)).text(&self.tool);
        out.text(&self.process);
        for operation in self.operations.iter().flatten() {
            match operation {
                Operation::Set {
                    path,
                    before,
                    after,
                } => out.text("set").path(path).state(before).state(after),
                Operation::Move { from, to, state } => {
                    out.text("move").path(from).path(to).state(state)
                }
            };
        }
        out.end_line();
        if self.is_confirmed {
            Mark::Confirmed.write(self.id, out);
        }
    }

    /// The changes in a log that are not undone, oldest first.
    pub fn read_all(log: &[u8]) -> Vec<Self> {
        let (mut changes, mut indexes) = (Vec::<Option<Self>>::new(), HashMap::new());
        let mut take = |mut line: Reader| {
            let (kind, id) = (line.word()?, line.number()?);
            if let b"change" | b"lost" = kind {
                let (time, tool, process) = (line.number()?, line.text()?, line.text()?);
                let operations = line.rest(Operation::read)?;
                indexes.insert(id, changes.len());
                changes.push(Some(Self {
                    id,
                    time,
                    tool,
                    process,
                    operations: (kind == b"change").then_some(operations),
                    is_confirmed: false,
                }));
                return Some(());
            }
            let change = &mut changes[*indexes.get(&id)?];
            match kind {
                b"undone" => *change = None,
                _ => change.as_mut()?.is_confirmed = kind == b"confirmed",
            }
            Some(())
        };
        token::lines(log).for_each(|line| _ = take(line));
        changes.into_iter().flatten().collect()
    }

    /// The content that undoing it needs.
    pub fn objects(&self) -> impl Iterator<Item = (Digest, u64)> {
        (self.operations.iter().flatten()).filter_map(|operation| match operation {
            Operation::Set { before, .. } => before.content(),
            Operation::Move { .. } => None,
        })
    }
}

impl Operation {
    fn read(line: &mut Reader) -> Option<Self> {
        Some(match line.word()? {
            b"set" => Self::Set {
                path: line.path()?,
                before: line.state()?,
                after: line.state()?,
            },
            b"move" => Self::Move {
                from: line.path()?,
                to: line.path()?,
                state: line.state()?,
            },
            _ => return None,
        })
    }
}

/// A saved state of the tree.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub name: String,
    pub(crate) time: u64,
    pub(crate) manifest: Digest,
    pub files: u64,
    pub bytes: u64,
    /// What it covers. None stands for the whole work dir.
    pub paths: Vec<PathBuf>,
}

impl Checkpoint {
    pub fn age(&self) -> Duration {
        Duration::from_nanos(now().saturating_sub(self.time))
    }

    pub(crate) fn write(&self, out: &mut Writer) {
        (out.text("checkpoint").number(self.time).text(&self.name))
            .digest(self.manifest)
            .number(self.files)
            .number(self.bytes);
        self.paths.iter().for_each(|path| _ = out.path(path));
        out.end_line();
    }

    /// The checkpoints in a log, oldest first. One takes the place of an earlier one of its name.
    pub(crate) fn read_all(log: &[u8]) -> Vec<Self> {
        let read = |mut line: Reader| {
            line.word().filter(|kind| kind == b"checkpoint")?;
            Some(Self {
                time: line.number()?,
                name: line.text()?,
                manifest: line.digest()?,
                files: line.number()?,
                bytes: line.number()?,
                paths: line.rest(Reader::path)?,
            })
        };
        let all: Vec<_> = token::lines(log).filter_map(read).collect();
        let last: HashMap<_, _> = all.iter().map(|it| &it.name).zip(0..).collect();
        (all.iter().zip(0..))
            .filter(|(checkpoint, index)| last.get(&checkpoint.name) == Some(index))
            .map(|(checkpoint, _)| checkpoint.clone())
            .collect()
    }
}
