//! The content blocks of results and prompts.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::Body;

/// One block of a tool's [`Output`](crate::Output) or of a prompt's [`Message`](crate::Message).
///
/// If an older client does not support a type of block, the host converts it to one that it does.
///
/// ```
/// use bx_plugin::{Content, Output};
///
/// let output = Output::text("The report is ready.").with(Content::link("file:///r.pdf", "r.pdf"));
/// ```
#[derive(Clone, Debug)]
pub struct Content(pub(crate) Value);

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        let mut block = json!({"type": "text"});
        block["text"] = Value::String(text.into());
        Self(block)
    }

    /// An image file's bytes, with a type such as `image/png`.
    pub fn image(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("image", bytes, mime_type)
    }

    /// A sound file's bytes, with a type such as `audio/wav`.
    pub fn audio(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("audio", bytes, mime_type)
    }

    /// A resource, embedded whole.
    pub fn resource(uri: &str, mime_type: &str, body: impl Into<Body>) -> Self {
        let mut block = json!({"type": "resource"});
        block["resource"] = body.into().into_json(uri, Some(mime_type));
        Self(block)
    }

    /// A link to a resource, which the client may read later.
    pub fn link(uri: &str, name: &str) -> Self {
        Self(json!({"type": "resource_link", "uri": uri, "name": name}))
    }

    /// Any content block of the protocol, as its JSON.
    pub fn from_json(block: Value) -> Self {
        Self(block)
    }

    fn media(kind: &str, bytes: &[u8], mime_type: &str) -> Self {
        // The data is moved in afterwards, because `json!` would copy it.
        let mut block = json!({"type": kind, "data": null, "mimeType": mime_type});
        block["data"] = BASE64_STANDARD.encode(bytes).into();
        Self(block)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
