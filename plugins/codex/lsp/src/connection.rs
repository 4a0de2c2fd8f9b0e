//! JSON-RPC with a server's process. Threads do the reading and writing, so a server that hangs
//! blocks no caller past its deadline.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use bx_plugin_kit::clip;
use bx_plugin_kit::process::ProcessTree;
use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::protocol::{self, METHOD_NOT_FOUND, PublishedDiagnostics};
use crate::{Deadline, Error, Result};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;
const MAX_LINE_BYTES: u64 = 8 << 10;
/// How long a server has to exit by itself.
const EXIT_TIME: Duration = Duration::from_millis(500);
/// Work with no news for this long is not waited for. gopls shows a broken `go.mod` as work that
/// never ends.
const STALLED_AFTER: Duration = Duration::from_secs(10);
/// The id of `initialize`, whose answer a later session may be the one to see.
pub const INITIALIZE: u64 = 0;

/// What the server has said and no caller has taken yet.
#[derive(Default)]
pub struct Inbox {
    /// An entry for each request that is awaited, with its response once that has come.
    pub responses: HashMap<u64, Option<Value>>,
    /// An entry for each open document, with what was published since it last changed.
    pub diagnostics: HashMap<PathBuf, Option<PublishedDiagnostics>>,
    /// Whether the server says which version of a document its diagnostics are for.
    pub has_versions: bool,
    /// Work in progress, such as loading the project, and when each was last reported on.
    work: HashMap<String, Instant>,
    /// When a caller first gave up on the server, if it has said nothing since.
    pub silent_since: Option<Instant>,
    /// Why there will be no more messages.
    ended: Option<String>,
    last_stderr: String,
    is_stderr_open: bool,
}

impl Inbox {
    pub fn is_busy(&self) -> bool {
        self.work
            .values()
            .any(|reported| reported.elapsed() < STALLED_AFTER)
    }
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    changed: Condvar,
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut Inbox)) {
        change(&mut self.inbox.lock());
        self.changed.notify_all();
    }
}

pub struct Connection {
    shared: Arc<Shared>,
    outbox: Sender<Value>,
    next_id: u64,
    process: RefCell<ProcessTree>,
}

impl Connection {
    pub fn spawn(words: &[String], folder: &Path) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = ProcessTree::spawn(command)?;
        let pipes = (
            process.stdin.take(),
            process.stdout.take(),
            process.stderr.take(),
        );
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let shared = Arc::new(Shared::default());
        shared.update(|inbox| inbox.is_stderr_open = true);
        let (outbox, queue) = channel::<Value>();

