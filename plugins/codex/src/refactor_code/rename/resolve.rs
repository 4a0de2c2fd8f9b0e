//! Follows a use to its definition, across files, as far as syntax allows.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bindings::Level;
use super::facts::{File, Form, Item, items};
use super::imports::{Base, Reach, Route, reach};
use super::value::Value;
use crate::syntax::search::Search;
use crate::syntax::{Kind, Language, Symbol};

/// Each type that is looked up costs a search of the work dir.
const MAX_LOOKUPS: usize = 100;
const MAX_FILES_PER_LOOKUP: usize = 100;
/// The most classes that are followed up from one class.
const MAX_ANCESTORS: usize = 32;

/// A use that may mean more definitions than this counts as unknown, which bounds the memory.
pub const MAX_VARIANTS: usize = 64;

type Items = Vec<Arc<Item>>;

#[derive(Clone)]
pub enum Meaning {
    /// These definitions, which are overloads or variants of one thing.
    Items(Items),
    /// A variable of the function or block that starts at this offset.
    Local(usize),
    /// Something that is not the project's, such as `sys.exit`.
    Foreign,
    Unknown,
}

pub struct Resolver<'a> {
    search: &'a Search<'a>,
    name: &'a str,
    /// Every definition of `name`.
    items: &'a [Arc<Item>],
    /// The definitions of other names. `None` stands for a search that failed or was too large.
    others: RefCell<HashMap<String, Option<Items>>>,
    paths: RefCell<HashMap<(PathBuf, Vec<String>), Meaning>>,
    /// The definitions of `name` in each type, by the place of the type's own definition.
    members: HashMap<(PathBuf, usize), Items>,
}

impl<'a> Resolver<'a> {
    pub fn new(search: &'a Search<'a>, name: &'a str, items: &'a [Arc<Item>]) -> Self {
        let mut resolver = Self {
            search,
            name,
            items,
            others: RefCell::default(),
            paths: RefCell::default(),
            members: HashMap::new(),
        };
        let mut members: HashMap<_, Items> = HashMap::new();
        for item in items {
            for owner in resolver.owners(item) {
                members.entry(place(&owner)).or_default().push(item.clone());
            }
        }
        resolver.members = members;
        // Paths that end in a member were looked up before the members were known.
        resolver.paths.get_mut().clear();
        resolver
    }

    pub fn name(&self) -> &str {
        self.name
    }

    pub fn meaning(&self, file: &File, form: &Form) -> Meaning {
        let name = [self.name.to_owned()];
        match form {
            Form::Definition(item)
                if item.kind == Kind::Declaration && item.level == Level::File =>
            {
                self.path(file, &name)
            }
            Form::Definition(item) => Meaning::Items(vec![item.clone()]),
            Form::Imported(index) => self.route(&file.imports[*index].route, usize::MAX),
            Form::Local(scope) => Meaning::Local(*scope),
            Form::Bare { class, .. } => {
                let class = class.as_ref().map(|class| self.types(file, class));
                match class.map(|class| self.member(&class)) {
                    Some(found @ Meaning::Items(_)) => found,
                    _ => self.path(file, &name),
                }
            }
            Form::Member(Value::Named(path)) => self.path(file, &[path, &name[..]].concat()),
            Form::Member(Value::Instance(path)) | Form::Key(Value::Instance(path)) => {
                match self.path(file, path) {
                    Meaning::Items(types) if types.iter().all(|it| is_type(it)) => {
                        let found = self.member(&types);
                        // A keyword argument is a field only of a class that lists its fields.
                        let is_field = |it: &Arc<Item>| it.kind == Kind::Field && !it.is_assignment;
                        match (form, &found) {
                            (Form::Key(_), Meaning::Items(found))
                                if !found.iter().all(is_field) =>
                            {
                                Meaning::Unknown
                            }
                            _ => found,
                        }
                    }
                    Meaning::Foreign if matches!(form, Form::Key(_)) || is_concrete(path) => {
                        Meaning::Foreign
                    }
                    _ => Meaning::Unknown,
                }
            }
            Form::Member(Value::Super(class)) => {
                let classes = self.types(file, class);
                self.member(
                    &classes
                        .iter()
                        .flat_map(|it| self.supertypes(it))
                        .collect::<Items>(),
                )
            }
            Form::Module | Form::Member(Value::Builtin) | Form::Key(Value::Builtin) => {
                Meaning::Foreign
            }
            Form::Unclear | Form::Member(_) | Form::Key(_) => Meaning::Unknown,
        }
    }

