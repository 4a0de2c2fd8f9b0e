use serde_json::json;

use super::{Project, assert_has};

fn write(project: &Project, name: &str, content: &str) -> String {
    project.ok(
        "memory",
        json!({"action": "write", "name": name, "content": content}),
    )
}

#[test]
fn a_note_is_written_replaced_listed_and_deleted() {
    let project = Project::new();
    assert_eq!(write(&project, "Plan", "one"), "Saved note Plan.");
    assert_eq!(
        write(&project, "plan ", "two\r\n三\0"),
        "Replaced note plan."
    );
    assert_eq!(
        project.ok("memory", json!({"action": "read", "name": "PLAN"})),
        "two\r\n三\0"
    );
    assert!(
        project
            .ok("memory", json!({"action": "list"}))
            .starts_with("plan (9 bytes, 20")
    );
    project.ok("memory", json!({"action": "delete", "name": "plan"}));
    for action in ["read", "delete"] {
        project.refuses(
            "memory",
            json!({"action": action, "name": "plan"}),
            "no note named plan",
        );
    }
}

#[test]
fn a_bad_write_keeps_the_old_note() {
    let project = Project::new();
    write(&project, "a", "kept");
    project.refuses(
        "memory",
        json!({"action": "write", "name": "a"}),
        "needs `content`",
    );
    project.refuses(
        "memory",
        json!({"action": "write", "content": "x"}),
        "needs `name`",
    );
    project.refuses(
        "memory",
        json!({"action": "write", "name": "长".repeat(201), "content": "x"}),
        "1 to 200 characters",
    );
    let huge = "x".repeat(1024 * 1024 + 1);
    project.refuses(
        "memory",
        json!({"action": "write", "name": "a", "content": huge}),
        "limit",
    );
}

#[test]
fn notes_belong_to_a_work_dir_however_it_is_spelled() {
    let project = Project::new();
    write(&project, "a", "mine");
    project.shell("ln -s work ../link; mkdir ../other");
    let read_in = |folder| {
        let plugin = project
            .plugin
            .clone()
            .work_dir(project.outer.path().join(folder));
        plugin.call("memory", json!({"action": "read", "name": "a"}))
    };
    assert_eq!(read_in("link").text(), "mine");
    assert!(read_in("other").is_error());
}

#[test]
fn search_finds_chinese_words_and_ignores_case_and_width() {
    let project = Project::new();
    write(&project, "db", "# Notes\n我们的数据库使用ＳＱＬite存储");
    write(&project, "部署", "Deploy on Friday, 100% sure");
    write(&project, "long", &format!("{}needle", "草".repeat(500)));
    let search = |query: &str| project.ok("memory", json!({"action": "search", "query": query}));
    for query in ["数据", "库", "sqlite", "存储　notes"] {
        assert!(search(query).starts_with("db: "), "{query}");
    }
    assert_eq!(search("数据"), "db: 我们的数据库使用ＳＱＬite存储");
    assert_eq!(search("部署"), "部署: Deploy on Friday, 100% sure");
    assert_eq!(search("%"), search("部署"));
    assert_eq!(
        search("needle"),
        format!("long: …{}needle", "草".repeat(40))
    );
    assert_has(&search("数据 friday"), "No note");
    project.refuses(
        "memory",
        json!({"action": "search", "query": "a ".repeat(33)}),
        "more than 32 words",
    );
}

#[test]
fn a_long_note_comes_in_pages() {
    let project = Project::new();
    write(&project, "a", &"字".repeat(12_000));
    assert_has(
        &project.ok("memory", json!({"action": "read", "name": "a"})),
        "offset=10581",
    );
    let rest = project.ok(
        "memory",
        json!({"action": "read", "name": "a", "offset": 10_581}),
    );
    assert_eq!(rest, "字".repeat(12_000 - 10_581));
}

#[test]
fn commas_separate_words_and_null_is_one() {
    let project = Project::new();
    project.ok(
        "memory",
        json!({"action": "write", "name": "db", "content": "我们的数据库 is null"}),
    );
    project.refuses(
        "memory",
        json!({"action": "write", "name": "db", "content": "null"}),
        "needs `content`",
    );
    for query in ["数据库，我们", "数据库、我们", "null"] {
        assert_has(
            &project.ok("memory", json!({"action": "search", "query": query})),
            "db: ",
        );
    }
}
