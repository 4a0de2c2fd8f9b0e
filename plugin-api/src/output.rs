//! Converts what a tool's function returns into an MCP result.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Content, Result, schema};

/// A tool's result, put together block by block.
///
/// ```
/// use bx_plugin::{Content, Output};
///
/// /// Draws a dot.
/// #[bx_plugin::tool(read_only)]
/// fn dot() -> Output {
///     Output::text("A dot:").with(Content::image(b"GIF89a", "image/gif"))
/// }
///
/// bx_plugin::export!(dot);
///
/// fn main() {
///     let reply = bx_plugin::test_plugin!().call("dot", bx_plugin::json!({}));
///     assert_eq!(reply.json()["content"][1]["data"], "R0lGODlh");
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Output {
    content: Vec<Content>,
    structured: Option<Value>,
    is_error: bool,
}

impl Output {
    /// A result of one text block.
    pub fn text(text: impl Into<String>) -> Self {
        Content::text(text).into()
    }

    /// Adds a block.
    pub fn with(mut self, content: impl Into<Content>) -> Self {
        self.content.push(content.into());
        self
    }

    /// Adds a structured result, a JSON object, that has no schema. See also [`Structured`].
    pub fn structured(self, object: Value) -> Self {
        Self {
            structured: Some(object),
            ..self
        }
    }

    /// Marks the result as an error.
    pub fn failed(self) -> Self {
        Self {
            is_error: true,
            ..self
        }
    }

    pub(crate) fn into_json(self) -> Value {
        let mut result = Map::new();
        result.insert(
            "content".into(),
            self.content.into_iter().map(|block| block.0).collect(),
        );
        result.extend(
            self.structured
                .map(|value| ("structuredContent".into(), value)),
        );
        result.insert("isError".into(), self.is_error.into());
        result.into()
    }
}

impl From<Content> for Output {
    fn from(content: Content) -> Self {
        Self::default().with(content)
    }
}

/// A structured result with text that you write. Without this wrapper, the text is the value's JSON.
///
/// ```
/// use bx_plugin::{Structured, json};
///
/// /// Lists primes.
/// #[bx_plugin::tool(read_only)]
/// fn primes() -> Structured<Vec<u8>> {
///     Structured::new(vec![2, 3], "2 and 3")
/// }
///
/// bx_plugin::export!(primes);
///
/// fn main() {
///     let reply = bx_plugin::test_plugin!().call("primes", json!({}));
///     assert_eq!(reply.text(), "2 and 3");
///     assert_eq!(reply.structured(), &json!({"result": [2, 3]}));
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Structured<T> {
    value: T,
    text: String,
}

impl<T> Structured<T> {
    /// Pairs a value with its text. Make each complete, since some clients show only one of them.
    pub fn new(value: T, text: impl Into<String>) -> Self {
        Self {
            value,
            text: text.into(),
        }
    }
}

/// What a tool may return.
///
/// | Type | Result |
/// | --- | --- |
/// | `String`, `&'static str` | Text |
/// | `()` | The text `Done.` |
/// | [`Output`], [`Content`] | Those blocks |
/// | Any other `Serialize + JsonSchema` type | Structured output with its schema, and its JSON as text |
/// | [`Structured<T>`] | The same, with your text |
///
/// A value that is not a JSON object is sent as `{"result": value}`. Fields that are `None` are left out.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a `String`, an `Output`, or a type that derives `Serialize` and `JsonSchema`"
)]
pub trait ToolOutput: private::Render {}

impl<T: private::Render> ToolOutput for T {}

pub(crate) mod private {
    use super::{Output, Result, Value};

    /// How a return type is sent to the client.
    pub enum Shape {
        /// As content blocks, with no output schema.
        Blocks,
        /// As a structured result with this schema.
        Object(Value),
        /// As the field `result` of a structured result with this schema.
        Wrapped(Value),
    }

    #[diagnostic::on_unimplemented(
        message = "a tool cannot return `{Self}`",
        note = "return a `String`, an `Output`, or a type that derives `Serialize` and `JsonSchema`"
    )]
    pub trait Render {
        fn shape() -> Shape {
            Shape::Blocks
        }

        fn render(self, shape: &Shape) -> Result<Output>;
    }
}

use private::{Render, Shape};

impl Shape {
    fn of(schema: Value) -> Self {
        if schema["type"] == "object" {
            return Self::Object(schema);
        }
        let mut wrapper =
            json!({"type": "object", "properties": {"result": schema}, "required": ["result"]});
        // A `$ref` is resolved from the root of the schema, so move `$defs` up to the new root.
        let inner = wrapper["properties"]["result"].as_object_mut();
        if let Some(definitions) = inner.and_then(|inner| inner.remove("$defs")) {
            wrapper["$defs"] = definitions;
        }
        Self::Wrapped(wrapper)
    }

    pub(crate) fn schema(&self) -> Option<&Value> {
        match self {
            Self::Blocks => None,
            Self::Object(schema) | Self::Wrapped(schema) => Some(schema),
        }
    }

    fn structure(&self, mut value: Value) -> Value {
        if let Self::Wrapped(_) = self {
            value = Map::from_iter([("result".into(), value)]).into();
        }
        if let Some(schema) = self.schema() {
            schema::drop_absent_fields(&mut value, schema);
        }
        value
    }
}

impl Render for Output {
    fn render(self, _: &Shape) -> Result<Output> {
        Ok(self)
    }
}

impl Render for Content {
    fn render(self, _: &Shape) -> Result<Output> {
        Ok(self.into())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> Render for T {
    fn shape() -> Shape {
        let schema = schema::for_output::<T>();
        match schema["type"].as_str() {
            Some("string" | "null") => Shape::Blocks,
            _ => Shape::of(schema),
        }
    }

    fn render(self, shape: &Shape) -> Result<Output> {
        Ok(match (shape, serde_json::to_value(self)?) {
            (Shape::Blocks, Value::String(text)) => Output::text(text),
            (Shape::Blocks, _) => Output::text("Done."),
            (_, value) => {
                let value = shape.structure(value);
                Output::text(value.to_string()).structured(value)
            }
        })
    }
}

impl<T: Serialize + JsonSchema> Render for Structured<T> {
    fn shape() -> Shape {
        Shape::of(schema::for_output::<T>())
    }

    fn render(self, shape: &Shape) -> Result<Output> {
        Ok(Output::text(self.text).structured(shape.structure(serde_json::to_value(self.value)?)))
    }
}
