//! What differs between the languages, as data.

use std::path::Path;

use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
    Java,
    C,
}

pub const SUPPORTED: &str = "Rust, Python, JavaScript, TypeScript, TSX, Go, Java and C";

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        Some(
            match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
                "rs" => Self::Rust,
                "py" | "pyi" | "pyw" => Self::Python,
                "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
                "ts" | "mts" | "cts" => Self::TypeScript,
                "tsx" => Self::Tsx,
                "go" => Self::Go,
                "java" => Self::Java,
                "c" | "h" => Self::C,
                _ => return None,
            },
        )
    }

    pub fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::C => tree_sitter_c::LANGUAGE,
        }
        .into()
    }

    /// For a kind of node that defines something: what it defines, and the field with the name.
    ///
    /// The grammars' tag queries omit fields, constants and most of C, and must be compiled first.
    pub fn defines(self, node: &str) -> Option<(Kind, &'static str)> {
        use Kind::*;
        use Language::*;
        let script = matches!(self, JavaScript | TypeScript | Tsx);
        let kind = match (self, node) {
            (Rust, "impl_item") => return Some((Impl, "type")),
            (Rust, "function_item" | "function_signature_item") => Function,
            (Rust, "struct_item") => Struct,
            (Rust, "enum_item") => Enum,
            (Rust, "union_item") => Union,
            (Rust, "enum_variant") => Variant,
            (Rust, "trait_item") => Trait,
            (Rust, "type_item" | "associated_type") => Type,
            (Rust, "mod_item") => Module,
            (Rust, "macro_definition") => Macro,
            (Rust, "const_item") => Constant,
            (Rust, "static_item") => Variable,
            (Rust | Go, "field_declaration") => Field,

            (Python, "assignment") => return Some((Variable, "left")),
            (Python, "type_alias_statement") => return Some((Type, "left")),
            (Python, "function_definition") => Function,
            (Python, "class_definition") => Class,

            (Go, "function_declaration") => Function,
            (Go, "method_declaration" | "method_elem") => Method,
            (Go, "type_spec" | "type_alias") => Type,
            (Go, "const_spec") => Constant,
            (Go, "var_spec") => Variable,

            (Java, "class_declaration" | "record_declaration") => Class,
            (Java, "interface_declaration" | "annotation_type_declaration") => Interface,
            (Java, "enum_declaration") => Enum,
            (Java, "enum_constant") => Variant,
            (Java, "method_declaration" | "annotation_type_element_declaration") => Method,
            (Java, "constructor_declaration" | "compact_constructor_declaration") => Constructor,
            (Java | C, "field_declaration") | (Java, "constant_declaration") => {
                return Some((Field, "declarator"));
            }

            (C, "function_definition") => return Some((Function, "declarator")),
            (C, "declaration") => return Some((Variable, "declarator")),
            (C, "type_definition") => return Some((Type, "declarator")),
            (C, "struct_specifier") => Struct,
            (C, "union_specifier") => Union,
            (C, "enum_specifier") => Enum,
            (C, "enumerator") => Variant,
            (C, "preproc_def" | "preproc_function_def") => Macro,

            _ if !script => return None,
            (_, "pair") => return Some((Method, "key")),
            (_, "assignment_expression") => return Some((Function, "left")),
            (_, "field_definition") => return Some((Field, "property")),
            (_, "function_declaration" | "generator_function_declaration") => Function,
            (_, "function_signature") => Declaration,
            (_, "class_declaration" | "abstract_class_declaration") => Class,
            (_, "method_definition" | "method_signature" | "abstract_method_signature") => Method,
            (_, "variable_declarator") => Variable,
            (_, "public_field_definition" | "property_signature") => Field,
            (_, "interface_declaration") => Interface,
            (_, "type_alias_declaration") => Type,
            (_, "enum_declaration") => Enum,
            (_, "enum_assignment") => Variant,
            (_, "internal_module" | "module") => Module,
            _ => return None,
        };
        Some((kind, "name"))
    }

    /// The parsers accept a keyword wherever only a name can stand, so they cannot be asked.
    pub fn is_keyword(self, word: &str) -> bool {
        let keywords = match self {
            Self::Rust => {
                "Self abstract as async await become box break const continue crate do dyn else \
                 enum extern false final fn for if impl in let loop macro match mod move mut \
                 override priv pub ref return self static struct super trait true try type typeof \
                 unsafe unsized use virtual where while yield"
            }
            Self::Python => {
                "False None True and as assert async await break class continue def del elif else \
                 except finally for from global if import in is lambda nonlocal not or pass raise \
                 return try while with yield"
            }
            Self::JavaScript | Self::TypeScript | Self::Tsx => {
                "await break case catch class const continue debugger default delete do else enum \
                 export extends false finally for function if import in instanceof let new null \
                 return static super switch this throw true try typeof var void while with yield"
            }
            Self::Go => {
                "break case chan const continue default defer else fallthrough for func go goto \
                 if import interface map package range return select struct switch type var"
            }
            Self::Java => {
                "abstract assert boolean break byte case catch char class const continue default \
                 do double else enum extends false final finally float for goto if implements \
                 import instanceof int interface long native new null package private protected \
                 public return short static strictfp super switch synchronized this throw throws \
                 transient true try void volatile while"
            }
            Self::C => {
                "auto break case char const continue default do double else enum extern float for \
                 goto if inline int long register restrict return short signed sizeof static \
                 struct switch typedef union unsigned void volatile while"
            }
        };
        keywords.split(' ').any(|keyword| keyword == word)
    }
}

/// What a definition defines.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Class,
    Constant,
    Constructor,
    /// A prototype, an overload's signature or an `extern`.
    Declaration,
    Enum,
    Field,
    Function,
    Impl,
    Interface,
    Macro,
    Method,
    Module,
    Struct,
    Trait,
    Type,
    Union,
    Variable,
    Variant,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}
