use std::io::Read;

use super::assert_fails;
use crate::{Encoding, Text};

fn encoding(label: &str) -> Encoding {
    Encoding::from_label(Some(label)).unwrap()
}

#[test]
fn a_bom_decides_and_is_kept() {
    for bytes in [
        &b"\xEF\xBB\xBF\xE4\xB8\xAD"[..],
        b"\xFF\xFE\x2D\x4E",
        b"\xFE\xFF\x4E\x2D",
    ] {
        let text = Text::decode(bytes.to_vec(), encoding("GBK")).unwrap();
        assert_eq!(text.as_str(), "中");
        assert_eq!(text.encode("中").unwrap(), bytes);

        let mut streamed = String::new();
        encoding("gbk")
            .reader(bytes)
            .read_to_string(&mut streamed)
            .unwrap();
        assert_eq!(streamed, "中");
    }
}

#[test]
fn what_does_not_decode_is_reported() {
    assert_fails(
        Text::decode(b"ok\n\xD6\xD0".to_vec(), Encoding::default()),
        "line 2 is not valid UTF-8; pass",
    );
    assert_fails(
        Text::decode(b"a\0b".to_vec(), Encoding::default()),
        "binary",
    );
    assert_fails(
        Encoding::from_label(Some("klingon")),
        "unknown encoding \"klingon\"",
    );
}

#[test]
fn nothing_is_written_that_would_read_back_as_other_text() {
    assert_fails(
        encoding("gbk").encode("中😀"),
        "'😀' cannot be written in GBK",
    );
    // The encoder would write a backslash.
    assert_fails(
        encoding("shift_jis").encode("¥5"),
        "'¥' cannot be written in Shift_JIS",
    );
}

#[test]
fn text_that_would_not_encode_to_the_same_bytes_is_not_rewritten() {
    // Shift_JIS has two codes for this character, and the encoder picks the other one.
    let text = Text::decode(b"\x87\x90 x".to_vec(), encoding("shift_jis")).unwrap();
    assert_fails(text.encode("≒ y"), "would change bytes outside the edit");
}

#[test]
fn an_unset_label_means_utf_8() {
    for label in ["", " ", "null"] {
        assert_eq!(encoding(label), Encoding::default());
    }
}
