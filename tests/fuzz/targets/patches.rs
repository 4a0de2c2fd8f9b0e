//! The input is a patch, then a NUL and the file to apply it to.
#![no_main]

#[path = "../../../plugins/codex/src/lookalike.rs"]
mod lookalike;
#[path = "../../../plugins/codex/src/patch/mod.rs"]
mod patch;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (input, text) = input.split_once('\0').unwrap_or((input, "a\nb\nc\n"));
    let input = patch::normalize(input);
    for file in patch::parse(&input).unwrap_or_default() {
        if let Ok(patched) = patch::apply(text, &file.hunks) {
            // A line may gain an ending of two bytes, and nothing else comes from nowhere.
            assert!(patched.text.len() <= 3 * (text.len() + input.len()));
        }
    }
});
