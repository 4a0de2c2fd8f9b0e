//! The attribute macros of `bx-plugin`, which re-exports and documents them.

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
    // The function and its marker are kept on an error too, so that the one error is all that shows.
    let registration = function
        .and_then(|function| options::registration(kind, options.into(), &function))
        .unwrap_or_else(syn::Error::into_compile_error);
    if item.sig.receiver().is_some() {
        // No marker can stand in an `impl` block, and `registration` is the error that says so.
        return quote!(#item #registration).into();
    }
    let (visibility, name) = (&item.vis, &item.sig.ident);
    quote! {
        #item

        // Types and functions have separate namespaces, so `export!` finds this by the same path.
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
