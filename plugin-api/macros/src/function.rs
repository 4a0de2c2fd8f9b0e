//! Reads the author's function, and writes the closure that calls it.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, FnArg, Ident, ItemFn, Meta, Pat, PatType, PathArguments, Result, Type,
};

pub struct Function {
    pub name: Ident,
    /// Expressions for the lines of the doc comment.
    pub docs: Vec<syn::Expr>,
    is_async: bool,
    parameters: Vec<Parameter>,
    output: proc_macro2::Span,
}

enum Parameter {
    Context(Type),
    /// A reference, marked `#[state]`, to a value of this type that all calls share.
    State(Type),
    /// A struct, marked `#[args]`, whose fields are the arguments.
    Struct(Type),
    Named {
        name: Ident,
        ty: Type,
        attributes: Vec<Attribute>,
    },
}

impl Function {
    pub fn read(item: &ItemFn) -> Result<Self> {
        let signature = &item.sig;
        if let Some(keyword) = signature.asyncness.filter(|_| !cfg!(feature = "async")) {
            let message =
                "remove `async`, or turn on the feature \"async\" of bx-plugin in Cargo.toml";
            return Err(Error::new(keyword.span, message));
        }
        if let Some(generic) = signature.generics.params.first() {
            let message = "a generic function has no schema: use concrete, owned types";
            return Err(Error::new_spanned(generic, message));
        }
        let parameters: Vec<_> = signature
            .inputs
            .iter()
            .map(Parameter::read)
            .collect::<Result<_>>()?;
        let arguments = parameters
            .iter()
            .filter(|it| !matches!(it, Parameter::Context(_) | Parameter::State(_)));
        if arguments.count() > 1
            && let Some(ty) = parameters.iter().find_map(Parameter::as_struct)
        {
            let message = "an `#[args]` struct holds all the arguments: move the others into it";
            return Err(Error::new_spanned(ty, message));
        }
        let docs = item
            .attrs
            .iter()
            .filter_map(|attribute| match &attribute.meta {
                Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(doc.value.clone()),
                _ => None,
            });
        Ok(Self {
            name: signature.ident.clone(),
            docs: docs.collect(),
            is_async: signature.asyncness.is_some(),
            parameters,
            output: match &signature.output {
                syn::ReturnType::Type(_, ty) => ty.span(),
                syn::ReturnType::Default => signature.ident.span(),
            },
        })
    }

    /// The span at which the compiler reports an unsupported return type.
    pub fn output_span(&self) -> proc_macro2::Span {
        self.output
    }