    /// The members that `item` overrides or implements, and those that it shares its type with.
    pub fn overridden(&self, item: &Item) -> Items {
        let mut types = self.owners(item);
        if item.level == Level::Class && !is_type(item) {
            types.extend(self.supertypes(item));
        }
        let ancestors = self.ancestors(types, |_| true);
        let members = ancestors
            .iter()
            .filter_map(|it| self.members.get(&place(it)));
        members.flatten().cloned().collect()
    }

    /// Whether `item` is a member of an interface, which any type may implement without saying so.
    pub fn is_in_interface(&self, item: &Item) -> bool {
        let is_interface = |it: &Arc<Item>| matches!(it.kind, Kind::Interface | Kind::Trait);
        // Go's interfaces are types like any other, but only theirs are methods inside a type.
        let inside = |it: &Arc<Item>| {
            it.file.language == Language::Go && item.kind == Kind::Method && item.is_nested
        };
        self.owners(item)
            .iter()
            .any(|it| is_interface(it) || inside(it))
    }

    /// The type that `item` is a member of. It has several definitions if it is in parts.
    fn owners(&self, item: &Item) -> Items {
        let (Level::Class, Some((name, outer))) = (item.level, item.scope.split_last()) else {
            return Vec::new();
        };
        let mut around = self.definitions(name).unwrap_or_default();
        around.retain(|it| it.file.path == item.file.path && it.scope == outer);
        if around.is_empty() {
            return self.types(&item.file, std::slice::from_ref(name));
        }
        around
    }

    fn supertypes(&self, item: &Item) -> Items {
        let resolve = |path: &Vec<String>| self.types(&item.file, path);
        item.supertypes.iter().flat_map(resolve).collect()
    }

    /// `types` and their supertypes, but not those above a type for which `goes_on` is false.
    fn ancestors(&self, mut types: Items, goes_on: impl Fn(&Item) -> bool) -> Items {
        let mut next = 0;
        while let Some(class) = types.get(next).filter(|_| next < MAX_ANCESTORS).cloned() {
            let above = goes_on(&class).then(|| self.supertypes(&class));
            for supertype in above.into_iter().flatten() {
                if !types.contains(&supertype) {
                    types.push(supertype);
                }
            }
            next += 1;
        }
        types
    }

    /// The member of that name that `types` have or inherit.
    fn member(&self, types: &[Arc<Item>]) -> Meaning {
        let own = |class: &Item| self.members.get(&place(class));
        let ancestors = self.ancestors(types.to_vec(), |class| own(class).is_none());
        let found: Items = ancestors
            .iter()
            .filter_map(|it| own(it))
            .flatten()
            .take(MAX_VARIANTS + 1)
            .cloned()
            .collect();
        if found.is_empty() || found.len() > MAX_VARIANTS {
            Meaning::Unknown
        } else {
            Meaning::Items(found)
        }
    }

    fn types(&self, file: &File, path: &[String]) -> Items {
        match self.path(file, path) {
            Meaning::Items(found) => found,
            _ => Vec::new(),
        }
    }

    /// What `a.b.c` means in `file`, where `a` is no local variable.
    fn path(&self, file: &File, path: &[String]) -> Meaning {
        let key = (file.path.clone(), path.to_vec());
        if let Some(known) = self.paths.borrow().get(&key) {
            return known.clone();
        }
        // The entry ends a cycle, as in `class A(A.B)`.
        self.paths
            .borrow_mut()
            .insert(key.clone(), Meaning::Unknown);
        let meaning = self.look_up(file, path).unwrap_or(Meaning::Unknown);
        self.paths.borrow_mut().insert(key, meaning.clone());
        meaning
    }

