//! What a file imports, and whether an import can lead to a given file.

use std::path::{Component, Path};

use bx_plugin_kit::Root;
use tree_sitter::Node;

use super::value::leading_path;
use crate::syntax::{Language, Source};

/// Import lists nested deeper than this are not followed.
const MAX_NESTING: usize = 16;

/// Where the first word of a [`Route`] is looked up.
#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    /// In the work dir: the import was relative to the importing file.
    WorkDir,
    /// Somewhere in the project, as with `crate::` or `@/`.
    Project,
    /// Among all packages, the project's and others.
    Packages,
}

/// A module or an item in one, as a list of words.
#[derive(Clone)]
pub struct Route {
    pub base: Base,
    pub words: Vec<String>,
}

impl Route {
    /// The route that code spells as `a.b` or `crate::a::b`.
    pub fn spelled(words: &[String]) -> Self {
        let is_anchor = |word: &&String| ["crate", "self", "super"].contains(&word.as_str());
        let anchors = words.iter().take_while(is_anchor).count();
        Self {
            base: [Base::Packages, Base::Project][usize::from(anchors > 0)],
            words: words[anchors..].to_vec(),
        }
    }

    pub fn join(&self, words: &[String]) -> Self {
        Self {
            base: self.base,
            words: [&self.words, words].concat(),
        }
    }

    /// The route of `relative`, such as `../a/b`, seen from `file`.
    fn relative(file: &Path, relative: &str) -> Self {
        let mut words = words_of(file.parent().unwrap_or(file));
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(words.pop()),
                word => words.push(word.to_owned()),
            }
        }
        Self {
            base: Base::WorkDir,
            words,
        }
    }
}

pub struct Import {
    /// The name that it binds in this file, or `*`.
    pub name: String,
    pub route: Route,
    /// Where the imported item is named. A whole module has none.
    pub item: Option<usize>,
}

/// Lists the imports of the file at `path`.
pub fn imports(source: &Source<'_>, path: &Path) -> Vec<Import> {
    let mut reader = Reader {
        source,
        path,
        found: Vec::new(),
    };
    source.visit(|node, _| {
        match node.kind() {
            "import_statement" | "import_from_statement" if source.language == Language::Python => {
                reader.python(node);
            }
            "import_statement" | "export_statement" => {
                let module = node.child_by_field_name("source");
                module.inspect(|module| reader.script(node, &reader.specifier(*module), 0));
            }
            "variable_declarator" => drop(reader.require(node)),
            "use_declaration" => {
                let tree = node.child_by_field_name("argument");
                tree.inspect(|tree| reader.rust(*tree, &[], 0));
            }
            "import_spec" => drop(reader.go(node)),
            "import_declaration" if source.language == Language::Java => reader.dotted(node),
            "using_directive" | "using_declaration" | "namespace_use_clause" => reader.dotted(node),
            _ => {}
        }
        true
    });
    reader.found
}

struct Reader<'a> {
    source: &'a Source<'a>,
    path: &'a Path,
    found: Vec<Import>,
}

