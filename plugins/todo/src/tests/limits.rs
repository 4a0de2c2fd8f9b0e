//! What is clipped, skipped or paged.

use serde_json::{Value, json};

use super::project::{Project, column};
use super::{notes, texts};

#[test]
fn a_huge_line_is_clipped() {
    let reply = Project::new()
        .file("a.js", format!("// TODO: {}", "长".repeat(1_750_000)))
        .list(json!({}));
    assert_eq!(
        column(&reply, "text"),
        json!([format!("{}…", "长".repeat(300))])
    );
}

#[test]
fn a_file_past_the_size_limit_is_reported() {
    let text = vec![b'a'; bx_plugin_kit::MAX_FILE_BYTES as usize + 1];
    let reply = Project::sample().file("huge.log", text).list(json!({}));
    assert_eq!(column(&reply, "line"), json!([1, 1, 7]));
    assert!(
        reply.structured()["warnings"][0]
            .as_str()
            .unwrap()
            .contains("huge.log: is larger than 64 MiB")
    );
}

#[test]
fn a_file_with_too_many_markers_is_reported() {
    let project = Project::new()
        .file("full.py", "#TODO\n".repeat(100_000))
        .file("over.py", "#TODO\n".repeat(100_000) + "#FIXME");
    let reply = project.stats(json!({}));
    assert_eq!(
        reply.structured()["full.py"],
        json!({"TODO": 100_000, "FIXME": 0})
    );
    let total = &reply.structured()["[total]"];
    assert_eq!(
        (&total["files"], total["warnings"][0].as_str()),
        (&json!(1), reply.text().lines().last())
    );
    assert!(reply.text().contains("over.py: has over 100000 markers"));
}

#[test]
fn a_marker_is_found_across_the_edge_of_a_read() {
    let lengths = (64 << 10) - 8..(64 << 10) + 16;
    let project = lengths.clone().fold(Project::new(), |project, length| {
        project.file(&format!("{length}.md"), " ".repeat(length) + "FIXME")
    });
    assert_eq!(
        column(&project.list(json!({})), "kind"),
        json!(vec!["FIXME"; lengths.len()])
    );
}

#[test]
fn pages_join_up_to_the_whole_list() {
    let project = Project::new().file("a.py", "# TODO: a rather long remark\n".repeat(2000));
    let (mut lines, mut offset, mut pages) = (Vec::new(), json!(0), 0);
    while !offset.is_null() {
        let reply = project.list(json!({"offset": offset}));
        assert!(reply.text().len() <= 32 << 10);
        assert!(reply.structured().to_string().len() <= 32 << 10);
        assert_eq!(reply.structured()["total"], 2000);
        lines.extend(column(&reply, "line").as_array().unwrap().clone());
        offset = reply.structured()["next_offset"].clone();
        pages += 1;
    }
    assert_eq!((lines, pages), ((1..=2000).map(Value::from).collect(), 5));
    assert_eq!(
        project.list(json!({"limit": 0})).structured(),
        project.list(json!({})).structured()
    );
    assert_eq!(
        column(&project.list(json!({"offset": 1, "limit": 2})), "line"),
        json!([2, 3])
    );
    assert_eq!(
        project
            .list(json!({"limit": 2000}))
            .structured()
            .get("total"),
        None
    );
}

#[test]
fn stats_fit_the_budget_in_both_forms_and_keep_their_totals() {
    let name = |number| format!("{number:0200}.py");
    let project = (0..200).fold(Project::new(), |project, number| {
        project.marked(&[&name(number)])
    });
    let all = project.stats(json!({}));
    let shown = all.structured().as_object().unwrap().len() - 1;
    assert!(all.structured().to_string().len() <= 32 << 10);
    assert_eq!(
        all.structured()["[total]"],
        json!({"TODO": 200, "FIXME": 0, "files": 200, "next_offset": shown})
    );
    assert_eq!(
        project.stats(json!({"limit": 0})).structured(),
        all.structured()
    );
    let whole = project.stats(json!({"limit": 1000}));
    assert_eq!(whole.structured().as_object().unwrap().len(), 200);
    assert!(all.text().len() <= 32 << 10 && all.text().contains("continue with offset="));
    let one = project.stats(json!({"offset": 3, "limit": 1}));
    assert_eq!(one.structured(), &json!({name(3): {"TODO": 1, "FIXME": 0}}));
}

#[test]
fn a_long_owner_stays_in_the_text() {
    for (length, is_owner) in [(100, true), (101, false)] {
        let name = "长".repeat(length);
        let note = &notes("a.md", format!("TODO({name}): a").as_bytes())[0];
        assert_eq!(
            (note.owner.is_some(), note.text.contains(&name)),
            (is_owner, !is_owner)
        );
    }
}

#[test]
fn code_too_deep_in_strings_is_part_of_the_string() {
    for (depth, markers) in [(32, 1), (33, 0)] {
        let code = format!("{}/* TODO */{}", "`${".repeat(depth), "}`".repeat(depth));
        assert_eq!(texts("a.js", &code).len(), markers);
    }
}