        // Each thread ends when its pipe closes, which dropping the process brings about.
        thread::Builder::new().spawn(move || {
            queue.iter().try_for_each(|mut message| {
                message["jsonrpc"] = "2.0".into();
                let body = message.to_string();
                stdin.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            })
        })?;
        let (state, replies, folder) = (shared.clone(), outbox.clone(), folder.to_owned());
        thread::Builder::new().spawn(move || {
            let mut stdout = BufReader::new(stdout);
            let error = loop {
                match read_message(&mut stdout) {
                    Ok(message) => state.update(|inbox| receive(message, inbox, &replies, &folder)),
                    Err(error) => break error,
                }
            };
            state.update(|inbox| inbox.ended = Some(error.to_string()));
        })?;
        let state = shared.clone();
        thread::Builder::new().spawn(move || {
            let mut stderr = BufReader::new(stderr);
            while let Ok(line) = read_line(&mut stderr) {
                if !line.is_empty() {
                    state.inbox.lock().last_stderr = line;
                }
            }
            state.update(|inbox| inbox.is_stderr_open = false);
        })?;
        Ok(Self {
            shared,
            outbox,
            next_id: INITIALIZE,
            process: RefCell::new(process),
        })
    }

    pub fn inbox(&self) -> parking_lot::MutexGuard<'_, Inbox> {
        self.shared.inbox.lock()
    }

    pub fn has_ended(&self) -> bool {
        self.inbox().ended.is_some() || !matches!(self.process.borrow_mut().try_wait(), Ok(None))
    }

    /// A failure to send shows as the end of the server's output.
    pub fn notify(&self, method: &str, params: Value) {
        _ = self
            .outbox
            .send(json!({"method": method, "params": params}));
    }

    /// Sends a request and returns its id.
    pub fn send(&mut self, method: &str, params: &Value) -> u64 {
        let id = self.next_id;
        self.next_id += 1;
        self.inbox().responses.insert(id, None);
        _ = self
            .outbox
            .send(json!({"id": id, "method": method, "params": params}));
        id
    }

    /// Waits for the response to a request, and keeps waiting for it if the deadline passes.
    pub fn response(&self, id: u64, deadline: Deadline<'_>) -> Result<Value> {
        let response = self.wait(deadline, |inbox| inbox.responses.get_mut(&id)?.take())?;
        self.inbox().responses.remove(&id);
        Ok(response)
    }

    pub fn cancel(&self, id: u64) {
        self.inbox().responses.remove(&id);
        self.notify("$/cancelRequest", json!({"id": id}));
    }

    /// Waits until `take` finds what it wants.
    pub fn wait<T>(
        &self,
        deadline: Deadline<'_>,
        mut take: impl FnMut(&mut Inbox) -> Option<T>,
    ) -> Result<T> {
        let mut inbox = self.inbox();
        loop {
            if let Some(found) = take(&mut inbox) {
                return Ok(found);
            }
            // A child of the server may hold its output open after the server itself has gone.
            if inbox.ended.is_some() || !matches!(self.process.borrow_mut().try_wait(), Ok(None)) {
                drop(inbox);
                return Err(self.failure());
            }
            match deadline.next_wait() {
                Ok(time) => drop(self.shared.changed.wait_for(&mut inbox, time)),
                Err(error) => {
                    inbox.silent_since.get_or_insert_with(Instant::now);
                    return Err(error);
                }
            }
        }
    }

    fn failure(&self) -> Error {
        let status = self
            .process
            .borrow_mut()
            .wait_timeout(EXIT_TIME)
            .ok()
            .flatten();
        let mut inbox = self.inbox();
        (self.shared.changed).wait_while_for(&mut inbox, |inbox| inbox.is_stderr_open, EXIT_TIME);
        let what = match status {
            Some(status) => format!("ended ({status})"),
            None => format!(
                "broke the protocol ({})",
                inbox.ended.as_deref().unwrap_or("no output")
            ),
        };
        Error::Failed(match inbox.last_stderr.as_str() {
            "" => what,
            line => format!("{what}: {}", clip(line, 200)),
        })
    }
}

impl Drop for Connection {
    /// Asks the server to exit. Dropping the process then ends whatever is left of it.
    fn drop(&mut self) {
        if self.has_ended() {
            return;
        }
        self.inbox().responses.insert(self.next_id, None);
        _ = self
            .outbox
            .send(json!({"id": self.next_id, "method": "shutdown"}));
        let deadline = Deadline {
            at: Instant::now() + EXIT_TIME,
            is_cancelled: &|| false,
        };
        if self.response(self.next_id, deadline).is_ok() {
            _ = self.outbox.send(json!({"method": "exit"}));
            _ = self.process.borrow_mut().wait_timeout(EXIT_TIME);
        }
    }
}

fn read_line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    match input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? {
        0 => Err(io::Error::other("it closed its output")),
        _ => Ok(String::from_utf8_lossy(&line).trim().to_owned()),
    }
}

