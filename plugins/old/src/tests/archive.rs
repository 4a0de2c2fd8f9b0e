//! Against the real `zip`, `unzip`, `tar` and Python.

use bx_test_support::has_program;
use serde_json::json;

use super::{Project, assert_has};

fn with_tree() -> Project {
    let project = Project::new();
    project.write("src/文档/说明 1.txt", "你好\r\n");
    project.write(
        &format!("src/{}/deep.bin", "long".repeat(50)),
        [0, 255, 1].repeat(50_000),
    );
    project.shell("cd src; mkdir empty; : > zero; echo run > run.sh; chmod 755 run.sh; touch -d @1600000000 run.sh");
    project
}

fn has_tar() -> bool {
    has_program("tar") && has_program("gzip")
}

#[test]
fn what_other_tools_write_is_read() {
    if !has_tar() || !has_program("zip") {
        return;
    }
    for (name, command) in [
        ("a.zip", "zip -qr a.zip src"),
        ("a.zip", "zip -qr0 -fz a.zip src"),
        (
            "a.zip",
            "zip -qrD - src | cat > a.zip; mkdir -p a/src/empty",
        ),
        ("a.zip", "python3 -m zipfile -c a.zip src"),
        ("a.tar.gz", "tar czf a.tar.gz src"),
        (
            "a.tar.gz",
            "tar czf a.tar.gz src; head -c 999 /dev/zero >> a.tar.gz",
        ),
        (
            "a.TGZ",
            "tar czf a.TGZ --format=posix --pax-option=comment=global ./src",
        ),
        ("a.tar", "tar cf a.tar src src/zero"),
        ("a.tar.gz", "python3 -m tarfile -c a.tar.gz src"),
        ("a.zip", "tar czf a.zip src"),
    ] {
        let project = with_tree();
        project.shell(command);
        assert_has(
            &project.ok("archive", json!({"action": "list", "path": name})),
            "src/文档/说明 1.txt (8 bytes)",
        );
        project.ok("archive", json!({"action": "extract", "path": name}));
        assert_eq!(
            project.shell("diff -r src a/src; stat -c %a a/src/run.sh"),
            "755\n",
            "{command}"
        );
    }
}

#[test]
fn what_is_created_is_read_by_other_tools_and_by_itself() {
    if !has_tar() || !has_program("unzip") {
        return;
    }
    for (name, command) in [
        ("a.zip", "unzip -q a.zip -d out"),
        ("a.tar.gz", "tar xzf a.tar.gz -C out"),
        ("a.tar", "tar xf a.tar -C out"),
    ] {
        let project = with_tree();
        project.shell("ln -s ../run.sh src/文档/link; mkdir out");
        let created = project.ok(
            "archive",
            json!({"action": "create", "path": name, "files": ["src", "src/zero"]}),
        );
        assert_has(&created, "Packed 4 files (150012 bytes), 4 folders, 1 link");
        project.shell(command);
        project.ok(
            "archive",
            json!({"action": "extract", "path": name, "destination": "own"}),
        );
        for folder in ["out", "own"] {
            let compare = format!(
                "diff -r --no-dereference src {folder}/src; stat -c '%a %Y' {folder}/src/run.sh"
            );
            assert_eq!(
                project.shell(&compare),
                "755 1600000000\n",
                "{name} in {folder}"
            );
        }
    }
}

#[test]
fn python_reads_chinese_names_in_a_created_zip() {
    let project = with_tree();
    project.ok(
        "archive",
        json!({"action": "create", "path": "a.zip", "files": ["src"]}),
    );
    assert_has(
        &project.shell("python3 -m zipfile -l a.zip"),
        "src/文档/说明 1.txt",
    );
}

#[test]
fn gbk_names_need_the_encoding() {
    if !has_tar() || !has_program("zip") {
        return;
    }
    for (name, command) in [
        ("a.zip", "LC_ALL=C zip -qr a.zip src"),
        ("a.tar", "tar cf a.tar src"),
    ] {
        let project = Project::new();
        project.shell(&format!(
            r#"mkdir src; echo hi > "src/$(printf '\326\320\316\304')"; {command}; rm -r src"#
        ));
        project.refuses(
            "archive",
            json!({"action": "extract", "path": name}),
            "Pass `encoding`",
        );
        project.ok(
            "archive",
            json!({"action": "extract", "path": name, "encoding": "GBK"}),
        );
        assert_eq!(project.read("a/src/中文"), "hi\n");
    }
}

