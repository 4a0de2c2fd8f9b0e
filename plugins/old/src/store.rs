//! The SQLite file behind `bixiu_talk` and `memory`.
//!
//! It keeps SQLite's rollback journal, so a commit is in the one file and on disk before it is
//! acknowledged, and reading never changes the file.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bx_plugin::{Result, bail};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

pub const FILE_NAME: &str = "old.sqlite3";
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// Entry `n` takes a file from version `n` to `n + 1`. Released entries never change.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE messages (
        id      INTEGER PRIMARY KEY AUTOINCREMENT,
        channel TEXT NOT NULL COLLATE NOCASE,
        sender  TEXT NOT NULL,
        time    TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        message TEXT NOT NULL
    ) STRICT;
    CREATE INDEX messages_by_channel ON messages (channel, id);
    CREATE TABLE notes (
        work_dir BLOB NOT NULL,
        name     TEXT NOT NULL COLLATE NOCASE,
        time     TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        content  TEXT NOT NULL,
        PRIMARY KEY (work_dir, name)
    ) STRICT;
",
    // Each note gets an owner: a caller's id, or nothing for the user at this machine. Those from
    // before were open to every caller, so they are `inheritable`, and each of the `heirs` has a copy.
    "
    ALTER TABLE notes RENAME TO common_notes;
    CREATE TABLE notes (
        work_dir    BLOB NOT NULL,
        owner       TEXT NOT NULL,
        name        TEXT NOT NULL COLLATE NOCASE,
        time        TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        content     TEXT NOT NULL,
        inheritable INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (work_dir, owner, name)
    ) STRICT;
    INSERT INTO notes SELECT work_dir, '', name, time, content, 1 FROM common_notes;
    DROP TABLE common_notes;
    CREATE TABLE heirs (
        work_dir BLOB NOT NULL,
        owner    TEXT NOT NULL,
        PRIMARY KEY (work_dir, owner)
    ) STRICT;
",
];
const VERSION: u32 = MIGRATIONS.len() as u32;

pub struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join(FILE_NAME);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(data_dir)
            .map_err(|error| unusable(&path, error))?;
        let connection = connect(&path).map_err(|error| failure(&path, error))?;
        let store = Self { connection, path };
        if store.read(version)? < VERSION {
            // By path: closing a descriptor of our own would drop other threads' SQLite locks.
            fs::set_permissions(&store.path, Permissions::from_mode(0o600))
                .map_err(|error| unusable(&store.path, error))?;
            store.write(migrate)?;
        }
        Ok(store)
    }

    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    /// Every transaction checks the version, since a newer server may upgrade the file at any time.
    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let failed = |error| failure(&self.path, error);
        let transaction = Transaction::new_unchecked(&self.connection, behavior).map_err(failed)?;
        let found = version(&transaction).map_err(failed)?;
        if found > VERSION {
            bail!(
                "{} was written by a newer bx-mcp (format version {found}; this one reads up to \
                 {VERSION}). It was left untouched: upgrade bx-mcp to use it.",
                self.path.display()
            );
        }
        let value = work(&transaction).map_err(failed)?;
        transaction.commit().map_err(failed)?;
        Ok(value)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_WAIT)?;
    // A newer version may use a write-ahead log, which closing would fold into its file.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")?;
    Ok(connection)
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(connection: &Connection) -> rusqlite::Result<()> {
    for migration in MIGRATIONS.iter().skip(version(connection)? as usize) {
        connection.execute_batch(migration)?;
    }
    connection.pragma_update(None, "user_version", VERSION)
}

/// A file that is only busy must not be taken for a damaged one, and moved aside.
fn failure(path: &Path, error: rusqlite::Error) -> String {
    if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) {
        return unusable(path, error);
    }
    format!(
        "Another program has kept {} locked for {} seconds. Nothing was changed. Try again, or \
         close that program.",
        path.display(),
        LOCK_WAIT.as_secs()
    )
}

fn unusable(path: &Path, error: impl std::fmt::Display) -> String {
    format!(
        "Cannot use {}: {error}. Nothing was changed. Check the file's permissions and the free \
         space; if it is damaged, move it aside to start afresh.",
        path.display()
    )
}

const MAX_LABEL_CHARS: usize = 200;

/// Checks the name of a channel, a sender or a note, which are all shown on one line.
pub fn label<'a>(argument: &str, value: &'a str) -> Result<&'a str> {
    let value = value.trim();
    if value.is_empty()
        || value.chars().count() > MAX_LABEL_CHARS
        || value.contains(char::is_control)
    {
        bail!("`{argument}` must be one line of 1 to {MAX_LABEL_CHARS} characters.");
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_outlasts_the_wait_is_not_called_damage() {
        let folder = tempfile::tempdir().unwrap();
        let [holder, store] = [(); 2].map(|()| Store::open(folder.path()).unwrap());
        holder.connection.execute_batch("BEGIN EXCLUSIVE").unwrap();
        store.connection.busy_timeout(Duration::ZERO).unwrap();
        let error = store.write(version).unwrap_err();
        assert!(
            error.message().starts_with("Another program"),
            "{}",
            error.message()
        );
    }
}
