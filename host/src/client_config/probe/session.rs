//! The few MCP messages that a probe needs, over any transport.

use serde_json::{Value, json};

use super::Failure;

/// What editors ask for; a server answers with an older revision if it must.
const REVISION: &str = "2025-11-25";
const METHOD_NOT_FOUND: i64 = -32601;

pub trait Channel {
    async fn send(&mut self, message: &Value) -> Result<(), Failure>;
    async fn receive(&mut self) -> Result<Value, Failure>;
    /// Learns the revision that the server chose.
    fn agree_on(&mut self, _revision: &str) {}
}

pub async fn list_tools(channel: &mut impl Channel) -> Result<Vec<String>, Failure> {
    let client = json!({"name": "bx-mcp", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client});
    let server = request(channel, 0, "initialize", hello).await?;
    channel.agree_on(
        server["protocolVersion"]
            .as_str()
            .ok_or_else(|| malformed("initialize"))?,
    );
    channel
        .send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        .await?;

    let mut names = Vec::new();
    let mut next_page = server["capabilities"].get("tools").map(|_| json!({}));
    let mut id = 0;
    while let Some(params) = next_page {
        id += 1;
        let page = request(channel, id, "tools/list", params).await?;
        for tool in page["tools"]
            .as_array()
            .ok_or_else(|| malformed("tools/list"))?
        {
            names.push(
                tool["name"]
                    .as_str()
                    .ok_or_else(|| malformed("tools/list"))?
                    .to_owned(),
            );
        }
        next_page = page["nextCursor"]
            .as_str()
            .filter(|cursor| !cursor.is_empty())
            .map(|cursor| json!({"cursor": cursor}));
    }
    Ok(names)
}

async fn request(
    channel: &mut impl Channel,
    id: u64,
    method: &str,
    params: Value,
) -> Result<Value, Failure> {
    channel
        .send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
        .await?;
    loop {
        let message = channel.receive().await?;
        match (
            message.get("method"),
            message.get("id"),
            message.get("error"),
        ) {
            (Some(asked), Some(id), _) => channel.send(&answer(asked, id)).await?,
            (None, _, Some(error)) if !error.is_null() => {
                let code = error["code"]
                    .as_i64()
                    .map(|code| format!(" {code}"))
                    .unwrap_or_default();
                let failure = Failure::new(
                    format!("`{method}` got error{code}"),
                    "check the server's settings and credentials",
                );
                return Err(failure.quoting(error["message"].as_str().unwrap_or_default()));
            }
            (None, Some(answered), _) if *answered == id => return Ok(message["result"].clone()),
            _ => {}
        }
    }
}

/// A server may wait for this before it goes on.
fn answer(method: &Value, id: &Value) -> Value {
    if method == "ping" {
        json!({"jsonrpc": "2.0", "id": id, "result": {}})
    } else {
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}})
    }
}

fn malformed(method: &str) -> Failure {
    Failure::new(
        format!("the answer to `{method}` is not what MCP describes"),
        "check that it is an MCP server",
    )
}
