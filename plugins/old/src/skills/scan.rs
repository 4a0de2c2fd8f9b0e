//! Finds skills. The host repeats this every few seconds, so all of it is bounded.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use bx_plugin_kit::{Encoding, Root, given};
use cap_std::fs::Dir;
use serde::Deserialize;

use crate::page::excerpt;

pub const BASES: [&str; 4] = [".agents", ".devin", ".claude", "data"];
const MAX_ENTRIES_PER_FOLDER: usize = 1000;
const MAX_SKILLS: usize = 500;
const FRONT_MATTER_BYTES: u64 = 8192;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

pub struct Skill {
    /// Unique, and fit to be typed as a slash command.
    pub name: String,
    pub description: String,
    /// From the root.
    pub folder: PathBuf,
    pub file_name: &'static str,
}

#[derive(Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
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

/// The skills at `BASE/skills/NAME`, `BASE/skills/GROUP/NAME` and `BASE/NAME`, in that order.
pub fn scan(root: &Root) -> Found {
    let Ok(top) = Dir::open_ambient_dir(root.path(), cap_std::ambient_authority()) else {
        return Found::default();
    };
    let skipped_entries = Cell::new(false);
    let below = |folder: &Path| subfolders(root, &top, folder, &skipped_entries).into_iter();
    let skills_in = |folder: &Path| below(folder).filter_map(|it| load(root, &it));
    let skill_or_group = |folder: PathBuf| {
        let skill = load(root, &folder);
        let group = skill.is_none().then(|| skills_in(&folder));
        skill.into_iter().chain(group.into_iter().flatten())
    };
    // One skill is often linked into several agents' folders.
    let mut folders = HashSet::new();
    let mut all = (BASES.iter().map(Path::new))
        .flat_map(|base| {
            below(&base.join("skills"))
                .flat_map(skill_or_group)
                .chain(skills_in(base))
        })
        .filter(|skill| folders.insert(skill.folder.clone()));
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

fn subfolders(root: &Root, top: &Dir, folder: &Path, skipped_entries: &Cell<bool>) -> Vec<PathBuf> {
    let entries = root
        .resolve(folder)
        .ok()
        .and_then(|place| top.read_dir(place.relative()).ok());
    let mut entries = entries.into_iter().flatten();
    let mut folders: Vec<_> = entries
        .by_ref()
        .take(MAX_ENTRIES_PER_FOLDER)
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
        .map(|entry| folder.join(entry.file_name()))
        .collect();
    skipped_entries.update(|skipped| skipped || entries.next().is_some());
    folders.sort();
    folders
}

fn load(root: &Root, folder: &Path) -> Option<Skill> {
    let (file_name, file) = ["SKILL.md", "skill.md", "Skill.md"]
        .into_iter()
        .find_map(|name| Some((name, root.resolve(folder.join(name)).ok()?.open().ok()?)))?;
    let mut start = Vec::new();
    file.take(FRONT_MATTER_BYTES).read_to_end(&mut start).ok()?;
    let FrontMatter { name, description } =
        front_matter(&Encoding::default().decode_lossy(&start).0);
    let name = given(name.as_deref()).map_or(folder.file_name()?.to_string_lossy(), Into::into);
    let fit = |character: char| {
        if character.is_alphanumeric() || character == '_' {
            character
        } else {
            '-'
        }
    };
    Some(Skill {
        name: name.trim().chars().take(MAX_NAME_CHARS).map(fit).collect(),
        description: excerpt(
            given(description.as_deref()).unwrap_or("(no description)"),
            MAX_DESCRIPTION_CHARS,
        ),
        folder: root.resolve(folder).ok()?.relative().to_owned(),
        file_name,
    })
}

fn front_matter(text: &str) -> FrontMatter {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.trim_start().lines();
    if !lines.next().is_some_and(is_fence) {
        return FrontMatter::default();
    }
    let lines: Vec<&str> = lines.take_while(|line| !is_fence(line)).collect();
    // `description: Use when: …` is common, and is not YAML.
    let plain = |key: &str| {
        lines
            .iter()
            .find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
    };
    // Aliases can make a few lines stand for millions of values.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: FRONT_MATTER_BYTES as usize },
    };
    serde_saphyr::from_str_with_options(&lines.join("\n"), options).unwrap_or_else(|_| {
        FrontMatter {
            name: plain("name:"),
            description: plain("description:"),
        }
    })
}
