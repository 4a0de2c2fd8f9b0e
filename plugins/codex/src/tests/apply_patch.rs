use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::Project;

fn input(patch: &str) -> Value {
    json!({"input": patch})
}

fn unified(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

fn envelope(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n")
}

#[track_caller]
fn patched(before: &str, patch: &str) -> String {
    let project = Project::new().with("f", before);
    project.ok("apply_patch", input(patch));
    project.text("f")
}

#[track_caller]
fn refused(before: &str, patch: &str, expected: &str) {
    let project = Project::new().with("f", before);
    project.refuses("apply_patch", input(patch), expected);
    assert_eq!(project.text("f"), before);
}

#[test]
fn an_envelope_adds_changes_moves_and_deletes() {
    let project = Project::new()
        .with("a", "1\n2\n")
        .with("b", "old\n")
        .with("c", [0, 159]);
    let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new/中 文.txt\n+x\n+\n\
        *** Update File: a\n@@\n 1\n-2\n+two\n\n*** Update File: b\n*** Move to: sub/b\n@@\n-old\n+new\n\
        *** Delete File: c\n*** End Patch\nEOF";
    let summary = "\nadded new/中 文.txt +2 -0\nchanged a +1 -1\nmoved b -> sub/b +1 -1\ndeleted c";
    let dry = project.ok("apply_patch", json!({"input": patch, "dry_run": true}));
    assert_eq!(dry, format!("Dry run; the patch applies:{summary}"));
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 3);
    assert_eq!(project.text("a"), "1\n2\n");

    assert_eq!(
        project.ok("apply_patch", input(patch)),
        format!("Applied:{summary}")
    );
    assert_eq!(project.text("new/中 文.txt"), "x\n\n");
    assert_eq!(project.text("a"), "1\ntwo\n");
    assert_eq!(project.text("sub/b"), "new\n");
    assert!(!project.path("b").exists() && !project.path("c").exists());
}

#[test]
fn wrong_or_missing_numbers_are_tolerated() {
    for header in [
        "@@ -2,2 +2,2 @@",
        "@@ -40,9 +41,1 @@ fn x",
        "@@ -1 +1 @@",
        "@@ ... @@",
        "@@",
    ] {
        let patch = unified(&format!("{header}\n b\n-c\n+C\n"));
        assert_eq!(patched("a\nb\nc\nd\n", &patch), "a\nb\nC\nd\n", "{header}");
    }
    let project = Project::new().with("f", "x\n1\n2\n3\nx\n4\n");
    let text = project.ok("apply_patch", input(&unified("@@ -6 +6 @@\n-x\n+y\n")));
    assert_eq!(text, "Applied:\nchanged f +1 -1, hunk 1 found at line 5");
    assert_eq!(project.text("f"), "x\n1\n2\n3\ny\n4\n");
}

#[test]
fn a_patch_as_people_paste_it_gives_the_same_result() {
    for clean in [
        unified("@@ -1,3 +1,3 @@\n a\n \n-b\n+c\n"),
        envelope(" a\n \n-b\n+c\n"),
    ] {
        for patch in [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            format!("Here it is:\n```diff\n{clean}```\n- a remark\n"),
            clean.replace("\n \n", "\n\n"),
            clean.replace(" a\n", " a  \n"),
            clean.trim_end().to_owned(),
            format!("{clean}\n\n"),
        ] {
            assert_eq!(patched("a\n\nb\nz\n", &patch), "a\n\nc\nz\n", "{patch:?}");
        }
    }
}

#[test]
fn headers_of_every_style_name_the_file() {
    for header in [
        "--- f\n+++ f\n",
        "--- f.orig\t2024-01-01 10:00:00\n+++ f\t2024-01-02 10:00:00\n",
        "diff -ru old/f new/f\n--- old/f\n+++ new/f\n",
        "diff --git i/f w/f\nindex 1..2 100644\n--- i/f\n+++ w/f\n",
        "diff --git f f\n--- f\n+++ f\n",
        "diff --git a/f b/f\n",
        "From 1 Mon\nSubject: x\n\n- why\n---\n f | 2 +-\n\ndiff --git a/f b/f\n--- a/f\n+++ b/f\n",
    ] {
        assert_eq!(
            patched("a\n", &format!("{header}@@ -1 +1 @@\n-a\n+b\n")),
            "b\n",
            "{header}"
        );
    }
    let mail = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n-- \n2.47\n\n";
    assert_eq!(
        patched(
            "a\n",
            &(mail.to_owned() + &mail.replace("-a\n+b", "-b\n+c"))
        ),
        "c\n"
    );
}

