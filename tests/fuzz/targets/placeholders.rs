//! Interpolation in editors' config files: an outline has one mark for each placeholder.
#![no_main]

#[path = "../../../host/editors/src/placeholder.rs"]
mod placeholder;
#[path = "../../../host/editors/src/secrets.rs"]
mod secrets;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for found in placeholder::find(text) {
        assert!(text[found.range.clone()].starts_with(['$', '{']));
        assert!(found.redacted().starts_with(['$', '{']));
    }
    let (outline, placeholders) = placeholder::outline(text);
    assert_eq!(
        outline.matches(placeholder::MARK).count(),
        placeholders.len()
    );
});
