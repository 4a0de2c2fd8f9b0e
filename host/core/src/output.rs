//! Reads and checks a plugin's result before any client sees it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::json::{Object, replace_lone_surrogates};
use crate::session::plugin_failed;
use crate::{CallError, ErrorObject, Item, Kind, Plugin};

/// A plugin's result, once it has been checked.
pub enum Output {
    Plain(PlainText),
    Parsed(Value),
    /// The result of another server, which is an object. Clients get every field of it.
    Relayed(Value),
}

/// The usual result of a tool: one block of text. The text is kept as the plugin escaped it, which
/// saves unescaping it and escaping it again.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PlainText {
    content: [Object<TextBlock>; 1],
    #[serde(rename = "isError", skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct TextBlock {
    r#type: String,
    text: Box<RawValue>,
}

impl Output {
    pub(crate) fn read(answer: &[u8], plugin: &Plugin, item: &Item) -> Result<Self, CallError> {
        if let Some(plain) = PlainText::read(answer, item) {
            return Ok(Self::Plain(plain));
        }
        let failed = |cause: String| plugin_failed(&plugin.name, &item.key, &cause);
        let mut result: Map<_, _> = serde_json::from_slice(answer)
            .or_else(|error| match item.is_relayed {
                true => serde_json::from_slice(&replace_lone_surrogates(answer)),
                false => Err(error),
            })
            .map_err(|error| failed(format!("its result is not a JSON object: {error}")))?;
        if item.is_relayed {
            return match result.get(ErrorObject::KEY).map(ErrorObject::deserialize) {
                Some(error) => Err(CallError::Relayed(error.unwrap_or_default().into())),
                None => Ok(Self::Relayed(result.into())),
            };
        }
        if result.remove("refresh").is_some_and(|it| it == true) {
            plugin.backend.refresh_manifest();
        }
        if let Some(message) = result.get("error").and_then(|it| it["message"].as_str()) {
            return Err(CallError::Failed(message.to_owned()));
        }
        check(result.into(), item).map(Self::Parsed).map_err(failed)
    }

    pub fn is_error(&self) -> bool {
        match self {
            Self::Plain(plain) => plain.is_error == Some(true),
            Self::Parsed(result) | Self::Relayed(result) => result["isError"] == true,
        }
    }

    pub fn is_input_required(&self) -> bool {
        matches!(self, Self::Parsed(result) | Self::Relayed(result) if is_input_required(result))
    }

    /// The first block of text in a tool's result.
    pub(crate) fn first_text(&self) -> Option<String> {
        match self {
            Self::Plain(plain) => serde_json::from_str(plain.content[0].0.text.get()).ok(),
            Self::Parsed(result) | Self::Relayed(result) => {
                let mut blocks = result["content"].as_array()?.iter();
                blocks.find_map(|block| Some(block["text"].as_str()?.to_owned()))
            }
        }
    }

    pub fn into_value(self) -> Value {
        match self {
            Self::Plain(plain) => {
                serde_json::to_value(plain).unwrap_or_else(|error| tool_error(&error.to_string()))
            }
            Self::Parsed(result) | Self::Relayed(result) => result,
        }
    }
}

impl PlainText {
    /// Returns `None` for any other result, valid or not.
    fn read(answer: &[u8], item: &Item) -> Option<Self> {
        if item.kind != Kind::Tool || item.output.is_some() {
            return None;
        }
        let Object::<Self>(plain) = serde_json::from_slice(answer).ok()?;
        let [Object(block)] = &plain.content;
        let literal = block.text.get();
        // A `\u` escape can be half of a surrogate pair, which only a full parse detects.
        let is_valid = literal.starts_with('"') && !literal.contains("\\u");
        (block.r#type == "text" && is_valid).then_some(plain)
    }
}

/// The result of a tool that failed, in a form that the model can read.
pub fn tool_error(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

fn is_input_required(result: &Value) -> bool {
    result["resultType"] == "input_required"
}

fn check(mut result: Value, item: &Item) -> Result<Value, String> {
    if is_input_required(&result) {
        return Ok(result);
    }
    if item.kind == Kind::Tool {
        // Some clients read only the text.
        let has_no_content = result["content"].is_null() || result["content"] == json!([]);
        if has_no_content && !result["structuredContent"].is_null() {
            let structured = &result["structuredContent"];
            result["content"] = json!([{"type": "text", "text": structured.to_string()}]);
        }
        check_content(&result["content"])?;
    }
    if let Some(schema) = item.output.as_ref().filter(|_| result["isError"] != true) {
        let absent = "it has an outputSchema, and sent no structuredContent";
        let checked = schema.check(result.get("structuredContent").ok_or(absent)?);
        checked.map_err(|faults| format!("its result does not fit its outputSchema:\n{faults}"))?;
    }
    Ok(result)
}

fn check_content(content: &Value) -> Result<(), String> {
    let blocks = content.as_array();
    for block in blocks.ok_or("its result has no `content` list")? {
        let kind = &block["type"];
        let is_complete = match kind.as_str() {
            Some("text") => block["text"].is_string(),
            Some("image" | "audio") => block["data"].is_string() && block["mimeType"].is_string(),
            Some("resource") => block["resource"]["uri"].is_string(),
            Some("resource_link") => block["uri"].is_string() && block["name"].is_string(),
            _ => false,
        };
        if !is_complete {
            let cause = format!("its result has a malformed content block (of type {kind})");
            return Err(cause);
        }
    }
    Ok(())
}
