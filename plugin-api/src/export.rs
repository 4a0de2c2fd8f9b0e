//! Defines the two symbols that a plugin library exports, and routes their calls to the plugin.
#![allow(missing_docs, reason = "these items are public only for the macros")]

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bx_plugin_abi::{BxCall, kind};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::context::Request;
use crate::error::ErrorKind;
use crate::panic::catch_panic;
use crate::plugin::SETTINGS_SCHEMA;
use crate::{Context, Error, Output, Plugin, Result, RwLock};

/// Exports tools, prompts and resources as the library's plugin. Use it once, in the crate's root.
///
/// After a `;` it takes a setup function, `fn(&mut Plugin) -> Result<()>`, as [`Plugin`] shows.
/// The plugin's version is the crate's.
///
/// ```
/// mod clock {
///     /// Makes the sound of a clock.
///     #[bx_plugin::tool(read_only)]
///     pub fn tick() -> &'static str {
///         "tock"
///     }
/// }
///
/// bx_plugin::export!(clock::tick);
///
/// fn main() {
///     assert_eq!(bx_plugin::test_plugin!().manifest().unwrap()["tools"][0]["name"], "tick");
/// }
/// ```
#[macro_export]
macro_rules! export {
    ($($item:path),* $(,)? $(; $setup:expr)?) => {
        #[doc(hidden)]
        static __BX_EXPORTS: $crate::__private::Exports =
            $crate::__private::Exports::new(::core::env!("CARGO_PKG_VERSION"), |plugin| {
                $(<$item as $crate::__private::Export>::register(plugin);)*
                $(($setup)(plugin)?;)?
                ::core::result::Result::Ok(())
            });

        #[doc(hidden)]
        mod __bx_symbols {
            use $crate::__private::{BxCall, BxToolDefinition};

            #[unsafe(no_mangle)]
            pub static TOOL_DEFINITION: BxToolDefinition = BxToolDefinition::new(describe);

            #[unsafe(no_mangle)]
            pub extern "C" fn handle(call: &BxCall<'_>) -> i32 {
                super::__BX_EXPORTS.handle(call)
            }

            extern "C" fn describe(call: &BxCall<'_>) -> i32 {
                super::__BX_EXPORTS.describe(call)
            }
        }
    };
}

pub struct Exports {
    version: &'static str,
    setup: fn(&mut Plugin) -> Result<()>,
    /// What `setup` built. Under a host there is one entry, and in tests one for each instance.
    built: RwLock<BTreeMap<u64, Arc<Plugin>>>,
}

impl Exports {
    pub const fn new(version: &'static str, setup: fn(&mut Plugin) -> Result<()>) -> Self {
        Self {
            version,
            setup,
            built: RwLock::new(BTreeMap::new()),
        }
    }

    pub fn describe(&self, call: &BxCall<'_>) -> i32 {
        let manifest = catch_panic(call, || Ok(self.build(&parse(call)?)?.manifest()));
        let status = i32::from(manifest.is_err());
        let reply = manifest.unwrap_or_else(|error| match error.0 {
            ErrorKind::Settings(message, schema) => {
                let mut reply = json!({"error": {"message": message, "settings": true}});
                if let Some(schema) = schema {
                    reply[SETTINGS_SCHEMA] = *schema;
                }
                reply
            }
            _ => json!({"error": {"message": error.message()}}),
        });
        send_result(call, &reply);
        status
    }

    pub fn handle(&self, call: &BxCall<'_>) -> i32 {
        let (mut is_tool, mut notes, mut kept) = (true, Vec::new(), Vec::new());
        let result = catch_panic(call, || {
            let mut request = parse(call)?;
            is_tool = request.method == "tools/call";
            let plugin = self.plugin_for(&request)?;
            let arguments = std::mem::take(&mut request.arguments);
            let context = Context::new(call, &plugin, request);
            let result = plugin.dispatch(arguments, &context);
            notes = context.notes.into_inner().unwrap_or_default();
            kept = context.kept.into_inner().unwrap_or_default();
            let mut result = result?;
            if context.refresh_wanted.into_inner() {
                result["refresh"] = true.into();
            }
            Ok(result)
        });
        let mut reply = result.unwrap_or_else(|error| match error.0 {
            ErrorKind::InputRequired(result) => *result,
            _ if is_tool => Output::text(error.message()).failed().into_json(),
            _ => json!({"error": {"message": error.message()}}),
        });
        if !notes.is_empty()
            && let Some(Value::Array(content)) = reply.get_mut("content")
        {
            content.push(json!({"type": "text", "text": notes.join("\n")}));
        }
        send_result(call, &reply);
        let _ = catch_unwind(AssertUnwindSafe(|| drop((reply, kept))));
        0
    }

    /// Returns the plugin that `setup` built for this work dir and these settings.
    fn plugin_for(&self, request: &Request) -> Result<Arc<Plugin>> {
        let built = self.built.read().get(&request.test_instance).cloned();
        let built = built.filter(|plugin| plugin.was_built_for(request));
        built.map_or_else(|| self.build(request), Ok)
    }

    fn build(&self, request: &Request) -> Result<Arc<Plugin>> {
        let mut plugin = Plugin::build(request, self.version, self.setup)?;
        let mut built = self.built.write();
        let earlier = built.get(&request.test_instance);
        if let Some(earlier) = earlier.filter(|it| it.was_built_for(request)) {
            plugin.inherit(earlier);
        }
        let plugin = Arc::new(plugin);
        built.insert(request.test_instance, plugin.clone());
        Ok(plugin)
    }

    /// Drops the state of a test's instance.
    pub(crate) fn forget(&self, test_instance: u64) {
        let plugin = self.built.write().remove(&test_instance);
        // The state's destructors are the author's code, so they run without the lock.
        drop(plugin);
    }
}

fn send_result(call: &BxCall<'_>, result: &Value) {
    // `to_string` of serde_json is faster than `Display`, and cannot fail for a `Value`.
    call.send(
        kind::RESULT,
        &serde_json::to_string(result).unwrap_or_default(),
    );
}

fn parse(call: &BxCall<'_>) -> Result<Request> {
    Ok(serde_json::from_str(call.request())?)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not marked `#[tool]`, `#[prompt]` or `#[resource]`"
)]
pub trait Export {
    fn register(plugin: &mut Plugin);
}

/// Lets a handler return either `T` or `Result<T, E>`. For a `Result`, the compiler prefers the
/// inherent `into_result` below. For any other type it falls back to [`Infallible`].
pub struct Returned<T>(pub T);

impl<T, E> Returned<std::result::Result<T, E>> {
    pub fn into_result(self) -> Result<T>
    where
        E: Into<Error>,
    {
        self.0.map_err(Into::into)
    }
}

pub trait Infallible<T> {
    fn into_result(self) -> Result<T>;
}

impl<T> Infallible<T> for Returned<T> {
    fn into_result(self) -> Result<T> {
        Ok(self.0)
    }
}

/// Makes the compiler report a missing derive at the author's type, and not inside the macro.
pub fn assert_arguments<T: DeserializeOwned + JsonSchema>() {}

/// Joins the lines of a doc comment into a description.
pub fn description(doc_lines: &[&str]) -> String {
    let lines = doc_lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}
