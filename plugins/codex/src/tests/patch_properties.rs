use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::{Project, seeded};
use crate::patch;

/// Each file's text, and whether it is executable.
type Tree = BTreeMap<String, (String, bool)>;

fn name() -> impl Strategy<Value = String> {
    let folder = select(&["", "a/", "b/", "my dir/", "目录/"][..]);
    let file = select(
        &[
            "f",
            "g.txt",
            "x y",
            "x b",
            "中文.md",
            "q\"uote",
            "tab\there",
            "-n",
            "end ",
        ][..],
    );
    (folder, file).prop_map(|(folder, file)| format!("{folder}{file}"))
}

fn line() -> impl Strategy<Value = String> {
    let awkward = [
        "",
        " ",
        "x",
        "x ",
        "- ",
        "-- a/f",
        "++ b/f",
        "@@ -1 +1 @@",
        "\\ No",
        "*** End Patch",
        "é\r中",
    ];
    let text = prop_oneof![select(awkward.to_vec()).prop_map(String::from), "[a-z]{8}"];
    (text, select(&["\n", "\n", "\r\n"][..])).prop_map(|(text, ending)| text + ending)
}

/// A file before and after some edits; each side may have a BOM, a last newline and a mode.
fn versions() -> impl Strategy<Value = [(String, bool); 2]> {
    let lines = vec((line(), select(&[3, 3, 3, 3, 3, 3, 3, 3, 1, 2][..])), 0..25);
    let lines = prop_oneof![1 => Just(Vec::new()), 8 => lines];
    let form = || [0.2; 3].map(proptest::bool::weighted);
    (lines, form(), form()).prop_map(|(lines, old, new)| {
        [(1, old), (2, new)].map(|(side, [bom, unterminated, executable])| {
            let mut text = String::from(if bom { "\u{feff}" } else { "" });
            text.extend(
                lines
                    .iter()
                    .filter(|(_, sides)| sides & side != 0)
                    .map(|(line, _)| &line[..]),
            );
            if unterminated && text.ends_with('\n') {
                text.pop();
            }
            (text, executable)
        })
    })
}

fn trees() -> impl Strategy<Value = [Tree; 2]> {
    btree_map(name(), (versions(), 0..6, name()), 1..8).prop_map(|files| {
        let [mut before, mut after] = [Tree::new(), Tree::new()];
        for (name, ([old, new], fate, other_name)) in files {
            if fate != 0 {
                before.insert(name.clone(), old.clone());
            }
            match fate {
                1 => {}
                2 => after.extend([(other_name, new)]),
                3 => after.extend([(other_name, old), (name, new)]),
                _ => after.extend([(name, new)]),
            }
        }
        [before, after]
    })
}

fn plant(tree: &Tree) -> Project {
    tree.iter()
        .fold(Project::new(), |project, (name, (text, executable))| {
            let project = project.with(name, text);
            let mode = if *executable { 0o755 } else { 0o644 };
            fs::set_permissions(project.path(name), fs::Permissions::from_mode(mode)).unwrap();
            project
        })
}

fn harvest(root: &Path, folder: &Path, tree: &mut Tree) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            harvest(root, &path, tree);
        } else {
            let executable = path.metadata().unwrap().permissions().mode() & 0o100 != 0;
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            tree.insert(
                name.into(),
                (fs::read_to_string(&path).unwrap(), executable),
            );
        }
    }
}

fn git_diff(trees: [&Project; 2], options: &[&str]) -> String {
    let store = tempfile::tempdir().unwrap();
    let git = |project: &Project, arguments: &[&str]| {
        let output = Command::new("git")
            .args(arguments)
            .current_dir(project.path(""))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", store.path())
            .env("GIT_WORK_TREE", project.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git(trees[0], &["init", "--template="]);
    let [old, new] = trees.map(|project| {
        _ = fs::remove_file(store.path().join("index"));
        git(project, &["add", "--all"]);
        git(project, &["write-tree"])
    });
    git(
        trees[0],
        &[&["diff"], options, &[old.trim(), new.trim()]].concat(),
    )
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn what_git_diff_wrote_yields_the_second_tree(
        [before, after] in trees(),
        context in select(&["-U3", "-U1"][..]),
        style in select(&["-M", "-C", "--no-renames", "--no-prefix"][..]),
    ) {
        prop_assume!(before != after);
        let project = plant(&before);
        let diff = git_diff([&project, &plant(&after)], &[context, style]);
        let reply = project.plugin().call("apply_patch", json!({"input": diff}));
        prop_assert!(!reply.is_error(), "{}\n{diff:?}", reply.text());
        let mut result = Tree::new();
        harvest(&project.path(""), &project.path(""), &mut result);
        prop_assert_eq!(result, after, "{:?}", diff);
    }
}

fn garbage() -> impl Strategy<Value = String> {
    let pieces = [
        "diff --git a/f b/f",
        "diff --git \"a/\\3",
        "diff --git 中 文x",
        "--- a/f\n+++ b/f\n@@",
        "--- /dev/null",
        "+++ \"\\777\"",
        "@@ -1,2 +1,2 @@",
        "@@ -0,0 +1 @@",
        "@@ -4294967295,18446744073709551615 +1 @@",
        "@@ a",
        "@@",
        " a",
        " b",
        "-a",
        "-b",
        "+a",
        "+中\r",
        "-\u{feff}a",
        "-",
        "+",
        "",
        "\r",
        "\\ No newline",
        "rename from f",
        "rename to \"",
        "new mode 9",
        "*** Begin Patch",
        "*** Update File: f",
        "*** Add File:",
        "*** Move to: g",
        "*** End of File",
        "*** End Patch",
    ];
    let frame = select(
        &[
            ("", ""),
            ("--- f\n+++ f\n@@\n", ""),
            ("*** Update File: f\n", "\n*** End Patch"),
        ][..],
    );
    let in_hunk = select(pieces[6..23].to_vec()).prop_map(String::from);
    let line = prop_oneof![20 => in_hunk, 4 => select(pieces.to_vec()).prop_map(String::from), 1 => ".{0,8}"];
    (frame, vec(line, 0..9))
        .prop_map(|((head, tail), lines)| format!("{head}{}{tail}", lines.join("\n")))
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn garbage_never_panics_or_invents_text(input in garbage(), text in "\u{feff}?((a|b|)\r?\n){0,5}a?") {
        for file in patch::parse(&patch::normalize(&input)).unwrap_or_default() {
            if let Ok(patched) = patch::apply(&text, &file.hunks) {
                let is_known = |c: char| c == '\n' || text.contains(c) || input.contains(c);
                prop_assert!(patched.text.chars().all(is_known));
            }
        }
    }
}
