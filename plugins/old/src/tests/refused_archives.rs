//! Each refusal must name its cause and leave no trace.

use std::fs;

use bx_test_support::has_program;
use serde_json::json;

use super::{Project, assert_has};

/// Writes the file `a` with Python, a harmless entry first. `add` is the rest of the program.
fn tar(project: &Project, add: &str) {
    project.write(
        "make.py",
        format!(
            "import io, os, tarfile
from tarfile import FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE, TarInfo
def add(name, kind=REGTYPE, link='', data=b''):
    info = TarInfo(name)
    info.type, info.linkname, info.size = kind, link, len(data)
    archive.addfile(info, io.BytesIO(data))
with tarfile.open('a', 'w:gz') as archive:
    add('first', data=b'new')
    {add}"
        ),
    );
    project.shell("python3 make.py");
}

fn zip(project: &Project, add: &str) {
    let program = "import os\nfrom zipfile import *\nwith ZipFile('a', 'w', ZIP_DEFLATED) as archive:\n add = archive.writestr";
    project.write(
        "make.py",
        format!("{program}\n add('first', 'new')\n {add}"),
    );
    project.shell("python3 make.py");
}

/// Both into a new folder and over existing files.
#[track_caller]
fn refused(project: &Project, cause: &str) {
    project.write("old/first", "old");
    for destination in ["new/folder", "old"] {
        project.refuses("archive", json!({"action": "extract", "path": "a", "destination": destination, "overwrite": true}), cause);
    }
}

#[test]
fn entries_that_leave_the_destination() {
    let project = Project::new();
    for add in [
        "add('../escaped')",
        "add('sub/../../escaped')",
        "add(os.path.abspath('escaped'))",
        "add('link', SYMTYPE, '..'); add('link/escaped')",
        "add('link', SYMTYPE, os.getcwd())",
        "add('here', SYMTYPE, '.'); add('link', SYMTYPE, 'here/..')",
        "add('here', SYMTYPE, '.'); add('here/link', SYMTYPE, '..')",
        "add('link', LNKTYPE, '../make.py')",
    ] {
        tar(&project, add);
        refused(&project, "outside the destination");
    }
    for add in [
        "add('../escaped', '')",
        r"add('..\\escaped', '')",
        "link = ZipInfo('link'); link.external_attr = 0o120777 << 16; add(link, '..')",
    ] {
        zip(&project, add);
        refused(&project, "outside the destination");
    }
}

#[test]
fn a_link_already_in_the_destination_does_not_lead_out() {
    let project = Project::new();
    project.shell("mkdir out sibling; ln -s ../sibling out/link");
    tar(&project, "add('link/escaped')");
    project.refuses(
        "archive",
        json!({"action": "extract", "path": "a", "destination": "out"}),
        "outside the destination",
    );
}

#[test]
fn git_data_special_files_and_stray_hard_links() {
    let project = Project::new();
    for (add, cause) in [
        ("add('.git/hooks/pre-commit')", "protected"),
        (
            "add('link', SYMTYPE, '.git'); add('link/config')",
            "protected",
        ),
        ("add('pipe', FIFOTYPE)", "FIFO"),
        ("add('link', LNKTYPE, 'absent')", "hard link"),
        ("add('first/below')", "first/below"),
    ] {
        tar(&project, add);
        refused(&project, cause);
    }
}

#[test]
fn sizes_and_counts_past_the_limits() {
    let project =
        Project::new().with_settings(json!({"archive_max_bytes": 1000, "archive_max_entries": 5}));
    for (add, cause) in [
        ("add('big', data=bytes(998))", "archive_max_bytes"),
        (
            "add('big', data=bytes(600)); add('twin', LNKTYPE, 'big')",
            "archive_max_bytes",
        ),
        ("[add(str(n)) for n in range(5)]", "archive_max_entries"),
        ("add('n' * 4097)", "longer than 4096 bytes"),
        ("add('n' * 2_000_000)", "headers are too large"),
    ] {
        tar(&project, add);
        refused(&project, cause);
    }
    for (add, cause) in [
        ("add('big', bytes(998))", "archive_max_bytes"),
        ("[add(str(n), '') for n in range(5)]", "archive_max_entries"),
        (
            "add('liar', bytes(100_000)); archive.filelist[1].file_size = 1",
            "liar",
        ),
    ] {
        zip(&project, add);
        refused(&project, cause);
    }
    zip(&project, "add('fits', bytes(997))");
    assert_has(
        &project.ok(
            "archive",
            json!({"action": "extract", "path": "a", "destination": "out"}),
        ),
        "1000 bytes",
    );
    project.refuses(
        "archive",
        json!({"action": "create", "path": "b.zip", "files": ["out", "make.py"]}),
        "archive_max_bytes",
    );
}

#[test]
fn damaged_and_foreign_files() {
    if !has_program("zip") {
        return;
    }
    let project = Project::new();
    tar(
        &project,
        "import random; add('noise', data=random.Random(1).randbytes(50_000))",
    );
    let mut bytes = fs::read(project.path("a")).unwrap();
    project.write("a", &bytes[..25_000]);
    refused(&project, "damaged");
    bytes[25_000] ^= 1;
    project.write("a", &bytes);
    refused(&project, "checksum");

    zip(&project, "add('second', 'x'); archive.filelist[1].CRC ^= 1");
    refused(&project, "second");
    zip(&project, "add('second', 'x', ZIP_BZIP2)");
    refused(&project, "only stored and deflated");
    project.shell("zip -qP word locked.zip make.py; mv locked.zip a");
    refused(&project, "password");
    assert_has(
        &project.ok("archive", json!({"action": "list", "path": "a"})),
        "make.py",
    );

    for command in [
        ": > a",
        "seq 999 > a",
        "seq 999 | gzip > a",
        "echo short | gzip > a",
    ] {
        project.shell(command);
        refused(&project, "not a zip, tar or tar.gz");
    }
}

#[test]
fn bad_requests_to_create() {
    let project = Project::new();
    project.write("a", "a");
    for (path, files, cause) in [
        ("a.rar", json!(["a"]), ".tar.gz"),
        ("a.zip", json!([]), "`files`"),
        ("new/a.zip", json!(["a", "absent"]), "absent: no such file"),
        ("a.zip", json!([".."]), "outside"),
        (".git/a.zip", json!(["a"]), "protected"),
    ] {
        project.refuses(
            "archive",
            json!({"action": "create", "path": path, "files": files}),
            cause,
        );
    }
}
