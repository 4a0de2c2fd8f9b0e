//! Other names for a tool's arguments. The SDK only declares them, and the host applies them.

use serde_json::{Value, json};

/// Lets a tool accept an argument under a name that is not in its schema.
///
/// Models often send the names that they learned from other tools. The host rewrites those before
/// it validates a call, so your function sees only its own names. Aliases are not listed to
/// clients, so they cost no tokens.
///
/// ```
/// use bx_plugin::{Alias, Plugin, Result, tool};
///
/// /// Counts the words in a text.
/// #[tool(read_only, aliases = [Alias::of("text", ["content", "input"])])]
/// fn count(text: String) -> usize {
///     text.split_whitespace().count()
/// }
///
/// fn setup(plugin: &mut Plugin) -> Result<()> {
///     // This one applies to every tool of the plugin.
///     plugin.aliases([Alias::ignored(["description"])]);
///     Ok(())
/// }
///
/// bx_plugin::export!(count; setup);
///
/// fn main() {
///     let manifest = bx_plugin::test_plugin!().manifest().unwrap();
///     assert_eq!(manifest["argument_aliases"][0]["to"], "text");
/// }
/// ```
///
/// An alias also applies inside nested objects, such as the items of a list of edits. It never
/// hides a real argument of the same name. If several aliases match, the first that was declared
/// wins, and a tool's own come before the plugin's. An alias and its target that are both sent
/// must agree, or the call fails, unless the alias is [`overriding`](Self::overriding) or a
/// [`fallback`](Self::fallback).
///
/// bx-mcp 1.0 loads a plugin that has aliases, but does not apply them. Nor does
/// [`test_plugin!`](crate::test_plugin).
#[derive(Clone, Debug)]
#[must_use]
pub struct Alias(pub(crate) Value);

impl Alias {
    /// Accepts each of `names` in place of `argument`, in the tools that have that argument.
    pub fn of<'a>(argument: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::named(names).with("to", argument)
    }

    /// Drops each of `names`. Use it only for arguments that cannot change what a call should do.
    pub fn ignored<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::named(names).with("ignore", true)
    }

    /// Fails a call that has one of `names`, and adds `hint` to the error. Use it where a rename
    /// would be a guess, such as a `timeout` with no unit.
    pub fn refused<'a>(names: impl IntoIterator<Item = &'a str>, hint: &str) -> Self {
        Self::named(names).with("hint", hint)
    }

    /// Applies only to the tools with these names.
    pub fn only_in<'a>(self, tools: impl IntoIterator<Item = &'a str>) -> Self {
        self.with("tools", Value::from_iter(tools))
    }

    /// Applies only if the caller sent this value.
    pub fn when(self, sent: impl Into<Value>) -> Self {
        self.with("when", sent)
    }

    /// Applies only if the caller sent a number that is at least `minimum`.
    pub fn when_at_least(self, minimum: i64) -> Self {
        self.with("minimum", minimum)
    }

    /// Passes `value` to the tool in place of the value that was sent.
    ///
    /// An alias may name its own target, to give one value of an enum a second spelling.
    ///
    /// ```
    /// use bx_plugin::Alias;
    ///
    /// let aliases = [
    ///     Alias::of("ignore_case", ["case_sensitive"]).when(true).becomes(false),
    ///     Alias::of("ignore_case", ["case_sensitive"]).when(false).becomes(true),
    ///     Alias::of("mode", ["mode"]).when("files_with_matches").becomes("files"),
    /// ];
    /// ```
    pub fn becomes(self, value: impl Into<Value>) -> Self {
        self.with("value", value)
    }

    /// Takes a list of one item, and passes that item. A longer list fails validation.
    pub fn single_item(self) -> Self {
        self.with("single_item", true)
    }

    /// Takes the inclusive end of a range, and passes the range's length. The range begins at the
    /// argument `start`, which counts from 1 and is 1 if it is left out.
    ///
    /// ```
    /// // `offset: 10, end_line: 12` becomes `offset: 10, limit: 3`.
    /// let alias = bx_plugin::Alias::of("limit", ["end_line"]).range_from("offset");
    /// ```
    pub fn range_from(self, start: &str) -> Self {
        self.with("range_from", start)
    }

    /// Takes a list of strings or integers where text is wanted, and passes its items with
    /// `separator` between them. Any other value is passed as it is.
    ///
    /// ```
    /// // `pages: [2, 5]` becomes `pages: "2,5"`.
    /// let alias = bx_plugin::Alias::of("pages", ["pages"]).joined(",");
    /// ```
    pub fn joined(self, separator: &str) -> Self {
        self.with("join", separator)
    }

    /// Takes a list of words where a command line is wanted, and quotes each one for a POSIX shell,
    /// so that it stays one word of plain text. Any other value is passed as it is.
    pub fn shell_words(self) -> Self {
        self.with("shell_words", true)
    }

    /// Replaces the target's value if that was sent too.
    pub fn overriding(self) -> Self {
        self.with("on_conflict", "override")
    }

    /// Sets the target only if it was not sent.
    pub fn fallback(self) -> Self {
        self.with("on_conflict", "yield")
    }

    fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(json!({"names": Value::from_iter(names)}))
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }
}