#[test]
fn a_side_dated_at_the_epoch_is_a_missing_file() {
    let project = Project::new().with("gone", "a\n");
    let (epoch, now) = (
        "1970-01-01 08:00:00.000000000 +0800",
        "2024-01-01 10:00:00.000000000 +0800",
    );
    let patch = format!(
        "--- 1/gone\t{now}\n+++ 2/gone\t{epoch}\n@@ -1 +0,0 @@\n-a\n\
         --- 1/new\t{epoch}\n+++ 2/new\t{now}\n@@ -0,0 +1 @@\n+b\n"
    );
    let text = project.ok("apply_patch", input(&patch));
    assert_eq!(text, "Applied:\ndeleted gone +0 -1\nadded new +1 -0");
}

#[test]
fn copying_without_end_is_refused() {
    let project = Project::new();
    fs::File::create(project.path("f"))
        .unwrap()
        .set_len(60 << 20)
        .unwrap();
    let patch = "diff --git a/f b/g\ncopy from f\ncopy to g\ndiff --git a/g b/g\ndeleted file mode 100644\n";
    project.refuses(
        "apply_patch",
        input(&patch.repeat(100)),
        "more than 512 MiB",
    );
}

#[test]
fn line_endings_and_the_bom_are_kept() {
    for (before, after) in [
        ("a\r\nb\r\n", "a\r\nx\r\ny\r\n"),
        ("0\na\r\nb\r\nc\n", "0\na\r\nx\r\ny\r\nc\n"),
        ("\u{feff}a\nb\n", "\u{feff}a\nx\ny\n"),
        ("a\r\nb", "a\r\nx\r\ny"),
    ] {
        assert_eq!(
            patched(before, &unified("@@ -1,2 +1,3 @@\n a\n-b\n+x\n+y\n")),
            after
        );
        assert_eq!(patched(before, &envelope(" a\n-b\n+x\n+y\n")), after);
    }
    assert_eq!(
        patched("\u{feff}a\n", &envelope("+top\n a\n")),
        "\u{feff}top\na\n"
    );
    assert_eq!(patched("a\r\nb", &envelope("+c\n")), "a\r\nb\r\nc");
}

#[test]
fn encodings_are_kept_and_never_guessed() {
    let patch = envelope("-中\n+文\n");
    let project = Project::new().with("f", b"\xd6\xd0\r\n\xd6\xd0!\r\n");
    project.refuses(
        "apply_patch",
        input(&patch),
        "f: line 1 is not valid UTF-8; pass",
    );
    project.ok("apply_patch", json!({"input": patch, "encoding": "gbk"}));
    assert_eq!(project.bytes("f"), b"\xce\xc4\r\n\xd6\xd0!\r\n");

    let project = Project::new().with("f", b"\xff\xfe\x2d\x4e\n\0");
    project.ok("apply_patch", input(&patch));
    assert_eq!(project.bytes("f"), b"\xff\xfe\x87\x65\n\0");
}

