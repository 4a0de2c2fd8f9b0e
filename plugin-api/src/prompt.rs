//! A prompt's definition, its handler, and the messages that it returns.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::handler::{self, Completer, Handler};
use crate::{Completion, Content, Context, Result, schema};

/// A prompt made at run time. [`#[prompt]`](macro@crate::prompt) makes one from a function.
#[must_use]
pub struct Prompt {
    pub(crate) definition: Value,
    pub(crate) handler: Handler,
    pub(crate) completer: Option<Completer>,
}

impl Prompt {
    /// A prompt whose arguments are the fields of the struct that `handler` takes.
    pub fn new<A, R>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, &Context) -> Result<R> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Into<Messages>,
    {
        let schema = schema::for_input::<A>();
        let fields = schema["properties"].as_object().into_iter().flatten();
        let arguments = fields.map(|(name, field)| {
            let mut argument =
                json!({"name": name, "required": schema::is_required(&schema, name)});
            if let Some(description) = field.get("description") {
                argument["description"] = description.clone();
            }
            argument
        });
        Self {
            definition: json!({
                "name": name.into(),
                "description": description.into(),
                "arguments": arguments.collect::<Value>(),
            }),
            handler: handler::typed(move |arguments, context| {
                let Messages(messages) = handler(arguments, context)?.into();
                Ok(json!({"messages": messages.into_iter().map(|it| it.0).collect::<Value>()}))
            }),
            completer: None,
        }
    }

    /// Sets a title for people to read.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.definition["title"] = title.into().into();
        self
    }

    /// Suggests values while the user types an argument.
    ///
    /// ```
    /// use bx_plugin::{Completion, Context, Result};
    ///
    /// /// Asks for a translation.
    /// #[bx_plugin::prompt(complete = languages)]
    /// fn translate(language: String) -> String {
    ///     format!("Translate this into {language}.")
    /// }
    ///
    /// fn languages(typed: &Completion, _: &Context) -> Result<Vec<String>> {
    ///     let known = ["Chinese", "Czech"].into_iter().map(String::from);
    ///     Ok(known.filter(|name| name.starts_with(&typed.value)).collect())
    /// }
    ///
    /// bx_plugin::export!(translate);
    ///
    /// fn main() {
    ///     assert_eq!(bx_plugin::test_plugin!().complete("translate", "language", "Ch"), ["Chinese"]);
    /// }
    /// ```
    pub fn complete(
        self,
        completer: impl Fn(&Completion, &Context) -> Result<Vec<String>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            completer: Some(Box::new(completer)),
            ..self
        }
    }
}

/// One turn of the conversation that a prompt starts.
///
/// ```
/// use bx_plugin::{Message, Messages};
///
/// let messages: Messages = vec![Message::user("2 + 2?"), Message::assistant("4")].into();
/// ```
#[derive(Clone, Debug)]
pub struct Message(Value);

impl Message {
    /// A turn of the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self(json!({"role": "user", "content": content.into().0}))
    }

    /// A turn of the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self(json!({"role": "assistant", "content": content.into().0}))
    }
}

/// What a prompt returns: a `Vec` of [`Message`]s, or text or [`Content`] as one turn of the user.
#[derive(Clone, Debug)]
pub struct Messages(Vec<Message>);

impl From<Vec<Message>> for Messages {
    fn from(messages: Vec<Message>) -> Self {
        Self(messages)
    }
}

impl<T: Into<Content>> From<T> for Messages {
    fn from(content: T) -> Self {
        Self(vec![Message::user(content)])
    }
}
