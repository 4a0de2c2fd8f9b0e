//! Two fixed tools that reach all the others, for clients that read the list of tools only once.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{Caller, Dispatcher, Refusal, Request, tool_error, validated};
use crate::catalog::{Item, Kind};

const LIST: &str = "bx_list_tools";
const CALL: &str = "bx_call_tool";

static TOOLS: LazyLock<Vec<Arc<Item>>> = LazyLock::new(|| compile(false));
static READ_ONLY_TOOLS: LazyLock<Vec<Arc<Item>>> = LazyLock::new(|| compile(true));

fn compile(read_only: bool) -> Vec<Arc<Item>> {
    let list = json!({
        "name": LIST,
        "description": format!("Lists this server's tools as they are now, with their schemas. Tools come and go while it runs; call one that you lack with {CALL}."),
        "inputSchema": {"type": "object", "properties": {}, "additionalProperties": false},
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    });
    let call = json!({
        "name": CALL,
        "description": format!("Calls any tool that {LIST} shows."),
        "inputSchema": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
            "required": ["name"],
            "additionalProperties": false,
        },
        "annotations": {"readOnlyHint": read_only, "destructiveHint": !read_only},
    });
    [list, call]
        .into_iter()
        .flat_map(|tool| Item::parse(Kind::Tool, tool))
        .map(Arc::new)
        .collect()
}

fn is_late(name: &str) -> bool {
    [LIST, CALL].contains(&name)
}

pub fn add_to(tools: &mut Vec<Arc<Item>>, read_only: bool) {
    tools.retain(|tool| !is_late(&tool.key));
    tools.extend_from_slice(if read_only { &READ_ONLY_TOOLS } else { &TOOLS });
    tools.sort_by(|a, b| a.key.cmp(&b.key));
}

impl Dispatcher {
    /// Answers the listing tool, and turns a use of the calling tool into the call that it holds.
    pub(super) fn unwrap_late_call(
        &self,
        caller: &Caller,
        request: &mut Request,
    ) -> Result<Option<Value>, Refusal> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.key == request.key) else {
            return Ok(None);
        };
        let mut arguments = validated(tool, std::mem::take(&mut request.arguments))?;
        if tool.key == LIST {
            let tools = self.list(Kind::Tool, caller);
            let tools = tools
                .iter()
                .filter(|tool| !is_late(&tool.key))
                .map(|tool| tool.definition.clone());
            let listing = json!({"tools": tools.collect::<Value>()});
            return Ok(Some(
                json!({"content": [{"type": "text", "text": listing.to_string()}], "structuredContent": listing}),
            ));
        }
        request.key = arguments["name"].as_str().unwrap_or_default().to_owned();
        if let Value::Object(inner) = arguments["arguments"].take() {
            request.arguments = inner;
        }
        // The model chose this name, so it must get a result that it can read.
        Ok(self
            .find(caller, Kind::Tool, &request.key)
            .err()
            .map(|unknown| tool_error(&unknown.to_string())))
    }
}
