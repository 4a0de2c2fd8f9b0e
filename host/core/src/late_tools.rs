//! Two fixed tools that reach all the others, for clients that read the list of tools only once.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::{Item, Kind, Request, Session, tool_error};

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
    let tools = [list, call].map(|tool| Item::parse(Kind::Tool, tool));
    tools.into_iter().flatten().map(Arc::new).collect()
}

impl Item {
    /// Whether this is one of the two fixed tools.
    pub fn is_late_tool(&self) -> bool {
        self.kind == Kind::Tool && [LIST, CALL].contains(&self.key.as_str())
    }
}

pub fn add_to(tools: &mut Vec<Arc<Item>>, read_only: bool) {
    tools.retain(|tool| !tool.is_late_tool());
    tools.extend_from_slice(if read_only { &READ_ONLY_TOOLS } else { &TOOLS });
    tools.sort_by(|a, b| a.key.cmp(&b.key));
}

/// How to serve a call of one of the two tools.
pub enum LateCall {
    Answer(Value),
    /// The call that `bx_call_tool` was asked to make.
    Forward(Box<Request>),
}

impl Session {
    /// Returns `None` for a request that is not for one of the two tools.
    pub(crate) fn late_call(&self, request: &Request) -> Option<LateCall> {
        if request.kind != Kind::Tool || !self.dispatcher.settings.late_tools {
            return None;
        }
        let tool = TOOLS.iter().find(|tool| tool.key == request.key)?;
        let mut arguments = match tool.prepare_arguments(&request.arguments) {
            Ok(arguments) => arguments.into_owned(),
            Err(error) => return Some(LateCall::Answer(tool_error(&error.to_string()))),
        };
        if tool.key == LIST {
            let tools = self.list(Kind::Tool);
            let others = tools.iter().filter(|tool| !tool.is_late_tool());
            let listing =
                json!({"tools": Value::from_iter(others.map(|it| it.definition.clone()))});
            let content = json!([{"type": "text", "text": listing.to_string()}]);
            let result = json!({"content": content, "structuredContent": listing});
            return Some(LateCall::Answer(result));
        }
        let inner = Some(arguments["arguments"].take()).filter(Value::is_object);
        Some(LateCall::Forward(Box::new(Request {
            kind: Kind::Tool,
            key: arguments["name"].as_str().unwrap_or_default().to_owned(),
            arguments: inner.unwrap_or_else(|| json!({})),
            meta: request.meta.clone(),
            conversation: request.conversation.clone(),
            completion: None,
        })))
    }
}
