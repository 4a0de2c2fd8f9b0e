//! Text for results that cannot be paged, because the call changed something.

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

/// What to say after replacing a file that had other names.
pub fn hard_links(path: impl std::fmt::Display, written: bx_plugin_kit::Written) -> Option<String> {
    (written.other_links > 0)
        .then(|| format!("[{path} had other hard links, which keep the old text]"))
}