    fn look_up(&self, file: &File, path: &[String]) -> Option<Meaning> {
        let (first, rest) = path.split_first().filter(|_| path.len() <= MAX_ANCESTORS)?;
        let imported = file.imports.iter().filter(|import| import.name == *first);
        let mut meanings =
            imported.map(|import| self.route(&import.route.join(rest), import.route.words.len()));
        if let Some(meaning) = meanings.next() {
            let is_redefined = rest.is_empty()
                && self
                    .definitions(first)?
                    .iter()
                    .any(|it| it.file.path == file.path && it.level == Level::File);
            let agrees = |other: Meaning| match (&meaning, &other) {
                (Meaning::Items(a), Meaning::Items(b)) => a == b,
                (Meaning::Foreign, Meaning::Foreign) => true,
                _ => false,
            };
            return (meanings.all(agrees) && !is_redefined).then_some(meaning);
        }
        let route = Route::spelled(path);
        if route.base == Base::Project {
            return Some(self.route(&route, path.len()));
        }
        let all = self.definitions(first)?;
        let visible = self.visible(file, &all);
        Some(match rest {
            [] if all.is_empty() && first != self.name => Meaning::Foreign,
            [] => one_thing(visible),
            _ if visible.iter().any(|it| it.kind == Kind::Module) => self.route(
                &Route {
                    base: Base::Project,
                    ..route
                },
                0,
            ),
            [member] if member == self.name && !visible.is_empty() => match one_thing(visible) {
                Meaning::Items(types) => self.member(&types),
                other => other,
            },
            _ if all.is_empty() => self.route(&route, 0),
            _ => Meaning::Unknown,
        })
    }

    /// Those of the definitions of one name that `file` sees without importing it by name.
    fn visible(&self, file: &File, all: &[Arc<Item>]) -> Items {
        let is_free = |it: &&Arc<Item>| it.level == Level::File || is_type(it);
        let those = |is_visible: &dyn Fn(&Item) -> bool| -> Option<Items> {
            let found: Items = all
                .iter()
                .filter(is_free)
                .filter(|it| is_visible(it))
                .cloned()
                .collect();
            (!found.is_empty()).then_some(found)
        };
        let in_file = |it: &Item| it.file.path == file.path && it.kind != Kind::Declaration;
        let in_package = |it: &Item| {
            matches!(file.language, Language::Go | Language::Java)
                && it.file.language == file.language
                && it.file.path.parent() == file.path.parent()
        };
        let by_wildcard = |it: &Item| {
            let mut wildcards = file.imports.iter().filter(|import| import.name == "*");
            wildcards.any(|import| self.reach(&import.route, it) > Reach::Project)
        };
        let is_global = |it: &Item| match file.language {
            Language::C | Language::Cpp => matches!(it.file.language, Language::C | Language::Cpp),
            Language::CSharp | Language::Ruby | Language::Php | Language::Bash => {
                it.file.language == file.language
            }
            _ => false,
        };
        those(&in_file)
            .or_else(|| those(&in_package))
            .or_else(|| those(&by_wildcard))
            .or_else(|| those(&is_global))
            .unwrap_or_default()
    }

