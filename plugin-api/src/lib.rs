//! Write tools for bx-mcp, an MCP server whose tools are plugins.
//!
//! A plugin is a crate with `crate-type = ["cdylib"]`. This is a whole one:
//!
//! ```
//! use bx_plugin::tool;
//!
//! /// Greets a person.
//! #[tool(read_only)]
//! fn hello(name: String) -> String {
//!     format!("Hello, {name}!")
//! }
//!
//! bx_plugin::export!(hello);
//! # fn main() {
//! # let reply = bx_plugin::test_plugin!().call("hello", bx_plugin::json!({"name": "Ann"}));
//! # assert_eq!(reply.text(), "Hello, Ann!");
//! # }
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | Offer tools, prompts and resources | [`macro@tool`], [`macro@prompt`], [`macro@resource`], [`export!`] |
//! | Read settings, report progress, notice cancellation | [`Context`] |
//! | Return images or structured results | [`Output`], [`Structured`] |
//! | Ask the user or the model a question | [`Context::ask`] |
//! | Accept the argument names that models know from other tools | [`Alias`] |
//! | Finish or roll back a change that is cancelled | [`Context::critical_section`] |
//! | Declare settings and confinement | [`Plugin`], [`Needs`] |
//! | Share a client or a cache between calls | [`Plugin::state`] |
//! | Test through the real exports | [`test_plugin!`] |
//!
//! | Cargo feature | Effect |
//! | --- | --- |
//! | `async` | A handler may be an `async fn`. It runs on tokio, and is dropped when its call is cancelled |
//! | `error-causes` | `?` keeps the causes of an [`Error`]. `async` turns it on too |
//! | `testing` | [`test_plugin!`] checks arguments and settings as the host does, and can apply [`Needs`] |
//!
//! This crate turns typed Rust functions into the JSON of the plugin ABI. It must not know about
//! JSON-RPC, transports, protocol revisions or authentication: the host handles those.
#![warn(missing_docs)]

mod alias;
mod ask;
mod content;
mod context;
mod critical_section;
mod error;
mod export;
mod handler;
mod needs;
mod output;
mod panic;
mod plugin;
mod prompt;
mod resource;
#[cfg(feature = "async")]
mod runtime;
mod schema;
mod state;
pub mod testing;
mod tool;

pub use alias::Alias;
pub use ask::{Answer, Ask};
pub use content::Content;
pub use context::{Context, Level};
pub use critical_section::CriticalSection;
pub use error::{Error, Result};
pub use handler::{Completion, NoArguments};
pub use needs::Needs;
pub use output::{Output, Structured, ToolOutput};
pub use parking_lot::{Mutex, RwLock};
pub use plugin::Plugin;
pub use prompt::{Message, Messages, Prompt};
pub use resource::{Body, Resource};
pub use serde_json::json;
#[cfg(feature = "async")]
pub use tokio;
pub use tool::{TaskSupport, Tool};
pub use {schemars, serde, serde_json};

/// The doc comment is the tool's description, and the parameters are its arguments. An `Option`
/// may be left out. A parameter of type [`&Context`](Context) receives the call's context, and one
/// marked `#[state]` a [shared value](Plugin::state). With the feature `async`, the function may be `async`.
///
/// A tool with many arguments can take them as one struct, marked `#[args]`. The function returns
/// a [`ToolOutput`], or a `Result` of one with any error that converts into an [`Error`].
///
/// | Option | Meaning |
/// | --- | --- |
/// | `read_only` | It changes nothing; only such tools are served under `--read-only` |
/// | `destructive` | It can delete or overwrite. Without this, clients are told that it only adds |
/// | `idempotent` | Repeating a call has no further effect |
/// | `open_world` | It reaches beyond this machine |
/// | `name = "…"`, `title = "…"` | Its name, by default the function's; a title to show to people |
/// | `aliases = […]` | Other names for its arguments, each an [`Alias`] |
///
/// ```
/// use bx_plugin::{Context, Result, json, tool};
/// use schemars::JsonSchema;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Arguments {
///     /// The text to measure.
///     text: String,
/// }
///
/// #[derive(Serialize, JsonSchema)]
/// struct Size {
///     words: usize,
/// }
///
/// /// Counts words.
/// #[tool(read_only)]
/// fn count(#[args] arguments: Arguments, context: &Context) -> Result<Size> {
///     context.check_cancelled()?;
///     Ok(Size { words: arguments.text.split_whitespace().count() })
/// }
///
/// bx_plugin::export!(count);
///
/// fn main() {
///     let reply = bx_plugin::test_plugin!().call("count", json!({"text": "a b"}));
///     assert_eq!(reply.structured(), &json!({"words": 2}));
/// }
/// ```
pub use bx_plugin_macros::tool;

/// Parameters are as for [`macro@tool`], but clients send only strings. The function returns
/// anything that converts into [`Messages`]. The options are `name`, `title` and `complete`
/// (see [`Prompt::complete`]).
///
/// ```
/// /// Asks for a review.
/// #[bx_plugin::prompt]
/// fn review(path: String) -> String {
///     format!("Review {path}.")
/// }
///
/// bx_plugin::export!(review);
///
/// fn main() {
///     let reply = bx_plugin::test_plugin!().prompt("review", bx_plugin::json!({"path": "a.rs"}));
///     assert_eq!(reply.text(), "Review a.rs.");
/// }
/// ```
pub use bx_plugin_macros::prompt;

/// Each `{variable}` in `uri` arrives in the `String` parameter of that name. The function returns
/// anything that converts into a [`Body`]. The other options are `name`, `title`, `mime_type` and
/// `complete` (see [`Resource::complete`]).
///
/// ```
/// /// The note of one day.
/// #[bx_plugin::resource(uri = "notes://{day}", mime_type = "text/plain")]
/// fn note(day: String) -> String {
///     format!("Nothing happened on {day}.")
/// }
///
/// bx_plugin::export!(note);
///
/// fn main() {
///     let reply = bx_plugin::test_plugin!().resource("note", bx_plugin::json!({"day": "Monday"}));
///     assert_eq!(reply.text(), "Nothing happened on Monday.");
/// }
/// ```
pub use bx_plugin_macros::resource;

/// Items that the macros' output uses. They are not public API, and may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use bx_plugin_abi::{BxCall, BxToolDefinition};

    pub use crate::export::{Export, Exports, Infallible, Returned, assert_arguments, description};
}
