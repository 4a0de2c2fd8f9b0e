use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::output::{Echo, Screen, Transcript, render};

#[test]
fn terminal_output_becomes_plain_text() {
    for (raw, text) in [
        ("\x1b[1;31m红\x1b[0m\x1b(B\tx\r\n", "红\tx\n"),
        (
            "\x1b]0;title\x07a\x1b]8;;file:///b\x1b\\b\x1b]8;;\x1b\\",
            "ab",
        ),
        ("10%\r50%\r100%\n", "100%\n"),
        ("downloading\rdone\r\r\n", "done\n"),
        ("50%\r", "50%"),
        ("busy\r\x1b[K", ""),
        ("busy\x1b[2K\x1b[1Gok", "ok"),
        ("N\x08NA\x08A _\x08x", "NA x"),
        ("a 1%\nb 1%\n\x1b[2Aa 9%\nb 9%\n", "a 9%\nb 9%\n"),
        ("a\nb\nc\n\x1b[2F\x1b[Jd\n", "a\nd\n"),
        (">>> 1\x1b[1D2", ">>> 2"),
        ("\x1b[?25l\x1b[1;1Htop\x1b[2;1Hnext", "top\nnext"),
    ] {
        assert_eq!(render(raw), text, "{raw:?}");
    }
}

#[test]
fn a_full_transcript_keeps_whole_characters_at_their_offsets() {
    let text: String = (0..300_000).map(|n| format!("中{n}文")).collect();
    let mut transcript = Transcript::new().unwrap();
    text.split_inclusive("000文")
        .for_each(|piece| transcript.push(piece));

    for from in [0, 1, 65_535, 65_536, 2_000_000, text.len() - 1, text.len()] {
        let snapshot = transcript.since(from);
        assert_eq!(snapshot.head.is_some(), from < 65_536);
        assert_eq!(snapshot.tail.end(), text.len());
        for span in snapshot.head.iter().chain([&snapshot.tail]) {
            assert!(span.text.is_empty() || span.text == text[span.start..span.end()]);
        }
        assert!(snapshot.page(100).end > from.min(text.len() - 1));
    }
    assert!(
        transcript
            .since(70_000)
            .page(100)
            .text
            .contains("earlier bytes are no longer kept")
    );
}

#[test]
fn an_echo_is_told_from_the_answer() {
    for (typed, output, answer) in [
        ("1\n", "1\n1\n>>> ", "\n1\n>>> "),
        (
            "if a:\n  b\n\n",
            "if a:\n...   b\n... \nb\n",
            "\n...   \n... \nb\n",
        ),
        ("print('完成')\n", ">>> print('完成", ">>> "),
        ("secret\r", "\nWelcome\n", "\nWelcome\n"),
    ] {
        assert_eq!(Echo::of(typed).remove_from(output), answer, "{typed:?}");
    }
}

fn terminal_noise() -> impl Strategy<Value = String> {
    "([a中😀\n\r\x08\t]|\x1b|\x1b\\[[0-9;]{0,5}[ABCDEFGHJKm]){0,80}"
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rendering_removes_every_escape_and_never_grows(raw in terminal_noise()) {
        let text = render(&raw);
        prop_assert!(text.len() <= raw.len() && !text.contains(['\x1b', '\r', '\x08']));
    }

    #[test]
    fn the_screen_takes_any_output(raw in "([a中😀\u{301}\n\r\x08\t]|\x1b[78Mc]|\x1b\\[\\??([0-9]{0,3}|1049|199|200)(;[0-9]{0,3})?[@A-HJ-MPSTXbdhlnrsu]){0,80}") {
        let mut screen = Screen::new();
        screen.draw(&raw);
        screen.looks_like_prompt();
        let (row, column) = screen.cursor();
        prop_assert!(screen.text().lines().count() <= 50 && row <= 50 && column <= 200);
    }

    #[test]
    fn excerpts_stay_near_their_limit_and_paging_moves_on(raw in terminal_noise(), from in 0..50usize, limit in 1..60usize) {
        let mut transcript = Transcript::new().unwrap();
        transcript.push(&raw);
        let snapshot = transcript.since(from);
        let (page, ends) = (snapshot.page(limit), snapshot.head_and_tail(limit));
        prop_assert!(page.text.len().max(ends.text.len()) <= limit + 70);
        prop_assert!(page.end > from || page.end == raw.len());
    }
}
