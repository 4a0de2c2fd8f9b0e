//! A tool's definition and its handler.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::handler::{self, Handler};
use crate::{Alias, Context, Result, ToolOutput, schema};

/// A tool made at run time. [`#[tool]`](macro@crate::tool) makes one from a function.
///
/// [`Plugin`](crate::Plugin) has an example.
#[must_use]
pub struct Tool {
    pub(crate) definition: Value,
    pub(crate) handler: Handler,
    pub(crate) aliases: Vec<Alias>,
}

/// Whether a tool's calls become tasks, which a client polls instead of waiting. Without this, a
/// call becomes one when it has run for a while, if the client takes tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskSupport {
    /// The tool is slow, so a client that takes tasks gets one at once.
    Optional,
    /// The same, and a client of revision 2026-07-28 that takes no tasks is refused.
    Required,
    /// A call never becomes a task.
    Forbidden,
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
            aliases: Vec::new(),
        }
    }

    /// Replaces the derived schema of the arguments. The handler can take them as a JSON `Value`.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.definition["inputSchema"] = schema;
        self
    }

    /// Adds other names for this tool's arguments. [`Alias`] has an example.
    pub fn aliases(mut self, aliases: impl IntoIterator<Item = Alias>) -> Self {
        let name = self.definition["name"].as_str().unwrap_or_default();
        self.aliases
            .extend(aliases.into_iter().map(|alias| alias.only_in([name])));
        self
    }

    /// Sets a title for people to read.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.definition["title"] = title.into().into();
        self
    }

    /// Tells clients that the tool changes nothing.
    pub fn read_only(mut self) -> Self {
        // MCP gives `destructiveHint` no meaning on a read-only tool, so leave it out.
        if let Some(hints) = self.definition["annotations"].as_object_mut() {
            hints.shift_remove("destructiveHint");
        }
        self.hint("readOnlyHint", true)
    }

    /// Tells clients that the tool can delete or overwrite.
    pub fn destructive(self) -> Self {
        self.hint("readOnlyHint", false)
            .hint("destructiveHint", true)
    }

    /// Tells clients that repeating a call has no further effect.
    pub fn idempotent(self) -> Self {
        self.hint("idempotentHint", true)
    }

    /// Tells clients that the tool reaches beyond this machine.
    pub fn open_world(self) -> Self {
        self.hint("openWorldHint", true)
    }

    /// Says whether its calls become tasks.
    pub fn task_support(mut self, support: TaskSupport) -> Self {
        self.definition["execution"] = json!({"taskSupport": support});
        self
    }

    fn hint(mut self, name: &str, value: bool) -> Self {
        self.definition["annotations"][name] = value.into();
        self
    }
}
