//! Whatever is read as frames encodes back to the same bytes.
#![no_main]

#[path = "../../../host/supervisor/src/frame.rs"]
mod frame;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut rest, mut encoded) = (bytes, Vec::new());
    while let Ok((header, payload)) = frame::read(&mut rest) {
        encoded.extend(frame::encode(header.kind, header.id, &payload));
    }
    assert!(bytes.starts_with(&encoded));
});
