//! The one path by which the tools change files: lock, apply all or none, keep for undo, check
//! for new errors, report.

use bx_history::Recorder;
use bx_plugin::{Context, Result};
use bx_plugin_kit::{Encoding, Root, RootPath, Transaction};

use crate::lines::with_notes;
use crate::settings::Settings;
use crate::{check, report};

const NOTES_BUDGET: usize = 2 << 10;

/// The changes of one call. They are queued until [`commit`](Self::commit), so dropping this
/// writes nothing.
pub struct Change<'r> {
    context: &'r Context<'r>,
    root: &'r Root,
    tool: &'static str,
    transaction: Transaction<'r>,
    encoding: Encoding,
    queue: Vec<Operation<'r>>,
}

enum Operation<'r> {
    Write {
        path: RootPath<'r>,
        bytes: Vec<u8>,
        mode: Option<u32>,
        /// The file that the new bytes were derived from, whose errors are not news.
        origin: RootPath<'r>,
    },
    Remove(RootPath<'r>),
    Move(RootPath<'r>, RootPath<'r>),
}

impl<'r> Change<'r> {
    /// Waits for the right to change `paths`. Read them after this.
    pub fn begin<'p>(
        context: &'r Context<'r>,
        root: &'r Root,
        tool: &'static str,
        paths: impl IntoIterator<Item = &'p RootPath<'p>>,
    ) -> Result<Self> {
        Ok(Self {
            context,
            root,
            tool,
            transaction: root.transaction(paths)?,
            encoding: crate::encoding(None, context)?,
            queue: Vec::new(),
        })
    }

    /// Sets how the check after the edit decodes files that have no BOM.
    #[must_use]
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.encoding = encoding;
        self
    }

    /// Creates or replaces a file.
    pub fn write(&mut self, path: &RootPath<'r>, bytes: Vec<u8>) {
        self.write_derived(path, bytes, None, path);
    }

    /// Like [`write`](Self::write), for a changed copy of `origin`, and with `mode` if one is given.
    pub fn write_derived(
        &mut self,
        path: &RootPath<'r>,
        bytes: Vec<u8>,
        mode: Option<u32>,
        origin: &RootPath<'r>,
    ) {
        self.queue.push(Operation::Write {
            path: path.clone(),
            bytes,
            mode,
            origin: origin.clone(),
        });
    }

    /// Deletes a file, a link or a whole folder.
    pub fn remove(&mut self, path: &RootPath<'r>) {
        self.queue.push(Operation::Remove(path.clone()));
    }

    /// Moves a file, link or folder, in place of anything that is at `to`.
    pub fn rename(&mut self, from: &RootPath<'r>, to: &RootPath<'r>) {
        self.queue.push(Operation::Move(from.clone(), to.clone()));
    }

    /// Makes all the changes or none, and returns `summary` with any notes after it.
    pub fn commit(self, summary: String) -> Result<String> {
        let (context, settings) = (self.context, self.context.settings::<Settings>()?);
        let checked = self.queue.iter().filter_map(|operation| match operation {
            Operation::Write {
                path,
                bytes,
                origin,
                ..
            } if check::is_checked(path.relative()) => Some((path, origin.read().ok(), bytes)),
            _ => None,
        });
        let checked: Vec<_> = checked.collect();

        // After a cancellation, the host leaves this process time to roll back.
        let section = context.critical_section()?;
        let history = crate::history(context, self.root, &settings);
        let mut recorder = match settings.keeps_undo() {
            true => history.record(self.tool, self.transaction),
            false => history.without_record(self.transaction),
        };
        let mut notes = Vec::new();
        for operation in &self.queue {
            match operation.apply(&mut recorder) {
                Ok(note) => notes.extend(note),
                Err(error) => return Err(recorder.abort(error).into()),
            }
        }
        let not_kept = recorder.commit()?.map(report::not_kept);
        drop(section);

        let changes = checked.iter().map(|(path, old, new)| check::Change {
            path: path.relative(),
            old: old.as_deref(),
            new,
        });
        let changes: Vec<_> = changes.collect();
        let errors = check::added_errors(context, self.root, self.encoding, &changes);
        let removed = self.queue.iter().filter_map(|operation| match operation {
            Operation::Remove(path) | Operation::Move(path, _) => Some(path.relative()),
            Operation::Write { .. } => None,
        });
        let removed: Vec<_> = removed.collect();
        let unchecked = check::after_removal(context, self.root, self.encoding, &removed);
        let notes = report::list(notes, NOTES_BUDGET, "notes");
        let notes = notes.strip_prefix('\n').map(str::to_owned);
        Ok(with_notes(summary, [notes, not_kept, errors, unchecked]))
    }
}

impl<'r> Operation<'r> {
    fn apply(&self, recorder: &mut Recorder<'r>) -> bx_plugin_kit::Result<Option<String>> {
        match self {
            Self::Write {
                path, bytes, mode, ..
            } => (recorder.write(path, bytes, *mode))
                .map(|written| report::unusual_write(path, written)),
            Self::Remove(path) => recorder.remove(path).map(|()| None),
            Self::Move(from, to) => recorder.rename(from, to, true).map(|()| None),
        }
    }
}
