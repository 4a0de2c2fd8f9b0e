//! Text for results that cannot be paged, because the call changed something.

use std::path::PathBuf;

use bx_history::{Difference, State};
use bx_plugin_kit::{RootPath, Written, clip};

use crate::lines::one_line;

/// The items, one a line, as far as they fit in `budget` bytes. `noun` is plural.
pub fn list(items: impl IntoIterator<Item = String>, budget: usize, noun: &str) -> String {
    let mut items = items.into_iter();
    let mut text = String::new();
    while let Some(item) = items.next() {
        if text.len() + item.len() > budget {
            text += &format!("\n[and {} more {noun}]", items.count() + 1);
            break;
        }
        text.extend(["\n", &item]);
    }
    text
}

/// What to say of a write that did not simply replace the file.
pub fn unusual_write(path: &RootPath, written: Written) -> Option<String> {
    if written.in_place {
        let reason = "it is a bind mount, or its folder is read-only";
        return Some(format!(
            "[{path} was written in place, not atomically: {reason}]"
        ));
    }
    (written.other_links > 0)
        .then(|| format!("[{path} had other hard links, which keep the old text]"))
}

/// The first few of `paths` on one line, if there are any.
pub fn some_paths(paths: &[PathBuf]) -> Option<String> {
    const MAX_NAMED: usize = 5;
    let named = paths.iter().take(MAX_NAMED);
    let named: Vec<_> = named
        .map(|it| clip(&one_line(it), 200).into_owned())
        .collect();
    let named = named.join(", ");
    match paths.len() {
        0 => None,
        1..=MAX_NAMED => Some(named),
        all => Some(format!("{named} and {} more", all - MAX_NAMED)),
    }
}

/// The path of a difference, with a slash after a folder's.
pub fn path_of(Difference { path, now, wanted }: &Difference) -> String {
    let is_folder = wanted.is_folder() || (*wanted == State::Absent && now.is_folder());
    format!("{}{}", one_line(path), if is_folder { "/" } else { "" })
}

/// What an undo or a restore did to one path.
pub fn put_back(difference: &Difference) -> String {
    match difference.wanted {
        State::Absent => format!("deleted {}", path_of(difference)),
        _ => format!("restored {}", path_of(difference)),
    }
}

pub fn not_kept(reason: String) -> String {
    format!("[This change cannot be undone: {reason}]")
}
