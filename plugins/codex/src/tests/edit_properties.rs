//! An edit equals the plain replacement, whatever the endings, BOM and encoding.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::{Project, seeded};

/// A BOM, and an encoding's label.
type Form = (&'static str, &'static str);

const FORMS: [Form; 6] = [
    ("", "utf-8"),
    ("\u{FEFF}", "utf-8"),
    ("\u{FEFF}", "utf-16le"),
    ("\u{FEFF}", "utf-16be"),
    ("", "gbk"),
    ("", "shift_jis"),
];

/// Written out by hand, so that the encoder under test is not its own judge.
fn stored((bom, label): Form, text: &str) -> Vec<u8> {
    let text = [bom, text].concat();
    let with = |zhong: &[u8]| {
        text.split('中')
            .map(str::as_bytes)
            .collect::<Vec<_>>()
            .join(zhong)
    };
    match label {
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "gbk" => with(b"\xD6\xD0"),
        "shift_jis" => with(b"\x92\x86"),
        _ => text.into(),
    }
}

fn pieces(
    from: &'static [&'static str],
    length: std::ops::Range<usize>,
) -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(from), length)
}

const MIXED: &[&str] = &["a", "b", "中", " ", "$1", "\n", "\r\n"];
const WITH_LF: &[&str] = &["a", "b", "中", " ", "$1", "\n"];

fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn edited(form: Form, text: &str, old: &str, new: &str) -> Vec<u8> {
    let project = Project::new().with("f", stored(form, text));
    let encoding = form.0.is_empty().then_some(form.1);
    project.ok("edit_file", json!({"path": "f", "old_string": old, "new_string": new, "replace_all": true, "encoding": encoding}));
    project.bytes("f")
}

fn part(text: &[&str], start: Index, length: usize) -> String {
    text.iter()
        .skip(start.index(text.len()))
        .take(length)
        .copied()
        .collect()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn with_one_kind_of_ending(
        form in select(&FORMS[..]), ending in select(&["\n", "\r\n"][..]),
        text in pieces(WITH_LF, 1..30), start: Index, length in 1..6usize, new in pieces(WITH_LF, 0..6),
    ) {
        let (old, new, text) = (part(&text, start, length), new.concat(), text.concat() + "\n");
        let saved = |text: &str| text.replace('\n', ending);
        prop_assert_eq!(edited(form, &saved(&text), &old, &new), stored(form, &saved(&text.replace(&old, &new))));
    }

    #[test]
    fn with_mixed_endings_spelt_out(
        form in select(&FORMS[..]), text in pieces(MIXED, 1..30), start: Index, length in 1..6usize, new in pieces(MIXED, 0..6),
    ) {
        let (old, new, text) = (part(&text, start, length), new.concat(), text.concat());
        prop_assume!(old.contains('\r') || !(old.contains('\n') || new.contains('\n')));
        prop_assert_eq!(edited(form, &text, &old, &new), stored(form, &text.replace(&old, &new)));
    }

    #[test]
    fn with_mixed_endings_typed_as_lf(
        before in pieces(MIXED, 0..12), middle in pieces(MIXED, 0..8), after in pieces(MIXED, 0..12), new in pieces(WITH_LF, 0..8),
    ) {
        let (before, old, after, new) = (before.concat(), format!("<{}", middle.concat()), after.concat(), new.concat());
        let result = edited(FORMS[0], &[&*before, &old, &after].concat(), &with_lf(&old), &new);
        let result = String::from_utf8(result).unwrap();
        let changed = result.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after));
        prop_assert_eq!(changed.map(with_lf), Some(new));
    }
}
