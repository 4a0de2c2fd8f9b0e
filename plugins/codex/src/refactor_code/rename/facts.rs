//! What one file shows about one name: its definitions, and the form of each use.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tree_sitter::Node;

use super::bindings::{Binding, Bindings, Level};
use super::imports::{Import, imports};
use super::nodes::{for_each_identifier, is_class, is_field, previous, selector};
use super::value::{Value, constructed, leading_path, listed_types};
use crate::syntax::{Definition, Kind, Language, Source, Symbol};

/// Each variable that is looked into costs a pass over the file.
const MAX_VARIABLES: usize = 200;

pub struct File {
    pub path: PathBuf,
    pub language: Language,
    pub imports: Vec<Import>,
}

/// A definition, detached from its syntax tree.
pub struct Item {
    pub file: Arc<File>,
    pub offset: usize,
    pub kind: Kind,
    pub name: String,
    pub scope: Vec<String>,
    pub level: Level,
    /// Whether it stands inside another definition, which a Go method with a receiver does not.
    pub is_nested: bool,
    /// Whether the caller's symbol names it.
    pub is_named: bool,
    /// True for `self.name = …`, which defines a field only if nothing else does.
    pub is_assignment: bool,
    /// The types that a class extends, or the trait that a Rust method implements.
    pub supertypes: Vec<Vec<String>>,
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.offset == other.offset && self.file.path == other.file.path
    }
}

pub enum Form {
    Definition(Arc<Item>),
    /// The item that an import names, as an index into the file's imports.
    Imported(usize),
    /// A part of a module's path in a Python import, which stands for a file.
    Module,
    /// A variable of the function or block that starts at this offset.
    Local(usize),
    /// A name on its own. Inside a class it can mean a member, in some languages.
    Bare {
        class: Option<Vec<String>>,
        /// Whether the top level of the file may bind it.
        is_bound: bool,
    },
    /// A name on its own that the code around it may or may not bind.
    Unclear,
    /// `value.name`
    Member(Value),
    /// The `name` in `callee(name=1)` or `Type { name: 1 }`.
    Key(Value),
}

pub struct Facts {
    pub file: Arc<File>,
    pub items: Vec<Arc<Item>>,
    /// Each identifier of that name, in order.
    pub uses: Vec<(usize, Form)>,
    /// Whether a parameter or a `{ name }` can explain a key or a member of that name.
    pub has_parameter: bool,
    pub has_shorthand: bool,
}

/// The definitions of `symbol`'s name, and the file's imports.
pub fn items(source: &Source<'_>, path: &Path, symbol: &Symbol<'_>) -> (Arc<File>, Vec<Arc<Item>>) {
    let around = source
        .definitions(Some(&source.mentions(symbol.name)))
        .found;
    let reader = Reader::new(source, path, symbol, around);
    (reader.file.clone(), reader.items())
}

pub fn facts(source: &Source<'_>, path: &Path, symbol: &Symbol<'_>) -> Facts {
    let name = symbol.name;
    let hits = source.identifiers(&source.mentions(name), name.len());
    let mut reader = Reader::new(source, path, symbol, source.definitions(Some(&hits)).found);
    let own = Bindings::of(source, name);
    let mut items = reader.items();
    let mut forms: HashMap<usize, Form> = HashMap::new();
    for item in &items {
        forms.insert(item.offset, Form::Definition(item.clone()));
    }
    for (index, import) in reader.file.imports.iter().enumerate() {
        forms.extend(import.item.map(|offset| (offset, Form::Imported(index))));
    }
    let (mut has_shorthand, mut unpacked) = (false, None);
    for_each_identifier(source, &hits, name.len(), |node, ancestors| {
        has_shorthand |= node.kind() == "shorthand_property_identifier";
        if node.kind() == "shorthand_property_identifier_pattern"
            && !forms.contains_key(&node.start_byte())
        {
            let object = ancestors
                .iter()
                .rev()
                .nth(1)
                .and_then(|it| it.child_by_field_name("value"));
            let object = object.filter(|_| unpacked.is_none());
            unpacked = Some(object.map_or(Value::Unknown, |it| reader.value(it, ancestors)));
        }
        forms.entry(node.start_byte()).or_insert_with(|| {
            let Some(field) = reader.assigned_field(node, ancestors) else {
                return reader.form(node, ancestors, &own, &items);
            };
            items.push(field.clone());
            Form::Definition(field)
        });
    });
    // What is left has no node of its own, like the body of a C macro.
    let by_text = |hit: usize| match source.text[..hit].trim_end() {
        before if before.ends_with('.') || before.ends_with("->") => Form::Member(Value::Unknown),
        _ => Form::Unclear,
    };
    let form = |&hit| match (
        forms.remove(&hit).unwrap_or_else(|| by_text(hit)),
        &unpacked,
    ) {
        // After `const { name } = object`, the variable must keep the name of the member.
        (Form::Unclear | Form::Local(_) | Form::Bare { is_bound: true, .. }, Some(object)) => {
            (hit, Form::Member(object.clone()))
        }
        (form, _) => (hit, form),
    };
    Facts {
        uses: hits.iter().map(form).collect(),
        file: reader.file,
        items,
        has_parameter: own.has_parameter(),
        has_shorthand,
    }
}

