//! Reads what a marker says: its owner and its text.

use memchr::{memchr, memmem};

use crate::markers::Marker;

const MAX_TEXT_CHARS: usize = 300;
const MAX_OWNER_CHARS: usize = 100;
const COLONS: [char; 2] = [':', '：'];

/// What may end a line's comment where the syntax is unknown.
const CLOSERS: [&str; 9] = ["-->", "*/}", "*/", "*)", "-}", "#}", "%>", "#>", "\"\"\""];

pub struct Note {
    pub owner: Option<String>,
    pub text: String,
}

impl Note {
    pub fn read(file: &[u8], marker: &Marker) -> Self {
        let rest = &file[marker.word.end..marker.limit];
        let line_end = memchr(b'\n', rest);
        let line = String::from_utf8_lossy(&rest[..line_end.unwrap_or(rest.len())]);
        let mut text = line.trim_end();
        if line_end.is_none() && marker.is_cut_by_next {
            // What leads up to the next marker, as in `a; FIXME` or `a // FIXME`.
            text = text.trim_end_matches([' ', '\t', '/', '#', ',', ';', '(', '，', '；']);
        }
        if !marker.has_known_syntax {
            text = text
                .split_once("-->")
                .filter(|_| is_in_html_comment(file, marker))
                .map_or(text, |(inside, _)| inside);
            text = CLOSERS
                .iter()
                .find_map(|closer| text.strip_suffix(closer))
                .unwrap_or(text);
        } else if line_end.is_none() && file[marker.limit..].starts_with(b"*/") {
            text = text.trim_end_matches('*');
        }
        let (owner, text) = split_owner(text);
        // Markdown sets the word in bold with or without its colon.
        let text = text.strip_prefix("**").unwrap_or(text).trim_start();
        let text = text
            .strip_prefix(":**")
            .or(text.strip_prefix(COLONS))
            .unwrap_or(text)
            .trim();
        Self {
            owner: owner.map(str::to_owned),
            text: clip(text),
        }
    }
}

fn is_in_html_comment(file: &[u8], marker: &Marker) -> bool {
    const LOOK_BACK_BYTES: usize = 2048;
    let before = &file[marker.word.start.saturating_sub(LOOK_BACK_BYTES)..marker.word.start];
    memmem::rfind(before, b"<!--") > memmem::rfind(before, b"-->")
}

/// `(ann): text`. After a space, brackets hold an owner only if a colon follows.
fn split_owner(text: &str) -> (Option<&str>, &str) {
    let split = text
        .trim_start()
        .strip_prefix(['(', '（'])
        .and_then(|inside| inside.split_once([')', '）']));
    match split {
        Some((owner, rest))
            if owner.chars().count() <= MAX_OWNER_CHARS
                && (!text.starts_with(' ') || rest.starts_with(COLONS)) =>
        {
            (Some(owner.trim()).filter(|owner| !owner.is_empty()), rest)
        }
        _ => (None, text),
    }
}

fn clip(text: &str) -> String {
    match text.char_indices().nth(MAX_TEXT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
