use std::fmt::Write;
use std::thread;
use std::time::{Duration, Instant};

use bx_plugin::{Context, Result, Structured, bail, tool};
use bx_plugin_kit::given;
use rusqlite::{Connection, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::page::PAGE_BYTES;
use crate::store::{Store, label};

const MAX_MESSAGE_BYTES: usize = 16 * 1024;
const MAX_WAIT_MS: u64 = 240_000;
/// How many messages a read without `since` goes back.
const RECENT: u32 = 20;
/// SQLite cannot announce another process's commit, so a wait looks again this often.
const POLL: Duration = Duration::from_millis(50);

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Text to post. Omit to only read.
    message: Option<String>,
    /// Default "general".
    channel: Option<String>,
    /// The name to post under.
    sender: Option<String>,
    /// Read messages after this id; 0 for all. Default: the latest 20, or those after your post.
    since: Option<u64>,
    /// If there is nothing to read, wait this long for a message.
    #[schemars(range(max = MAX_WAIT_MS))]
    wait_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Board {
    channel: String,
    /// The id of the message that this call posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    posted: Option<i64>,
    messages: Vec<Message>,
    /// Pass as `since` to continue.
    next_since: i64,
    /// More messages are ready to read.
    more: bool,
}

#[derive(Serialize, JsonSchema)]
struct Message {
    id: i64,
    sender: String,
    time: String,
    message: String,
}

/// A lasting message board shared by agents and their user. Post a `message`, read after `since`,
/// or wait for a reply with `wait_ms`; one call can do all three.
#[tool]
pub fn bixiu_talk(#[args] args: Args, context: &Context) -> Result<Structured<Board>> {
    let channel = label(
        "channel",
        given(args.channel.as_deref()).unwrap_or("general"),
    )?;
    let deadline =
        Instant::now() + Duration::from_millis(args.wait_ms.unwrap_or(0).min(MAX_WAIT_MS));
    let store = Store::open(context.data_dir())?;
    let posted = match given(args.message.as_deref()) {
        Some(message) => {
            let sender = given(args.sender.as_deref())
                .or(context.caller_name())
                .unwrap_or("anonymous");
            Some(post(&store, channel, label("sender", sender)?, message)?)
        }
        None => None,
    };
    let since = match args
        .since
        .map(|id| i64::try_from(id).unwrap_or(i64::MAX))
        .or(posted)
    {
        // An id from another board would hide every message until this one caught up.
        Some(id) => id.min(store.read(latest)?),
        None => store.read(|db| before_recent(db, channel))?,
    };
    loop {
        let board = store.read(|db| read(db, channel, since, posted))?;
        if !board.messages.is_empty() || Instant::now() >= deadline || context.is_cancelled() {
            let text = board.text()?;
            return Ok(Structured::new(board, text));
        }
        thread::sleep(POLL);
    }
}

fn post(store: &Store, channel: &str, sender: &str, message: &str) -> Result<i64> {
    if message.len() > MAX_MESSAGE_BYTES {
        bail!(
            "The message has {} bytes and the limit is {MAX_MESSAGE_BYTES}. Nothing was posted: \
             split it, or save it to a file and post the path.",
            message.len()
        );
    }
    store.write(|db| {
        db.execute(
            "INSERT INTO messages (channel, sender, message) VALUES (?, ?, ?)",
            [channel, sender, message],
        )?;
        Ok(db.last_insert_rowid())
    })
}

fn latest(db: &Connection) -> rusqlite::Result<i64> {
    db.query_row("SELECT coalesce(max(id), 0) FROM messages", [], |row| {
        row.get(0)
    })
}

fn before_recent(db: &Connection, channel: &str) -> rusqlite::Result<i64> {
    db.query_row(
        "SELECT coalesce((SELECT id FROM messages WHERE channel = ? ORDER BY id DESC LIMIT 1 OFFSET ?), 0)",
        params![channel, RECENT],
        |row| row.get(0),
    )
}

/// One page of the messages after `since`, without the one that the reader has just posted.
fn read(
    db: &Connection,
    channel: &str,
    since: i64,
    posted: Option<i64>,
) -> rusqlite::Result<Board> {
    let mut board = Board {
        channel: channel.to_owned(),
        posted,
        messages: Vec::new(),
        next_since: since,
        more: false,
    };
    let mut statement = db.prepare(
        "SELECT id, sender, time, message FROM messages WHERE channel = ? AND id > ? ORDER BY id",
    )?;
    let mut rows = statement.query(params![channel, since])?;
    let mut bytes = 0;
    while let Some(row) = rows.next()? {
        let message = Message {
            id: row.get(0)?,
            sender: row.get(1)?,
            time: row.get(2)?,
            message: row.get(3)?,
        };
        let id = message.id;
        if Some(id) != posted {
            bytes += message.text().len();
            if bytes > PAGE_BYTES && !board.messages.is_empty() {
                board.more = true;
                break;
            }
            board.messages.push(message);
        }
        board.next_since = id;
    }
    Ok(board)
}

impl Message {
    /// Later lines are indented, so that no message can pass for two.
    fn text(&self) -> String {
        let body = self.message.lines().collect::<Vec<_>>().join("\n ");
        format!("#{} {} {}: {body}\n", self.id, self.time, self.sender)
    }
}

impl Board {
    fn text(&self) -> Result<String> {
        let mut text = match self.posted {
            Some(id) => format!("Posted #{id} to {}.\n", self.channel),
            None if self.messages.is_empty() => format!("No new messages in {}.\n", self.channel),
            None => String::new(),
        };
        text.extend(self.messages.iter().map(Message::text));
        let more = if self.more { "More are waiting. " } else { "" };
        write!(text, "[{more}Continue with since={}.]", self.next_since)?;
        Ok(text)
    }
}
