//! Tests of the store, of placeholders and of redaction. The list of redacted values belongs to the
//! process, so each test has values of its own.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tempfile::TempDir;

use super::*;

fn store_with(secrets: &[(&str, &str)]) -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::in_dir(folder.path());
    for (name, value) in secrets {
        store.set(&name.parse().unwrap(), value).unwrap();
    }
    (folder, store)
}

fn remove(store: &Store, name: &str) {
    let removed = store.update(|it| Ok::<_, StoreError>(it.remove(&name.parse()?)));
    assert!(removed.unwrap());
}

#[test]
fn only_the_two_new_placeholders_are_expanded() {
    let (folder, _) = store_with(&[("a", "${secret:b} $1"), ("b", "never-expanded")]);
    let expand = |text| Substitutions::new(folder.path()).expand(text).unwrap();
    for text in [
        "$HOME ${HOME} ${HOME:-x} $$ $${HOME}",
        "${file} {path} ${workspaceFolder} ${input:token}",
        "${secret:a",
        "${env:ProgramFiles(x86)} ${env:} ${} }",
    ] {
        assert_eq!(expand(text), text);
    }
    assert_eq!(expand("前${secret:A}后"), "前${secret:b} $1后");
    assert_eq!(expand("$${secret:a} $${env:X}"), "${secret:a} ${env:X}");
    assert_eq!(expand("${env:BX_TEST_UNSET:-a:-b}"), "a:-b");
    assert_eq!(expand("${env:CARGO_PKG_NAME:-x}"), "bx-supervisor");
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let (folder, _) = store_with(&[("a", "value-for-arguments")]);
    let substitutions = Substitutions::new(folder.path());
    let cause = |text| substitutions.expand(text).unwrap_err().cause;
    assert!(cause("${secret:b}").ends_with("run `bx-mcp secret set b`"));
    assert!(cause("${env:BX_TEST_UNSET}").contains("BX_TEST_UNSET, which is not set"));
    assert!(cause("${secret:a b}").contains("a secret's name has"));
    let argument = |text| substitutions.expand_argument(text, |_| None);
    let refusal = argument("--token=${secret:a}").unwrap_err();
    assert!(refusal.cause.ends_with("pass the secret in `env`"));
    assert_eq!(argument("$${secret:a}").unwrap(), "${secret:a}");
}

#[test]
fn only_a_change_to_a_secret_that_was_used_counts() {
    let (folder, store) = store_with(&[("used", "used-first"), ("other", "other-first")]);
    let set = |name: &str, value| store.set(&name.parse().unwrap(), value).unwrap();
    let substitutions = Substitutions::new(folder.path());
    substitutions.expand("${secret:used}").unwrap();
    let state = || (substitutions.are_outdated(), substitutions.is_revoked());

    set("other", "other-second");
    set("used", "used-first");
    remove(&store, "other");
    assert_eq!(state(), (false, false));
    let good = fs::read(store.path()).unwrap();
    fs::write(store.path(), "{").unwrap();
    assert_eq!(state(), (false, false));
    fs::write(store.path(), good).unwrap();

    set("used", "used-second");
    assert_eq!(state(), (true, false));
    remove(&store, "used");
    assert_eq!(state(), (true, true));
}

#[test]
fn a_secret_that_was_missing_counts_once_it_is_set() {
    let (folder, store) = store_with(&[]);
    let substitutions = Substitutions::new(folder.path());
    substitutions.expand("${secret:late}").unwrap_err();
    assert!(!substitutions.are_outdated() && !substitutions.is_revoked());
    store.set(&"late".parse().unwrap(), "late-value").unwrap();
    assert!(substitutions.are_outdated());
}

#[test]
fn writers_at_once_lose_nothing() {
    let (_folder, store) = store_with(&[]);
    std::thread::scope(|scope| {
        for number in 0..8 {
            let (store, name) = (&store, format!("n{number}").parse().unwrap());
            scope.spawn(move || store.set(&name, "parallel").unwrap());
        }
    });
    assert_eq!(store.read().unwrap().list().count(), 8);
}

