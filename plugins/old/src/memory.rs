use std::os::unix::ffi::OsStringExt;

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::given;
use rusqlite::{Connection, OptionalExtension, params};
use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use crate::page;
use crate::store::{Store, label};

const MAX_NOTE_BYTES: usize = 1024 * 1024;
const MAX_QUERY_WORDS: usize = 32;
const EXCERPT_CHARS: usize = 160;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Write,
    Read,
    Search,
    List,
    Delete,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    action: Action,
    /// The note to write, read or delete.
    name: Option<String>,
    /// For write; replaces the whole note.
    content: Option<String>,
    /// For search: words that must all occur in a note's name or text.
    query: Option<String>,
    /// Continues a result that was cut.
    offset: Option<usize>,
}

/// Named notes about this work dir that last between sessions: decisions, conventions, progress.
#[tool(destructive, idempotent)]
pub fn memory(#[args] args: Args, context: &Context) -> Result<String> {
    let notes = Notes {
        store: Store::open(context.data_dir())?,
        work_dir: context
            .work_dir()
            .canonicalize()?
            .into_os_string()
            .into_vec(),
        owner: context.caller().unwrap_or_default(),
    };
    notes.inherit()?;
    let name = || label("name", required("name", &args.name)?);
    match args.action {
        Action::Write => notes.write(name()?, required("content", &args.content)?),
        Action::Read => page::characters(
            &notes.read(name()?)?,
            "offset",
            args.offset.unwrap_or(0),
            None,
        ),
        Action::Delete => notes.delete(name()?),
        Action::List => Ok(page::lines(&notes.list()?, args.offset, "notes")),
        Action::Search => {
            // A search must have a query, so this one is the word.
            let query = match args.query.as_deref() {
                Some(word @ "null") => word,
                _ => required("query", &args.query)?,
            };
            let found = notes.search(query)?;
            Ok(page::lines(
                &found,
                args.offset,
                "notes with all of those words",
            ))
        }
    }
}

fn required<'a>(argument: &str, value: &'a Option<String>) -> Result<&'a str> {
    Ok(given(value.as_deref()).ok_or(format!(
        "This action needs `{argument}`, and it cannot be empty or \"null\"."
    ))?)
}

/// One caller's notes in one work dir.
struct Notes<'a> {
    store: Store,
    work_dir: Vec<u8>,
    /// Empty for the user at this machine.
    owner: &'a str,
}

impl Notes<'_> {
    /// Gives the caller, once, a copy of the notes from the time when all callers shared them.
    fn inherit(&self) -> Result<()> {
        let scope = params![self.work_dir, self.owner];
        let is_due = |db: &Connection| db.query_row(HAS_INHERITANCE, scope, |row| row.get(0));
        if self.owner.is_empty() || !self.store.read::<bool>(is_due)? {
            return Ok(());
        }
        self.store.write(|db| {
            if db.execute("INSERT OR IGNORE INTO heirs VALUES (?, ?)", scope)? > 0 {
                db.execute(INHERIT, scope)?;
            }
            Ok(())
        })
    }

    fn write(&self, name: &str, content: &str) -> Result<String> {
        if content.len() > MAX_NOTE_BYTES {
            bail!(
                "The note has {} bytes and the limit is {MAX_NOTE_BYTES}. Nothing was saved: split it.",
                content.len()
            );
        }
        let replaced = self.store.write(|db| {
            let replaced = db.execute(DELETE, params![self.work_dir, self.owner, name])? > 0;
            db.execute(
                "INSERT INTO notes (work_dir, owner, name, content) VALUES (?, ?, ?, ?)",
                params![self.work_dir, self.owner, name, content],
            )?;
            Ok(replaced)
        })?;
        Ok(format!(
            "{} note {name}.",
            if replaced { "Replaced" } else { "Saved" }
        ))
    }

    fn read(&self, name: &str) -> Result<String> {
        let content = self.store.read(|db| {
            db.query_row(
                "SELECT content FROM notes WHERE work_dir = ? AND owner = ? AND name = ?",
                params![self.work_dir, self.owner, name],
                |row| row.get(0),
            )
            .optional()
        })?;
        content.ok_or_else(|| missing(name).into())
    }

    fn delete(&self, name: &str) -> Result<String> {
        match self
            .store
            .write(|db| db.execute(DELETE, params![self.work_dir, self.owner, name]))?
        {
            0 => Err(missing(name).into()),
            _ => Ok(format!("Deleted note {name}.")),
        }
    }

    fn list(&self) -> Result<Vec<String>> {
        self.store.read(|db| {
            db.prepare(
                "SELECT format('%s (%d bytes, %s)', name, octet_length(content), time)
                 FROM notes WHERE work_dir = ? AND owner = ? ORDER BY name",
            )?
            .query_map(params![self.work_dir, self.owner], |row| row.get(0))?
            .collect()
        })
    }

    /// Matches substrings: Chinese has no spaces for an index to split words at, and most of its
    /// words are too short for trigrams.
    fn search(&self, query: &str) -> Result<Vec<String>> {
        let query = fold(query).replace([',', '、'], " ");
        let words: Vec<&str> = query.split_whitespace().collect();
        if words.len() > MAX_QUERY_WORDS {
            bail!("`query` has more than {MAX_QUERY_WORDS} words. Keep the telling ones.");
        }
        self.store.read(|db| {
            let mut statement = db.prepare(
                "SELECT name, content FROM notes WHERE work_dir = ? AND owner = ? ORDER BY name",
            )?;
            let mut rows = statement.query(params![self.work_dir, self.owner])?;
            let mut found = Vec::new();
            while let Some(row) = rows.next()? {
                let (name, content): (String, String) = (row.get(0)?, row.get(1)?);
                let haystack = fold(&format!("{name}\n{content}"));
                if words.iter().all(|word| haystack.contains(word)) {
                    found.push(format!("{name}: {}", excerpt_near(&content, &words)));
                }
            }
            Ok(found)
        })
    }
}

const DELETE: &str = "DELETE FROM notes WHERE work_dir = ? AND owner = ? AND name = ?";
const HAS_INHERITANCE: &str = "
    SELECT EXISTS (SELECT 1 FROM notes WHERE work_dir = ?1 AND owner = '' AND inheritable)
    AND NOT EXISTS (SELECT 1 FROM heirs WHERE work_dir = ?1 AND owner = ?2)";
const INHERIT: &str = "
    INSERT OR IGNORE INTO notes (work_dir, owner, name, time, content)
    SELECT work_dir, ?2, name, time, content FROM notes
    WHERE work_dir = ?1 AND owner = '' AND inheritable";

fn missing(name: &str) -> String {
    format!("This work dir has no note named {name}. See action=list.")
}

/// Evens out letter case, full-width forms and accents typed in two ways.
fn fold(text: &str) -> String {
    text.nfkc().flat_map(char::to_lowercase).collect()
}

/// The text around the first of `words`, or the start of the note if only its name matched.
fn excerpt_near(content: &str, words: &[&str]) -> String {
    for line in content.lines() {
        let folded = fold(line);
        if let Some(at) = words.iter().filter_map(|word| folded.find(word)).min() {
            let skipped = folded[..at]
                .chars()
                .count()
                .saturating_sub(EXCERPT_CHARS / 4);
            let rest: String = line.chars().skip(skipped).collect();
            let mark = if skipped > 0 { "…" } else { "" };
            return format!("{mark}{}", page::excerpt(&rest, EXCERPT_CHARS));
        }
    }
    page::excerpt(content, EXCERPT_CHARS)
}