    /// Returns statements that bind `__handler` to a closure from arguments and a context to a `Result`.
    pub fn handler(&self) -> TokenStream {
        let name = &self.name;
        let values = self.parameters.iter().map(|parameter| match parameter {
            Parameter::Context(ty) => quote_spanned!(ty.span()=> __context),
            Parameter::State(ty) => quote_spanned!(ty.span()=> __context.state::<#ty>()?),
            Parameter::Struct(_) => quote!(__arguments),
            Parameter::Named { name, .. } => quote!(__arguments.#name),
        });
        let arguments = self.arguments_type();
        let mut returned = quote_spanned!(self.output=> #name(#(#values),*));
        if self.is_async {
            returned = quote_spanned!(self.output=> __context.block_on(#returned)?);
        }
        let call = quote_spanned! {self.output=>
            ::bx_plugin::__private::Returned(#returned).into_result()
        };
        quote! {
            #arguments
            #[allow(unused_imports)]
            use ::bx_plugin::__private::Infallible as _;
            let __handler = |__arguments: __Arguments, __context: &::bx_plugin::Context| #call;
        }
    }

    fn arguments_type(&self) -> TokenStream {
        if let Some(ty) = self.parameters.iter().find_map(Parameter::as_struct) {
            return quote_spanned! {ty.span()=>
                type __Arguments = #ty;
                ::bx_plugin::__private::assert_arguments::<#ty>();
            };
        }
        let fields = self
            .parameters
            .iter()
            .filter_map(|parameter| match parameter {
                Parameter::Named {
                    name,
                    ty,
                    attributes,
                } => Some(quote!(#(#attributes)* #name: #ty)),
                _ => None,
            });
        quote! {
            #[derive(::bx_plugin::serde::Deserialize, ::bx_plugin::schemars::JsonSchema)]
            #[serde(crate = "::bx_plugin::serde")]
            #[schemars(crate = "::bx_plugin::schemars")]
            struct __Arguments { #(#fields),* }
        }
    }
}

impl Parameter {
    fn read(input: &FnArg) -> Result<Self> {
        let FnArg::Typed(PatType { attrs, pat, ty, .. }) = input else {
            return Err(Error::new_spanned(
                input,
                "use a free function, without `self`",
            ));
        };
        let is_marked = |name| attrs.iter().any(|it| it.path().is_ident(name));
        match (&**pat, &**ty) {
            (_, Type::Reference(shared)) if is_marked("state") && shared.mutability.is_none() => {
                Ok(Self::State((*shared.elem).clone()))
            }
            _ if is_marked("state") => Err(Error::new_spanned(
                ty,
                "calls share their state: take it as `&T`, and put what changes in a `bx_plugin::Mutex`",
            )),
            (_, Type::Reference(reference)) if names_context(&reference.elem) => {
                match reference.mutability {
                    Some(_) => Err(Error::new_spanned(ty, "take it as `&Context`")),
                    None => Ok(Self::Context((**ty).clone())),
                }
            }
            (_, ty) if names_context(ty) => Err(Error::new_spanned(ty, "take it as `&Context`")),
            (_, ty) if is_borrowed_or_opaque(ty.to_token_stream()) => Err(Error::new_spanned(
                ty,
                "an argument needs a concrete, owned type, such as `String` or `Vec<String>`; mark shared state `#[state]`",
            )),
            (_, ty) if is_marked("args") => Ok(Self::Struct(ty.clone())),
            (Pat::Ident(binding), ty) => Ok(Self::Named {
                name: binding.ident.clone(),
                ty: ty.clone(),
                attributes: attrs
                    .iter()
                    .filter(|it| describes_argument(it))
                    .cloned()
                    .collect(),
            }),
            _ => Err(Error::new_spanned(
                pat,
                "name this argument, or mark a struct `#[args]`",
            )),
        }
    }

    fn as_struct(&self) -> Option<&Type> {
        match self {
            Self::Struct(ty) => Some(ty),
            _ => None,
        }
    }
}

/// Whether a type contains `&` or `impl` at any depth, as `Option<&str>` does.
fn is_borrowed_or_opaque(ty: TokenStream) -> bool {
    ty.into_iter().any(|token| match token {
        TokenTree::Group(group) => is_borrowed_or_opaque(group.stream()),
        TokenTree::Punct(mark) => mark.as_char() == '&',
        TokenTree::Ident(word) => word == "impl",
        TokenTree::Literal(_) => false,
    })
}

fn names_context(ty: &Type) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|it| it.ident == "Context"))
}

fn describes_argument(attribute: &Attribute) -> bool {
    ["args", "doc", "serde", "schemars", "state"]
        .iter()
        .any(|name| attribute.path().is_ident(name))
}

/// Removes the attributes that Rust itself does not allow on parameters.
pub fn strip_parameter_attributes(item: &mut ItemFn) {
    for input in &mut item.sig.inputs {
        if let FnArg::Typed(parameter) = input {
            parameter
                .attrs
                .retain(|attribute| !describes_argument(attribute));
        }
    }
}

/// Rewrites `&Context` as `&Context<'_>`, which Rust demands in an `async fn`.
pub fn spell_out_context_lifetime(item: &mut ItemFn) {
    for input in &mut item.sig.inputs {
        if let FnArg::Typed(parameter) = input
            && let Type::Reference(reference) = &mut *parameter.ty
            && names_context(&reference.elem)
            && let Type::Path(context) = &mut *reference.elem
            && let Some(name) = context.path.segments.last_mut()
            && name.arguments.is_none()
        {
            name.arguments = PathArguments::AngleBracketed(syn::parse_quote!(<'_>));
        }
    }
}
