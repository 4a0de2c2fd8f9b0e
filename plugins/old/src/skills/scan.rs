//! Finds skills. The host repeats this every few seconds, so all of it is bounded.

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

/// The skills at `BASE/skills/NAME`, `BASE/skills/GROUP/NAME` and `BASE/NAME`, in that order.
pub fn scan(root: &Root) -> Vec<Skill> {
    let Ok(top) = Dir::open_ambient_dir(root.path(), cap_std::ambient_authority()) else {
        return Vec::new();
    };
    let below = |folder: &Path| subfolders(root, &top, folder);
    let mut skills = Vec::new();
    for base in BASES.map(Path::new) {
        for folder in below(&base.join("skills")) {
            let room = MAX_SKILLS.saturating_sub(skills.len());
            if room == 0 {
                break;
            }
            match load(root, &folder) {
                Some(skill) => skills.push(skill),
                None => skills.extend(
                    below(&folder)
                        .iter()
                        .filter_map(|it| load(root, it))
                        .take(room),
                ),
            }
        }
        let room = MAX_SKILLS.saturating_sub(skills.len());
        skills.extend(
            below(base)
                .iter()
                .filter_map(|it| load(root, it))
                .take(room),
        );
    }
    // One skill is often linked into several agents' folders.
    let mut folders = HashSet::new();
    skills.retain(|skill| folders.insert(skill.folder.clone()));
    let mut names = HashSet::new();
    for skill in &mut skills {
        let (wanted, mut number) = (skill.name.clone(), 1);
        while !names.insert(skill.name.to_lowercase()) {
            number += 1;
            skill.name = format!("{wanted}-{number}");
        }
    }
    skills
}

fn subfolders(root: &Root, top: &Dir, folder: &Path) -> Vec<PathBuf> {
    let entries = root
        .resolve(folder)
        .ok()
        .and_then(|place| top.read_dir(place.relative()).ok());
    let entries = entries
        .into_iter()
        .flatten()
        .take(MAX_ENTRIES_PER_FOLDER)
        .flatten();
    let mut folders: Vec<_> = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
        .map(|entry| folder.join(entry.file_name()))
        .collect();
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
    serde_saphyr::from_str(&lines.join("\n")).unwrap_or_else(|_| FrontMatter {
        name: plain("name:"),
        description: plain("description:"),
    })
}
