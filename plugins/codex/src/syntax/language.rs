//! What differs between the languages, as data.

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
    Cpp,
    CSharp,
    Ruby,
    Php,
    Bash,
}

pub const SUPPORTED: &str =
    "Rust, Python, JavaScript, TypeScript, TSX, Go, Java, C, C++, C#, Ruby, PHP and Bash";

impl Language {
    /// Whether it is C or C++.
    pub fn is_c(self) -> bool {
        matches!(self, Self::C | Self::Cpp)
    }

    /// The language that stands for those between which code moves freely.
    pub fn family(self) -> Self {
        match self {
            Self::JavaScript | Self::Tsx => Self::TypeScript,
            Self::C => Self::Cpp,
            other => other,
        }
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
            Self::Cpp => tree_sitter_cpp::LANGUAGE,
            Self::CSharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Ruby => tree_sitter_ruby::LANGUAGE,
            Self::Php => tree_sitter_php::LANGUAGE_PHP,
            Self::Bash => tree_sitter_bash::LANGUAGE,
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
            (Java | C | Cpp, "field_declaration") | (Java, "constant_declaration") => {
                return Some((Field, "declarator"));
            }

            (C | Cpp, "function_definition") => return Some((Function, "declarator")),
            (C | Cpp, "declaration") => return Some((Variable, "declarator")),
            (C | Cpp, "type_definition") => return Some((Type, "declarator")),
            (C | Cpp, "struct_specifier") => Struct,
            (C | Cpp, "union_specifier") => Union,
            (C | Cpp, "enum_specifier") => Enum,
            (C | Cpp, "enumerator") => Variant,
            (C | Cpp, "preproc_def" | "preproc_function_def") => Macro,

            (Cpp, "class_specifier") => Class,
            (Cpp, "alias_declaration" | "concept_definition") => Type,
            (Cpp, "namespace_alias_definition") | (Cpp | Php, "namespace_definition") => Module,

            (CSharp, "namespace_declaration" | "file_scoped_namespace_declaration") => Module,
            (CSharp, "record_declaration") | (CSharp | Php, "class_declaration") => Class,
            (CSharp, "struct_declaration") => Struct,
            (CSharp | Php, "interface_declaration") => Interface,
            (CSharp | Php, "enum_declaration") => Enum,
            (CSharp, "enum_member_declaration") | (Php, "enum_case") => Variant,
            (CSharp, "delegate_declaration") => Type,
            (CSharp | Php, "method_declaration") => Method,
            (CSharp, "constructor_declaration" | "destructor_declaration") => Constructor,
            (CSharp, "local_function_statement") | (Php | Bash, "function_definition") => Function,
            (CSharp, "field_declaration" | "event_declaration" | "event_field_declaration")
            | (CSharp | Php, "property_declaration")
            | (Php, "property_promotion_parameter") => Field,

            (Php, "trait_declaration") => Trait,
            (Php, "const_declaration") => Constant,

            (Ruby, "module") => Module,
            (Ruby, "class") => Class,
            (Ruby, "method") => Function,
            (Ruby, "singleton_method" | "alias") => Method,
            (Ruby, "assignment") => return Some((Constant, "left")),
            (Ruby, "call") => return Some((Field, "arguments")),

            (Bash, "variable_assignment") => Variable,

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
            Self::Cpp if Self::C.is_keyword(word) => return word != "restrict",
            Self::Cpp => {
                "alignas alignof and asm bool catch class co_await co_return co_yield concept \
                 const_cast consteval constexpr constinit decltype delete dynamic_cast explicit \
                 export false friend mutable namespace new noexcept not nullptr operator or \
                 private protected public reinterpret_cast requires static_assert static_cast \
                 template this thread_local throw true try typeid typename using virtual xor"
            }
            Self::CSharp => {
                "abstract as base bool break byte case catch char checked class const continue \
                 decimal default delegate do double else enum event explicit extern false finally \
                 fixed float for foreach goto if implicit in int interface internal is lock long \
                 namespace new null object operator out override params private protected public \
                 readonly ref return sbyte sealed short sizeof stackalloc static string struct \
                 switch this throw true try typeof uint ulong unchecked unsafe ushort using \
                 virtual void volatile while"
            }
            Self::Ruby => {
                "BEGIN END alias and begin break case class def do else elsif end ensure false for \
                 if in module next nil not or redo rescue retry return self super then true undef \
                 unless until when while yield"
            }
            Self::Php => {
                "abstract and array as break callable case catch class clone const continue \
                 declare default do echo else elseif empty eval exit extends final finally fn for \
                 foreach function global goto if implements include instanceof insteadof \
                 interface isset list match namespace new or print private protected public \
                 readonly require return static switch this throw trait try unset use var while \
                 xor yield"
            }
            Self::Bash => {
                "case coproc do done elif else esac fi for function if in select then time until \
                 while"
            }
        };
        keywords.split(' ').any(|keyword| keyword == word)
    }
}

impl std::fmt::Display for Language {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tsx => formatter.write_str("TSX"),
            Self::Cpp => formatter.write_str("C++"),
            Self::CSharp => formatter.write_str("C#"),
            Self::Php => formatter.write_str("PHP"),
            other => write!(formatter, "{other:?}"),
        }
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
