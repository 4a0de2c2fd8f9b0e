use bx_plugin_kit::DEFAULT_BUDGET;
use serde_json::{Value, json};

use super::Project;

fn read(project: &Project, mut arguments: Value) -> String {
    arguments["path"] = "f".into();
    project.ok("read_file", arguments)
}

#[test]
fn a_whole_read_numbers_lines_and_ends_with_the_hash() {
    assert_eq!(
        read(&Project::new().with("f", "abc"), json!({})),
        "1\tabc\n[hash ba7816bf8f01]"
    );
    assert_eq!(
        read(&Project::new().with("f", ""), json!({})),
        "[empty file; hash e3b0c44298fc]"
    );
}

#[test]
fn slices_say_how_to_go_on() {
    let project = Project::new().with("f", "1\n2\n3\n");
    assert_eq!(
        read(&project, json!({"offset": 2, "limit": 1})),
        "2\t2\n[lines 2-2 of 3; continue with offset=3]"
    );
    assert_eq!(
        read(&project, json!({"offset": 2, "limit": 2})),
        "2\t2\n3\t3\n[end of file]"
    );
    assert_eq!(read(&project, json!({"tail": 1})), "3\t3\n[end of file]");
    assert_eq!(
        read(&project, json!({"tail": u64::MAX, "offset": 0, "limit": 0})),
        read(&project, json!({}))
    );
    for offset in [4, u64::MAX] {
        project.refuses(
            "read_file",
            json!({"path": "f", "offset": offset}),
            "f has 3 lines",
        );
    }
    project.refuses(
        "read_file",
        json!({"path": "f", "offset": 2, "tail": 1}),
        "not both",
    );
}

#[test]
fn however_a_file_is_saved_it_reads_the_same() {
    for (bytes, encoding) in [
        (&b"\xEF\xBB\xBF\xE4\xB8\xAD\r\nb\r\n"[..], None),
        (b"\xFF\xFE\x2D\x4E\r\0\n\0b\0", None),
        (b"\x4E\x2D\0\n\0b", Some("UTF-16BE")),
        (b"\xD6\xD0\nb", Some("gbk")),
    ] {
        let text = read(
            &Project::new().with("f", bytes),
            json!({"encoding": encoding}),
        );
        assert!(text.starts_with("1\t中\n2\tb\n[hash"), "{text}");
    }
}

#[test]
fn the_encoding_setting_is_the_default() {
    let plugin = |project: &Project, label| project.plugin().settings(json!({"encoding": label}));
    let project = Project::new().with("f", b"ok\n\xD6\xD0");
    project.refuses(
        "read_file",
        json!({"path": "f"}),
        "f: line 2 is not valid UTF-8; pass the file's `encoding`",
    );
    assert!(
        plugin(&project, "gbk")
            .call("read_file", json!({"path": "f"}))
            .text()
            .contains("2\t中")
    );
    assert!(
        plugin(&project, "klingon")
            .manifest()
            .unwrap_err()
            .contains("unknown encoding")
    );
}

/// The last number of the note that holds `name=`.
fn hinted(note: &str, name: &str) -> Option<u64> {
    let (_, rest) = note.split_once(&format!("{name}="))?;
    rest.split([' ', ']']).next()?.parse().ok()
}

#[test]
fn following_the_notes_yields_every_character_once() {
    let content = format!("a\n{}\n{}", "中".repeat(40_000), "文字\n".repeat(9_000));
    for content in [
        content.replace('\n', "\r\n"),
        format!("x{}\n", "中".repeat(25_000)),
    ] {
        let project = Project::new().with("f", &content);
        let (mut seen, mut arguments) = (String::new(), json!({}));
        loop {
            let page = read(&project, arguments);
            assert!(page.len() <= DEFAULT_BUDGET);
            let (lines, note) = page.rsplit_once('\n').unwrap();
            lines
                .lines()
                .for_each(|line| seen.extend([line.split_once('\t').unwrap().1, "\n"]));
            if hinted(note, "column").is_some() {
                seen.pop();
            }
            let Some(offset) = hinted(note, "offset") else {
                break;
            };
            arguments = json!({"offset": offset, "column": hinted(note, "column")});
        }
        assert!(seen == content.replace('\r', ""));
    }
}

#[test]
fn a_large_file_is_streamed() {
    let content: String = (1..=40_000).map(|line| format!("{line:>99}\n")).collect();
    let utf16 = format!("\u{FEFF}{content}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    let line = |number: u32| format!("{number}\t{number:>99}\n");
    for bytes in [content.into_bytes(), utf16] {
        let project = Project::new().with("f", bytes);
        let slice = read(&project, json!({"offset": 30_000, "limit": 1}));
        assert_eq!(
            slice,
            line(30_000) + "[lines 30000-30000; continue with offset=30001]"
        );
        assert_eq!(
            read(&project, json!({"tail": 1})),
            line(40_000) + "[end of file]"
        );
        assert!(read(&project, json!({"tail": 39_000})).starts_with(&line(1001)));
        assert!(
            project
                .plugin()
                .call_until("read_file", json!({"path": "f", "tail": 1}), || true)
                .is_error()
        );
    }
}

#[test]
fn an_image_is_sent_as_one_and_other_binaries_are_refused() {
    let gif = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xFF\xFF\xFF\x2C\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0\x3B";
    let project = Project::new()
        .with("a", gif)
        .with("heavy", [&gif[..], &vec![0; 5 << 20]].concat())
        .with("cut", b"\x89PNG\r\n\x1a\n\0")
        .with("b", b"\x7fELF\0");
    let content = |path| {
        project
            .plugin()
            .call("read_file", json!({"path": path}))
            .json()["content"]
            .clone()
    };
    assert_eq!(
        content("a"),
        json!([{"type": "image", "data": "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=", "mimeType": "image/gif"}])
    );
    let heavy = content("heavy");
    assert_eq!(
        (&heavy[0]["mimeType"], &heavy[1]["text"]),
        (
            &json!("image/png"),
            &json!("[compressed again to fit in 5 MB]")
        )
    );
    project.refuses(
        "read_file",
        json!({"path": "cut"}),
        "cut: is a PNG image that is cut short",
    );
    project.refuses("read_file", json!({"path": "b"}), "b: is binary");
}

#[test]
fn a_wrong_path_gets_advice() {
    let project = Project::new().with("src/README.md", "");
    project.refuses(
        "read_file",
        json!({"path": "src/readme.md"}),
        "did you mean src/README.md?",
    );
    project.refuses("read_file", json!({"path": "no/such"}), "file_glob_search");
    project.refuses("read_file", json!({"path": "src"}), "list_directory");
}

#[test]
fn several_files_share_the_budget_and_fail_alone() {
    let project = Project::new()
        .with("large", "line\n".repeat(20_000))
        .with("small", "abc");
    let text = project.ok(
        "read_multiple_files",
        json!({"paths": ["large", "missing", "small"]}),
    );
    assert!(
        (DEFAULT_BUDGET - 1000..=DEFAULT_BUDGET).contains(&text.len()),
        "{}",
        text.len()
    );
    assert!(text.starts_with("==> large <==\n1\tline\n"));
    assert!(text.contains("]\n==> missing <==\n[error: missing: no such file"));
    assert!(text.ends_with("==> small <==\n1\tabc\n[hash ba7816bf8f01]"));
    project.refuses(
        "read_multiple_files",
        json!({"paths": vec!["small"; 101]}),
        "1 to 100",
    );
}
