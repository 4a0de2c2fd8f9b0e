//! The library's two symbols, and what stands behind them.
#![allow(missing_docs, reason = "these items are public only for the macros")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError, RwLock};

use bx_plugin_abi::{BxCall, kind};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::context::Request;
use crate::error::Cause;
use crate::{Context, Error, Output, Plugin, Result};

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
    described: RwLock<Option<Arc<Plugin>>>,
}

impl Exports {
    pub const fn new(version: &'static str, setup: fn(&mut Plugin) -> Result<()>) -> Self {
        Self {
            version,
            setup,
            described: RwLock::new(None),
        }
    }

    pub fn describe(&self, call: &BxCall<'_>) -> i32 {
        let manifest = contain(|| Ok(self.build(&parse(call)?)?.manifest()));
        let status = i32::from(manifest.is_err());
        let reply = manifest.unwrap_or_else(|error| match error.0 {
            Cause::Settings(message) => json!({"error": {"message": message, "settings": true}}),
            _ => json!({"error": {"message": error.message()}}),
        });
        send_result(call, &reply);
        status
    }

    pub fn handle(&self, call: &BxCall<'_>) -> i32 {
        let mut is_tool = true;
        let result = contain(|| {
            let mut request = parse(call)?;
            is_tool = request.method == "tools/call";
            let plugin = self.plugin_for(&request)?;
            let arguments = std::mem::take(&mut request.arguments);
            let context = Context::new(call, request);
            let mut result = plugin.answer(arguments, &context)?;
            if context.refresh_wanted.into_inner() {
                result["refresh"] = true.into();
            }
            Ok(result)
        });
        let reply = result.unwrap_or_else(|error| match error.0 {
            Cause::InputRequired(result) => *result,
            _ if is_tool => Output::text(error.message()).failed().into_json(),
            _ => json!({"error": {"message": error.message()}}),
        });
        send_result(call, &reply);
        0
    }

    /// A worker only ever has one work dir and one table of settings, but parallel tests have many.
    fn plugin_for(&self, request: &Request) -> Result<Arc<Plugin>> {
        let described = self
            .described
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        described
            .filter(|plugin| plugin.was_built_for(request))
            .map_or_else(|| self.build(request), Ok)
    }

    fn build(&self, request: &Request) -> Result<Arc<Plugin>> {
        let plugin = Arc::new(Plugin::build(request, self.version, self.setup)?);
        *self
            .described
            .write()
            .unwrap_or_else(PoisonError::into_inner) = Some(plugin.clone());
        Ok(plugin)
    }
}

fn send_result(call: &BxCall<'_>, result: &Value) {
    // Quicker than `Display`. Writing a `Value` cannot fail.
    call.send(
        kind::RESULT,
        &serde_json::to_string(result).unwrap_or_default(),
    );
}

fn parse(call: &BxCall<'_>) -> Result<Request> {
    Ok(serde_json::from_str(call.request())?)
}

/// A panic that reached `extern "C"` would abort the process, and every other call in it.
fn contain(work: impl FnOnce() -> Result<Value>) -> Result<Value> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text
            .or(payload.downcast_ref::<&str>().copied())
            .unwrap_or("no message");
        Err(format!("The plugin panicked: {text}").into())
    })
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not marked `#[tool]`, `#[prompt]` or `#[resource]`"
)]
pub trait Export {
    fn register(plugin: &mut Plugin);
}

/// Lets a function return `T` or `Result<T, E>`: an inherent method wins over a trait's.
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

/// Puts the error for a missing derive on the author's own type.
pub fn assert_arguments<T: DeserializeOwned + JsonSchema>() {}

pub fn description(doc_lines: &[&str]) -> String {
    let lines = doc_lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}
