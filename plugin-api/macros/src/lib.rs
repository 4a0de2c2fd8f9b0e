//! The attribute macros of `bx-plugin`, which re-exports and documents them.
//!
//! They only translate a function into calls of the SDK's builders, and must not know the ABI or
//! the JSON of a manifest.

mod function;
mod options;

use proc_macro::TokenStream;
use quote::quote;

use function::Function;
use options::Kind;

/// Makes a function a tool.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(Kind::Tool, options, item)
}

/// Makes a function a prompt.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(Kind::Prompt, options, item)
}

/// Makes a function a resource, or a resource template.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(Kind::Resource, options, item)
}

fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = syn::parse_macro_input!(item as syn::ItemFn);
    let function = Function::read(&item);
    function::strip_parameter_attributes(&mut item);
    if item.sig.asyncness.is_some() {
        function::spell_out_context_lifetime(&mut item);
    }
    // Emit the function and its marker struct even after an error. Otherwise every use of them
    // would add an error of its own.
    let registration = function
        .and_then(|function| options::registration(kind, options.into(), &function))
        .unwrap_or_else(syn::Error::into_compile_error);
    if item.sig.receiver().is_some() {
        // The marker struct cannot be declared in an `impl` block. `registration` is the error for that.
        return quote!(#item #registration).into();
    }
    let (visibility, name) = (&item.vis, &item.sig.ident);
    quote! {
        #item

        // This marker struct has the function's name. Types and functions have separate namespaces,
        // so `export!` can find it by the function's path.
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

        impl ::bx_plugin::__private::Export for #name {
            fn register(__plugin: &mut ::bx_plugin::Plugin) {
                #registration
            }
        }
    }
    .into()
}
