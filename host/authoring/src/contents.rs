//! Lists and copies the files that make up a plugin.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bx_supervisor::installed::RECORD_SUFFIX;
use bx_supervisor::server::FILE_SUFFIX;
use ignore::{DirEntry, WalkBuilder};
use sha2::{Digest, Sha256};

pub const MAX_FILES: usize = 50_000;
/// The limit on a plugin's files in all, and so on a download and on what it unpacks to.
pub const MAX_BYTES: u64 = 1 << 30;

/// Each file's path within the plugin, and where the file is now.
#[derive(Default)]
pub struct Contents(pub BTreeMap<String, PathBuf>);

impl Contents {
    pub fn of_file(file: &Path) -> Result<Self> {
        Ok(Self(
            [(file_name(file)?.to_owned(), file.to_owned())].into(),
        ))
    }

    /// The files of a Python project: its modules, packages and data. Left out are hidden files,
    /// what its `.gitignore` names, its tests and environments, and any of `plugin_dirs`.
    /// With `is_for_others`, so is what the `.gitignore` files of a repository around it name.
    pub fn of_python_project(
        folder: &Path,
        plugin_dirs: &[PathBuf],
        is_for_others: bool,
    ) -> Result<Self> {
        let obeys_repository =
            is_for_others && folder.ancestors().any(|it| it.join(".git").exists());
        let plugin_dirs = Vec::from_iter(plugin_dirs.iter().flat_map(|it| it.canonicalize()));
        let is_wanted = move |entry: &DirEntry| {
            !plugin_dirs.iter().any(|it| it == entry.path()) && !is_left_out(entry)
        };
        let walk = WalkBuilder::new(folder)
            .parents(obeys_repository)
            .git_global(false)
            .require_git(obeys_repository)
            .follow_links(true)
            .filter_entry(is_wanted)
            .build();
        let (mut contents, mut size) = (Self::default(), 0);
        for entry in walk {
            let path = match entry {
                // An editor's lock file is a link to nothing.
                Err(error)
                    if error
                        .io_error()
                        .is_some_and(|it| it.kind() == io::ErrorKind::NotFound) =>
                {
                    continue;
                }
                entry => entry?.into_path(),
            };
            let Some(metadata) = path.metadata().ok().filter(|it| it.is_file()) else {
                continue;
            };
            size += metadata.len();
            ensure!(
                contents.0.len() < MAX_FILES && size <= MAX_BYTES,
                "{} has over {MAX_FILES} files or {} GiB; name the plugin's own folder, or add to its .gitignore",
                folder.display(),
                MAX_BYTES >> 30
            );
            let name = path.strip_prefix(folder)?.to_str();
            let name =
                name.with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
            contents.0.insert(name.to_owned(), path.clone());
        }
        Ok(contents)
    }

    /// Returns a hash of the copies' names and bytes.
    pub fn copy_into(&self, folder: &Path) -> Result<String> {
        let mut hashes = String::new();
        for (name, source) in &self.0 {
            let target = folder.join(name);
            let copy = || {
                fs::create_dir_all(target.parent().unwrap_or(folder))?;
                fs::copy(source, &target)?;
                sha256(File::open(&target)?)
            };
            let hash = copy().with_context(|| format!("cannot copy {}", source.display()))?;
            hashes += &format!("{hash} {name}\n");
        }
        Ok(sha256(hashes.as_bytes())?)
    }
}

fn is_left_out(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
    let is_at_top = entry.depth() == 1;
    if path.is_dir() {
        let is_generated = ["pyvenv.cfg", "CACHEDIR.TAG"]
            .iter()
            .any(|it| path.join(it).exists());
        return is_generated || name == "__pycache__" || is_at_top && name == "tests";
    }
    is_at_top && is_python_tooling(path)
        || has_extension(path, &["pyc", "bxpack", "minisig"])
        || is_settings_file(&name.to_lowercase())
        || path.is_file() && is_minisign_key(path)
}

/// Whether a file at the top of a project is one of its tests, or belongs to its packaging.
pub fn is_python_tooling(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_named_so = stem.starts_with("test_") || ["conftest", "setup"].contains(&&*stem);
    is_named_so && has_extension(path, &["py"]) && !defines_tool(path)
}

pub fn defines_tool(script: &Path) -> bool {
    let source = fs::read(script).unwrap_or_default();
    let source = String::from_utf8_lossy(&source);
    let mut lines = source.trim_start_matches('\u{feff}').lines();
    lines.any(|line| line.starts_with("TOOL_DEFINITION"))
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

/// These are bx-mcp's own files, which may hold secrets.
fn is_settings_file(name: &str) -> bool {
    name == "bx-mcp.toml" || name.ends_with(FILE_SUFFIX) || name.ends_with(RECORD_SUFFIX)
}

/// An author may well keep the signing key in the project, under any name.
fn is_minisign_key(path: &Path) -> bool {
    let mut start = [0; 18];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"untrusted comment:"
}

pub fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|it| it.to_str());
    name.with_context(|| format!("{} has no name in UTF-8", path.display()))
}

/// In lower-case hexadecimal, as `sha256sum` prints it.
pub fn sha256(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match content.read(&mut buffer)? {
            0 => {
                return Ok(hasher
                    .finalize()
                    .iter()
                    .map(|it| format!("{it:02x}"))
                    .collect());
            }
            count => hasher.update(&buffer[..count]),
        }
    }
}
