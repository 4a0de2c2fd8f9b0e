//! Decides, with no language server, which identifiers a rename changes.
//!
//! A qualified name changes only the uses that can be shown to mean it. A bare name changes every
//! identifier of that name, but for those that can be shown to mean something outside the project.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_plugin::{Result, bail};
use bx_plugin_kit::RootPath;

use super::bindings::Level;
use super::facts::{Facts, Form, Item, facts};
use super::plan::{Plan, Verdict};
use super::resolve::{MAX_VARIANTS, Meaning, Resolver, place};
use super::{NOTE_BUDGET, Request};
use crate::report::list;
use crate::semantic::find::follows_qualifier;
use crate::syntax::search::Search;
use crate::syntax::{Kind, Language, Lines};

/// The identifiers of one name, and what each means.
struct Uses<'a> {
    plan: &'a Plan,
    facts: &'a [Facts],
    meanings: Vec<Vec<Meaning>>,
    items: &'a [Arc<Item>],
    resolver: Resolver<'a>,
}

pub fn plan(search: &Search<'_>, scope: &RootPath<'_>, request: &Request<'_>) -> Result<Plan> {
    let symbol = request.symbol;
    let (mut plan, facts) = Plan::read(search, scope, symbol.name, |path, source| {
        facts(source, path, symbol)
    })?;
    let items: Vec<_> = facts.iter().flat_map(|file| file.items.clone()).collect();
    let resolver = Resolver::new(search, symbol.name, &items);
    let mut meanings = Vec::new();
    for file in &facts {
        search.context.check_cancelled()?;
        let meaning = |(_, form): &(usize, Form)| resolver.meaning(&file.file, form);
        meanings.push(file.uses.iter().map(meaning).collect());
    }
    let uses = Uses {
        plan: &plan,
        facts: &facts,
        meanings,
        items: &items,
        resolver,
    };
    let (mut notes, mut anchors) = (Vec::new(), Vec::new());
    let mut overrides = Vec::new();
    for item in items.iter().filter(|_| request.position.is_some()) {
        let bases = uses
            .resolver
            .overridden(item)
            .into_iter()
            .take(MAX_VARIANTS);
        overrides.extend(bases.map(|base| [place(&base), place(item)]));
    }
    let is_absent = facts.iter().all(|file| file.uses.is_empty());
    let (verdicts, method) = if is_absent || !request.names_one_symbol() {
        let targets = uses.nearest(|_| true);
        if uses.are_one_symbol(&targets) {
            anchors.extend(targets.iter().map(|item| place(item)));
        }
        (uses.by_name(&targets), "by name and not by type")
    } else {
        (
            uses.of_one_symbol(request, &mut anchors, &mut notes)?,
            "where syntax shows that it is that symbol",
        )
    };
    for ((file, facts), verdicts) in plan.files.iter_mut().zip(&facts).zip(verdicts) {
        let in_scope = |verdict| match verdict {
            Verdict::Other => verdict,
            _ if !file.is_in_scope => Verdict::Outside,
            _ => verdict,
        };
        let offsets = facts.uses.iter().map(|(offset, _)| *offset);
        file.verdicts = offsets.zip(verdicts.into_iter().map(in_scope)).collect();
    }
    plan.notes.extend(notes);
    plan.anchors = anchors;
    plan.overrides = overrides;
    plan.method = method.into();
    plan.is_by_name = !request.names_one_symbol();
    Ok(plan)
}

/// A set of definitions, compared by identity.
#[derive(Default)]
struct ItemSet(HashSet<*const Item>);

impl ItemSet {
    fn of<'a>(items: impl IntoIterator<Item = &'a Arc<Item>>) -> Self {
        Self(items.into_iter().map(Arc::as_ptr).collect())
    }

    fn has(&self, item: &Arc<Item>) -> bool {
        self.0.contains(&Arc::as_ptr(item))
    }
}