#[test]
fn anchors_and_order_choose_among_equal_lines() {
    let file = "class A:\n  def f():\n    x\nclass B:\n  def f():\n    x\n";
    let (first, second) = (
        file.replacen('x', "y", 1),
        file.replace('x', "y").replacen('y', "x", 1),
    );
    assert_eq!(
        patched(file, &envelope("@@ class B:\n@@   def f\n-    x\n+    y\n")),
        second
    );
    assert_eq!(
        patched(
            file,
            &envelope("@@ class A:\n class A:\n   def f():\n-    x\n+    y\n")
        ),
        first
    );
    assert_eq!(
        patched(file, &envelope("@@\n-    x\n+    y\n*** End of File\n")),
        second
    );
    assert_eq!(
        patched(file, &envelope("@@\n-    x\n+    y\n@@\n class B:\n")),
        first
    );
    assert_eq!(
        patched(file, &envelope(&"@@\n-    x\n+    y\n".repeat(2))),
        file.replace('x', "y")
    );
    assert_eq!(
        patched("a\nb\n", &envelope("@@\n-b\n+B\n@@\n-a\n+A\n")),
        "A\nB\n"
    );
    refused(
        file,
        &envelope("@@\n-    x\n+    y\n"),
        "hunk 1: it fits at line 3 and at line 6",
    );
    refused(
        file,
        &envelope("@@ class C:\n-    x\n"),
        "no line holds `class C:`",
    );
}

#[test]
fn a_bad_patch_is_told_how_to_mend_itself() {
    let file = "a\n\tb\nc\n";
    for (patch, expected) in [
        (
            envelope(" a\n-  b\n c\n"),
            "f: hunk 1: it expects `  b` but line 2 is `\tb`",
        ),
        (envelope("-b\n"), "it expects `b` but line 2 is `\tb`"),
        (envelope("-z\n"), "the file has no line `z`"),
        (envelope(" c\n-d\n"), "it expects `d` after the file's end"),
        (
            envelope("@@\n-a\n+1\n@@\n-a\n+2\n"),
            "hunks 1 and 2 both change line 1",
        ),
        (
            envelope("-a\nc\n+d\n"),
            "line 4 of the patch, `c`: expected",
        ),
        (
            unified("@@\n-a\nc\n+d\n"),
            "line 5 of the patch, `c`: each line of a hunk begins",
        ),
        (
            envelope("-a\n").replace("*** End Patch", ""),
            "may be cut short",
        ),
        (envelope(""), "no hunk follows"),
        ("@@\n-a\n".into(), "put `--- a/PATH`"),
        ("hello".into(), "names no file"),
        (
            "*** Add File: f\n+x\n*** End Patch".into(),
            "f: already exists",
        ),
        (
            "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n".into(),
            "holds more than",
        ),
        (
            "diff --git a/f b/f\nGIT binary patch\n".into(),
            "only changes to text files",
        ),
        (
            "diff --git a/l b/l\nnew file mode 120000\n".into(),
            "a link or submodule",
        ),
    ] {
        refused(file, &patch, expected);
    }
}

#[test]
fn a_miss_points_at_the_place_that_was_meant() {
    let file = "}\nreturn\nfn a\n\tif x\nreturn\nfn b\n\tif x\nreturn\n";
    let hunk = "   if x\n-return\n";
    refused(file, &envelope(hunk), "line 4 is `\tif x`");
    refused(
        file,
        &envelope(&format!("@@ fn b\n{hunk}")),
        "line 7 is `\tif x`",
    );
}

#[test]
fn a_failure_leaves_every_file_as_it_was() {
    for (last, expected) in [
        ("*** Update File: c\n-absent\n", "No file was changed"),
        ("*** Update File: missing\n-x\n", "missing: no such file"),
        ("*** Add File: ../escape\n+x\n", "outside"),
        ("*** Add File: .git/hooks/x\n+x\n", "protected"),
        // This one fails only on writing, after the others are on disk.
        ("*** Update File: z\n-z\n+Z\n", "read-only"),
    ] {
        let project = Project::new()
            .with("a", "a\n")
            .with("b", "b\n")
            .with("c", "c\n")
            .with("z", "z\n");
        fs::set_permissions(project.path("z"), fs::Permissions::from_mode(0o444)).unwrap();
        let patch = format!(
            "*** Update File: a\n-a\n+A\n*** Delete File: b\n*** Add File: d/e\n+e\n{last}*** End Patch"
        );
        project.refuses("apply_patch", input(&patch), expected);
        assert_eq!(
            ["a", "b", "c", "z"].map(|name| project.text(name)),
            ["a\n", "b\n", "c\n", "z\n"]
        );
        assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 4);
    }
}

