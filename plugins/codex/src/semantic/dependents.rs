//! Which other files an edit can break. They are found by the names that they must mention.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Servers;
use crate::lines::counted;
use crate::syntax::search::Search;
use crate::syntax::{Definition, Kind, Language, Source};

/// The most names that are searched for after one call.
pub const MAX_NAMES: usize = 4;

/// What other files can see of a file.
#[derive(Default)]
struct Interface {
    /// Each definition's name, and the text that its type depends on.
    definitions: BTreeSet<(String, String)>,
    /// The text less the bodies of functions whose type is declared.
    text: String,
}

impl Servers<'_> {
    /// The names whose definitions changed in a way that other files can see. Where types are
    /// inferred, a change reaches other definitions too, so the module's name comes second.
    pub(super) fn changed_names(
        &self,
        path: &Path,
        language: Language,
        old: &str,
        new: &str,
    ) -> Option<(Vec<String>, Option<String>)> {
        let (old, new) = (
            self.interface(language, old)?,
            self.interface(language, new)?,
        );
        let names = old
            .definitions
            .difference(&new.definitions)
            .map(|(name, _)| name.clone());
        let module = module_name(path).filter(|_| infers_types(language) && old.text != new.text);
        Some((names.collect(), module))
    }

    fn interface(&self, language: Language, text: &str) -> Option<Interface> {
        let is_over = || self.context.is_cancelled() || Instant::now() > self.deadline;
        let found = Source::parse(language, text, &is_over)
            .ok()?
            .definitions(None)
            .found;
        let (mut interface, mut copied) = (Interface::default(), 0);
        for definition in &found {
            if definition.name_start < copied {
                continue;
            }
            let signature_end = definition.signature_end.min(definition.code.end);
            let is_function = matches!(
                definition.kind,
                Kind::Function | Kind::Method | Kind::Constructor
            );
            let is_inferred =
                is_function && infers_types(language) && !has_return_type(text, definition);
            let end = if is_inferred {
                definition.code.end
            } else {
                signature_end
            };
            if is_function && !is_inferred {
                interface.text += text.get(copied..signature_end)?;
                copied = definition.code.end;
            }
            // A constructor is called by the name of its class.
            let is_constructor = definition.kind == Kind::Constructor
                || ["__init__", "constructor"].contains(&definition.name);
            let name = definition
                .scope
                .last()
                .filter(|_| is_constructor)
                .unwrap_or(&definition.name);
            let typed = format!(
                "{} {}",
                definition.qualified_name(),
                text.get(definition.code.start..end)?
            );
            interface.definitions.insert(((*name).to_owned(), typed));
        }
        interface.text += text.get(copied..)?;
        Some(interface)
    }

    /// The source files that mention one of the first few `names`, those of earlier names first.
    pub(super) fn mentioning(&self, names: &[String]) -> Option<Vec<(PathBuf, Language)>> {
        let search = Search::new(Some(self.encoding.name()), self.context).ok()?;
        let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
        for name in names.iter().take(MAX_NAMES) {
            let found = search
                .candidates(&search.root.resolve(".").ok()?, name)
                .ok()?
                .found;
            let unseen = found
                .into_iter()
                .filter(|(path, _)| seen.insert(path.clone()));
            files.extend(unseen.map(|(path, file)| (path, file.language)));
        }
        Some(files)
    }

    /// What to say after files or folders were deleted or moved away. A server cannot be asked what
    /// the errors were while they existed, so this only names the files that may have used them.
    pub fn removal_note(&self, paths: &[&Path]) -> Option<String> {
        let may_be_code =
            |path: &&&Path| path.extension().is_none() || Language::of(path).is_some();
        let paths: Vec<_> = paths.iter().filter(may_be_code).collect();
        let names: BTreeSet<_> = paths.iter().filter_map(|path| module_name(path)).collect();
        let files = self.mentioning(&Vec::from_iter(names))?;
        let users = match files.first() {
            Some((first, _)) => format!(
                " The name is in {}, such as {}.",
                counted(files.len(), "file"),
                first.display()
            ),
            // Go and Java use a file of the same package without naming it.
            None if paths.iter().any(|path| path.extension().is_some()) => String::new(),
            None => return None,
        };
        Some(format!(
            "[Files that used what was moved or deleted were not checked; lint_code checks them.{users}]"
        ))
    }
}

fn infers_types(language: Language) -> bool {
    matches!(
        language,
        Language::JavaScript | Language::Python | Language::Tsx | Language::TypeScript
    )
}

/// Whether `-> T` or `: T` follows the parameters.
fn has_return_type(text: &str, function: &Definition<'_>) -> bool {
    let signature = text
        .get(function.name_start..function.signature_end)
        .unwrap_or_default();
    let after = signature
        .rsplit_once(')')
        .map_or("", |(_, after)| after.trim());
    let declared = after.strip_prefix("->").or(after.strip_prefix(':'));
    declared.is_some_and(|it| {
        it.trim_start()
            .starts_with(|c: char| c.is_alphabetic() || "\"'[{".contains(c))
    })
}

/// The word by which other files import the file or folder at `path`.
fn module_name(path: &Path) -> Option<String> {
    let stem = path
        .file_name()?
        .to_str()?
        .split('.')
        .next()
        .filter(|stem| !stem.is_empty())?;
    let folder = path
        .parent()
        .and_then(Path::file_name)
        .and_then(|name| name.to_str());
    let is_folder = ["__init__", "index", "mod"].contains(&stem);
    Some(folder.filter(|_| is_folder).unwrap_or(stem).to_owned())
}
