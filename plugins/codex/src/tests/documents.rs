//! How the reading tools serve images, PDFs, notebooks and other binary files. The formats
//! themselves are tested in `bx-documents`.

use serde_json::json;

use super::Project;

pub const NOTEBOOK: &str = r##"{
 "cells": [
  {
   "cell_type": "markdown",
   "metadata": {},
   "source": [
    "# Title"
   ]
  },
  {
   "cell_type": "code",
   "execution_count": 1,
   "metadata": {},
   "outputs": [{"output_type": "stream", "name": "stdout", "text": ["1\n"]}],
   "source": [
    "x = \"a\"\n",
    "print(1)"
   ]
  }
 ],
 "metadata": {},
 "nbformat": 4,
 "nbformat_minor": 4
}
"##;

/// It has no cross-reference table, which a reader can rebuild.
const PDF: &str = "%PDF-1.4
1 0 obj << /Type /Catalog /Pages 2 0 R >> endobj
2 0 obj << /Type /Pages /Kids [3 0 R 3 0 R] /Count 2 >> endobj
3 0 obj << /Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] /Contents 4 0 R >> endobj
4 0 obj << /Length 24 >> stream
BT /F 9 Tf (Hello) Tj ET
endstream endobj
trailer << /Root 1 0 R >>
";

#[test]
fn a_notebook_is_read_by_cells_and_a_plain_read_says_so() {
    let project = Project::new().with("a.ipynb", format!("\u{FEFF}{NOTEBOOK}"));
    let plain = project.ok("read_file", json!({"path": "a.ipynb"}));
    assert!(
        plain.starts_with("1\t{\n2\t \"cells\"") && plain.contains("cells=all"),
        "{plain}"
    );
    let hash = plain.lines().last().unwrap();
    assert_eq!(
        project.ok("read_file", json!({"path": "a.ipynb", "cells": "all"})),
        format!(
            "[cell 1: markdown]\n# Title\n[cell 2: code]\nx = \"a\"\nprint(1)\n[output]\n1\n[2 cells in all]\n{hash}"
        )
    );
    project.refuses(
        "read_file",
        json!({"path": "a.ipynb", "cells": "3"}),
        "a.ipynb: has 2 cells",
    );
    project.refuses(
        "read_file",
        json!({"path": "a.ipynb", "pages": "2"}),
        "`pages` is for",
    );
}

#[test]
fn a_pdf_is_read_by_pages() {
    let project = Project::new().with("a", PDF).with("b", format!("{PDF}\0"));
    let first = project.ok("read_file", json!({"path": "a", "pages": "1"}));
    assert!(first.starts_with("[page 1]\nHello\n["), "{first}");
    let both = project.ok("read_multiple_files", json!({"paths": ["a", "b"]}));
    assert!(both.contains("==> b <==\n[page 1]\nHello\n"), "{both}");
    assert!(
        project
            .ok("read_file", json!({"path": "a", "offset": 2}))
            .starts_with("2\t1 0 obj")
    );
    project.refuses(
        "read_file",
        json!({"path": "b", "offset": 2}),
        "pass `pages`",
    );
}

#[test]
fn other_binary_files_are_named_for_what_they_are() {
    for (bytes, expected) in [
        (&b"PK\x03\x04\x14\0\0\0\x08\0"[..], "a zip archive"),
        (b"SQLite format 3\0\x10\0", "an SQLite database"),
        (b"BM\x3A\0\0\0\0\0\0\0", "an image in BMP format"),
        (b"\x01\x02\0\0", "not recognized"),
    ] {
        let project = Project::new().with("f", bytes);
        let reply = project.plugin().call("read_file", json!({"path": "f"}));
        let text = reply.text();
        assert!(
            reply.is_error() && text.contains(expected) && !text.contains("encoding"),
            "{text}"
        );
    }
    let project = Project::new().with("f", b"\0a\0b\0\n");
    project.refuses("read_file", json!({"path": "f"}), "`encoding`: utf-16be");
}

#[test]
fn a_search_in_a_binary_file_names_its_kind() {
    let project = Project::new()
        .with("plain.pdf", PDF)
        .with("packed.pdf", format!("{PDF}\0"))
        .with("a.zip", b"PK\x03\x04\x14\0\0\0\x08\0")
        .with("wide", b"a\0b\0\n\0");
    let search = |path| json!({"query": "a", "path": path});
    project.refuses(
        "grep_search",
        search("packed.pdf"),
        "use read_file with `pages`",
    );
    project.refuses("grep_search", search("a.zip"), "is binary: a zip archive");
    project.refuses("grep_search", search("wide"), "pass `encoding`: utf-16le");
    assert!(
        project
            .ok("grep_search", search("plain.pdf"))
            .ends_with("use read_file with `pages`]")
    );
}