    /// What an imported or fully qualified name means. Its first `imported` words stand in an
    /// import, so they name modules and items. A later word may be a member of a variable.
    fn route(&self, route: &Route, imported: usize) -> Meaning {
        let Some((last, module)) = route.words.split_last() else {
            return Meaning::Unknown;
        };
        let module = Route {
            base: route.base,
            words: module.to_vec(),
        };
        let Some(all) = self.definitions(last) else {
            return Meaning::Unknown;
        };
        let is_member =
            |it: &Arc<Item>| it.level == Level::Class && it.scope.last() == module.words.last();
        let may_be_type = last == self.name
            && module.words.len() <= MAX_ANCESTORS
            && all.iter().any(|it| it.level == Level::Class);
        let mut is_ours = route.base != Base::Packages;
        if may_be_type
            && (module.words.len() > 1 || all.iter().any(is_member))
            && let Meaning::Items(types) = self.route(&module, imported)
        {
            match self.member(&types) {
                Meaning::Unknown => is_ours = true,
                found => return found,
            }
        }
        let fits: Vec<_> = all.iter().map(|it| (self.reach(&module, it), it)).collect();
        is_ours |= fits.iter().any(|(fit, _)| *fit > Reach::Outside);
        let free = fits
            .iter()
            .filter(|(_, it)| it.level == Level::File || is_type(it));
        let best = free
            .clone()
            .map(|(fit, _)| *fit)
            .max()
            .unwrap_or(Reach::Outside);
        let found = free
            .filter(|(fit, _)| *fit == best)
            .map(|(_, it)| Arc::clone(it));
        let is_exported_again = best == Reach::Project && route.words.len() <= imported;
        match (best > Reach::Project || is_exported_again, is_ours) {
            (true, _) => one_thing(found.collect()),
            (false, true) => Meaning::Unknown,
            (false, false) => Meaning::Foreign,
        }
    }

    fn reach(&self, module: &Route, item: &Item) -> Reach {
        let file = &item.file;
        reach(
            &self.search.root,
            module,
            &file.path,
            file.language,
            &item.scope,
        )
    }

    fn definitions(&self, name: &str) -> Option<Items> {
        if name == self.name {
            return Some(self.items.to_vec());
        }
        let mut others = self.others.borrow_mut();
        if !others.contains_key(name) && others.len() < MAX_LOOKUPS {
            others.insert(name.to_owned(), find_definitions(self.search, name));
        }
        others.get(name)?.clone()
    }
}

fn find_definitions(search: &Search<'_>, name: &str) -> Option<Items> {
    let symbol = Symbol::parse(name).ok()?;
    let mut files = search
        .candidates(&search.root.resolve(".").ok()?, name)
        .ok()?
        .found;
    files.retain(|(_, file)| file.may_define);
    (files.len() <= MAX_FILES_PER_LOOKUP).then_some(())?;
    let read = |path: &Path, language| {
        let (text, _) = search.read_lossy(path).ok()?;
        Some(items(&search.parse(path, language, &text).ok()?, path, &symbol).1)
    };
    let found = search.until(&files, 1, |_| 0, |path, file| read(path, file.language));
    Some(
        found
            .ok()?
            .into_iter()
            .collect::<Option<Vec<_>>>()?
            .concat(),
    )
}

/// The definitions, if they are variants of one thing: in one scope of one file, prototypes aside.
fn one_thing(mut found: Items) -> Meaning {
    if found.iter().any(|it| it.kind != Kind::Declaration) {
        found.retain(|it| it.kind != Kind::Declaration);
    }
    let is_like = |a: &Item, b: &Item| a.file.path == b.file.path && a.scope == b.scope;
    match found.first() {
        Some(first) if found.len() <= MAX_VARIANTS && found.iter().all(|it| is_like(first, it)) => {
            Meaning::Items(found)
        }
        _ => Meaning::Unknown,
    }
}

fn is_type(item: &Item) -> bool {
    use Kind::{Class, Enum, Interface, Struct, Trait, Type, Union};
    matches!(
        item.kind,
        Class | Enum | Interface | Struct | Trait | Type | Union
    ) || (item.kind == Kind::Module && item.file.language == Language::Ruby)
}

/// False for a function, a type parameter and `Any`, which can all give one of the project's objects.
fn is_concrete(path: &[String]) -> bool {
    path.last().is_some_and(|name| {
        name.len() > 1
            && name.starts_with(char::is_uppercase)
            && !["Any", "Object", "Union"].contains(&name.as_str())
    })
}

pub fn place(item: &Item) -> (PathBuf, usize) {
    (item.file.path.clone(), item.offset)
}
