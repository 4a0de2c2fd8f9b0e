//! Two fixed tools that reach all the others, for clients that read the list of tools only once.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::tool_search::rank;
use crate::{Item, Kind, Request, Session, tool_error};

const LIST: &str = "bx_list_tools";
const CALL: &str = "bx_call_tool";
/// How many tools a query gives in full, unless `limit` says otherwise.
const DEFAULT_LIMIT: usize = 5;
/// The bytes of definitions in one answer. Some clients cut a result at 40,000 characters, and most
/// near 25,000 tokens.
const MAX_FOUND: usize = 32 << 10;
const MAX_LISTED: usize = 80 << 10;
/// The bytes of the names of the tools that are not given in full.
const MAX_NAMES: usize = 4 << 10;
const MAX_SHORT_DESCRIPTION: usize = 1000;

static TOOLS: LazyLock<Vec<Arc<Item>>> = LazyLock::new(|| compile(false));
static READ_ONLY_TOOLS: LazyLock<Vec<Arc<Item>>> = LazyLock::new(|| compile(true));

fn compile(read_only: bool) -> Vec<Arc<Item>> {
    let list = json!({
        "name": LIST,
        "description": format!("Finds this server's tools as they are now, with their schemas, best match first. Tools come and go while it runs; call one that you lack with {CALL}."),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "A few words on the task, or a tool's name. Without it, all tools are listed"},
                "limit": {"type": "integer", "minimum": 0, "description": format!("How many to give in full; further ones are only named. Default {DEFAULT_LIMIT} for a query")},
            },
            "additionalProperties": false,
        },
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
        self.kind == Kind::Tool && is_late_tool(&self.key)
    }
}

pub fn is_late_tool(name: &str) -> bool {
    [LIST, CALL].contains(&name)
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
    /// The key of the item that `request` would run. For `bx_call_tool`, that is the tool it names.
    pub fn target_key<'r>(&self, request: &'r Request) -> &'r str {
        match request.arguments["name"].as_str() {
            Some(name) if request.key == CALL && self.settings().late_tools => name,
            _ => &request.key,
        }
    }

    /// Returns `None` for a request that is not for one of the two tools.
    pub(crate) fn late_call(&self, request: &Request) -> Option<LateCall> {
        if request.kind != Kind::Tool || !self.settings().late_tools {
            return None;
        }
        let tool = TOOLS.iter().find(|tool| tool.key == request.key)?;
        let mut arguments = match tool.prepare_arguments(&request.arguments) {
            Ok(arguments) => arguments.into_owned(),
            Err(error) => return Some(LateCall::Answer(tool_error(&error.to_string()))),
        };
        if tool.key == LIST {
            let query = arguments["query"].as_str().map(str::trim);
            let limit = arguments["limit"].as_f64().map(|limit| limit as usize);
            let listing = self.find_tools(query.filter(|it| !it.is_empty()), limit);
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

    fn find_tools(&self, query: Option<&str>, limit: Option<usize>) -> Value {
        let catalog = self.catalog();
        let visible = (catalog.entries(Kind::Tool))
            .filter(|entry| self.may_use(entry) && !entry.item.is_late_tool());
        let tools = Vec::from_iter(visible.map(|it| (&it.item.definition, &*it.plugin.name)));
        let all = Vec::from_iter(tools.iter().map(|(definition, _)| *definition));
        let Some(query) = query else {
            return listing(&all, limit.unwrap_or(usize::MAX), MAX_LISTED);
        };
        let found = Vec::from_iter(rank(query, &tools).into_iter().map(|index| all[index]));
        if found.is_empty() {
            let mut names = listing(&all, 0, 0);
            names["note"] = "No tool matches. Try other words, or a name from `more`.".into();
            return names;
        }
        listing(&found, limit.unwrap_or(DEFAULT_LIMIT), MAX_FOUND)
    }
}

/// Gives the first tools in full, up to `limit` of them or `room` bytes, and the next ones by name.
fn listing(tools: &[&Value], limit: usize, mut room: usize) -> Value {
    let mut shown = Vec::new();
    for &tool in tools.iter().take(limit) {
        let Some(rest) = room.checked_sub(tool.to_string().len()) else {
            // Otherwise no query could ever show this tool.
            shown.extend(shown.is_empty().then(|| shortened(tool, room)));
            break;
        };
        room = rest;
        shown.push(tool.clone());
    }
    let others = &tools[shown.len()..];
    let mut listing = json!({"tools": shown});
    if !others.is_empty() {
        let mut size = 0;
        let names = others.iter().map(|tool| &tool["name"]).take_while(|name| {
            size += name.to_string().len() + 1;
            size <= MAX_NAMES
        });
        listing["more"] = names.cloned().collect();
        let count = others.len();
        listing["note"] = format!(
            "{count} more are not shown in full. Give a name as `query` to get its schema."
        )
        .into();
    }
    listing
}

fn shortened(tool: &Value, room: usize) -> Value {
    let description = tool["description"].as_str().unwrap_or_default();
    let description = &description[..description.floor_char_boundary(MAX_SHORT_DESCRIPTION)];
    let mut short = json!({"name": tool["name"], "description": description, "inputSchema": tool["inputSchema"]});
    if short.to_string().len() > room {
        short["inputSchema"] = json!({"type": "object", "description": "Too large to show"});
    }
    short
}
