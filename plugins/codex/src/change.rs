//! The one path by which the tools change files: lock, apply all or none, check, report.

use bx_plugin::{Context, Result};
use bx_plugin_kit::{Encoding, Root, RootPath, Transaction};

use crate::lines::with_notes;
use crate::{check, report};

const NOTES_BUDGET: usize = 2 << 10;

/// The changes of one call. They are queued until [`commit`](Self::commit), so dropping this
/// writes nothing.
pub struct Change<'r> {
    context: &'r Context<'r>,
    root: &'r Root,
    transaction: Transaction<'r>,
    encoding: Encoding,
    queue: Vec<Operation<'r>>,
}

enum Operation<'r> {
    Write(RootPath<'r>, Vec<u8>, Option<u32>),
    Remove(RootPath<'r>),
}

impl<'r> Change<'r> {
    /// Waits for the right to change `paths`. Read them after this.
    pub fn begin<'p>(
        context: &'r Context<'r>,
        root: &'r Root,
        _tool: &'static str,
        paths: impl IntoIterator<Item = &'p RootPath<'p>>,
    ) -> Result<Self> {
        Ok(Self {
            context,
            root,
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
        self.write_with_mode(path, bytes, None);
    }

    /// Like [`write`](Self::write), with `mode` if one is given.
    pub fn write_with_mode(&mut self, path: &RootPath<'r>, bytes: Vec<u8>, mode: Option<u32>) {
        self.queue.push(Operation::Write(path.clone(), bytes, mode));
    }

    /// Deletes a file, a link or a whole folder.
    pub fn remove(&mut self, path: &RootPath<'r>) {
        self.queue.push(Operation::Remove(path.clone()));
    }

    /// Makes all the changes or none, and returns `summary` with any notes after it.
    pub fn commit(mut self, summary: String) -> Result<String> {
        let checked = self.queue.iter().filter_map(|operation| match operation {
            Operation::Write(path, ..) if check::is_checked(path.relative()) => {
                Some(path.read().ok())
            }
            _ => None,
        });
        let old: Vec<_> = checked.collect();
        let notes =
            (self.apply()).map_err(|error| format!("{}\nNo file was changed.", error.message()))?;
        self.transaction.commit()?;
        let notes = report::list(notes, NOTES_BUDGET, "notes");
        let written = self.queue.iter().filter_map(|operation| match operation {
            Operation::Write(path, new, _) if check::is_checked(path.relative()) => {
                Some((path, new))
            }
            _ => None,
        });
        let changes = written.zip(&old).map(|((path, new), old)| check::Change {
            path: path.relative(),
            old: old.as_deref(),
            new,
        });
        let errors = check::added_errors(
            self.context,
            self.root,
            self.encoding,
            &changes.collect::<Vec<_>>(),
        );
        Ok(with_notes(
            summary,
            [notes.get(1..).map(str::to_owned), errors],
        ))
    }

    fn apply(&mut self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for operation in &self.queue {
            self.context.check_cancelled()?;
            match operation {
                Operation::Write(path, bytes, mode) => {
                    let written = self.transaction.write_from(path, &bytes[..], *mode)?;
                    notes.extend(report::hard_links(path, written));
                }
                Operation::Remove(path) => self.transaction.remove(path)?,
            }
        }
        Ok(notes)
    }
}
