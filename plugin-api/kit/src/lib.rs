//! File and process helpers for bx-mcp plugins: paths that stay inside the work dir, directory walks
//! that follow git's ignore rules, text encodings, atomic writes, paged output and child processes.
//!
//! The kit must not know about MCP, the plugin ABI, the host or any particular tool. A plugin passes
//! in its work dir, its data dir and its test for cancellation as plain values.
//!
//! A [`Root`] turns the paths that a model sends into [`RootPath`]s, which cannot lead outside
//! it. Every [`Error`] is worded for that model, so a tool can pass it on with `?`. No root reads
//! the server's secret store or key file, which the variable `BX_PRIVATE_FILES` names.
//!
//! ```
//! use bx_plugin_kit::{Encoding, Root};
//!
//! # let folder = tempfile::tempdir()?;
//! # let work_dir = folder.path();
//! let root = Root::open(work_dir)?;
//! assert!(root.resolve("../secret").is_err());
//!
//! let notes = root.resolve("docs/notes.txt")?;
//! notes.lock()?.write(b"first draft\r\n")?;
//!
//! // Lock, read, write: no other thread or process can slip an edit in between.
//! let lock = notes.lock()?;
//! let text = notes.read_text(Encoding::default())?;
//! lock.write(&text.encode(&text.as_str().replace("first", "second"))?)?;
//!
//! let sizes = root.resolve(".")?.walk().run(|| (), |(), file| Ok(Some(file.metadata()?.len())))?;
//! assert_eq!(sizes.found, [("docs/notes.txt".into(), 14)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod argument;
mod author;
mod binary;
mod error;
mod lock;
mod open;
mod os;
mod output;
mod private;
pub mod process;
mod resolve;
mod root;
mod spelling;
#[cfg(test)]
mod tests;
mod text;
mod transaction;
mod walk;
mod write;

pub use argument::given;
pub use author::git_author;
pub use binary::{BINARY_PROBE_BYTES, is_binary};
pub use error::{Error, ErrorKind, Result};
pub use open::MAX_FILE_BYTES;
pub use output::{DEFAULT_BUDGET, MAX_BUDGET, Page, clip};
pub use root::{Root, RootPath};
pub use text::{Encoding, Text};
pub use transaction::Transaction;
pub use walk::{Entry, EntryKind, Walk, Walked};
pub use write::{FileLock, Written};
