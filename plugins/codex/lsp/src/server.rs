//! One running server: its start, its requests, and keeping it in step with the disk.

use std::time::Duration;

use bx_plugin_kit::{Encoding, Root, clip};
use serde_json::{Value, json};

use crate::connection::{Connection, INITIALIZE, workspace_folders};
use crate::disk::Snapshot;
use crate::documents::Documents;
use crate::position::PositionEncoding;
use crate::protocol::{CONTENT_MODIFIED, METHOD_NOT_FOUND, SERVER_CANCELLED, uri};
use crate::{Config, Deadline, Error, Result};

/// A server that has said nothing for this long since a caller gave up on it is replaced.
const MAX_SILENCE: Duration = Duration::from_secs(120);

pub struct Server {
    pub connection: Connection,
    pub documents: Documents,
    /// Null until `initialize` is answered.
    pub capabilities: Value,
    disk: Snapshot,
}

impl Server {
    /// Starts the program, and does not wait for it.
    pub fn start(config: &Config, root: &Root, deadline: Deadline<'_>) -> Result<Self> {
        // Taken first, so that no change falls between it and what the server reads.
        let disk = Snapshot::take(root, deadline)?;
        let mut connection = Connection::spawn(&config.command, root.path())
            .map_err(|error| Error::Failed(format!("did not start: {error}")))?;
        connection.send("initialize", &initialize_params(config.name(), root));
        Ok(Self {
            connection,
            documents: Documents::default(),
            capabilities: Value::Null,
            disk,
        })
    }

    pub fn is_usable(&self) -> bool {
        let silent_since = self.connection.inbox().silent_since;
        !self.connection.has_ended()
            && silent_since.is_none_or(|since| since.elapsed() < MAX_SILENCE)
    }

    pub fn wait_for_start(&mut self, deadline: Deadline<'_>) -> Result<()> {
        if self.capabilities.is_null() {
            let result = result_of(self.connection.response(INITIALIZE, deadline)?);
            let result = result.map_err(|error| Error::Failed(error.to_string()))?;
            let capabilities = result["capabilities"].as_object().cloned();
            self.capabilities = capabilities.unwrap_or_default().into();
        }
        Ok(())
    }

    pub fn position_encoding(&self) -> PositionEncoding {
        PositionEncoding::named(self.capabilities["positionEncoding"].as_str())
    }

    /// Tells the server of all that has changed on disk since the last time.
    pub fn synchronize(
        &mut self,
        root: &Root,
        encoding: Encoding,
        deadline: Deadline<'_>,
    ) -> Result<()> {
        let disk = Snapshot::take(root, deadline)?;
        let events = disk.since(&self.disk);
        self.disk = disk;
        // An open document may also hold a text that was never on disk.
        for path in self.documents.paths() {
            match root.resolve(&path).and_then(|file| file.read()) {
                Ok(bytes) => {
                    self.documents
                        .update(&self.connection, &path, &encoding.decode_lossy(&bytes).0)
                }
                Err(_) => self.documents.close(&self.connection, &path),
            }
        }
        let mut changes = Vec::new();
        for (path, event) in events {
            let path = root.path().join(path);
            self.documents.note_change(&path);
            changes.push(json!({"uri": uri(&path), "type": event as u8}));
        }
        if !changes.is_empty() {
            self.connection.notify(
                "workspace/didChangeWatchedFiles",
                json!({"changes": changes}),
            );
        }
        Ok(())
    }

    /// Waits for the server to finish loading, since an answer before that may be partial.
    pub fn request(
        &mut self,
        method: &str,
        params: &Value,
        deadline: Deadline<'_>,
    ) -> Result<Value> {
        loop {
            self.connection
                .wait(deadline, |inbox| (!inbox.is_busy()).then_some(()))?;
            deadline.next_wait()?;
            let id = self.connection.send(method, params);
            let response = self.connection.response(id, deadline);
            let response = response.inspect_err(|_| self.connection.cancel(id))?;
            match response["error"]["code"].as_i64() {
                Some(CONTENT_MODIFIED | SERVER_CANCELLED) => {
                    std::thread::sleep(deadline.next_wait()?)
                }
                _ => return result_of(response),
            }
        }
    }
}

fn result_of(mut response: Value) -> Result<Value> {
    let error = response["error"].take();
    match (error["code"].as_i64(), error["message"].as_str()) {
        (None, None) => Ok(response["result"].take()),
        (Some(METHOD_NOT_FOUND), _) => Err(Error::Unsupported),
        (_, message) => {
            let words: Vec<_> = message
                .unwrap_or("no reason")
                .split_whitespace()
                .take(100)
                .collect();
            Err(Error::Refused(format!(
                "refused: {}",
                clip(&words.join(" "), 400)
            )))
        }
    }
}

fn initialize_params(program: &str, root: &Root) -> Value {
    let options = match program {
        "gopls" => json!({"pullDiagnostics": true}),
        // Its second, syntax-only server gives partial answers while the project loads, and its
        // own watcher sees changes late. Nor should it download type packages unasked.
        "typescript-language-server" => json!({
            "tsserver": {"useSyntaxServer": "never", "useClientFileWatcher": true},
            "disableAutomaticTypingAcquisition": true,
        }),
        _ => json!({}),
    };
    let mut params = json!({
        "processId": std::process::id(),
        "clientInfo": {"name": "bx-mcp"},
        "rootUri": uri(root.path()),
        "workspaceFolders": workspace_folders(root.path()),
        "initializationOptions": options,
        "capabilities": {
            "general": {"positionEncodings": ["utf-8", "utf-32", "utf-16"]},
            "window": {"workDoneProgress": true},
            "workspace": {
                "configuration": true,
                "workspaceFolders": true,
                "workspaceEdit": {"documentChanges": true},
                "didChangeWatchedFiles": {"dynamicRegistration": true, "relativePatternSupport": true},
            },
            "textDocument": {
                "hover": {"contentFormat": ["markdown", "plaintext"]},
                "diagnostic": {},
            },
        },
    });
    // That server is asked for its diagnostics, so it need not also work them out unasked.
    if program != "typescript-language-server" {
        params["capabilities"]["textDocument"]["publishDiagnostics"] =
            json!({"versionSupport": true});
    }
    params
}
