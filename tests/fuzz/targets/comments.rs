//! The input is a file's extension on a line of its own, then its text.
#![no_main]

#[path = "../../../plugins/todo/src/markers.rs"]
mod markers;
#[path = "../../../plugins/todo/src/syntax/mod.rs"]
mod syntax;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (extension, text) = bytes.split_at(memchr::memchr(b'\n', bytes).unwrap_or(0));
    let name = format!("file.{}", String::from_utf8_lossy(extension));
    // The lexer stops at the last marker.
    let text = [text.get(1..).unwrap_or_default(), b" TODO"].concat();
    let mut end = 0;
    let found = markers::Markers::new(&["TODO".into()]).find(&name, &text);
    for marker in found.unwrap_or_default() {
        assert_eq!(&text[marker.word.clone()], b"TODO");
        assert!(
            end <= marker.word.start
                && marker.word.end <= marker.limit
                && marker.limit <= text.len()
        );
        end = marker.limit;
    }
});