#[test]
fn modes_and_links_survive() {
    let project = Project::new().with("real", "a\n");
    fs::set_permissions(project.path("real"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("real", project.path("f")).unwrap();
    fs::hard_link(project.path("real"), project.path("twin")).unwrap();
    let text = project.ok("apply_patch", input(&envelope("-a\n+b\n")));
    assert!(text.contains("hard links"), "{text}");
    assert!(project.path("f").is_symlink());
    assert_eq!(project.text("real"), "b\n");
    assert_eq!(
        fs::metadata(project.path("real"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o750
    );
}

#[test]
fn parallel_patches_of_one_file_all_survive() {
    let numbered = |word: &str| (0..10).map(|n| format!("{word} {n}\n")).collect::<String>();
    let project = &Project::new().with("f", numbered("old"));
    std::thread::scope(|scope| {
        for n in 0..10 {
            scope.spawn(move || {
                project.ok(
                    "apply_patch",
                    input(&envelope(&format!("-old {n}\n+new {n}\n"))),
                )
            });
        }
    });
    assert_eq!(project.text("f"), numbered("new"));
}

#[test]
fn a_search_that_would_be_quadratic_is_refused() {
    let line = "x".repeat(100) + "\n";
    let hunk = format!(" {line}").repeat(1000) + "+y\n";
    refused(
        &line.repeat(2000),
        &envelope(&hunk),
        "repeats itself too much",
    );
}

#[test]
fn a_hunk_of_context_alone_locates_the_next() {
    let file = "fn a\n  x\nfn b\n  x\nfn b\n  x\n";
    let patch = envelope("@@\n fn b\n@@\n-  x\n+  y\n");
    assert_eq!(patched(file, &patch), "fn a\n  x\nfn b\n  y\nfn b\n  x\n");
    // A blank line locates nothing.
    refused(
        "x\nx\n",
        &envelope(" \n@@\n-x\n"),
        "it fits at line 1 and at line 2",
    );
}

#[test]
fn a_blank_line_past_the_end_stands_for_the_last_newline() {
    for (hunk, expected) in [
        (" a\n-b\n+B\n \n", "a\nB\n"),
        (" a\n-b\n+B\n \n*** End of File\n", "a\nB\n"),
        ("-b\n-\n+B\n", "a\nB\n"),
        (" b\n \n+c\n", "a\nb\n\nc\n"),
    ] {
        assert_eq!(patched("a\nb\n", &envelope(hunk)), expected, "{hunk}");
        let crlf = expected.replace('\n', "\r\n");
        assert_eq!(patched("a\r\nb\r\n", &envelope(hunk)), crlf, "{hunk}");
    }
}

#[test]
fn plain_punctuation_finds_typographic_and_context_keeps_its_own() {
    let file = "# it’s “x”\nx\n# a\u{a0}b\nx — y\n";
    let patch = envelope("@@ # it's \"x\"\n # a b\n-x - y\n+z\n");
    assert_eq!(patched(file, &patch), "# it’s “x”\nx\n# a\u{a0}b\nz\n");
    assert_eq!(patched("a — b\na - b\n", &envelope("-a - b\n")), "a — b\n");
    refused(
        file,
        &unified("@@\n-x - y\n"),
        "line 4 is `x — y`, which has U+2014",
    );
}

#[test]
fn markers_may_be_indented_where_they_cannot_be_context() {
    let project = Project::new()
        .with("a", "a\n")
        .with("b", "b\n")
        .with("c", "");
    let patch = "  *** Begin Patch \n*** Environment ID: local\n  *** Add File: new \n+new\n\
        \t*** Delete File: c\n  *** Update File: a\n@@\n-a\n+A\n\
        \x20 *** Update File: b\n  *** Move to: d\n@@\n-b\n+B\n  *** End Patch \n";
    project.ok("apply_patch", input(patch));
    assert_eq!(
        ["new", "a", "d"].map(|name| project.text(name)),
        ["new\n", "A\n", "B\n"]
    );
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 3);

    let file = "*** Update File: x\n*** End Patch\nold\n";
    let patch = envelope(" *** Update File: x\n *** End Patch\n-old\n+new\n");
    assert_eq!(patched(file, &patch), file.replace("old", "new"));
}
