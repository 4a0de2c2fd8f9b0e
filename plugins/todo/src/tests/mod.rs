mod files;
mod languages;
mod limits;
mod notes;
mod project;
mod properties;
mod settings;
mod tools;

use crate::markers::Markers;
use crate::note::Note;
use crate::settings::Settings;

fn notes(name: &str, text: &[u8]) -> Vec<Note> {
    let markers = Markers::new(&Settings::default().kinds()).find(name, text);
    markers
        .unwrap()
        .iter()
        .map(|marker| Note::read(text, marker))
        .collect()
}

fn texts(name: &str, text: &str) -> Vec<String> {
    notes(name, text.as_bytes())
        .into_iter()
        .map(|note| note.text)
        .collect()
}
