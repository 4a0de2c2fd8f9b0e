use super::{subprocess, text};
use crate::Result;

fn stream(entries: &str, content: &str) -> String {
    format!(
        "<< {entries} /Length {} >>\nstream\n{content}\nendstream",
        content.len()
    )
}

/// A PDF with these pages. Object 3 is its font, and the `others` are numbered from 4.
fn pdf(font: &str, others: &[String], pages: &[&str]) -> Vec<u8> {
    let first_page = 4 + others.len();
    let kids: Vec<_> = (0..pages.len())
        .map(|page| format!("{} 0 R", first_page + 2 * page))
        .collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!(
            "<< /Type /Pages /Kids [{}] /Count {} /MediaBox [0 0 600 800] \
             /Resources << /Font << /F 3 0 R >> /XObject << /X 4 0 R >> >> >>",
            kids.join(" "),
            pages.len()
        ),
        format!("<< /Type /Font {font} >>"),
    ];
    objects.extend_from_slice(others);
    for content in pages {
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /Contents {} 0 R >>",
            objects.len() + 2
        ));
        objects.push(stream(
            "",
            &format!("BT /F 10 Tf 12 TL 50 700 Td {content} ET"),
        ));
    }
    let (mut file, size) = ("%PDF-1.4\n".to_owned(), objects.len() + 1);
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!(
        "{file}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
    .into()
}

const HELVETICA: &str = "/Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding";

fn read(bytes: Vec<u8>, pages: &str, budget: usize) -> Result<String> {
    text(bytes, pages, budget, &|| false)
}

fn only_page(font: &str, others: &[String], content: &str) -> String {
    let text = read(pdf(font, others, &[content]), "all", 9999).unwrap();
    text.trim_start_matches("[page 1]\n")
        .trim_end_matches("\n[1 page in all]")
        .into()
}

#[test]
fn pages_are_chosen_and_continued() {
    let file = pdf(HELVETICA, &[], &["(one) Tj", "", "(three) Tj"]);
    assert_eq!(
        read(file.clone(), "2-", 999).unwrap(),
        "[page 2 has no text; it may be blank, a scan or a drawing]\n[page 3]\nthree\n[3 pages in all]"
    );
    assert_eq!(
        read(file.clone(), "all", 20).unwrap(),
        "[page 1]\none\n[3 pages in all; continue with pages=2-3]"
    );
    assert_eq!(
        read(file.clone(), "4", 999).unwrap_err(),
        "has 3 pages; page 4 is past its end"
    );
    assert!(
        read(file[..30].into(), "all", 999)
            .unwrap_err()
            .contains("cut short")
    );
}

#[test]
fn positions_become_spaces_and_lines() {
    for (content, expected) in [
        ("[(W) 80 (ord) -250 (gap)] TJ", "Word gap"),
        ("(a) Tj (b-c) ' 0 -30 Td (caf\\351) Tj", "a\nb-c\n\ncafé"),
        (
            "(2) Tj /F 7 Tf 4 Ts (31) Tj /F 10 Tf 0 Ts ( bits) Tj",
            "2^31 bits",
        ),
        ("(name) Tj 200 0 Td (value) Tj", "name  value"),
        (
            "0 1 -1 0 50 50 Tm (up) Tj 11 0 Td (right) Tj T* (next) Tj",
            "upright\nnext",
        ),
        (
            "(a) Tj ET q 1 0 0 1 0 -12 cm BT 50 700 Td (b) Tj ET Q BT 56 688 Td (c) Tj",
            "a\nbc",
        ),
    ] {
        assert_eq!(only_page(HELVETICA, &[], content), expected, "{content}");
    }
}

#[test]
fn codes_become_text_in_every_kind_of_font() {
    let composite = |encoding| {
        format!("/Subtype /Type0 /Encoding /{encoding} /DescendantFonts [<< /W [1 [500]] >>]")
    };
    let map = stream(
        "",
        "begincmap 1 beginbfchar <0001> <4E2D> endbfchar 1 beginbfrange <0002> <0003> <0061> endbfrange endcmap",
    );
    let program = stream("", "/Encoding 256 array\ndup 1 /alpha put\nreadonly def");
    for (font, other, content, expected) in [
        (
            composite("Identity-H") + " /ToUnicode 4 0 R",
            &map,
            "<000100020003> Tj",
            "中ab",
        ),
        (composite("GBK-EUC-H"), &map, "<D6D0CEC441> Tj", "中文A"),
        (
            composite("UniJIS-UCS2-V"),
            &map,
            "<3042> Tj 0 -10 Td <3044> Tj",
            "あい",
        ),
        (
            "/Encoding << /Differences [1 /fi /uni4E2D /f_f.alt] >>".into(),
            &map,
            "<01020341> Tj",
            "fi中ffA",
        ),
        (
            "/FontDescriptor << /FontFile 4 0 R >>".into(),
            &program,
            "<0141> Tj",
            "αA",
        ),
        (
            composite("Identity-H"),
            &map,
            "<00010002> Tj",
            "[page 1 cannot be read: its fonts do not say which characters they draw]",
        ),
    ] {
        assert_eq!(
            only_page(&font, std::slice::from_ref(other), content),
            expected,
            "{font}"
        );
    }
}

#[test]
fn filled_fields_follow_the_text() {
    let fields = "/Annots [<< /T (Name) /V <FEFF4E2D> >> << /T (Empty) /V () >> \
        << /Parent 4 0 R /AS /Off >> << /Parent 4 0 R /AS /Large >>]";
    let file = pdf(
        HELVETICA,
        &["<< /T (Size) /V /Large >>".into()],
        &["(Order) Tj"],
    );
    let file = String::from_utf8(file)
        .unwrap()
        .replace("/Contents", &format!("{fields} /Contents"));
    assert_eq!(
        read(file.into(), "1", 999).unwrap(),
        "[page 1]\nOrder\nName: 中\nSize: Large\n[1 page in all]"
    );
}

#[test]
fn a_form_that_draws_itself_is_drawn_once() {
    let form = stream("/Subtype /Form", "BT (inner) Tj ET /X Do");
    assert_eq!(only_page(HELVETICA, &[form], "ET /X Do BT"), "inner");
}

#[test]
fn a_parser_that_runs_away_does_not_take_its_caller_along() {
    fn recurse(depth: u64) -> u64 {
        if std::hint::black_box(depth) == u64::MAX {
            0
        } else {
            std::hint::black_box(recurse(depth + 1)) + 1
        }
    }
    let never = &|| false;
    let greedy = subprocess::run(
        || Ok(std::hint::black_box(vec![1_u8; 1 << 30]).len().to_string()),
        never,
    );
    assert!(greedy.unwrap_err().contains("256 MiB"));
    assert!(
        subprocess::run(|| Ok(recurse(0).to_string()), never)
            .unwrap_err()
            .contains("damaged")
    );
    let endless = || loop {
        std::hint::spin_loop();
    };
    assert_eq!(subprocess::run(endless, &|| true).unwrap_err(), "cancelled");
}