struct Reader<'a> {
    source: &'a Source<'a>,
    symbol: &'a Symbol<'a>,
    file: Arc<File>,
    /// The definitions around the mentions of the name, in order.
    around: Vec<Definition<'a>>,
    variables: HashMap<String, Bindings>,
}

impl<'a> Reader<'a> {
    fn new(
        source: &'a Source<'a>,
        path: &Path,
        symbol: &'a Symbol<'a>,
        around: Vec<Definition<'a>>,
    ) -> Self {
        let file = File {
            path: path.to_owned(),
            language: source.language,
            imports: imports(source, path),
        };
        Self {
            source,
            symbol,
            file: Arc::new(file),
            around,
            variables: HashMap::new(),
        }
    }

    fn items(&self) -> Vec<Arc<Item>> {
        let mut enclosing: Vec<&Definition<'_>> = Vec::new();
        let mut items = Vec::new();
        for definition in &self.around {
            enclosing.truncate(definition.depth);
            let imports = &self.file.imports;
            let is_import = definition.kind == Kind::Variable
                && imports.iter().any(|it| it.name == definition.name)
                && self.source.language != Language::Python;
            // An `impl` and a constructor only repeat the name of their type.
            let repeats = matches!(definition.kind, Kind::Impl | Kind::Constructor);
            if definition.name == self.symbol.name && !repeats && !is_import {
                items.push(self.item(definition, enclosing.last().copied(), false));
            }
            enclosing.push(definition);
        }
        items
    }

    fn item(
        &self,
        definition: &Definition<'_>,
        parent: Option<&Definition<'_>>,
        is_assignment: bool,
    ) -> Arc<Item> {
        let level = match (definition.kind, parent.map(|parent| parent.kind)) {
            (Kind::Method | Kind::Field | Kind::Variant, _) => Level::Class,
            (_, None | Some(Kind::Module)) => Level::File,
            (_, Some(Kind::Function | Kind::Method | Kind::Constructor)) => Level::Local,
            _ => Level::Class,
        };
        let text = |range| self.source.text.get(range).unwrap_or_default();
        let supertypes = match (definition.kind, parent) {
            (Kind::Class | Kind::Interface | Kind::Trait | Kind::Struct, _) => {
                let header =
                    text(definition.name_start + definition.name.len()..definition.signature_end);
                listed_types(header, self.source.language)
            }
            (_, Some(parent)) if parent.kind == Kind::Impl => {
                let header = text(parent.code.start..parent.name_start);
                let implemented = header
                    .rsplit_once(" for ")
                    .and_then(|(it, _)| it.rsplit_once("impl"));
                implemented.map_or(Vec::new(), |(_, it)| listed_types(it, Language::Rust))
            }
            _ => Vec::new(),
        };
        Arc::new(Item {
            file: self.file.clone(),
            offset: definition.name_start,
            kind: definition.kind,
            name: definition.name.to_owned(),
            scope: definition.scope.iter().map(|&it| it.to_owned()).collect(),
            level,
            is_nested: definition.depth > 0,
            is_named: self.symbol.matches(definition, &self.file.path),
            is_assignment,
            supertypes,
        })
    }

