//! Turns an attribute's options into calls of the SDK's builders.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Error, Expr, Result};

use crate::function::Function;

#[derive(Clone, Copy)]
pub enum Kind {
    Tool,
    Prompt,
    Resource,
}

impl Kind {
    /// Returns the names of the flags, and of the options that take a value.
    fn options(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Tool => (
                &["read_only", "destructive", "idempotent", "open_world"],
                &["name", "title", "aliases"],
            ),
            Self::Prompt => (&[], &["name", "title", "complete"]),
            Self::Resource => (&[], &["uri", "name", "title", "mime_type", "complete"]),
        }
    }
}

/// Returns the statements that add `function` to `__plugin`.
pub fn registration(kind: Kind, options: TokenStream, function: &Function) -> Result<TokenStream> {
    let (flags, valued) = kind.options();
    let default_name = function.name.unraw().to_string();
    let mut name = quote!(#default_name);
    let mut uri = None;
    let mut setters = Vec::new();
    let mut seen = Vec::new();
    let parser = syn::meta::parser(|meta| {
        let option = meta.path.require_ident()?;
        let word = option.to_string();
        if seen.contains(&word) {
            return Err(meta.error(format!("`{word}` is given twice")));
        }
        if flags.contains(&word.as_str()) {
            setters.push(quote!(.#option()));
        } else if valued.contains(&word.as_str()) {
            let value: Expr = meta.value()?.parse()?;
            match word.as_str() {
                "name" => name = quote!(#value),
                "uri" => uri = Some(value),
                _ => setters.push(quote!(.#option(#value))),
            }
        } else {
            let known = [flags, valued].concat().join("`, `");
            return Err(meta.error(format!("unknown option `{word}`; use `{known}`")));
        }
        seen.push(word);
        if ["read_only", "destructive"]
            .iter()
            .all(|it| seen.iter().any(|word| word == it))
        {
            return Err(meta.error("a tool cannot be both `read_only` and `destructive`"));
        }
        Ok(())
    });
    parser.parse2(options)?;

    let docs = &function.docs;
    if docs.is_empty() {
        let message = "add a doc comment: it is the description that the model reads";
        return Err(Error::new(function.name.span(), message));
    }
    let description = quote!(::bx_plugin::__private::description(&[#(#docs),*]));
    let span = function.output_span();
    let addition = match (kind, uri) {
        (Kind::Tool, _) => quote_spanned! {span=>
            add_tool(::bx_plugin::Tool::new(#name, #description, __handler) #(#setters)*)
        },
        (Kind::Prompt, _) => quote_spanned! {span=>
            add_prompt(::bx_plugin::Prompt::new(#name, #description, __handler) #(#setters)*)
        },
        (Kind::Resource, Some(uri)) => quote_spanned! {span=>
            add_resource(::bx_plugin::Resource::new(#uri, #name, #description, __handler) #(#setters)*)
        },
        (Kind::Resource, None) => {
            let message = "a resource needs an address: `#[resource(uri = \"notes://today\")]`";
            return Err(Error::new(function.name.span(), message));
        }
    };
    let handler = function.handler();
    Ok(quote! {
        #handler
        __plugin.#addition;
    })
}
