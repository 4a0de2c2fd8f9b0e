//! Finds skills. The host repeats this every few seconds, so all of it is bounded.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use bx_plugin_kit::{Encoding, Root, given};

use super::front_matter::{self, FrontMatter};
use crate::page::excerpt;

pub const BASES: [&str; 4] = [".agents", ".devin", ".claude", "data"];
const FILE_NAMES: [&str; 3] = ["SKILL.md", "skill.md", "Skill.md"];
const MAX_ENTRIES_PER_FOLDER: usize = 1000;
const MAX_SKILLS: usize = 500;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

pub struct Skill {
    /// Unique, and fit to be typed as a slash command.
    pub name: String,
    pub description: String,
    pub front_matter: FrontMatter,
    /// The folder that reads are confined to: the work dir, or a user's skill's own.
    pub root: PathBuf,
    /// Absolute, and free of links.
    pub folder: PathBuf,
    pub file_name: &'static str,
    /// Where its file really is.
    real_file: PathBuf,
    /// A hash of its name, its size and the start of its file.
    fingerprint: u64,
}

#[derive(Default)]
pub struct Found {
    pub skills: Vec<Skill>,
    /// Whether a limit stopped the search.
    is_partial: bool,
}

impl Found {
    /// A line for the end of a result, if skills may be missing.
    pub fn note(&self) -> String {
        if !self.is_partial {
            return String::new();
        }
        format!(
            "\n[Skills may be missing: the search stops at {MAX_SKILLS} skills, and at \
             {MAX_ENTRIES_PER_FOLDER} entries of a folder.]"
        )
    }
}

/// The project's skills, at `BASE/skills/NAME`, `BASE/skills/GROUP/NAME` and `BASE/NAME`, and then
/// the user's, at `NAME` and `GROUP/NAME` in each of `user_folders`.
pub fn scan(work_dir: &Root, user_folders: &[PathBuf]) -> Found {
    let skipped_entries = Cell::new(false);
    let project = Scope {
        work_dir: Some(work_dir),
        skipped_entries: &skipped_entries,
    };
    let user = Scope {
        work_dir: None,
        ..project
    };
    let bases = BASES.iter().map(|base| work_dir.path().join(base));
    let of_project = bases.flat_map(|base| {
        project
            .grouped(base.join("skills"))
            .chain(project.direct(base))
    });
    let of_user = user_folders
        .iter()
        .filter_map(|it| expand_home(it))
        .flat_map(|it| user.grouped(it));

    // Installers link or copy one skill into several agents' folders.
    let (mut files, mut fingerprints) = (HashSet::new(), HashSet::new());
    let mut project_names = HashSet::new();
    let mut all = of_project.chain(of_user).filter(|skill| {
        let name = skill.name.to_lowercase();
        // A project's skill overrides the user's of that name.
        if skill.root == work_dir.path() {
            project_names.insert(name);
        } else if project_names.contains(&name) {
            return false;
        }
        files.insert(skill.real_file.clone()) && fingerprints.insert(skill.fingerprint)
    });
    let mut skills: Vec<_> = all.by_ref().take(MAX_SKILLS).collect();
    let is_partial = all.next().is_some() || skipped_entries.get();

    let mut names = HashSet::new();
    for skill in &mut skills {
        let (wanted, mut number) = (skill.name.clone(), 1);
        while !names.insert(skill.name.to_lowercase()) {
            number += 1;
            skill.name = format!("{wanted}-{number}");
        }
    }
    Found { skills, is_partial }
}

fn expand_home(folder: &Path) -> Option<PathBuf> {
    match folder.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => Some(folder.to_owned()),
    }
}

/// The project's folders, or the user's.
#[derive(Clone, Copy)]
struct Scope<'a> {
    /// A project may be a stranger's, so its links must stay in here. The user's may lead anywhere.
    work_dir: Option<&'a Root>,
    skipped_entries: &'a Cell<bool>,
}

impl Scope<'_> {
    /// The skills at `folder/NAME`.
    fn direct(self, folder: PathBuf) -> impl Iterator<Item = Skill> {
        self.subfolders(&folder)
            .into_iter()
            .filter_map(move |it| self.load(&it))
    }

    /// The skills at `folder/NAME` and `folder/GROUP/NAME`.
    fn grouped(self, folder: PathBuf) -> impl Iterator<Item = Skill> {
        self.subfolders(&folder)
            .into_iter()
            .flat_map(move |folder| {
                let skill = self.load(&folder);
                let group = skill.is_none().then(|| self.direct(folder));
                skill.into_iter().chain(group.into_iter().flatten())
            })
    }

    fn subfolders(self, folder: &Path) -> Vec<PathBuf> {
        let is_allowed = self
            .work_dir
            .is_none_or(|root| root.resolve(folder).is_ok());
        let entries = is_allowed.then(|| fs::read_dir(folder).ok()).flatten();
        let mut entries = entries.into_iter().flatten();
        let mut folders: Vec<_> = entries
            .by_ref()
            .take(MAX_ENTRIES_PER_FOLDER)
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
            .map(|entry| entry.path())
            .collect();
        self.skipped_entries
            .update(|skipped| skipped || entries.next().is_some());
        folders.sort();
        folders
    }

    fn load(self, folder: &Path) -> Option<Skill> {
        let folder_name = folder.file_name()?;
        if let Some(work_dir) = self.work_dir {
            return load(work_dir, folder, folder_name);
        }
        // Tools that manage dotfiles link each file, so the skill is where its file really is.
        let file = FILE_NAMES
            .iter()
            .find_map(|name| folder.join(name).canonicalize().ok())?;
        let own = Root::open(file.parent()?).ok()?;
        load(&own, own.path(), folder_name)
    }
}

fn load(root: &Root, folder: &Path, folder_name: &OsStr) -> Option<Skill> {
    let (file_name, real_file, file) = FILE_NAMES.into_iter().find_map(|name| {
        let place = root.resolve(folder.join(name)).ok()?;
        Some((name, place.absolute(), place.open().ok()?))
    })?;
    let size = file.metadata().ok()?.len();
    let mut start = Vec::new();
    file.take(front_matter::MAX_BYTES as u64)
        .read_to_end(&mut start)
        .ok()?;
    let front_matter = front_matter::parse(&Encoding::default().decode_lossy(&start).0);
    let name =
        given(front_matter.name.as_deref()).map_or(folder_name.to_string_lossy(), Into::into);
    let fit = |c: char| {
        if c.is_alphanumeric() || c == '_' {
            c
        } else {
            '-'
        }
    };
    let name: String = name.trim().chars().take(MAX_NAME_CHARS).map(fit).collect();
    let description = given(front_matter.description.as_deref()).unwrap_or("(no description)");
    let mut hasher = DefaultHasher::new();
    (&name, size, start).hash(&mut hasher);
    Some(Skill {
        name,
        description: excerpt(description, MAX_DESCRIPTION_CHARS),
        front_matter,
        root: root.path().to_owned(),
        folder: root.resolve(folder).ok()?.absolute(),
        file_name,
        real_file,
        fingerprint: hasher.finish(),
    })
}