impl Uses<'_> {
    fn judge(&self, verdict: impl Fn(&Facts, &Form, &Meaning) -> Verdict) -> Vec<Vec<Verdict>> {
        let judge_file = |(file, meanings): (&Facts, &Vec<Meaning>)| {
            let uses = file.uses.iter().zip(meanings);
            uses.map(|((_, form), meaning)| verdict(file, form, meaning))
                .collect()
        };
        self.facts
            .iter()
            .zip(&self.meanings)
            .map(judge_file)
            .collect()
    }

    fn in_scope(&self) -> impl Iterator<Item = &Facts> {
        let files = self.facts.iter().zip(&self.plan.files);
        files
            .filter(|(_, file)| file.is_in_scope)
            .map(|(facts, _)| facts)
    }

    /// The definitions under `path` that `is_wanted`, or else those elsewhere.
    fn nearest(&self, is_wanted: impl Fn(&Item) -> bool) -> Vec<Arc<Item>> {
        let in_scope = self.in_scope().flat_map(|file| &file.items);
        let near: Vec<_> = in_scope.filter(|it| is_wanted(it)).cloned().collect();
        if near.is_empty() {
            return self
                .items
                .iter()
                .filter(|it| is_wanted(it))
                .cloned()
                .collect();
        }
        near
    }

    fn by_name(&self, targets: &[Arc<Item>]) -> Vec<Vec<Verdict>> {
        let set = ItemSet::of(targets);
        let is_other = |meaning: &Meaning| match meaning {
            Meaning::Items(items) => !items.iter().any(|item| set.has(item)),
            meaning => matches!(meaning, Meaning::Foreign),
        };
        let forms = || {
            self.facts
                .iter()
                .flat_map(|file| &file.uses)
                .map(|(_, form)| form)
        };
        let is_member = |form: &Form| matches!(form, Form::Member(_) | Form::Key(_));
        // Once one `x.name` is known to be something else, any other may be too.
        let is_shared = forms()
            .zip(self.meanings.iter().flatten())
            .any(|(form, meaning)| matches!(form, Form::Member(_)) && is_other(meaning));
        let has_member = targets.iter().any(|item| item.level == Level::Class)
            || self.in_scope().any(|file| file.has_shorthand)
            || forms().all(is_member);
        let has_parameter = self.in_scope().any(|file| file.has_parameter);
        let has_only_members = !targets.is_empty()
            && targets
                .iter()
                .all(|it| matches!(it.kind, Kind::Method | Kind::Field));
        self.judge(|file, form, meaning| match (form, meaning) {
            _ if is_other(meaning) => Verdict::Other,
            (Form::Key(_), Meaning::Unknown)
                if has_parameter && has_named_arguments(file.file.language) =>
            {
                Verdict::RenameByName
            }
            (Form::Member(_) | Form::Key(_), Meaning::Unknown) => match has_member && !is_shared {
                true => Verdict::RenameByName,
                false => Verdict::Unsure,
            },
            (
                Form::Bare {
                    class,
                    is_bound: false,
                },
                Meaning::Unknown,
            ) => {
                let language = file.file.language;
                let name = self.resolver.name();
                // Python can put any name into a module at run time, so there only a built-in is sure.
                let is_elsewhere =
                    has_only_members && class.is_none() && language != Language::Python;
                match is_elsewhere || builtins(language).split(' ').any(|builtin| builtin == name) {
                    true => Verdict::Other,
                    false => Verdict::Rename,
                }
            }
            _ => Verdict::Rename,
        })
    }

    fn of_one_symbol(
        &self,
        request: &Request<'_>,
        anchors: &mut Vec<(PathBuf, usize)>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Vec<Verdict>>> {
        let targets = match request.position {
            Some((path, line)) => {
                let (offset, meaning) = self.at(path, line, request)?;
                anchors.push((path.to_owned(), offset));
                match meaning {
                    Meaning::Items(items) => items,
                    Meaning::Local(scope) => return Ok(self.of_local(path, scope)),
                    // Only a language server can tell what it is.
                    _ => return Ok(self.judge(|_, _, _| Verdict::Unsure)),
                }
            }
            None => self.named(request)?,
        };
        anchors.extend(targets.iter().map(|item| place(item)));
        let chosen = ItemSet::of(&targets);
        let bases: Vec<_> = targets
            .iter()
            .flat_map(|it| self.resolver.overridden(it))
            .collect();
        let is_in_interface = targets.iter().any(|it| self.resolver.is_in_interface(it));
        let is_variant = |item: &Item| targets.iter().any(|target| are_variants(target, item));
        let (mut renamed, mut related) = (Vec::new(), Vec::new());
        let base_set = ItemSet::of(&bases);
        for item in self.items {
            let overridden = self.resolver.overridden(item);
            if chosen.has(item) || is_variant(item) || overridden.iter().any(|it| chosen.has(it)) {
                renamed.push(item);
            } else if overridden.iter().any(|it| base_set.has(it))
                || (item.level == Level::Class
                    && (is_in_interface || self.resolver.is_in_interface(item)))
            {
                related.push(item);
            }
        }
        anchors.extend(
            renamed
                .iter()
                .filter(|it| !chosen.has(it))
                .map(|it| place(it)),
        );
        let (renamed, related) = (ItemSet::of(renamed), ItemSet::of(related));
        if let Some(base) = bases.iter().find(|it| !renamed.has(it)) {
            notes.push(format!(
                "[It overrides {}, which keeps its name. Rename that one to change both]",
                self.describe(base)
            ));
        }
        Ok(self.judge(|_, _, meaning| match meaning {
            Meaning::Items(items) if items.iter().all(|it| renamed.has(it)) => Verdict::Rename,
            Meaning::Items(items) if items.iter().any(|it| renamed.has(it) || related.has(it)) => {
                Verdict::Unsure
            }
            Meaning::Unknown => Verdict::Unsure,
            _ => Verdict::Other,
        }))
    }

    fn of_local(&self, path: &Path, scope: usize) -> Vec<Vec<Verdict>> {
        self.judge(|file, form, meaning| match (form, meaning) {
            (_, Meaning::Local(other)) if *other == scope && file.file.path == path => {
                Verdict::Rename
            }
            (Form::Key(_), Meaning::Unknown) => Verdict::Unsure,
            (_, Meaning::Unknown) if file.file.path == path => Verdict::Unsure,
            _ => Verdict::Other,
        })
    }

    /// The offset and meaning of the name on `line`. Of several, the one that the qualifier names
    /// is preferred, and then a definition.
    fn at(&self, path: &Path, line: usize, request: &Request<'_>) -> Result<(usize, Meaning)> {
        let index = self.plan.files.iter().position(|file| file.path == path);
        let found = index.and_then(|index| {
            let text = &self.plan.files[index].text;
            let lines = Lines::new(text);
            let uses = self.facts[index].uses.iter().zip(&self.meanings[index]);
            let on_line = uses.filter(|((offset, _), _)| lines.number(*offset) == line);
            on_line.min_by_key(|((offset, form), meaning)| {
                let is_named = match meaning {
                    Meaning::Items(items) => items.iter().any(|it| it.is_named),
                    _ => false,
                };
                let is_spelled = follows_qualifier(text, *offset, request.symbol);
                (!is_spelled, !is_named, !matches!(form, Form::Definition(_)))
            })
        });
        let Some(((offset, _), meaning)) = found else {
            bail!(
                "no identifier `{}` at {}:{line}",
                request.symbol.name,
                path.display()
            );
        };
        Ok((*offset, meaning.clone()))
    }

    /// Whether the definitions are overloads, variants and prototypes of one symbol.
    fn are_one_symbol(&self, items: &[Arc<Item>]) -> bool {
        let mut definitions = items.iter().filter(|it| it.kind != Kind::Declaration);
        let Some(first) = definitions.next() else {
            return true;
        };
        let mut siblings = self.resolver.overridden(first);
        siblings.retain(|it| it.scope.last() == first.scope.last());
        let siblings = ItemSet::of(&siblings);
        definitions.all(|it| are_variants(first, it) || siblings.has(it))
    }

    /// The definitions of the one symbol that the qualified name means.
    fn named(&self, request: &Request<'_>) -> Result<Vec<Arc<Item>>> {
        let mut named = self.nearest(|item| item.is_named);
        // `Context.exit` is the method of `Context`, before that of another class in `Context.java`.
        let owner = request.symbol.qualifiers.last().copied();
        let is_owned = |item: &Arc<Item>| item.scope.last().map(String::as_str) == owner;
        if named.iter().any(is_owned) {
            named.retain(is_owned);
        }
        // `core.exit` is the function in `core`, before any method of a class in there.
        let depth = named.iter().map(|item| item.scope.len()).min();
        named.retain(|item| Some(item.scope.len()) == depth);
        let describe = |items: &[Arc<Item>]| {
            list(
                items.iter().map(|it| self.describe(it)),
                NOTE_BUDGET,
                "definitions",
            )
        };
        let (typed, name) = (request.typed, request.symbol.name);
        if named.is_empty() {
            bail!(
                "no definition of `{typed}`. To rename uses alone, choose them with `sites`.{}{}",
                if self.items.is_empty() {
                    String::new()
                } else {
                    format!(" `{name}` is defined at:")
                },
                describe(self.items)
            );
        }
        if !self.are_one_symbol(&named) {
            bail!(
                "`{typed}` names several definitions. Choose one with `path` and `line`:{}",
                describe(&named)
            );
        }
        Ok(named)
    }

    fn describe(&self, item: &Item) -> String {
        let file = self
            .plan
            .files
            .iter()
            .find(|file| file.path == item.file.path);
        let line = file.map_or(0, |file| Lines::new(&file.text).number(item.offset));
        let name = [&item.scope[..], std::slice::from_ref(&item.name)]
            .concat()
            .join(".");
        format!("{}:{line} {name}", item.file.path.display())
    }
}

