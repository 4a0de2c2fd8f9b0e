//! Interpolation in editors' config files: an outline has one mark for each placeholder.
#![no_main]

#[path = "../../../host/src/client_config/placeholder.rs"]
mod placeholder;
#[path = "../../../host/src/client_config/secrets.rs"]
mod secrets;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for found in placeholder::find(text) {
        assert!(text[found.range.clone()].starts_with('$') && found.shown().starts_with('$'));
    }
    let (outline, placeholders) = placeholder::outline(text);
    assert_eq!(
        outline.matches(placeholder::MARK).count(),
        placeholders.len()
    );
});
