use serde_json::json;

use super::{Project, assert_has};

fn with_skills() -> Project {
    let project = Project::new();
    project.write(
        ".agents/skills/pdf/SKILL.md",
        "---\nname: pdf-tools\ndescription: >\n  Fills\n  forms\nversion: 1\n---\nBody",
    );
    project.write(".agents/skills/pdf/docs/forms.md", "表单");
    project.write(
        ".devin/skills/team/部署/skill.md",
        "\u{feff}---\r\ndescription: Use when: shipping\r\n---\r\nShip",
    );
    project.write(
        ".claude/skills/other/SKILL.md",
        "---\nname: PDF tools\ndescription: \"Same name\"\n---\n",
    );
    project.write("data/plain/SKILL.md", "No front matter");
    project.shell("ln -s ../../.agents/skills/pdf .claude/skills/linked");
    project
}

#[test]
fn skills_are_listed_once_each_however_they_were_saved() {
    assert_eq!(
        with_skills().ok("read_skill", json!({})),
        "pdf-tools: Fills forms\n部署: Use when: shipping\nPDF-tools-2: Same name\nplain: (no description)"
    );
    assert_has(&Project::new().ok("read_skill", json!({})), "No skills");
}

#[test]
fn a_skill_and_its_files_are_read() {
    let project = with_skills();
    for name in ["pdf-tools", "PDF Tools", "pdf"] {
        assert_has(
            &project.ok("read_skill", json!({"name": name})),
            "Body\n[Skill folder: .agents/skills/pdf. Other files, for read_skill's `file`: docs/forms.md]",
        );
    }
    assert_eq!(
        project.ok(
            "read_skill",
            json!({"name": "pdf", "file": "docs/forms.md"})
        ),
        "表单"
    );
    project.refuses(
        "read_skill",
        json!({"name": "absent"}),
        "no skill named absent",
    );

    project.write("data/plain/SKILL.md", b"\xd6\xd0\xce\xc4");
    project.refuses("read_skill", json!({"name": "plain"}), "`encoding`");
    assert_has(
        &project.ok("read_skill", json!({"name": "plain", "encoding": "gbk"})),
        "中文",
    );
}

#[test]
fn nothing_outside_is_read_and_no_fifo_is_waited_on() {
    let project = with_skills();
    let listed = project.ok("read_skill", json!({}));
    project.write("../outside/SKILL.md", "secret");
    project.write("private.txt", "secret");
    project.shell("ln -s ../../outside data/out; mkdir data/pipe; mkfifo data/pipe/SKILL.md");
    assert_eq!(project.ok("read_skill", json!({})), listed);
    for file in ["../../private.txt", "../out/SKILL.md"] {
        project.refuses(
            "read_skill",
            json!({"name": "plain", "file": file}),
            "outside",
        );
    }
}

#[test]
fn each_skill_is_a_prompt_and_new_ones_appear() {
    let project = with_skills();
    let prompts = || {
        project.plugin.manifest().unwrap()["prompts"]
            .as_array()
            .unwrap()
            .clone()
    };
    assert_eq!(
        (prompts().len(), &prompts()[0]["description"]),
        (4, &json!("Fills forms"))
    );
    project.write("data/skills/new/SKILL.md", "Fresh");
    assert_eq!(prompts().len(), 5);
    let reply = project.plugin.prompt("new", json!({"task": "try it"}));
    assert_eq!(
        reply.text(),
        "Fresh\n[Skill folder: data/skills/new]\n\nTask: try it"
    );
}

#[test]
fn a_list_that_a_limit_cut_says_so() {
    let project = Project::new();
    let list = || project.ok("read_skill", json!({}));
    for number in 0..500 {
        project.write(&format!(".agents/skills/{number}/SKILL.md"), "");
    }
    project.shell("ln -s .agents .claude");
    assert_eq!(list().lines().count(), 500);
    project.write("data/last/SKILL.md", "");
    assert!(
        list()
            .lines()
            .nth(500)
            .unwrap()
            .starts_with("[Skills may be missing")
    );

    project.shell("rm -r .agents data/last; cd data; touch $(seq 1000)");
    assert_eq!(list().lines().count(), 1);
    project.write("data/1001", "");
    assert_has(&list(), "may be missing");
}

#[test]
fn front_matter_is_read_within_its_limits() {
    let project = Project::new();
    let (name, description) = ("n".repeat(64), "d".repeat(1024));
    let aliases: String = (1..9)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (folder, matter) in [
        ("a", format!("name: {name}n\ndescription: {description}d")),
        ("b", format!("x: {}\nname: late", "x".repeat(8192))),
        // Too large as YAML, so it is read line by line.
        (
            "c",
            format!("a0: &a0 [x, x, x]\n{aliases}description: 'quoted'"),
        ),
    ] {
        project.write(
            &format!("data/{folder}/SKILL.md"),
            format!("---\n{matter}\n---\n"),
        );
    }
    assert_eq!(
        project.ok("read_skill", json!({})),
        format!("{name}: {description}…\nb: (no description)\nc: 'quoted'")
    );
}