    /// The field that `self.name = …` makes, in a language that need not declare it.
    fn assigned_field(&self, node: Node<'_>, ancestors: &[Node<'_>]) -> Option<Arc<Item>> {
        let [.., assignment, member] = ancestors else {
            return None;
        };
        let is_assigned = matches!(assignment.kind(), "assignment" | "assignment_expression")
            && is_field(*assignment, "left", *member)
            && matches!(member.kind(), "attribute" | "member_expression");
        let object = member
            .child_by_field_name("object")
            .filter(|_| is_assigned)?;
        matches!(self.source.text_of(object), "self" | "this").then_some(())?;
        let name = self.class(ancestors)?.child_by_field_name("name")?;
        let class = (self.around.iter()).find(|it| it.name_start == name.start_byte())?;
        let mut field = class.clone();
        field.scope.push(class.name);
        (field.name, field.name_start) = (self.symbol.name, node.start_byte());
        field.kind = Kind::Field;
        Some(self.item(&field, None, true))
    }

    fn form(
        &mut self,
        node: Node<'_>,
        ancestors: &[Node<'_>],
        own: &Bindings,
        items: &[Arc<Item>],
    ) -> Form {
        let is_guessed = ancestors.iter().any(Node::is_error);
        let has_ancestor = |kind| ancestors.iter().any(|it| it.kind() == kind);
        if has_ancestor("dotted_name")
            && (has_ancestor("import_statement") || has_ancestor("import_from_statement"))
        {
            return Form::Module;
        }
        if let Some(token) = selector(self.source, node, ancestors) {
            let receiver = previous(token).filter(|_| !is_guessed);
            return Form::Member(receiver.map_or(Value::Unknown, |it| self.value(it, ancestors)));
        }
        if let Some(owner) = self.key_owner(node, ancestors) {
            return Form::Key(if is_guessed { Value::Unknown } else { owner });
        }
        let parent = ancestors.last().map_or("", Node::kind);
        // `{ name }` is a key and a variable at once.
        if is_guessed || node.kind().starts_with("shorthand") || parent.starts_with("shorthand") {
            return Form::Unclear;
        }
        let bindings = own.at(node.start_byte());
        let is_call = matches!(parent, "method_invocation");
        match bindings
            .first()
            .filter(|it| it.level == Level::Local && !is_call)
        {
            Some(first) => match items.iter().find(|item| item.offset == first.offset) {
                Some(item) => Form::Definition(item.clone()),
                None if bindings.iter().any(|it| it.is_certain) => Form::Local(first.scope.start),
                None => Form::Unclear,
            },
            None => {
                let sees_members = match self.source.language {
                    Language::Java | Language::Cpp | Language::CSharp | Language::Ruby => true,
                    Language::Python => {
                        let mut outwards = ancestors.iter().rev().map(Node::kind);
                        let is_scope = |kind: &&str| {
                            matches!(*kind, "class_definition" | "function_definition")
                        };
                        outwards.find(is_scope) == Some("class_definition")
                    }
                    _ => false,
                };
                let class = sees_members.then(|| self.class_name(ancestors)).flatten();
                let is_bound = bindings.iter().any(|it| it.level == Level::File);
                Form::Bare { class, is_bound }
            }
        }
    }

    /// If `node` is a key in a call or a literal, what is called or made.
    fn key_owner(&mut self, node: Node<'_>, ancestors: &[Node<'_>]) -> Option<Value> {
        let above = |levels: usize| ancestors.iter().rev().nth(levels).copied();
        let parent = above(0)?;
        let maker = match parent.kind() {
            "keyword_argument" | "argument" if is_field(parent, "name", node) => above(2),
            "field_initializer" if is_field(parent, "field", node) => above(2),
            "literal_element" if above(1).is_some_and(|it| is_field(it, "key", parent)) => above(3),
            // What remains of the kinds that only members have is a key of an unknown type.
            _ if matches!(node.kind(), "property_identifier" | "field_identifier") => None,
            _ => return None,
        };
        let value = maker.map_or(Value::Unknown, |maker| constructed(self.source, maker));
        Some(self.in_context(value, node, ancestors))
    }

    /// What the expression before a selector stands for.
    fn value(&mut self, node: Node<'_>, ancestors: &[Node<'_>]) -> Value {
        // Among a macro's tokens, `a.b` is three siblings.
        let mut first = node;
        while let Some(token) = selector(self.source, first, &[]) {
            match previous(token) {
                Some(earlier) => first = earlier,
                None => return Value::Unknown,
            }
        }
        let text = self
            .source
            .text
            .get(first.start_byte()..node.end_byte())
            .unwrap_or_default();
        let (mut words, rest) = leading_path(text);
        for word in &mut words {
            *word = word
                .trim_start_matches(|c| c == '$' && self.source.language == Language::Php)
                .to_owned();
        }
        let class = || self.class_name(ancestors);
        // Rust's `a::b` never starts with a variable.
        let after_first = self
            .source
            .text
            .get(first.start_byte() + words.first().map_or(0, String::len)..);
        let is_rust_path = self.source.language == Language::Rust
            && after_first.is_some_and(|it| it.starts_with("::"));
        let value = match (&words[..], rest) {
            ([word, ..], "") if is_rust_path && word != "Self" => return Value::Named(words),
            ([word], "" | "()")
                if ["super", "base", "parent"].contains(&word.as_str())
                    && (node.kind() != "identifier" && node.kind() != "variable_name") =>
            {
                return class().map_or(Value::Unknown, Value::Super);
            }
            ([word], "") if is_self(word) => {
                return class().map_or(Value::Unknown, Value::Instance);
            }
            ([word, field], "") if is_self(word) => {
                let body = self
                    .class(ancestors)
                    .and_then(|it| it.child_by_field_name("body"));
                let field = body.zip(self.variable(field));
                field.map_or(Value::Unknown, |(body, it)| it.field(body.byte_range()))
            }
            ([word, ..], "") if is_self(word) => Value::Unknown,
            ([.., last], "") if last == "new" => constructed(self.source, node),
            ([word, more @ ..], "") => {
                let (offset, is_python) =
                    (first.start_byte(), self.source.language == Language::Python);
                let is_imported = self.file.imports.iter().any(|import| import.name == *word);
                let Some(bindings) = self.variable(word) else {
                    return Value::Unknown;
                };
                let level = bindings.at(offset).first().map(|binding| binding.level);
                let is_defined = is_imported || bindings.at(offset).iter().any(|it| it.is_certain);
                match (level, bindings.value_at(offset)) {
                    // A Python method does not see the variables of its class.
                    (Some(Level::Class), _) if is_python => Value::Unknown,
                    (None, _) => Value::Named(words),
                    (Some(Level::File), Value::Unknown) if is_defined => Value::Named(words),
                    (_, value) if more.is_empty() => value,
                    _ => Value::Unknown,
                }
            }
            _ if first == node => constructed(self.source, node),
            _ => Value::Unknown,
        };
        self.in_context(value, node, ancestors)
    }

    /// Corrects a type that was read from text alone: `Self` is the class, and `variable.make()` is
    /// no constructor.
    fn in_context(&mut self, value: Value, node: Node<'_>, ancestors: &[Node<'_>]) -> Value {
        let Value::Instance(path) = &value else {
            return value;
        };
        let is_local = |it: &Binding| it.is_certain && it.level == Level::Local;
        match &path[..] {
            [word] if is_self(word) => self
                .class_name(ancestors)
                .map_or(Value::Unknown, Value::Instance),
            [word, ..] if !is_self(word) => match self.variable(word) {
                Some(bindings) if !bindings.at(node.start_byte()).iter().any(is_local) => value,
                _ => Value::Unknown,
            },
            _ => Value::Unknown,
        }
    }

    fn variable(&mut self, name: &str) -> Option<&Bindings> {
        if !self.variables.contains_key(name) && self.variables.len() < MAX_VARIABLES {
            let bindings = Bindings::of(self.source, name);
            self.variables.insert(name.to_owned(), bindings);
        }
        self.variables.get(name)
    }

    /// The class that `self` or `this` means below these ancestors.
    fn class<'t>(&self, ancestors: &[Node<'t>]) -> Option<Node<'t>> {
        let is_script = self.source.language.family() == Language::TypeScript;
        let mut inner = "";
        for node in ancestors.iter().rev() {
            let kind = node.kind();
            let has_own_this = match kind {
                "function_expression"
                | "function_declaration"
                | "generator_function"
                | "generator_function_declaration" => is_script,
                "object" => inner == "method_definition",
                "object_creation_expression" | "enum_constant" => inner == "class_body",
                _ => kind == "anonymous_class",
            };
            if has_own_this {
                return None;
            }
            let is_ruby_module = kind == "module" && self.source.language == Language::Ruby;
            if is_class(kind) || is_ruby_module {
                return Some(*node);
            }
            inner = kind;
        }
        None
    }

    fn class_name(&self, ancestors: &[Node<'_>]) -> Option<Vec<String>> {
        let words = match self.class(ancestors) {
            Some(class) => {
                let name = class
                    .child_by_field_name("name")
                    .or(class.child_by_field_name("type"))?;
                leading_path(self.source.text_of(name)).0
            }
            // C++ defines `void A::f() {}` outside its class.
            None => {
                let function = ancestors
                    .iter()
                    .rfind(|it| it.kind() == "function_definition")?;
                let declarator = self
                    .source
                    .text_of(function.child_by_field_name("declarator")?);
                let words = leading_path(declarator.trim_start_matches(['*', '&', ' '])).0;
                words.split_last()?.1.to_vec()
            }
        };
        (!words.is_empty()).then_some(words)
    }
}

fn is_self(word: &str) -> bool {
    ["self", "this", "cls", "Self", "static"].contains(&word)
}