#[test]
fn names_flagged_as_utf8_ignore_the_encoding_and_backslashes_are_folders() {
    let project = Project::new();
    project.shell(r#"python3 -c 'import zipfile; zipfile.ZipFile("a.zip", "w").writestr("目录\\中文", "hi")'"#);
    project.ok(
        "archive",
        json!({"action": "extract", "path": "a.zip", "encoding": "gbk"}),
    );
    assert_eq!(project.read("a/目录/中文"), "hi");
}

#[test]
fn hard_links_and_sparse_files_come_out_whole_without_set_id_bits() {
    if !has_tar() {
        return;
    }
    let project = Project::new();
    project.shell("mkdir src; cd src; echo a > a; chmod 4777 a; ln a b; truncate -s 3M s; echo end >> s; tar cSzf ../a.tgz .");
    project.ok(
        "archive",
        json!({"action": "extract", "path": "a.tgz", "destination": "."}),
    );
    assert_eq!(
        project.shell("cmp s src/s; cat a b; stat -c %a a"),
        "a\na\n755\n"
    );
}

#[test]
fn files_chooses_entries() {
    if !has_tar() {
        return;
    }
    let project = with_tree();
    project.shell("tar czf a.tgz ./src");
    project.ok(
        "archive",
        json!({"action": "extract", "path": "a.tgz", "files": ["src/文档/", "./src/zero"]}),
    );
    assert_eq!(
        project.shell("find a -type f | sort"),
        "a/src/zero\na/src/文档/说明 1.txt\n"
    );
    project.refuses(
        "archive",
        json!({"action": "extract", "path": "a.tgz", "files": ["src/run"]}),
        "no entry src/run",
    );
}

#[test]
fn nothing_is_overwritten_unasked_and_an_archive_leaves_itself_out() {
    let project = Project::new();
    project.write("a", "packed");
    let create = |overwrite| json!({"action": "create", "path": "all.zip", "files": ["."], "overwrite": overwrite});
    project.ok("archive", create(false));
    project.refuses("archive", create(false), "overwrite=true");
    project.ok("archive", create(true));
    assert_eq!(
        project.ok("archive", json!({"action": "list", "path": "all.zip"})),
        "a (6 bytes)"
    );

    project.write("../outside", "kept");
    project.shell("ln -sf ../outside a");
    let extract = |overwrite| json!({"action": "extract", "path": "all.zip", "destination": ".", "overwrite": overwrite});
    project.refuses("archive", extract(false), "overwrite=true");
    project.ok("archive", extract(true));
    assert_eq!(
        (project.read("a"), project.read("../outside")),
        ("packed".into(), "kept".into())
    );
}

#[test]
fn another_format_is_named_as_the_cause() {
    let project = Project::new();
    project.write("a.tar.xz", b"\xfd7zXZ\0");
    project.refuses(
        "archive",
        json!({"action": "extract", "path": "a.tar.xz"}),
        "Other formats",
    );
}

#[test]
fn extracting_to_the_work_dir_says_so() {
    if !has_tar() {
        return;
    }
    let project = Project::new();
    project.shell("touch a; tar cf a.tar a; rm a");
    let arguments = json!({"action": "extract", "path": "a.tar", "destination": "."});
    assert_has(&project.ok("archive", arguments), "to the work dir.");
}

#[test]
fn a_long_list_comes_in_pages() {
    if !has_tar() {
        return;
    }
    let project = Project::new();
    let names: Vec<_> = (0..200).map(|number| format!("{number:0200}")).collect();
    project.shell(&format!("touch {}; tar cf a.tar 0*", names.join(" ")));
    let list = |offset| {
        project.ok(
            "archive",
            json!({"action": "list", "path": "a.tar", "offset": offset}),
        )
    };
    let first = list(0);
    let (lines, note) = first.rsplit_once('\n').unwrap();
    let shown = lines.lines().count();
    assert_eq!(
        note,
        format!("[entries 1-{shown} of 200; continue with offset={shown}]")
    );
    assert_eq!(
        format!("{lines}\n{}", list(shown)).replace(" (0 bytes)", ""),
        names.join("\n")
    );
}