fn prompt_names(project: &Project) -> Vec<String> {
    let manifest = project.plugin.manifest().unwrap();
    let prompts = manifest["prompts"].as_array().unwrap().iter();
    prompts
        .map(|it| it["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_skill_can_be_for_the_user_or_the_model_alone() {
    for (yes, no) in [("true", "false"), ("\"True\"", "No # background")] {
        let project = Project::new();
        project.write(
            ".claude/skills/deploy/SKILL.md",
            format!("---\r\ndescription: Use when: shipping\r\ndisable-model-invocation: {yes}\r\n---\r\nShip"),
        );
        project.write(".claude/skills/deploy/steps.md", "Steps");
        project.write(
            ".claude/skills/style/SKILL.md",
            format!("---\ndescription: Style\nuser-invocable: {no}\ndisable-model-invocation: false\n---\n"),
        );
        assert_eq!(project.ok("read_skill", json!({})), "style: Style");
        assert_eq!(prompt_names(&project), ["deploy"]);
        assert_has(project.plugin.prompt("deploy", json!({})).text(), "Ship");
        for file in ["", "./SKILL.md"] {
            project.refuses(
                "read_skill",
                json!({"name": "deploy", "file": file}),
                "Only the user",
            );
        }
        assert_eq!(
            project.ok("read_skill", json!({"name": "deploy", "file": "steps.md"})),
            "Steps"
        );
    }
}

#[test]
fn placeholders_take_the_task() {
    let project = Project::new();
    let front_matter = "---\ndescription: >\n  Fixes\nargument-hint: [issue] [branch]\narguments:\n  - issue\n  - branch\n---\n";
    for (body, task, expected) in [
        (
            "Fix $ARGUMENTS。",
            "#12 'a b'",
            "Fix #12 'a b'。\n[Skill folder: data/fix]",
        ),
        (
            "$1|$ARGUMENTS[0]|$2",
            "#12 'a b'",
            "a b|#12|$2\n[Skill folder: data/fix]",
        ),
        (
            "$issue|$branch|$issues",
            "$1",
            "$1||$issues\n[Skill folder: data/fix]",
        ),
        (
            r"\$0 \\$0 \$HOME",
            "don't",
            "$0 \\\\don't \\$HOME\n[Skill folder: data/fix]",
        ),
        ("Fix $ARGUMENTS.", "", "Fix .\n[Skill folder: data/fix]"),
        (
            "Costs $5",
            "a",
            "Costs $5\n[Skill folder: data/fix]\n\nTask: a",
        ),
    ] {
        project.write("data/fix/SKILL.md", format!("{front_matter}{body}"));
        let reply = project.plugin.prompt("fix", json!({"task": task}));
        assert_eq!(reply.text(), format!("{front_matter}{expected}"));
    }
    let manifest = project.plugin.manifest().unwrap();
    assert_eq!(
        manifest["prompts"][0]["description"],
        "Fixes (task: [issue] [branch])"
    );

    project.write("data/fix/SKILL.md", "${CLAUDE_SKILL_DIR}/run $ARGUMENTS");
    assert_has(
        &project.ok("read_skill", json!({"name": "fix", "task": "7"})),
        "/work/data/fix/run 7\n",
    );
    assert_has(
        &project.ok("read_skill", json!({"name": "fix"})),
        "Pass them as `task`",
    );
}

#[test]
fn the_users_skills_follow_the_projects_and_each_is_listed_once() {
    let project = Project::new();
    for (folder, description) in [
        ("../home/skills/own", "Own"),
        ("../home/skills/review", "The user's"),
        ("../dotfiles/linked", "Linked"),
        (".agents/skills/review", "The project's"),
        (".claude/skills/review", "The project's"),
    ] {
        project.write(
            &format!("{folder}/SKILL.md"),
            format!("---\ndescription: {description}\n---\n"),
        );
    }
    project.write("../dotfiles/linked/more.md", "More");
    project.write("../dotfiles/secret", "secret");
    project.shell(
        "ln -s ../../dotfiles/linked ../home/skills/linked; ln -s ../../../home/skills/own .claude/skills/own
         mkdir ../home/skills/same; ln -s ../own/SKILL.md ../home/skills/same/",
    );
    assert_eq!(
        project.ok("read_skill", json!({})),
        "review: The project's\nlinked: Linked\nown: Own"
    );
    assert_eq!(prompt_names(&project), ["review", "linked", "own"]);
    assert_has(
        &project.ok("read_skill", json!({"name": "linked"})),
        "/dotfiles/linked. Other files, for read_skill's `file`: more.md]",
    );
    assert_eq!(
        project.ok("read_skill", json!({"name": "linked", "file": "more.md"})),
        "More"
    );
    project.refuses(
        "read_skill",
        json!({"name": "linked", "file": "../secret"}),
        "outside",
    );
}