/// Whether two definitions are one symbol: overloads, a stub file's copy, or Go's for another system.
fn are_variants(a: &Item, b: &Item) -> bool {
    let (one, other) = (&a.file, &b.file);
    let is_stub = |path: &Path| path.extension().is_some_and(|it| it == "pyi");
    let same_module = one.path == other.path
        || (is_stub(&one.path) != is_stub(&other.path)
            && one.path.with_extension("pyi") == other.path.with_extension("pyi"))
        || (one.language == Language::Go
            && other.language == Language::Go
            && one.path.parent() == other.path.parent());
    // Members of object literals that are assigned to nothing have no scope to tell them apart.
    let is_anonymous = a.level == Level::Class && a.scope.is_empty();
    same_module && a.scope == b.scope && a.level == b.level && !is_anonymous
}

fn has_named_arguments(language: Language) -> bool {
    matches!(
        language,
        Language::Python | Language::CSharp | Language::Php | Language::Ruby
    )
}

/// Names that need no import, and that programs also use for things of their own.
fn builtins(language: Language) -> &'static str {
    match language {
        Language::Python => {
            "abs all any bin bool breakpoint bytes callable chr compile dict dir enumerate eval exec \
             exit filter float format hash help hex id input int iter len list map max min next \
             object open ord pow print property quit range repr reversed round set slice sorted str \
             sum super tuple type vars zip"
        }
        Language::JavaScript | Language::TypeScript | Language::Tsx => {
            "Array Date Error Event Map Node Object Promise Request Response Set String URL alert \
             close confirm console describe document escape event expect exports fetch history it \
             location module open parseFloat parseInt process prompt require setInterval setTimeout \
             test window"
        }
        Language::Go => {
            "any append cap clear close copy delete error len make max min new panic print recover string"
        }
        Language::Rust => {
            "Box Clone Default Err Iterator None Ok Option Result Some String Vec assert drop format panic print vec write"
        }
        Language::Ruby => "abort exit format open p print puts raise require sleep system",
        _ => "",
    }
}
