//! Where editors keep their config files, and which editor a file belongs to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use etcetera::BaseStrategy;

use super::known::{ANY_CLIENT, CONTINUE_JSON};
use super::{EDITORS, Editor, Layout};
use crate::document::{self, Syntax};
use crate::report::Report;

impl Editor {
    /// The editor that reads `file`: `named` if given, else the one that the path suggests.
    pub fn for_file(file: &Path, named: Option<&'static Self>) -> &'static Self {
        let editor = named.or_else(|| Self::by_path(file));
        let by_syntax = || EDITORS.iter().find(|it| Some(it.syntax) == syntax_of(file));
        match editor.or_else(by_syntax).unwrap_or(&EDITORS[0]) {
            editor if editor.layout == Layout::List && extension(file) == "json" => &CONTINUE_JSON,
            editor => editor,
        }
    }

    /// Like [`Self::for_file`], but where the path suggests no editor, the file's keys decide.
    pub fn for_import(file: &Path, named: Option<&'static Self>) -> &'static Self {
        let by_path = Self::for_file(file, named);
        if named.is_some() || Self::by_path(file).is_some() {
            return by_path;
        }
        let lenient = syntax_of(file).map_or(&ANY_CLIENT, |_| by_path);
        let mut report = Report::default();
        let text = document::read(file, lenient, &mut report);
        let root = text.and_then(|text| document::parse(&text, lenient, &mut report));
        let fits = |editor: &&Self| {
            editor.syntax == lenient.syntax
                && root.as_ref().is_some_and(|it| it.has(editor.servers_key))
        };
        let mut candidates = [lenient].into_iter().chain(&EDITORS);
        candidates.find(fits).unwrap_or(lenient)
    }

    /// Only the file and its own folder count: a project may live under a folder of any name.
    fn by_path(file: &Path) -> Option<&'static Self> {
        let syntax = syntax_of(file);
        let editors = EDITORS.iter();
        let editors = editors.filter(|it| syntax.is_none_or(|syntax| syntax == it.syntax));
        let lower_case = file.to_string_lossy().to_lowercase();
        let by_suffix = Path::new(&lower_case).ancestors().take(2).find_map(|path| {
            let reads_it = |it: &&Self| it.path_suffixes.iter().any(|end| path.ends_with(end));
            editors.clone().find(reads_it)
        });
        by_suffix.or_else(|| editors.clone().find(|it| it.is_user_wide(file)))
    }

    /// Resolves one of the editor's own paths, which a variable may have moved.
    pub fn locate(&self, path: &str, home: &Path) -> PathBuf {
        let resolve = |path: &str| {
            let (first, rest) = path.split_once('/').unwrap_or((path, ""));
            let folder = match (first, first.strip_prefix('$')) {
                ("~", _) => home.to_owned(),
                (_, Some("CONFIG")) => etcetera::choose_base_strategy().ok()?.config_dir(),
                (_, Some("APPS")) => applications_folder(env::consts::OS, home)?,
                (_, Some(variable)) => env::var_os(variable).filter(|it| !it.is_empty())?.into(),
                _ => return None,
            };
            Some(PathBuf::from_iter(folder.join(rest).components()))
        };
        let mut moves = self.moved_files.iter();
        let moved =
            moves.find_map(|(from, to)| resolve(&format!("{to}{}", path.strip_prefix(from)?)));
        moved
            .or_else(|| resolve(path))
            .unwrap_or_else(|| path.into())
    }

    /// The files in which this editor's servers usually are, whether or not they exist.
    pub fn usual_files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let home = env::home_dir().context("cannot find the home folder; name the file")?;
        Ok(self.files.iter().map(|it| self.locate(it, &home)).collect())
    }

    /// The first of this editor's config files that exists, else the usual one.
    pub fn default_file(&self) -> anyhow::Result<PathBuf> {
        let files = self.usual_files()?;
        let file = files.iter().find(|file| file.exists()).or(files.first());
        file.cloned().context("name the file")
    }

    /// Whether `file`, an absolute path, is one that this editor reads in every project.
    pub fn is_user_wide(&self, file: &Path) -> bool {
        let editor = Self::by_id(self.id).unwrap_or(self);
        let home = env::home_dir().unwrap_or_default();
        let patterns = editor.files.iter().chain(editor.other_files);
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let file = real(file);
        (patterns.filter(|it| it.starts_with(['~', '$']))).any(|pattern| {
            match pattern.strip_suffix("/*") {
                Some(folder) => file.parent() == Some(&real(&editor.locate(folder, &home))),
                None => file == real(&editor.locate(pattern, &home)),
            }
        })
    }

    /// The project that `file` belongs to: the folder that holds `.mcp.json`, `.vscode/` or the like.
    pub fn project_of(&self, file: &Path) -> Option<PathBuf> {
        let is_config = |path: &&Path| {
            let mut suffixes = EDITORS.iter().flat_map(|editor| editor.path_suffixes);
            suffixes.any(|suffix| suffix.starts_with('.') && path.ends_with(suffix))
        };
        let is_in_project = self
            .files
            .iter()
            .any(|it| file.file_name() == Some(it.as_ref()));
        let config = file.ancestors().take(3).find(is_config);
        let project = config.or(is_in_project.then_some(file))?.parent()?;
        let project = project
            .canonicalize()
            .unwrap_or_else(|_| project.to_owned());
        (!self.is_user_wide(file)).then_some(project)
    }
}

/// Every config file of any editor, in the current folder and the home folder. Each is listed once.
pub fn existing_files() -> Vec<(PathBuf, &'static Editor)> {
    let (home, mut found) = (env::home_dir().unwrap_or_default(), Vec::new());
    for editor in &EDITORS {
        for pattern in editor.files.iter().chain(editor.other_files) {
            let files = match pattern.strip_suffix("/*") {
                Some(folder) => configs_in(&editor.locate(folder, &home)),
                None => vec![editor.locate(pattern, &home)],
            };
            found.extend(files.into_iter().map(|file| (file, editor)));
        }
    }
    let mut seen = HashSet::new();
    found.retain(|(file, _)| file.is_file() && file.canonicalize().is_ok_and(|it| seen.insert(it)));
    found
}

/// Where a desktop application keeps its settings on the system `os`. Programs for the terminal use
/// the XDG folder on macOS too.
fn applications_folder(os: &str, home: &Path) -> Option<PathBuf> {
    match os {
        "macos" => Some(home.join("Library/Application Support")),
        _ => Some(etcetera::choose_base_strategy().ok()?.config_dir()),
    }
}

fn configs_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
    files.retain(|file| ["json", "yaml", "yml"].contains(&extension(file).as_str()));
    files.sort();
    files
}

fn extension(file: &Path) -> String {
    let extension = file.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

/// `None` for the kinds of JSON.
fn syntax_of(file: &Path) -> Option<Syntax> {
    match extension(file).as_str() {
        "toml" => Some(Syntax::Toml),
        "yaml" | "yml" => Some(Syntax::Yaml),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_of_desktop_editors_on_macos_are_found_and_recognised() {
        let folder = applications_folder("macos", Path::new("/Users/me")).unwrap();
        for (id, path) in [
            ("claude-desktop", "Claude/claude_desktop_config.json"),
            ("vscode", "Code/User/mcp.json"),
        ] {
            let file = Path::new("/Users/me/Library/Application Support").join(path);
            let editor = Editor::for_file(&file, None);
            let mut own = editor
                .files
                .iter()
                .filter_map(|it| it.strip_prefix("$APPS/"));
            assert_eq!((editor.id, folder.join(own.next().unwrap())), (id, file));
        }
    }
}
