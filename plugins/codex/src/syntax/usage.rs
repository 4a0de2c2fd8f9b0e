//! Estimates from text alone how many files use a definition.
//!
//! Counting a bare name would put `get` and `name` first. So a mention counts in full only where
//! the file also imports the definition's module, names its class, or the name is distinctive.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use super::Language;
use super::mentions::is_word;

/// Something that a file's text shows, as a hash.
type Fact = u64;

fn fact(relation: &str, word: &[u8]) -> Fact {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((relation.as_bytes(), word))
}

// The other relations are qualifiers: `module.name` is the fact of `module` and `name`.
const MENTIONS: &str = "(mentions)";
const IMPORTS: &str = "(imports)";
/// The word comes from another project, as `File` does in `use std::fs::File`.
const BORROWS: &str = "(borrows)";

fn is_separator(character: char) -> bool {
    character.is_ascii() && !is_word(character as u8)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| is_separator(c) || c == '_')
        .filter(|word| word.len() > 2)
}

/// The words in the names of a project's folders and files. Its own modules are made of them.
pub fn project_words<'p>(paths: impl Iterator<Item = &'p Path>) -> HashSet<&'p str> {
    let own = ["crate", "self", "super"];
    (paths.filter_map(Path::to_str).flat_map(words).chain(own)).collect()
}

/// If the line imports something, the first part of its module's path, which may be empty.
fn import_root(language: Language, line: &str) -> Option<&str> {
    let after = |marks: &[&str]| marks.iter().find_map(|mark| Some(line.split_once(mark)?.1));
    let starts = ["import ", "from ", "use ", "pub use ", "using "];
    let path = after(&[" from '", " from \"", "require('", "require(\""])
        .or_else(|| starts.iter().find_map(|mark| line.strip_prefix(mark)));
    let is_go_import = language == Language::Go && line.starts_with('"') && line.ends_with('"');
    let is_other = is_go_import || line.starts_with("#include") || line.starts_with("require");
    let root = path.and_then(|path| path.split(is_separator).next());
    root.or(is_other.then_some(""))
}

/// The words that a file mentions and imports, sorted.
pub fn facts(language: Language, text: &str, project: &HashSet<&str>) -> Vec<Fact> {
    let mut facts = Vec::new();
    for line in text.lines().map(str::trim) {
        if ["//", "/*", "* ", "# "]
            .iter()
            .any(|it| line.starts_with(it))
        {
            continue;
        }
        let import = import_root(language, line).map(|root| {
            match words(root).all(|word| project.contains(word)) {
                true => IMPORTS,
                false => BORROWS,
            }
        });
        let mut qualifier = None;
        for piece in line.split_inclusive(is_separator).filter(|it| *it != ":") {
            let word = piece.trim_end_matches(is_separator);
            let is_noise = import.is_some() && (word == "from" || piece.ends_with('/'));
            if word.len() > 1 && !is_noise {
                let relations = [Some(MENTIONS), import, qualifier].into_iter().flatten();
                facts.extend(relations.map(|relation| fact(relation, word.as_bytes())));
            }
            qualifier = piece.ends_with(['.', ':']).then_some(word);
        }
    }
    facts.sort_unstable();
    facts.dedup();
    facts.shrink_to_fit();
    facts
}

/// The name by which other files import this one.
pub fn module_name(language: Language, path: &Path) -> &str {
    let stem = path
        .file_stem()
        .and_then(|it| it.to_str())
        .unwrap_or_default();
    let folder = path
        .parent()
        .and_then(Path::file_name)
        .and_then(|it| it.to_str());
    let is_folder = matches!(language, Language::Go | Language::CSharp)
        || ["mod", "lib", "index", "__init__"].contains(&stem);
    let name = folder.filter(|_| is_folder).unwrap_or(stem);
    // Of `user.service` or `date-utils`, one word must do.
    name.split(['.', '-'])
        .max_by_key(|word| word.len())
        .unwrap_or(name)
}

/// The facts of many files.
#[derive(Default)]
pub struct Usage<'p> {
    files: Vec<(&'p Path, Language)>,
    /// For each fact, the files that show it, in order.
    index: HashMap<Fact, Vec<u32>>,
}

impl<'p> Usage<'p> {
    pub fn add(&mut self, path: &'p Path, language: Language, facts: Vec<Fact>) {
        for fact in facts {
            self.index
                .entry(fact)
                .or_default()
                .push(self.files.len() as u32);
        }
        self.files.push((path, language));
    }

    fn showing(&self, relation: &str, word: &str) -> &[u32] {
        (self.index.get(&fact(relation, word.as_bytes()))).map_or(&[], Vec::as_slice)
    }

    pub fn importers(&self, module: &str) -> usize {
        self.showing(IMPORTS, module).len()
    }

    /// About how many other files use `name`, which `path` defines, in the class `owner` if any.
    /// `namesakes` is how many definitions have the name, this one included.
    pub fn users(
        &self,
        (path, language): (&Path, Language),
        owner: Option<&str>,
        name: &str,
        namesakes: usize,
    ) -> f32 {
        let module = module_name(language, path);
        let is_compound = name.trim_matches('_').contains('_')
            || (name.chars().skip(1).any(char::is_uppercase) && name.contains(char::is_lowercase));
        let is_capitalized = name.starts_with(char::is_uppercase);
        let share = 1.0 / namesakes as f32;
        let links = match (owner, language) {
            (Some(owner), _) => [self.showing(MENTIONS, owner), &[]],
            (None, Language::Go) => [self.showing(module, name), &[]],
            // These import a whole file, not its names.
            (None, Language::C | Language::Cpp | Language::Ruby) => {
                [self.showing(IMPORTS, module), &[]]
            }
            (None, _) => [self.showing(module, name), self.showing(IMPORTS, name)],
        };
        let borrowers = self.showing(BORROWS, name);
        let weight = |file: &u32| {
            let (user, its_language) = self.files[*file as usize];
            let is_linked = links.iter().any(|files| files.binary_search(file).is_ok());
            let is_neighbor = || user.parent() == path.parent();
            match owner {
                _ if user == path || its_language.family() != language.family() => 0.0,
                _ if borrowers.binary_search(file).is_ok() => 0.0,
                Some(_) if is_linked && is_compound => share,
                Some(_) if is_linked => 0.3 * share,
                Some(_) if is_compound => 0.1 * share,
                Some(_) => 0.0,
                None if language == Language::Go && is_linked => 1.0,
                None if language == Language::Go && !is_neighbor() => 0.0,
                None if is_linked => share.sqrt(),
                None if is_compound => share,
                None if is_capitalized => 0.3 * share,
                None => 0.05 * share,
            }
        };
        self.showing(MENTIONS, name).iter().map(weight).sum()
    }
}