#[test]
fn a_value_is_hidden_as_programs_would_quote_it() {
    let value = "quoted \"密码\"/1\nits-second-line";
    hide(value, "<v>");
    for (text, expected) in [
        (format!("a {value} b"), "a <v> b"),
        (json!([value]).to_string(), "[\"<v>\"]"),
        ("> its-second-line".into(), "> <v>"),
        (
            "?t=quoted%20%22%E5%AF%86%E7%A0%81%22%2F1%0Aits-second-line&x".into(),
            "?t=<v>&x",
        ),
    ] {
        assert_eq!(redact(&text), expected);
    }
    assert!(is_quoted_in(&json!({"tools": [{"description": value}]})));
    assert!(!is_quoted_in(
        &json!({"tools": [{"description": "quoted"}]})
    ));
}

#[test]
fn a_value_is_hidden_as_other_languages_would_quote_it() {
    hide("QK a/b+é密😀\u{a0}\"'<~z", "<v>");
    for text in [
        r#"QK a/b+\u00e9\u5bc6\ud83d\ude00\u00a0\"'<~z"#,
        r#"QK a\/b+\u00e9\u5bc6\ud83d\ude00\u00a0\"'<~z"#,
        "QK a/b+é密😀\u{a0}\\\"'\\u003c~z",
        r#"QK a/b+é密😀\xa0"\'<~z"#,
        r#"QK a/b+\xe9\u5bc6\U0001f600\xa0"\'<~z"#,
        r#"QK a/b+\xc3\xa9\xe5\xaf\x86\xf0\x9f\x98\x80\xc2\xa0"\'<~z"#,
        "QK+a%2Fb%2B%C3%A9%E5%AF%86%F0%9F%98%80%C2%A0%22%27%3C~z",
        "QK%20a/b+%C3%A9%E5%AF%86%F0%9F%98%80%C2%A0%22%27%3C~z",
    ] {
        assert_eq!(redact(text), "<v>");
    }
}

#[test]
fn a_misspelled_placeholder_is_refused_only_in_a_servers_entry() {
    let substitutions = Substitutions::new("/nonexistent".as_ref());
    let in_entry = |text| substitutions.expand_with(text, |_| None);
    for (text, meant) in [
        ("${Secret:x}", "${secret:x}"),
        ("${secrets:x}", "${secret:x}"),
        ("${secret：x}", "${secret:x}"),
        ("${ secret : x }", "${secret:x}"),
        ("${{ secrets.X }}", "${secret:X}"),
        ("${ENV:X:-a}", "${env:X:-a}"),
        ("${env: X}", "${env:X}"),
    ] {
        assert_eq!(substitutions.expand(text).unwrap(), text);
        let cause = in_entry(text).unwrap_err().cause;
        assert!(cause.ends_with(&format!("write `{meant}`")), "{cause}");
    }
    for text in [
        "${SECRET:-x} ${SECRET:4} ${SECRET:?} ${ENV:+x}",
        "$${Secret:x} ${env.X}",
    ] {
        assert_eq!(in_entry(text).unwrap(), text);
    }
}

#[test]
fn values_that_overlap_leave_no_part_to_be_seen() {
    hide("overlap-AAA-BBB", "<1>");
    hide("BBB-CCC-overlap", "<2>");
    assert_eq!(redact("(overlap-AAA-BBB-CCC-overlap)"), "(<1>)");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_value_is_hidden_wherever_a_long_line_is_cut(padding in 0..40_usize, size in 1..40_usize) {
        hide("cut-cut-value", "<v>");
        let line = format!("{}cut-cut-cut-value, cut-cut-value cut-", "x".repeat(padding));
        let (mut buffer, mut shown) = (Vec::new(), String::new());
        for piece in line.as_bytes().chunks(size) {
            buffer.extend(piece);
            shown += &take_redacted(&mut buffer, true);
        }
        shown += &take_redacted(&mut buffer, false);
        prop_assert_eq!(shown, format!("{}cut-<v>, <v> cut-", "x".repeat(padding)));
    }

    #[test]
    fn text_with_no_new_placeholder_is_left_as_it_is(text in r"(\$|\{|\}|:|-|env|é| ){0,24}") {
        prop_assume!(!text.contains("${env:"));
        let substitutions = Substitutions::new("/nonexistent".as_ref());
        prop_assert_eq!(substitutions.expand(&text).unwrap(), text);
    }
}
