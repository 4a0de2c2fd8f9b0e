use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::handler::{self, Handler};
use crate::{Context, Result, ToolOutput, schema};

/// A tool made at run time. [`#[tool]`](macro@crate::tool) makes one from a function.
///
/// [`Plugin`](crate::Plugin) has an example.
#[must_use]
pub struct Tool {
    pub(crate) definition: Value,
    pub(crate) handler: Handler,
}

impl Tool {
    /// A tool whose schemas are derived from the types that `handler` takes and returns.
    pub fn new<A, R>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, &Context) -> Result<R> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: ToolOutput,
    {
        let shape = R::shape();
        let mut definition = json!({"name": name.into(), "description": description.into()});
        definition["inputSchema"] = schema::for_input::<A>();
        if let Some(schema) = shape.schema() {
            definition["outputSchema"] = schema.clone();
        }
        definition["annotations"] =
            json!({"readOnlyHint": false, "destructiveHint": false, "openWorldHint": false});
        let handler = handler::typed(move |arguments, context| {
            Ok(handler(arguments, context)?.render(&shape)?.into_json())
        });
        Self {
            definition,
            handler,
        }
    }

    /// Replaces the derived schema of the arguments. The handler can take them as a JSON `Value`.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.definition["inputSchema"] = schema;
        self
    }

    /// Sets a title for people to read.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.definition["title"] = title.into().into();
        self
    }

    /// Says that it changes nothing.
    pub fn read_only(mut self) -> Self {
        // The protocol gives this hint no meaning on a read-only tool.
        if let Some(hints) = self.definition["annotations"].as_object_mut() {
            hints.shift_remove("destructiveHint");
        }
        self.hint("readOnlyHint", true)
    }

    /// Says that it can delete or overwrite.
    pub fn destructive(self) -> Self {
        self.hint("readOnlyHint", false)
            .hint("destructiveHint", true)
    }

    /// Says that repeating a call has no further effect.
    pub fn idempotent(self) -> Self {
        self.hint("idempotentHint", true)
    }

    /// Says that it reaches beyond this machine.
    pub fn open_world(self) -> Self {
        self.hint("openWorldHint", true)
    }

    fn hint(mut self, name: &str, value: bool) -> Self {
        self.definition["annotations"][name] = value.into();
        self
    }
}
