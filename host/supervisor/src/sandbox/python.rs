//! Finds the Python modules that lie outside an interpreter's own installation.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::paths::{is_within, resolve};
use crate::limits::users_home;

const MAX_FILE_SIZE: u64 = 64 << 10;

/// The folders such as `lib/python3.12` of an installation, or of `pip install --user`.
pub fn libraries_in(prefix: &Path) -> Vec<PathBuf> {
    Vec::from_iter(entries_of(&prefix.join("lib")).filter(|it| is_named(it, "python")))
}

/// The modules and packages in a folder, without what else is there, such as a `.env`.
pub fn modules_in(folder: &Path) -> Vec<PathBuf> {
    let is_module = |it: &PathBuf| has_extension(it, "py") || is_package(it);
    Vec::from_iter(entries_of(folder).filter(is_module))
}

/// The modules at one of [`editable_sources`]: a package, a module's name, or a folder of both.
pub fn modules_at(source: &Path) -> Vec<PathBuf> {
    match source.with_added_extension("py") {
        _ if is_package(source) => vec![source.to_owned()],
        file if file.is_file() => vec![file],
        _ => modules_in(source),
    }
}

/// Where the packages lie that `pip install -e` has installed for `interpreter`, if that is a Python.
/// A record that the plugin could have written is ignored.
pub fn editable_sources(interpreter: &Path, may_be_changed: &[PathBuf]) -> Vec<PathBuf> {
    if !is_named(interpreter, "python") {
        return Vec::new();
    }
    let prefix = interpreter.ancestors().nth(2).map(Path::to_owned);
    let venv = prefix.filter(|it| it.join("pyvenv.cfg").is_file());
    let prefix = venv.or_else(|| Some(users_home()?.join(".local")));
    let libraries = prefix.iter().flat_map(|it| libraries_in(it));
    let records = libraries
        .flat_map(|it| entries_of(&it.join("site-packages")))
        .filter(|it| has_extension(it, "pth") || is_named(it, "__editable__"))
        .filter_map(|it| resolve(&it, may_be_changed))
        .filter(|it| it.is_file() && !is_within(it, may_be_changed));
    let mut sources = Vec::new();
    for file in records.flat_map(File::open) {
        let mut text = String::new();
        let _ = file.take(MAX_FILE_SIZE).read_to_string(&mut text);
        // A `.pth` file has a path on each line. setuptools writes `MAPPING = {'name': '/path'}`.
        let mappings = text.lines().filter(|line| line.starts_with("MAPPING"));
        let paths = text.lines().chain(mappings.flat_map(|it| it.split('\'')));
        sources.extend(paths.filter(|it| it.starts_with('/')).map(PathBuf::from));
    }
    sources
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn is_package(folder: &Path) -> bool {
    ["__init__.py", "__main__.py"]
        .iter()
        .any(|it| folder.join(it).is_file())
}

fn is_named(path: &Path, start: &str) -> bool {
    (path.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes()))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}