impl Reader<'_> {
    fn words(&self, node: Node<'_>) -> Vec<String> {
        leading_path(self.source.text_of(node)).0
    }

    /// Adds the item that `item` names in `module`, under its own name or `alias`.
    fn item(&mut self, module: &Route, item: Node<'_>, alias: Option<Node<'_>>) {
        self.found.push(Import {
            name: self.source.text_of(alias.unwrap_or(item)).to_owned(),
            route: module.join(&self.words(item)),
            item: Some(item.start_byte()),
        });
    }

    fn module(&mut self, name: &str, route: Route) {
        self.found.push(Import {
            name: name.to_owned(),
            route,
            item: None,
        });
    }

    fn python(&mut self, statement: Node<'_>) {
        let module = statement.child_by_field_name("module_name").map(|module| {
            let text = self.source.text_of(module);
            let name = text.trim_start_matches('.');
            let words = leading_path(name).0;
            match (text.len() - name.len()).checked_sub(1) {
                Some(up) => Route::relative(self.path, &"../".repeat(up)).join(&words),
                None => Route::spelled(&words),
            }
        });
        let mut cursor = statement.walk();
        for entry in statement.children_by_field_name("name", &mut cursor) {
            let name = entry.child_by_field_name("name").unwrap_or(entry);
            let (alias, words) = (entry.child_by_field_name("alias"), self.words(name));
            match (&module, alias, words.first()) {
                (Some(module), ..) => self.item(module, name, alias),
                (None, Some(alias), _) => {
                    self.module(self.source.text_of(alias), Route::spelled(&words));
                }
                (None, None, Some(first)) => self.module(first, Route::spelled(&words[..1])),
                (None, None, None) => {}
            }
        }
        if let Some(module) = module.filter(|_| self.source.text_of(statement).ends_with('*')) {
            self.module("*", module);
        }
    }

    /// The module that a JavaScript string names.
    fn specifier(&self, string: Node<'_>) -> Route {
        let text = self.source.text_of(string).trim_matches(['"', '\'', '`']);
        let stem = Language::of(Path::new(text)).and(text.rsplit_once('.'));
        let text = stem.map_or(text, |(stem, _)| stem);
        if text.starts_with('.') {
            return Route::relative(self.path, text.trim_end_matches("/index"));
        }
        let aliased = ["@/", "~/", "#"]
            .iter()
            .find_map(|it| text.strip_prefix(it));
        Route {
            base: aliased.map_or(Base::Packages, |_| Base::Project),
            words: words_of(Path::new(aliased.unwrap_or(text))),
        }
    }

    fn script(&mut self, node: Node<'_>, module: &Route, depth: usize) {
        let field = |name| node.child_by_field_name(name);
        for child in node.named_children(&mut node.walk()) {
            match (node.kind(), child.kind()) {
                ("import_clause", "identifier") | (_, "shorthand_property_identifier_pattern") => {
                    self.item(module, child, None);
                }
                ("namespace_import", "identifier") => {
                    self.module(self.source.text_of(child), module.clone());
                }
                ("import_specifier" | "export_specifier", _) if field("name") == Some(child) => {
                    self.item(module, child, field("alias"));
                }
                ("pair_pattern", "property_identifier") => self.item(module, child, field("value")),
                _ if depth < MAX_NESTING => self.script(child, module, depth + 1),
                _ => {}
            }
        }
    }

    fn require(&mut self, declarator: Node<'_>) -> Option<()> {
        let call = declarator.child_by_field_name("value")?;
        (self.source.text_of(call.child_by_field_name("function")?) == "require").then_some(())?;
        let module = self.specifier(call.child_by_field_name("arguments")?.named_child(0)?);
        match declarator.child_by_field_name("name")? {
            name if name.kind() == "identifier" => self.module(self.source.text_of(name), module),
            pattern => self.script(pattern, &module, 0),
        }
        Some(())
    }

    fn rust(&mut self, tree: Node<'_>, above: &[String], depth: usize) {
        let path = tree.child_by_field_name("path").unwrap_or(tree);
        match tree.kind() {
            _ if depth > MAX_NESTING => {}
            "use_list" => {
                for entry in tree.named_children(&mut tree.walk()) {
                    self.rust(entry, above, depth + 1);
                }
            }
            "scoped_use_list" => {
                let above = [above, &self.words(path)].concat();
                let list = tree.child_by_field_name("list");
                list.inspect(|list| self.rust(*list, &above, depth + 1));
            }
            "use_wildcard" => {
                self.module("*", Route::spelled(&[above, &self.words(tree)].concat()));
            }
            "self" => {
                let name = above.last().map_or("", String::as_str);
                self.module(name, Route::spelled(above));
            }
            "identifier" | "scoped_identifier" | "use_as_clause" => {
                let alias = tree.child_by_field_name("alias");
                let path = alias.map_or(tree, |_| path);
                let words = [above, &self.words(path)].concat();
                let item = path.child_by_field_name("name").unwrap_or(path);
                let module = Route::spelled(&words[..words.len().saturating_sub(1)]);
                self.item(&module, item, alias);
            }
            _ => {}
        }
    }

    fn go(&mut self, spec: Node<'_>) -> Option<()> {
        let path = self.source.text_of(spec.child_by_field_name("path")?);
        let words = words_of(Path::new(path.trim_matches(['"', '`'])));
        let is_version = |word: &&String| word.trim_start_matches('v').parse::<u8>().is_ok();
        let name = match spec.child_by_field_name("name") {
            Some(name) => self.source.text_of(name).replace('.', "*"),
            None => words.iter().rfind(|word| !is_version(word))?.clone(),
        };
        let base = Base::Packages;
        self.module(&name, Route { base, words });
        Some(())
    }

    /// Java's `import a.B;`, C#'s `using A = B.C;`, C++'s `using a::b;` and PHP's `use A\B as C;`.
    fn dotted(&mut self, statement: Node<'_>) {
        let text = self.source.text_of(statement).trim_end_matches(';');
        let (path, alias) = match (text.split_once('='), text.split_once(" as ")) {
            (Some((alias, path)), _) | (_, Some((path, alias))) => (path, Some(alias)),
            _ => (text, None),
        };
        let last_word = |text: &str| text.split_whitespace().last().unwrap_or("").to_owned();
        let path = last_word(path);
        let words = leading_path(path.trim_start_matches('\\')).0;
        let takes_all = statement.kind() == "using_directive" || text.contains("namespace ");
        let (route, Some(item)) = (Route::spelled(&words), words.last()) else {
            return;
        };
        if path.ends_with('*') || (takes_all && alias.is_none()) {
            return self.module("*", route);
        }
        let end = text.find(&path).map(|start| start + path.len());
        self.found.push(Import {
            name: alias.map_or(item.clone(), last_word),
            route,
            item: end.map(|end| statement.start_byte() + end - item.len()),
        });
    }
}

