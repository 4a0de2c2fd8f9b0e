//! A resource's definition, its handler, and the contents that it returns.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::handler::{self, Completer, Handler};
use crate::{Completion, Context, Result};

/// A resource made at run time. [`#[resource]`](macro@crate::resource) makes one from a function.
///
/// Subscriptions need no code: the host polls a subscribed resource, and notifies the client when
/// it changes. So reading must be cheap, and have no side effects.
#[must_use]
pub struct Resource {
    pub(crate) definition: Value,
    pub(crate) handler: Handler,
    pub(crate) completer: Option<Completer>,
}

impl Resource {
    /// A resource, or a template if `uri` has variables: `{name}` matches one path segment, and
    /// `{+name}` several. They fill the struct that `handler` takes.
    pub fn new<A, R>(
        uri: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, &Context) -> Result<R> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Into<Body>,
    {
        let uri = uri.into();
        let key = if uri.contains('{') {
            "uriTemplate"
        } else {
            "uri"
        };
        Self {
            definition: json!({key: uri, "name": name.into(), "description": description.into()}),
            handler: handler::typed(move |arguments, context| {
                let body = handler(arguments, context)?.into();
                // The body is moved in afterwards, because `json!` would copy it.
                let mut result = json!({});
                result["contents"] = vec![body.into_json(&context.request.uri, None)].into();
                Ok(result)
            }),
            completer: None,
        }
    }

    /// Sets a title for people to read.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.definition["title"] = title.into().into();
        self
    }

    /// Sets the media type, such as `application/json`.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.definition["mimeType"] = mime_type.into().into();
        self
    }

    /// Suggests values for a template's variables, as [`Prompt::complete`](crate::Prompt::complete) does.
    pub fn complete(
        self,
        completer: impl Fn(&Completion, &Context) -> Result<Vec<String>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            completer: Some(Box::new(completer)),
            ..self
        }
    }

    pub(crate) fn read(&self, variables: Value, context: &Context) -> Result<Value> {
        let mut result = (self.handler)(variables, context)?;
        if let Some(mime_type) = self.definition.get("mimeType") {
            result["contents"][0]["mimeType"] = mime_type.clone();
        }
        Ok(result)
    }
}

/// What a resource holds: text, from a `String` or `&str`, or bytes, from a `Vec<u8>`.
#[derive(Clone, Debug)]
pub struct Body {
    key: &'static str,
    data: String,
}

impl Body {
    pub(crate) fn into_json(self, uri: &str, mime_type: Option<&str>) -> Value {
        let mut contents = json!({"uri": uri});
        if let Some(mime_type) = mime_type {
            contents["mimeType"] = mime_type.into();
        }
        contents[self.key] = self.data.into();
        contents
    }
}

impl From<String> for Body {
    fn from(data: String) -> Self {
        Self { key: "text", data }
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            key: "blob",
            data: BASE64_STANDARD.encode(bytes),
        }
    }
}