/// Lines that are no header are skipped, since launchers print banners.
fn read_message(input: &mut impl BufRead) -> io::Result<Value> {
    let mut length = None;
    let length: u64 = loop {
        let line = read_line(input)?.to_ascii_lowercase();
        match (line.strip_prefix("content-length:"), length) {
            (Some(value), _) => length = Some(value.trim().parse().map_err(io::Error::other)?),
            (None, Some(length)) if line.is_empty() => break length,
            _ => {}
        }
    };
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other(format!(
            "a message is over {} MiB",
            MAX_MESSAGE_BYTES >> 20
        )));
    }
    let mut body = Vec::new();
    input.take(length).read_to_end(&mut body)?;
    Ok(Value::Object(serde_json::from_slice(&body)?))
}

fn receive(mut message: Value, inbox: &mut Inbox, replies: &Sender<Value>, folder: &Path) {
    inbox.silent_since = None;
    let params = message["params"].take();
    match (message["method"].as_str(), message.get("id")) {
        (Some(method), Some(id)) => {
            let reply = match answer(method, &params, folder) {
                Some(result) => json!({"id": id, "result": result}),
                None => {
                    json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": "not supported"}})
                }
            };
            _ = replies.send(reply);
        }
        (Some("textDocument/publishDiagnostics"), None) => {
            let Ok(published) = serde_json::from_value::<PublishedDiagnostics>(params) else {
                return;
            };
            inbox.has_versions |= published.version.is_some();
            let slot =
                protocol::path(&published.uri).and_then(|path| inbox.diagnostics.get_mut(&path));
            // Such a server leaves the version out only to clear a document that was closed.
            if let Some(slot) = slot.filter(|_| published.version.is_some() || !inbox.has_versions)
            {
                *slot = Some(published);
            }
        }
        (Some("$/progress"), None) => match params["value"]["kind"].as_str() {
            Some("begin" | "report") => drop(
                inbox
                    .work
                    .insert(params["token"].to_string(), Instant::now()),
            ),
            Some("end") => drop(inbox.work.remove(&params["token"].to_string())),
            _ => {}
        },
        (None, Some(id)) => {
            let Some(id) = id.as_u64() else { return };
            // Said here, so that the server loads the project even if its first caller has left.
            if id == INITIALIZE && message.get("result").is_some() {
                _ = replies.send(json!({"method": "initialized", "params": {}}));
            }
            if let Some(slot) = inbox.responses.get_mut(&id) {
                *slot = Some(message);
            }
        }
        _ => {}
    }
}

/// The result for a request from the server.
fn answer(method: &str, params: &Value, folder: &Path) -> Option<Value> {
    Some(match method {
        "workspace/configuration" => {
            vec![Value::Null; params["items"].as_array().map_or(0, Vec::len)].into()
        }
        "workspace/workspaceFolders" => workspace_folders(folder),
        "workspace/applyEdit" => {
            json!({"applied": false, "failureReason": "this client applies only the renames that it asks for"})
        }
        "client/registerCapability"
        | "client/unregisterCapability"
        | "window/showMessageRequest"
        | "window/workDoneProgress/create" => Value::Null,
        _ if method.ends_with("/refresh") => Value::Null,
        _ => return None,
    })
}

pub fn workspace_folders(folder: &Path) -> Value {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    json!([{"uri": protocol::uri(folder), "name": name}])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_found_among_banners_and_other_headers() {
        let mut input = "Starting\n\ncontent-length: 11\r\nContent-Type: x\r\n\r\n{\"a\":\"中\"}Content-Length: 2\r\n\r\n{}".as_bytes();
        assert_eq!(read_message(&mut input).unwrap(), json!({"a": "中"}));
        assert_eq!(read_message(&mut input).unwrap(), json!({}));
        assert!(read_message(&mut input).is_err());
    }

    #[test]
    fn a_message_that_is_too_large_or_no_object_is_an_error() {
        for input in [
            "Content-Length: 99999999999\r\n\r\n",
            "Content-Length: 2\r\n\r\n[]",
            "Content-Length: x\r\n\r\n",
        ] {
            assert!(read_message(&mut input.as_bytes()).is_err(), "{input}");
        }
    }
}