/// How well a route fits the place of a definition. A better fit is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It leads out of the project, or to another package.
    Outside,
    /// It leads to another module of the project, which may export the definition again.
    Project,
    /// It leads to a package that holds the definition.
    Package,
    /// It leads to the definition's own module.
    Module,
}

/// How well `module` fits a definition that is inside `scope` in `file`.
pub fn reach(
    root: &Root,
    module: &Route,
    file: &Path,
    language: Language,
    scope: &[String],
) -> Reach {
    let mut home = words_of(&file.with_extension(""));
    let is_folder = |stem: &String| ["__init__", "index", "mod", "lib"].contains(&stem.as_str());
    if matches!(language, Language::Go | Language::Java) || home.last().is_some_and(is_folder) {
        home.pop();
    }
    home.extend_from_slice(scope);
    let fit = |words: &[String]| {
        let mut rest = home.iter();
        if !words.iter().all(|word| rest.any(|part| same(part, word))) {
            Reach::Project
        } else if rest.next().is_none() {
            Reach::Module
        } else {
            Reach::Package
        }
    };
    let words = &module.words[..];
    match module.base {
        Base::WorkDir if home.starts_with(words) => return fit(words),
        Base::WorkDir => return Reach::Project,
        Base::Project => return fit(words),
        Base::Packages => {}
    }
    if let Some(package) = package_name(root, file, language) {
        let is_ours =
            package.len() <= words.len() && package.iter().zip(words).all(|(a, b)| same(a, b));
        if is_ours {
            return fit(&words[package.len()..]);
        } else if language == Language::Go {
            return Reach::Outside;
        }
    }
    let is_ours = match language {
        // `import logging` is not `app/logging.py` when `app` is a package.
        Language::Python => (0..home.len() - scope.len()).any(|index| {
            let marker = home[..index]
                .iter()
                .collect::<std::path::PathBuf>()
                .join("__init__.py");
            let in_package = index > 0 && root.resolve(marker).is_ok_and(|it| it.exists());
            words.first() == Some(&home[index]) && !in_package
        }),
        Language::Rust => false,
        // `"process"` is a package whatever files there are, but `"src/process"` is a path.
        Language::JavaScript | Language::TypeScript | Language::Tsx => {
            words.len() > 1 && fit(words) > Reach::Project
        }
        _ if !scope.is_empty() && words.ends_with(scope) => return Reach::Module,
        _ => fit(words) > Reach::Project,
    };
    if is_ours { fit(words) } else { Reach::Outside }
}

/// Packages and their folders differ in letter case, and in `-` and `_`.
fn same(a: &str, b: &str) -> bool {
    a.replace('-', "_")
        .eq_ignore_ascii_case(&b.replace('-', "_"))
}

/// The name under which other packages import the one that holds `file`.
fn package_name(root: &Root, file: &Path, language: Language) -> Option<Vec<String>> {
    let manifest = match language {
        Language::Rust => "Cargo.toml",
        Language::Go => "go.mod",
        Language::JavaScript | Language::TypeScript | Language::Tsx => "package.json",
        _ => return None,
    };
    let read = |folder: &Path| root.resolve(folder.join(manifest)).ok()?.read().ok();
    let text = String::from_utf8(file.ancestors().skip(1).find_map(read)?).ok()?;
    let name = match language {
        Language::Go => {
            let line = text.lines().find_map(|line| line.strip_prefix("module"))?;
            line.split_whitespace().next()?.trim_matches('"').to_owned()
        }
        Language::Rust => {
            let manifest: toml::Table = text.parse().ok()?;
            let name = |table| manifest.get(table)?.get("name")?.as_str();
            name("lib").or(name("package"))?.to_owned()
        }
        _ => {
            let manifest: serde_json::Value = serde_json::from_str(&text).ok()?;
            manifest["name"].as_str()?.to_owned()
        }
    };
    Some(words_of(Path::new(&name)))
}

fn words_of(path: &Path) -> Vec<String> {
    let word = |part: Component<'_>| part.as_os_str().to_string_lossy().into_owned();
    path.components().map(word).collect()
}
