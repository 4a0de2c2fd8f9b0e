//! Gets a document's diagnostics in whichever way its server offers them.

use std::path::Path;

use serde_json::json;

use crate::protocol::{self, Position, parse, uri};
use crate::server::Server;
use crate::{Deadline, Error, Result};

const TSSERVER_REQUEST: &str = "typescript.tsserverRequest";

/// All that the server reports for the open document at the absolute `path`.
pub fn request(
    server: &mut Server,
    path: &Path,
    deadline: Deadline<'_>,
) -> Result<Vec<protocol::Diagnostic>> {
    match diagnostic_source(server) {
        DiagnosticSource::Push => published(server, path, deadline),
        DiagnosticSource::Tsserver => from_tsserver(server, path, deadline),
        DiagnosticSource::Pull => {
            let params = json!({"textDocument": {"uri": uri(path)}});
            let report = server.request("textDocument/diagnostic", &params, deadline)?;
            Ok(parse::<Option<_>>(report["items"].clone())?.unwrap_or_default())
        }
    }
}

/// Whether the server sends its diagnostics unasked, so that [`published`] can wait for them.
pub fn are_pushed(server: &Server) -> bool {
    matches!(diagnostic_source(server), DiagnosticSource::Push)
}

enum DiagnosticSource {
    Pull,
    Push,
    /// typescript-language-server pushes with no version, and not at all when nothing has changed,
    /// so a client cannot tell when it is done. But it passes requests on to tsserver.
    Tsserver,
}

fn diagnostic_source(server: &Server) -> DiagnosticSource {
    let commands = server.capabilities["executeCommandProvider"]["commands"].as_array();
    if server.capabilities["diagnosticProvider"].is_object() {
        DiagnosticSource::Pull
    } else if commands.is_some_and(|commands| commands.iter().any(|it| it == TSSERVER_REQUEST)) {
        DiagnosticSource::Tsserver
    } else {
        DiagnosticSource::Push
    }
}

/// Waits for the diagnostics of the document's present version.
pub fn published(
    server: &mut Server,
    path: &Path,
    deadline: Deadline<'_>,
) -> Result<Vec<protocol::Diagnostic>> {
    server.documents.refresh(&server.connection, path);
    let version = server
        .documents
        .get(path)
        .ok_or(Error::Unsupported)?
        .version;
    server.connection.wait(deadline, |inbox| {
        let published = inbox.diagnostics.get(path)?.as_ref()?;
        let is_current = published
            .version
            .is_none_or(|published| published == version);
        is_current.then(|| published.diagnostics.clone())
    })
}

fn from_tsserver(
    server: &mut Server,
    path: &Path,
    deadline: Deadline<'_>,
) -> Result<Vec<protocol::Diagnostic>> {
    let mut found = Vec::new();
    for command in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
        let params =
            json!({"command": TSSERVER_REQUEST, "arguments": [command, {"file": uri(path)}]});
        let response = server.request("workspace/executeCommand", &params, deadline)?;
        let items = response["body"].as_array().ok_or(Error::Unsupported)?;
        for item in items {
            // tsserver counts lines and characters from 1.
            let number =
                |name: &str| item["start"][name].as_u64().unwrap_or(1).saturating_sub(1) as usize;
            let start = Position {
                line: number("line"),
                character: number("offset"),
            };
            found.push(protocol::Diagnostic {
                range: protocol::Range { start, end: start },
                severity: Some(match item["category"].as_str() {
                    Some("error") => 1,
                    Some("warning") => 2,
                    _ => 4,
                }),
                message: item["text"].as_str().unwrap_or_default().to_owned(),
            });
        }
    }
    Ok(found)
}
