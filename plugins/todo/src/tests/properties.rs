//! Generated programs and garbage.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{notes, texts};
use crate::syntax::{Language, comments};

/// A file name, then statements that hold `@` in a comment, then statements that hold it elsewhere.
/// `~` stands for filler.
#[rustfmt::skip]
const GRAMMARS: &[(&str, &[&str], &[&str])] = &[
    ("a.rs",
        &["// ~ @\n", "/* ~ /* ~ */\n@ */"],
        &["\"~\n\\\" // @\";", "r#\"~\" /* @ \\\"#;", "&'a T;", "'\"';", "b'\\'';", "@;"]),
    ("a.go",
        &["// ~ @\n", "/* ~\n@ */"],
        &["\"~\\\" // @\";", "`~\n/* @ \\`;", "'`';", "a / b;", "@;"]),
    ("a.ts",
        &["// ~ @\n", "/* ~\n@ */", "x = `~${ {a: `~`} /* @ */ }`;"],
        &["x = \"~ // @\";", "x = `~\n\\` // @ \\${`;", "x = /[/'`]\\/* @/;", "x = a / b;", "x = <p>Don't</p>;"]),
    ("a.py",
        &["# ~ @\n", "\ndef f():\n  \"\"\"~\n  @\"\"\"\n"],
        &["x = \"~ # @\"\n", "x = \"\"\"~\n# @\n\"\"\"\n", "f(\n\"\"\"@\"\"\")\n", "x = '\\''\n"]),
    ("a.sh",
        &["# ~ @\n", "cat <<END # @\n~\nEND\n"],
        &["echo \"~ # @\";", "echo $# ${#a} @;", "cat <<END\n~ # @\nEND\n", "echo '\\' \\';"]),
    ("a.vue",
        &["<!-- ~\n@ -->", "<script>// ~ @</script>", "<style>/* ~ @ */</style>"],
        &["<p>~ // @</p>", "<a b=\"<!-- @\">", "<script>x = \"<!-- @\"</script>"]),
];

/// Harmless inside any comment or double-quoted string above, but not outside.
const FILLER: &[&str] = &["it's", "中文", " # ", " // ", "(", "}", " = a ", "\u{2028}"];

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    }
}

/// The language's openers, and what may follow or close them.
fn pieces(language: &Language) -> Vec<&'static [u8]> {
    let others =
        "\n|\r\n| |\\|\"|'|(|)|[|]|{|}|${|#{|*/|-->|</script|?>|=|#|r|A|中|TODO|TODO(".split('|');
    language
        .openers()
        .into_iter()
        .chain(others)
        .map(str::as_bytes)
        .chain([&b"\xff"[..]])
        .collect()
}

fn comments_until(text: &[u8], language: &Language, until: usize) -> Vec<std::ops::Range<usize>> {
    let mut found = Vec::new();
    comments(text, language, until, |comment| found.push(comment));
    found
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn exactly_the_markers_in_comments_are_found(
        (path, commented, others) in select(GRAMMARS),
        statements in prop::collection::vec((any::<bool>(), any::<Index>(), select(FILLER)), 0..30),
    ) {
        let mut program = String::new();
        let mut expected = Vec::new();
        for (number, (is_comment, choice, filler)) in statements.into_iter().enumerate() {
            let statement = choice.get(if is_comment { commented } else { others });
            program += &statement.replace('~', filler).replace('@', &format!("TODO: n{number}"));
            program.push(' ');
            expected.extend(is_comment.then(|| format!("n{number}")));
        }
        prop_assert_eq!(texts(path, &program), expected, "in {}:\n{}", path, program);
    }

    #[test]
    fn garbage_gives_ordered_comments_and_stopping_early_changes_none(
        choices in prop::collection::vec(any::<Index>(), 0..40),
        stop in any::<Index>(),
    ) {
        for (keys, language) in Language::all() {
            let pieces = pieces(language);
            let text: Vec<u8> = choices.iter().flat_map(|choice| *choice.get(&pieces)).copied().collect();
            let all = comments_until(&text, language, usize::MAX);
            let bounds = all.iter().flat_map(|comment| [comment.start, comment.end]);
            prop_assert!(bounds.chain([text.len()]).is_sorted(), "{}: {:?}", keys, all);

            let until = stop.index(text.len() + 1);
            let early = comments_until(&text, language, until);
            let holding = |comments: &[std::ops::Range<usize>]| comments.iter().find(|it| it.contains(&until)).cloned();
            prop_assert_eq!(holding(&early), holding(&all), "{}: {}", keys, text.escape_ascii());

            let path = keys.split(' ').next().unwrap();
            prop_assert!(notes(path, &text).iter().all(|note| !note.text.contains('\n')));
        }
    }
}

/// Each of these makes a lexer that looks ahead without a budget read the rest of the text again
/// at every repeat. At this size, that would not finish.
#[test]
fn repeated_openers_do_not_stall_the_lexer() {
    let samples = [
        ("a.js", "\\' "),
        ("a.js", "=/["),
        ("a.js", "`${"),
        ("a.sh", "<<A\n"),
        ("a.pl", "q( "),
        ("a.swift", "#"),
        ("a.html", "<script>\\`</script>"),
        ("a.html", "<script>//</script>"),
    ];
    for (path, unit) in samples {
        let garbage = unit.repeat((1 << 20) / unit.len());
        let comment = if path == "a.html" {
            "<!-- TODO: a -->"
        } else {
            "\n"
        };
        let text = format!("{comment} {garbage} ; TODO");
        assert_eq!(
            texts(path, &text).len(),
            usize::from(path == "a.html"),
            "{unit}"
        );
    }
}
