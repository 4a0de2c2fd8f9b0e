//! What cannot be installed or packed changes nothing.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{greeter, greeting, install, pack, pack_manifest, plugin_dir, zip};
use crate::support::{Sandbox, assert_contains};

#[test]
fn a_bad_file_leaves_the_installed_version_as_it_is() {
    let sandbox = Sandbox::new();
    let good = pack(&sandbox, "1.0", "");
    install(&sandbox, &[&good, "--yes"]).success();
    let before = plugin_dir(&sandbox);
    let refuse = |file: &str, cause: &str| {
        assert_contains(&install(&sandbox, &[file, "--yes"]).failure(), cause);
        assert_eq!(plugin_dir(&sandbox), before, "{cause}");
    };
    let (manifest, source) = (
        pack_manifest("greeter", "greeter.py", json!({})),
        greeter("9", "", ""),
    );
    let outside = sandbox.path("work/outside");
    for (more, cause) in [
        (
            "archive.writestr('a/../../../../../work/outside', '')",
            "leaves its folder",
        ),
        (r"archive.writestr('..\\outside', '')", "leaves its folder"),
        (
            &format!("archive.writestr({outside:?}, '')"),
            "leaves its folder",
        ),
        (
            "link = zipfile.ZipInfo('l'); link.external_attr = 0o120777 << 16; archive.writestr(link, '..')",
            "is a link",
        ),
        ("archive.writestr('./greeter.py', '')", "cannot be unpacked"),
        ("archive.writestr('a/' * 70 + 'b', '')", "folders deep"),
        (
            "archive.writestr('zeros', bytes(65 << 20))",
            "would unpack to over 64 MiB",
        ),
        (
            "archive.writestr('zeros', bytes(1 << 20)); archive.getinfo('zeros').file_size = 9",
            "cannot be unpacked",
        ),
    ] {
        zip(
            &sandbox,
            "bad.bxpack",
            &[("bxpack.json", &manifest), ("greeter.py", &source)],
            more,
        );
        refuse("bad.bxpack", cause);
    }
    assert!(!outside.exists());
    for (old, new, cause) in [
        (r#""format":1"#, r#""format":2"#, "upgrade bx-mcp"),
        (
            r#""name":"greeter""#,
            r#""name":"../up""#,
            "cannot name a plugin",
        ),
        (r#""name":"greeter""#, r#""name":"Git""#, "bundled plugin"),
        (r#""name":"greeter""#, r#""name":"Greeter""#, "has its name"),
        ("any", "plan9-mips", "it is for plan9-mips"),
        ("greeter.py", "../greeter.py", "leaves its folder"),
        ("greeter.py", "greeter.mcp.json", "neither a library nor"),
        ("{}", r#"{"cameras":[]}"#, "unknown key `cameras`"),
    ] {
        let manifest = manifest.replace(old, new);
        zip(
            &sandbox,
            "bad.bxpack",
            &[("bxpack.json", &manifest), ("greeter.py", &source)],
            "",
        );
        refuse("bad.bxpack", cause);
    }
    let whole = fs::read(sandbox.path("work").join(&good)).unwrap();
    for (file, content, cause) in [
        ("cut.bxpack", &whole[..whole.len() / 2], "cut off"),
        (
            "greeter.py",
            greeter("9", "", "import absent").as_bytes(),
            "No module named 'absent'",
        ),
        ("helper.py", b"x = 1", "no TOOL_DEFINITION"),
        ("libgreeter.so", b"<html>", "does not load"),
        ("notes.txt", b"text", "not a pack"),
        ("empty.py", b"", "is empty"),
    ] {
        sandbox.write(format!("work/{file}"), content);
        refuse(file, cause);
    }
    refuse("project", "is a folder");
    assert_eq!(greeting(&sandbox), "你好 1.0");
}

#[test]
fn a_pack_holds_the_plugin_and_nothing_private_and_is_the_same_each_time() {
    let sandbox = Sandbox::new();
    for (file, text) in [
        ("parts/模块.py", ""),
        (".env", "TOKEN=1"),
        (".gitignore", "local.txt"),
        ("local.txt", ""),
        (
            "signing",
            "untrusted comment: minisign encrypted secret key\n",
        ),
        ("test_greeter.py", ""),
        ("tests/data.txt", ""),
        ("venv/pyvenv.cfg", ""),
    ] {
        sandbox.write(format!("work/project/{file}"), text);
    }
    let first = fs::read(sandbox.path("work").join(pack(&sandbox, "1.0", ""))).unwrap();
    let again = [
        "plugin",
        "pack",
        "project",
        "--output",
        "project/again.bxpack",
    ];
    assert_contains(
        &sandbox.run(&again).success(),
        "files: greeter.py, greeting.txt, parts/模块.py\n",
    );
    assert_eq!(
        fs::read(sandbox.path("work/project/again.bxpack")).unwrap(),
        first
    );

    let refuse = |source: String, cause: &str| {
        sandbox.write("work/project/greeter.py", source);
        assert_contains(&sandbox.run(&again).failure(), cause);
        assert_eq!(
            fs::read(sandbox.path("work/project/again.bxpack")).unwrap(),
            first
        );
    };
    let plain = greeter("2.0", "", "");
    refuse(plain.replace("# version", "# # version"), "needs a version");
    refuse(
        greeter(
            "2.0",
            "",
            "pathlib.Path(__file__).with_name('local.txt').stat()",
        ),
        "once it is installed",
    );
    symlink(
        sandbox.write("home/private", ""),
        sandbox.path("work/project/link"),
    )
    .unwrap();
    refuse(plain.clone(), "leads out of the project");
    sandbox.write("work/project/second.py", &plain);
    refuse(plain, "holds one plugin");
}

#[test]
fn a_pack_leaves_out_its_neighbours_and_what_its_repository_ignores() {
    let sandbox = Sandbox::new();
    for (file, text) in [(".git/HEAD", ""), (".gitignore", "notes.txt\nproject/")] {
        sandbox.write(format!("work/repository/{file}"), text);
    }
    for (folder, source, more) in [
        ("plugins", "../plugins/greeter.py", ""),
        ("plugins/test", "../plugins/test", ""),
        ("work/downloads", "downloads/greeter.py", ""),
        (
            "work/repository/project",
            "repository/project",
            ", other.py",
        ),
    ] {
        sandbox.write(
            format!("{folder}/greeter.py"),
            greeter("1.0", "", "import helper"),
        );
        for file in [
            "helper.py",
            "other.py",
            "notes.txt",
            "a.mcp.json",
            "bx-mcp.toml",
        ] {
            sandbox.write(format!("{folder}/{file}"), "");
        }
        let report = sandbox.run(&["plugin", "pack", source]).success();
        assert_contains(&report, &format!("files: greeter.py, helper.py{more}\n"));
    }
}
